#include "tests/ops/numbers.h"

#include <stdlib.h>

typedef enum reduction { SUM, MEAN, PROD, MAX, MIN } reduction;

static const char *const ops[] = {"Sum", "Mean", "Prod", "Max", "Min"};

/* Where element `index` of the input goes, if the axes are the bits of `mask`. */
static int64_t reduced_index(const td_shape *shape, unsigned mask, int64_t index) {
    int64_t result = 0, stride = 1;
    for (int axis = shape->rank; axis-- > 0;) {
        if (!(mask >> axis & 1)) {
            result += index % shape->dims[axis] * stride;
            stride *= shape->dims[axis];
        }
        index /= shape->dims[axis];
    }
    return result;
}

static number combine(reduction kind, number total, number x) {
    switch (kind) {
    case PROD:
        return total * x;
    case MAX:
        return x > total ? x : total;
    case MIN:
        return x < total ? x : total;
    default:
        return total + x;
    }
}

static void check_reduction(reduction kind, td_value *x, unsigned mask) {
    int32_t axes[TD_MAX_RANK] = {0};
    td_shape shape = {0};
    int axis_count = 0;
    for (int axis = 0; axis < x->shape.rank; axis++) {
        if (mask >> axis & 1) {
            axes[axis_count++] = axis % 2 ? axis - x->shape.rank : axis;
        } else {
            shape.dims[shape.rank++] = x->shape.dims[axis];
        }
    }
    td_value *y = op_result(ops[kind], INPUTS(x, tensor_from(TD_INT32, SHAPE(axis_count), axes)),
                            TD_NO_ATTRS);
    assert_shape(y, shape);

    int64_t count = td_value_count(y), input_count = td_value_count(x), terms = input_count / count;
    number *totals = calloc(count, sizeof *totals);
    ck_assert_ptr_nonnull(totals);
    for (int64_t i = 0; i < count; i++) {
        totals[i] = (number[]){0, 0, 1, -INFINITY, INFINITY}[kind];
    }
    for (int64_t i = 0; i < input_count; i++) {
        number *total = &totals[reduced_index(&x->shape, mask, i)];
        *total = combine(kind, *total, number_at(x, i));
    }
    number roundings = kind == PROD ? terms : kind >= MAX ? 0 : 8;
    for (int64_t i = 0; i < count; i++) {
        number expected = as_stored(x->dtype, kind == MEAN ? totals[i] / terms : totals[i]);
        assert_near(ops[kind], y, i, expected, roundings * epsilon_of(x->dtype) * fabsl(expected));
    }
    free(totals);
}

START_TEST(every_reduction_matches_its_reference_in_every_dtype) {
    FOR_EACH_DTYPE(dtype, TD_REALS) {
        td_value *x = sample(dtype, SHAPE(3, 19, 70), 0, 120);
        td_value *factors = sample(dtype, SHAPE(2, 3, 5), 1, 3);
        for (unsigned mask = 0; mask < 8; mask++) {
            for (reduction kind = SUM; kind <= MIN; kind++) {
                check_reduction(kind, kind == PROD ? factors : x, mask);
            }
        }
    }
}
END_TEST

START_TEST(any_set_of_axes_can_be_reduced) {
    td_value *x = sample(TD_INT32, SHAPE(3, 4, 1, 5, 2, 7), -1000, 1000);
    for (unsigned mask = 0; mask < 64; mask++) {
        check_reduction(SUM, x, mask);
    }
}
END_TEST

/* Around each size at which the tiling changes, and past the start of parallel work. */
static const td_shape tiled_shapes[] = {
    {3, {300, 16, 1}}, {3, {300, 17, 1}},  {3, {2, 4096, 1}},   {3, {2, 4097, 1}},
    {3, {2, 3000, 3}}, {3, {500, 5, 3}},   {3, {2, 65, 64}},    {3, {2, 129, 65}},
    {3, {2, 3, 1025}}, {3, {1, 4200, 64}}, {3, {1, 270001, 1}},
};

START_TEST(tiles_cover_the_input_exactly) {
    for (size_t i = 0; i < COUNT_OF(tiled_shapes); i++) {
        check_reduction(SUM, sample(TD_INT64, tiled_shapes[i], -1000, 1000), 2);
        if (td_shape_count(&tiled_shapes[i]) < 100000) {
            check_reduction(MEAN, sample(TD_INT8, tiled_shapes[i], -100, 50), 2);
            check_reduction(MAX, sample(TD_FLOAT16, tiled_shapes[i], -1000, 1000), 2);
        }
    }
}
END_TEST

static td_value *reduce(const char *op, td_value *x, int32_t axis) {
    return op_result(op, INPUTS(x, int32s(SCALAR, axis)), TD_NO_ATTRS);
}

START_TEST(long_sums_are_accurate_and_repeatable) {
    td_value *x = sample(TD_FLOAT32, SHAPE(1 << 20), 0.1, 0.1001);
    check_reduction(SUM, x, 1);
    td_value *first = reduce("Sum", x, 0);
    for (int i = 0; i < 3; i++) {
        assert_same(reduce("Sum", x, 0), first);
    }
    assert_same(reduce("Mean", sample(TD_FLOAT16, SHAPE(70000), 3, 3), 0),
                numbers(TD_FLOAT16, SCALAR, 3));
}
END_TEST

START_TEST(keep_dims_leaves_a_one_for_each_axis) {
    td_value *x = floats(SHAPE(2, 1, 2), 1, 2, 3, 4);
    td_attrs keep = TD_ATTRS({"keep_dims", TD_BOOL_ATTR(true)});
    assert_same(op_result("Sum", INPUTS(x, int64s(SHAPE(2), -1, 1)), keep),
                floats(SHAPE(2, 1, 1), 3, 7));
    assert_same(op_result("Sum", INPUTS(x, int64s(SCALAR, 1)), keep), x);
}
END_TEST

START_TEST(nothing_reduces_to_the_identity) {
    const number for_floats[] = {0, NAN, 1, -INFINITY, INFINITY}, for_int8[] = {0, 0, 1, -128, 127};
    for (reduction kind = SUM; kind <= MIN; kind++) {
        FOR_EACH_DTYPE(dtype, TD_FLOATS | TD_DTYPE_BIT(TD_INT8)) {
            number identity = (dtype == TD_INT8 ? for_int8 : for_floats)[kind];
            td_value *x = sample(dtype, SHAPE(0, 2), 0, 1);
            assert_numbers(reduce(ops[kind], x, 0), numbers(dtype, SHAPE(2), identity, identity));
            assert_shape(reduce(ops[kind], x, 1), SHAPE(0));
        }
    }
}
END_TEST

START_TEST(a_nan_anywhere_reaches_the_result) {
    for (int position = 0; position < 75; position++) {
        td_value *x = sample(TD_FLOAT32, SHAPE(75), -1, 1);
        ((float *)td_value_data(x))[position] = NAN;
        for (reduction kind = SUM; kind <= MIN; kind++) {
            assert_near(ops[kind], reduce(ops[kind], x, 0), 0, NAN, 0);
        }
    }
}
END_TEST

static void check_arg_max(td_value *x) {
    int64_t outer = x->shape.dims[0], length = x->shape.dims[1], inner = x->shape.dims[2];
    td_value *y = reduce("ArgMax", x, -2);
    ck_assert_int_eq(y->dtype, TD_INT64);
    assert_shape(y, SHAPE(outer, inner));
    for (int64_t i = 0; i < outer * inner; i++) {
        int64_t start = i / inner * length * inner + i % inner, best = 0;
        for (int64_t k = 1; k < length; k++) {
            best = number_at(x, start + k * inner) > number_at(x, start + best * inner) ? k : best;
        }
        assert_near("ArgMax", y, i, best, 0);
    }
}

START_TEST(arg_max_finds_the_first_of_the_greatest) {
    FOR_EACH_DTYPE(dtype, TD_REALS | TD_DTYPE_BIT(TD_BOOL)) {
        number high = dtype == TD_BOOL ? 1.1 : 100;
        check_arg_max(sample(dtype, SHAPE(9, 131, 1), 0, high));
        check_arg_max(sample(dtype, SHAPE(2, 131, 70), 0, high));
        check_arg_max(sample(dtype, SHAPE(0, 4, 2), 0, high));
    }
    for (size_t i = 0; i < COUNT_OF(tiled_shapes); i++) {
        check_arg_max(sample(TD_FLOAT32, tiled_shapes[i], -9, -1));
    }
}
END_TEST

START_TEST(arg_max_passes_over_nan) {
    td_value *x = floats(SHAPE(3, 3), NAN, 1, 2, 1, NAN, 0, NAN, -INFINITY, NAN);
    assert_same(reduce("ArgMax", x, 0), int64s(SHAPE(3), 1, 0, 0));
    assert_same(op_result("ArgMax", INPUTS(x, int64s(SCALAR, 1)),
                          TD_ATTRS({"output_type", TD_TYPE_ATTR(TD_INT32)})),
                int32s(SHAPE(3), 2, 0, 0));
}
END_TEST

START_TEST(bad_axes_are_refused) {
    td_value *x = sample(TD_FLOAT32, SHAPE(40000, 0), 0, 1);
    assert_fails(run_op("Sum", INPUTS(x, int32s(SCALAR, 2)), TD_NO_ATTRS, NULL),
                 TD_INVALID_ARGUMENT, "axis 2");
    assert_fails(run_op("Sum", INPUTS(x, int32s(SHAPE(2), 1, -1)), TD_NO_ATTRS, NULL),
                 TD_INVALID_ARGUMENT, "given twice");
    assert_fails(run_op("ArgMax", INPUTS(x, int32s(SCALAR, 1)), TD_NO_ATTRS, NULL),
                 TD_INVALID_ARGUMENT, "is empty");
    assert_fails(run_op("ArgMax", INPUTS(x, int32s(SHAPE(2), 0, 1)), TD_NO_ATTRS, NULL),
                 TD_INVALID_ARGUMENT, "dimension");
    assert_fails(run_op("ArgMax", INPUTS(x, int32s(SCALAR, 0)),
                        TD_ATTRS({"output_type", TD_TYPE_ATTR(TD_INT16)}), NULL),
                 TD_INVALID_ARGUMENT, "too long");
}
END_TEST

Suite *test_suite(void) {
    return SUITE_OF(
        "reduction", ops_setup, ops_teardown, every_reduction_matches_its_reference_in_every_dtype,
        any_set_of_axes_can_be_reduced, tiles_cover_the_input_exactly,
        long_sums_are_accurate_and_repeatable, keep_dims_leaves_a_one_for_each_axis,
        nothing_reduces_to_the_identity, a_nan_anywhere_reaches_the_result,
        arg_max_finds_the_first_of_the_greatest, arg_max_passes_over_nan, bad_axes_are_refused);
}

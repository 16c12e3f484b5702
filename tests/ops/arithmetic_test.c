#include "tests/ops/numbers.h"

static number reference(const char *op, td_dtype dtype, number x, number y) {
    if (!strncmp(op, "Add", 3)) {
        return x + y;
    }
    if (!strcmp(op, "Sub")) {
        return x - y;
    }
    if (!strcmp(op, "Mul")) {
        return x * y;
    }
    if (!strcmp(op, "Maximum") || !strcmp(op, "Minimum")) {
        return (op[1] == 'a') == (x > y) ? x : y;
    }
    if (!strcmp(op, "FloorMod")) {
        return x - floorl(x / y) * y;
    }
    if (!strcmp(op, "FloorDiv")) {
        return floorl(dtype == TD_FLOAT64 || !epsilon_of(dtype) ? x / y : (float)(x / y));
    }
    return x / y;
}

static void check_binary(const char *op, td_value *x, td_value *y) {
    td_value *z = op_result(op, INPUTS(x, y), TD_NO_ATTRS);
    td_shape shape;
    assert_ok(td_shape_broadcast(&x->shape, &y->shape, &shape));
    assert_shape(z, shape);
    for (int64_t i = 0, count = td_value_count(z); i < count; i++) {
        number exact =
            reference(op, x->dtype, broadcast_at(x, &shape, i), broadcast_at(y, &shape, i));
        number expected = as_stored(x->dtype, exact);
        assert_near(op, z, i, expected, epsilon_of(x->dtype) * fabsl(expected));
    }
}

START_TEST(every_op_matches_its_reference_in_every_dtype) {
    const char *ops[] = {"Add", "AddV2",    "Sub",      "Mul",     "RealDiv",
                         "Div", "FloorDiv", "FloorMod", "Maximum", "Minimum"};
    FOR_EACH_DTYPE(dtype, TD_REALS) {
        number low = td_dtype_in(dtype, TD_UNSIGNED) ? 0 : -120;
        for (size_t i = 0; lengths[i] < 2000; i++) {
            td_value *x = sample(dtype, SHAPE(lengths[i]), low, 120);
            td_value *y =
                i % 2 && low ? sample(dtype, x->shape, -9, -1) : sample(dtype, x->shape, 1, 9);
            for (size_t op = 0; op < COUNT_OF(ops); op++) {
                check_binary(ops[op], x, y);
            }
        }
    }
}
END_TEST

START_TEST(operands_broadcast_along_any_axes) {
    const td_shape pairs[][2] = {
        {SCALAR, SCALAR},
        {SHAPE(1, 1), SHAPE(1)},
        {SHAPE(5000), SCALAR},
        {SHAPE(700, 7), SHAPE(7)},
        {SHAPE(700, 7), SHAPE(700, 1)},
        {SHAPE(9, 256), SHAPE(256)},
        {SHAPE(5, 1200), SHAPE(1, 1200)},
        {SHAPE(3, 2500), SHAPE(3, 1)},
        {SHAPE(70, 1), SHAPE(1, 50)},
        {SHAPE(3, 1, 5, 1, 7), SHAPE(4, 1, 6, 7)},
        {SHAPE(2, 3, 1, 300), SHAPE(2, 1, 4, 300)},
        {SHAPE(0, 3), SHAPE(1, 3)},
    };
    FOR_EACH_DTYPE(dtype, TD_FLOATS | TD_DTYPE_BIT(TD_INT8)) {
        for (size_t i = 0; i < COUNT_OF(pairs); i++) {
            td_value *x = sample(dtype, pairs[i][0], -50, 50);
            td_value *y = sample(dtype, pairs[i][1], -50, 50);
            check_binary("Sub", x, y);
            check_binary("Sub", y, x);
        }
    }
}
END_TEST

START_TEST(work_split_between_threads_lines_up) {
    td_value *x = sample(TD_FLOAT32, SHAPE(211, 9, 73), -50, 50);
    const td_shape others[] = {x->shape, SCALAR, SHAPE(73), SHAPE(9, 73), SHAPE(211, 1, 1)};
    for (size_t i = 0; i < COUNT_OF(others); i++) {
        check_binary("Sub", x, sample(TD_FLOAT32, others[i], -50, 50));
    }
    check_binary("Mul", sample(TD_FLOAT16, x->shape, -9, 9), sample(TD_FLOAT16, SHAPE(73), 1, 2));
}
END_TEST

static td_value *binary(const char *op, td_value *x, td_value *y) {
    return op_result(op, INPUTS(x, y), TD_NO_ATTRS);
}

START_TEST(integers_wrap_and_never_trap) {
    FOR_EACH_DTYPE(dtype, TD_SIGNED) {
        number least = -ldexpl(1, 8 * (int)td_dtype_size(dtype) - 1);
        td_value *x = numbers(dtype, SCALAR, least), *minus_one = numbers(dtype, SCALAR, -1);
        assert_same(binary("AddV2", x, minus_one), numbers(dtype, SCALAR, -least - 1));
        assert_same(binary("Mul", x, minus_one), x);
        assert_same(binary("Div", x, minus_one), x);
        assert_same(binary("FloorDiv", x, minus_one), x);
        assert_same(binary("FloorMod", x, minus_one), numbers(dtype, SCALAR, 0));
    }
    FOR_EACH_DTYPE(dtype, TD_UNSIGNED) {
        td_value *most = numbers(dtype, SCALAR, -1), *one = numbers(dtype, SCALAR, 1);
        assert_same(binary("Mul", most, most), one);
        assert_same(binary("FloorDiv", most, most), one);
        assert_same(binary("FloorMod", one, most), one);
    }
}
END_TEST

START_TEST(integer_division_by_zero_is_refused) {
    const char *ops[] = {"Div", "RealDiv", "FloorDiv", "FloorMod"};
    FOR_EACH_DTYPE(dtype, TD_INTEGERS) {
        td_value *y = sample(dtype, SHAPE(3000), 1, 9);
        memset((char *)td_value_data(y) + 2999 * td_dtype_size(dtype), 0, td_dtype_size(dtype));
        for (size_t i = 0; i < COUNT_OF(ops); i++) {
            assert_fails(run_op(ops[i], INPUTS(numbers(dtype, SCALAR, 1), y), TD_NO_ATTRS, NULL),
                         TD_INVALID_ARGUMENT, "division by zero");
        }
        assert_shape(binary("Div", sample(dtype, SHAPE(0), 0, 1), numbers(dtype, SCALAR, 0)),
                     SHAPE(0));
    }
}
END_TEST

START_TEST(nan_and_infinity_come_out_as_in_tensorflow) {
    FOR_EACH_DTYPE(dtype, TD_FLOATS) {
        td_shape shape = SHAPE(5);
        td_value *x = numbers(dtype, shape, 1, NAN, -1, 1, 0);
        td_value *y = numbers(dtype, shape, NAN, 1, INFINITY, 0, 0);
        assert_numbers(binary("Maximum", x, y), numbers(dtype, shape, NAN, NAN, INFINITY, 1, 0));
        assert_numbers(binary("Minimum", x, y), numbers(dtype, shape, NAN, NAN, -1, 0, 0));
        assert_numbers(binary("FloorDiv", x, y), numbers(dtype, shape, NAN, NAN, 0, INFINITY, NAN));
        assert_numbers(binary("FloorMod", x, y),
                       numbers(dtype, shape, NAN, NAN, INFINITY, NAN, NAN));
    }
}
END_TEST

START_TEST(add_n_sums_any_number_of_tensors) {
    FOR_EACH_DTYPE(dtype, TD_REALS) {
        for (size_t i = 0; i < COUNT_OF(lengths) - (dtype != TD_FLOAT32); i++) {
            td_shape shape = SHAPE(lengths[i]);
            td_value *a = sample(dtype, shape, 0, 99), *b = sample(dtype, shape, 0, 99);
            td_value *c = sample(dtype, shape, 0, 99);
            td_value *sum = op_result("AddN", INPUTS(a, b, c), TD_NO_ATTRS);
            for (int64_t k = 0; k < lengths[i]; k++) {
                number exact = number_at(a, k) + number_at(b, k) + number_at(c, k);
                assert_near("AddN", sum, k, as_stored(dtype, exact), 2 * epsilon_of(dtype) * exact);
            }
            assert_same(op_result("AddN", INPUTS(a), TD_NO_ATTRS), a);
            assert_same(binary("AddN", a, b), binary("AddV2", a, b));
        }
    }
}
END_TEST

START_TEST(shapes_that_do_not_fit_are_refused) {
    td_value *two = floats(SHAPE(2), 1, 2), *three = floats(SHAPE(3), 1, 2, 3);
    assert_fails(run_op("Mul", INPUTS(two, three), TD_NO_ATTRS, NULL), TD_INVALID_ARGUMENT, "[3]");
    assert_fails(run_op("AddN", INPUTS(two, floats(SHAPE(1), 1)), TD_NO_ATTRS, NULL),
                 TD_INVALID_ARGUMENT, "input 1 is [1]");
}
END_TEST

Suite *test_suite(void) {
    return SUITE_OF("arithmetic", ops_setup, ops_teardown,
                    every_op_matches_its_reference_in_every_dtype,
                    operands_broadcast_along_any_axes, work_split_between_threads_lines_up,
                    integers_wrap_and_never_trap, integer_division_by_zero_is_refused,
                    nan_and_infinity_come_out_as_in_tensorflow, add_n_sums_any_number_of_tensors,
                    shapes_that_do_not_fit_are_refused);
}

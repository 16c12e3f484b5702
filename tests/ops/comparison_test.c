#include "tests/ops/numbers.h"

#define bools(shape, ...) tensor_from(TD_BOOL, shape, (const uint8_t[]){__VA_ARGS__})
#define strings(shape, ...) tensor_from(TD_STRING, shape, (const td_string[]){__VA_ARGS__})

static void check_comparisons(td_value *x, td_value *y) {
    const char *ops[] = {"Less", "LessEqual", "Greater", "GreaterEqual", "Equal", "NotEqual"};
    for (size_t op = 0; op < COUNT_OF(ops); op++) {
        td_value *z = op_result(ops[op], INPUTS(x, y), TD_NO_ATTRS);
        ck_assert_int_eq(z->dtype, TD_BOOL);
        assert_shape(z, x->shape);
        for (int64_t i = 0, count = td_value_count(z); i < count; i++) {
            number a = number_at(x, i), b = broadcast_at(y, &x->shape, i);
            bool answers[] = {(a < b), a <= b, (a > b), a >= b, a == b, a != b};
            assert_near(ops[op], z, i, answers[op], 0);
        }
    }
}

START_TEST(comparisons_match_their_reference_in_every_dtype) {
    FOR_EACH_DTYPE(dtype, TD_REALS) {
        for (size_t i = 0; i < COUNT_OF(lengths) - (dtype != TD_INT32); i++) {
            td_value *x = sample(dtype, SHAPE(lengths[i]), -2, 3);
            check_comparisons(x, sample(dtype, i % 2 ? x->shape : SCALAR, -2, 3));
        }
    }
}
END_TEST

START_TEST(nan_is_unordered_and_zeros_are_equal) {
    FOR_EACH_DTYPE(dtype, TD_FLOATS) {
        check_comparisons(numbers(dtype, SHAPE(5), NAN, 1, NAN, INFINITY, 0),
                          numbers(dtype, SHAPE(5), 1, NAN, NAN, INFINITY, -0.0));
    }
}
END_TEST

START_TEST(all_true_bytes_are_equal) {
    td_value *x = bools(SHAPE(4), 1, 2, 0, 0), *y = bools(SHAPE(4), 255, 0, 128, 0);
    assert_same(op_result("Equal", INPUTS(x, y), TD_NO_ATTRS), bools(SHAPE(4), 1, 0, 0, 1));
    assert_same(op_result("NotEqual", INPUTS(x, bools(SCALAR, 7)), TD_NO_ATTRS),
                bools(SHAPE(4), 0, 0, 1, 1));
}
END_TEST

START_TEST(strings_compare_by_all_their_bytes) {
    td_value *x = strings(SHAPE(3, 1), {"a\0b", 3}, {"a", 1}, {"", 0});
    td_value *y = strings(SHAPE(3), {"a\0c", 3}, {"a\0b", 3}, {"", 0});
    assert_same(op_result("Equal", INPUTS(x, y), TD_NO_ATTRS),
                bools(SHAPE(3, 3), 0, 1, 0, 0, 0, 0, 0, 0, 1));
    assert_same(op_result("NotEqual", INPUTS(x, y), TD_NO_ATTRS),
                bools(SHAPE(3, 3), 1, 0, 1, 1, 1, 1, 1, 1, 0));
}
END_TEST

START_TEST(incompatible_shapes_are_an_error_unless_the_node_says_otherwise) {
    td_value *x = floats(SHAPE(2), 1, 2), *y = floats(SHAPE(3), 1, 2, 3);
    td_attrs lenient = TD_ATTRS({"incompatible_shape_error", TD_BOOL_ATTR(false)});
    assert_fails(run_op("Equal", INPUTS(x, y), TD_NO_ATTRS, NULL), TD_INVALID_ARGUMENT, "[3]");
    assert_same(op_result("Equal", INPUTS(x, y), lenient), bools(SCALAR, 0));
    assert_same(op_result("NotEqual", INPUTS(x, y), lenient), bools(SCALAR, 1));
    assert_same(op_result("Equal", INPUTS(x, floats(SHAPE(1), 2)), lenient), bools(SHAPE(2), 0, 1));
}
END_TEST

static void check_select(td_value *condition, td_value *x, td_value *y, td_shape shape) {
    td_value *z = op_result("SelectV2", INPUTS(condition, x, y), TD_NO_ATTRS);
    assert_shape(z, shape);
    for (int64_t i = 0, count = td_value_count(z); i < count; i++) {
        td_value *chosen = broadcast_at(condition, &shape, i) != 0 ? x : y;
        assert_near("SelectV2", z, i, broadcast_at(chosen, &shape, i), 0);
    }
}

START_TEST(select_chooses_among_elements_of_any_size) {
    FOR_EACH_DTYPE(dtype, TD_STORED & ~TD_DTYPE_BIT(TD_STRING)) {
        for (size_t i = 0; i < COUNT_OF(lengths) - (dtype != TD_FLOAT32); i++) {
            td_shape shape = SHAPE(lengths[i]);
            check_select(sample(TD_BOOL, shape, 0, 2), sample(dtype, shape, 0, 99),
                         sample(dtype, shape, 0, 2), shape);
        }
        check_select(bools(SHAPE(3, 1, 1), 0, 2, 128), sample(dtype, SHAPE(60, 1), 0, 99),
                     sample(dtype, SHAPE(11), 0, 99), SHAPE(3, 60, 11));
    }
    td_value *words = strings(SHAPE(2), {"one", 3}, {"two", 3});
    assert_same(op_result("SelectV2",
                          INPUTS(bools(SHAPE(2), 0, 1), words, strings(SCALAR, {"-", 1})),
                          TD_NO_ATTRS),
                strings(SHAPE(2), {"-", 1}, {"two", 3}));
}
END_TEST

Suite *test_suite(void) {
    return SUITE_OF("comparison", ops_setup, ops_teardown,
                    comparisons_match_their_reference_in_every_dtype,
                    nan_is_unordered_and_zeros_are_equal, all_true_bytes_are_equal,
                    strings_compare_by_all_their_bytes,
                    incompatible_shapes_are_an_error_unless_the_node_says_otherwise,
                    select_chooses_among_elements_of_any_size);
}

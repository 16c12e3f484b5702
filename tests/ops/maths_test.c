/* What the comparison with TensorFlow cannot judge: where it is wrong, has no defined answer, or
 * never lets the arguments reach a session. */
#include "proto/base/list.h"
#include "tests/ops/harness.h"

#include <math.h>

#define HUGE_SIZE ((int64_t)1 << 50)

static td_value *cast(td_value *value, td_dtype dtype) {
    return op_result("Cast", INPUTS(value), TD_ATTRS({"DstT", TD_TYPE_ATTR(dtype)}));
}

static td_value *ones(int64_t count) {
    return op_result("Fill", INPUTS(int64s(SHAPE(1), count), floats(SCALAR, 1)), TD_NO_ATTRS);
}

static td_status einsum(const char *equation, op_inputs inputs, td_value **out_outputs) {
    td_attr text = {TD_ATTR_STRING, .text = {equation, strlen(equation)}};
    return run_op("Einsum", inputs, TD_ATTRS({"equation", text}), out_outputs);
}

START_TEST(rounding_leaves_integers_alone) {
    td_value *x = int64s(SHAPE(3), -3, 7, INT64_MAX);
    assert_same(op_result("Round", INPUTS(x), TD_NO_ATTRS), x);
}
END_TEST

START_TEST(truncating_division_refuses_zero_and_never_traps) {
    td_value *least = int32s(SCALAR, INT32_MIN), *minus_one = int32s(SCALAR, -1);
    td_value *zero = int32s(SCALAR, 0);
    assert_same(op_result("TruncateDiv", INPUTS(least, minus_one), TD_NO_ATTRS), least);
    assert_same(op_result("TruncateMod", INPUTS(least, minus_one), TD_NO_ATTRS), zero);
    assert_fails(run_op("TruncateDiv", INPUTS(least, zero), TD_NO_ATTRS, NULL), TD_INVALID_ARGUMENT,
                 "division by zero");
    assert_fails(run_op("TruncateMod", INPUTS(least, zero), TD_NO_ATTRS, NULL), TD_INVALID_ARGUMENT,
                 "division by zero");
}
END_TEST

START_TEST(any_nonzero_byte_is_true) {
    td_value *x = tensor_from(TD_BOOL, SHAPE(3), (uint8_t[]){2, 0, 255});
    td_value *plain = tensor_from(TD_BOOL, SHAPE(3), (uint8_t[]){1, 0, 1});
    assert_same(op_result("LogicalAnd", INPUTS(x, x), TD_NO_ATTRS), plain);
    assert_same(op_result("LogicalOr", INPUTS(x, x), TD_NO_ATTRS), plain);
    assert_same(op_result("Any", INPUTS(x, int32s(SCALAR, 0)), TD_NO_ATTRS),
                tensor_from(TD_BOOL, SCALAR, (uint8_t[]){1}));
}
END_TEST

START_TEST(a_failed_check_gives_its_message_and_the_fault) {
    td_attrs attrs = TD_ATTRS({"message", TD_STRING_ATTR("loss %s")});
    assert_fails(run_op("CheckNumerics", INPUTS(floats(SHAPE(2), 1, NAN)), attrs, NULL),
                 TD_INVALID_ARGUMENT, "loss %s : Tensor had NaN values");
    assert_fails(run_op("CheckNumerics", INPUTS(floats(SHAPE(2), -INFINITY, NAN)), attrs, NULL),
                 TD_INVALID_ARGUMENT, "Tensor had Inf and NaN values");
}
END_TEST

START_TEST(a_running_sum_of_float16_does_not_stall) {
    enum { COUNT = 5000 };
    td_value *terms = cast(ones(COUNT), TD_FLOAT16);
    td_value *counts =
        op_result("Range", INPUTS(floats(SCALAR, 1), floats(SCALAR, COUNT + 1), floats(SCALAR, 1)),
                  TD_NO_ATTRS);
    assert_same(op_result("Cumsum", INPUTS(terms, int32s(SCALAR, 0)), TD_NO_ATTRS),
                cast(counts, TD_FLOAT16));
}
END_TEST

START_TEST(top_k_puts_nan_first_and_sorts_even_if_it_need_not) {
    td_value *x = floats(SHAPE(6), 1, -NAN, -0.0F, INFINITY, 0, NAN);
    td_value *outputs = op_result("TopKV2", INPUTS(x, int32s(SCALAR, 5)),
                                  TD_ATTRS({"sorted", TD_BOOL_ATTR(false)}));
    assert_same(&outputs[1], int32s(SHAPE(5), 1, 5, 3, 0, 2));
}
END_TEST

START_TEST(top_k_refuses_indices_that_would_not_fit) {
    assert_fails(run_op("TopKV2", INPUTS(ones(40000), int32s(SCALAR, 1)),
                        TD_ATTRS({"index_type", TD_TYPE_ATTR(TD_INT16)}), NULL),
                 TD_INVALID_ARGUMENT, "too long for indices of int16");
}
END_TEST

START_TEST(one_long_row_can_be_cancelled) {
    td_cancel cancel = {true, TD_NEVER};
    td_value *row = ones(200000);
    assert_fails(run_op_until("Cumsum", INPUTS(row, int32s(SCALAR, 0)), TD_NO_ATTRS, &cancel, NULL),
                 TD_CANCELLED, "");
    assert_fails(
        run_op_until("TopKV2", INPUTS(row, int32s(SCALAR, 99)), TD_NO_ATTRS, &cancel, NULL),
        TD_CANCELLED, "");
}
END_TEST

START_TEST(an_empty_tensor_with_a_huge_axis_takes_no_work) {
    td_value *x = floats(SHAPE(HUGE_SIZE, 0), 0), *zero = int32s(SCALAR, 0), *outputs;
    assert_same(op_result("Cumprod", INPUTS(x, zero), TD_NO_ATTRS), x);
    assert_same(op_result("TopKV2", INPUTS(x, zero), TD_NO_ATTRS), x);
    assert_same(op_result("BiasAddGrad", INPUTS(x), TD_NO_ATTRS), floats(SHAPE(0), 0));
    assert_ok(einsum("ab,cd->", INPUTS(x, x), &outputs));
    assert_same(outputs, floats(SCALAR, 0));
    ck_assert_int_ne(einsum("ab,cb->ac", INPUTS(x, x), NULL), TD_OK);
}
END_TEST

START_TEST(a_malformed_equation_is_refused_with_its_cause) {
    static const struct {
        const char *equation, *cause;
    } refusals[] = {
        {"", "then \"->\""},
        {"a", "then \"->\""},
        {"a->a->a", "then \"->\""},
        {"a,a,a->a", "one or two inputs"},
        {"a,a->a", "for 2 inputs, but there are 1"},
        {"a->b", "'b' is in no input"},
        {"a.->a", "dots"},
        {"......->", "dots"},
        {"abcdefghijklm->", "limit on rank"},
        {"a->aaaaaaaaaaaaa", "limit on rank"},
    };
    td_value *vector = floats(SHAPE(1), 1), *matrix = floats(SHAPE(1, 1), 1);
    for (size_t i = 0; i < TD_LENGTH(refusals); i++) {
        assert_fails(einsum(refusals[i].equation, INPUTS(vector), NULL), TD_INVALID_ARGUMENT,
                     refusals[i].cause);
    }
    assert_fails(einsum("a...->aaaaaaaaaaaa...", INPUTS(matrix), NULL), TD_INVALID_ARGUMENT,
                 "limit on rank");
}
END_TEST

START_TEST(an_unknown_data_format_is_refused) {
    assert_fails(run_op("BiasAddGrad", INPUTS(floats(SHAPE(1, 1), 1)),
                        TD_ATTRS({"data_format", TD_STRING_ATTR("NCDHW")}), NULL),
                 TD_INVALID_ARGUMENT, "not \"NCDHW\"");
}
END_TEST

Suite *test_suite(void) {
    return SUITE_OF(
        "maths", ops_setup, ops_teardown, rounding_leaves_integers_alone,
        truncating_division_refuses_zero_and_never_traps, any_nonzero_byte_is_true,
        a_failed_check_gives_its_message_and_the_fault, a_running_sum_of_float16_does_not_stall,
        top_k_puts_nan_first_and_sorts_even_if_it_need_not,
        top_k_refuses_indices_that_would_not_fit, one_long_row_can_be_cancelled,
        an_empty_tensor_with_a_huge_axis_takes_no_work,
        a_malformed_equation_is_refused_with_its_cause, an_unknown_data_format_is_refused);
}

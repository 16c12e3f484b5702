/* What the ops add to td_gemm, whose arithmetic tests/unit/gemm_test.c covers. */
#include "kernels/gradient.h"
#include "kernels/ops/families.h"
#include "tests/ops/harness.h"

static td_value *left(bool transposed) {
    return transposed ? floats(SHAPE(3, 2), 1, 4, 2, 5, 3, 6)
                      : floats(SHAPE(2, 3), 1, 2, 3, 4, 5, 6);
}

static td_value *right(bool transposed) {
    return transposed ? floats(SHAPE(2, 3), 7, 9, 11, 8, 10, 12)
                      : floats(SHAPE(3, 2), 7, 8, 9, 10, 11, 12);
}

static td_value *empty(td_shape shape) {
    return floats(shape, 0);
}

#define TRANSPOSES(form)                                                                           \
    TD_ATTRS({"transpose_a", TD_BOOL_ATTR((form) % 2)}, {"transpose_b", TD_BOOL_ATTR((form) / 2)})

START_TEST(operands_are_transposed_on_request) {
    const td_value *expected = floats(SHAPE(2, 2), 58, 64, 139, 154);
    for (int form = 0; form < 4; form++) {
        op_inputs inputs = INPUTS(left(form % 2), right(form / 2));
        assert_same(op_result("MatMul", inputs, TRANSPOSES(form)), expected);
        td_attrs adjoints =
            TD_ATTRS({"adj_x", TD_BOOL_ATTR(form % 2)}, {"adj_y", TD_BOOL_ATTR(form / 2)});
        assert_same(op_result("BatchMatMulV2", inputs, adjoints), expected);
    }
}

START_TEST(integers_wrap) {
    op_inputs inputs = INPUTS(int32s(SHAPE(1, 2), INT32_MAX, -1), int32s(SHAPE(2, 1), 2, 5));
    assert_same(op_result("MatMul", inputs, TD_NO_ATTRS), int32s(SHAPE(1, 1), -7));
}

START_TEST(empty_dimensions_give_zeros_or_nothing) {
    assert_same(op_result("MatMul", INPUTS(empty(SHAPE(2, 0)), empty(SHAPE(0, 1))), TD_NO_ATTRS),
                floats(SHAPE(2, 1), 0, 0));
    assert_same(op_result("MatMul", INPUTS(empty(SHAPE(0, 3)), right(false)), TD_NO_ATTRS),
                empty(SHAPE(0, 2)));
    assert_same(
        op_result("BatchMatMulV2", INPUTS(empty(SHAPE(0, 2, 3)), right(false)), TD_NO_ATTRS),
        empty(SHAPE(0, 2, 2)));
}

START_TEST(batches_broadcast_both_ways) {
    td_value *x = floats(SHAPE(2, 1, 1, 2), 1, 2, 3, 4);
    td_value *y = floats(SHAPE(3, 2, 1), 1, 0, 0, 1, 10, 1);
    assert_same(op_result("BatchMatMulV2", INPUTS(x, y), TD_NO_ATTRS),
                floats(SHAPE(2, 3, 1, 1), 1, 2, 12, 3, 4, 34));
}

START_TEST(batches_of_tall_matrices_broadcast) {
    td_value *x = floats(SHAPE(2, 1, 2, 2), 1, 2, 3, 4, 5, 6, 7, 8);
    td_value *y = floats(SHAPE(3, 2, 1), 1, 0, 0, 1, 10, 1);
    assert_same(op_result("BatchMatMulV2", INPUTS(x, y), TD_NO_ATTRS),
                floats(SHAPE(2, 3, 2, 1), 1, 3, 2, 4, 12, 34, 5, 7, 6, 8, 56, 78));
}

static void assert_refused(const char *op, td_value *a, td_value *b, const char *phrase) {
    assert_fails(run_op(op, INPUTS(a, b), TD_NO_ATTRS, NULL), TD_INVALID_ARGUMENT, phrase);
}

START_TEST(bad_shapes_are_refused_with_the_cause) {
    assert_refused("MatMul", left(false), left(false), "inner sizes differ: [2,3] x [2,3]");
    assert_fails(run_op("MatMul", INPUTS(left(false), right(false)), TRANSPOSES(2), NULL),
                 TD_INVALID_ARGUMENT, "[2,3] x [3,2] transposed");
    assert_refused("MatMul", floats(SHAPE(3), 1, 2, 3), right(false), "must be matrices");
    assert_refused("MatMul", left(false), empty(SHAPE(0, 3, 2)), "must be matrices");
    assert_refused("BatchMatMulV2", left(false), floats(SCALAR, 1), "rank 2 or more");
    assert_refused("BatchMatMulV2", empty(SHAPE(2, 0, 0)), empty(SHAPE(3, 0, 0)),
                   "batch dimensions");
    int64_t huge = INT64_C(1) << 40;
    assert_refused("MatMul", empty(SHAPE(huge, 0)), empty(SHAPE(0, huge)), "elements");
}

START_TEST(a_product_is_added_into_a_variable) {
    td_value *initial = floats(SHAPE(2, 2), 1000, 2000, 3000, 4000);
    const td_value *expected = floats(SHAPE(2, 2), 1058, 2064, 3139, 4154);
    for (int form = 0; form < 4; form++) {
        td_value *a = left(form % 2), *b = right(form / 2);
        td_value *ref = ref_variable(initial), *resource = resource_variable(initial);
        assert_ok(run_op("_MatMulAccumulate", INPUTS(ref, a, b), TRANSPOSES(form), NULL));
        assert_ok(
            run_op("_ResourceMatMulAccumulate", INPUTS(resource, a, b), TRANSPOSES(form), NULL));
        assert_same(variable_contents(ref), expected);
        assert_same(variable_contents(resource), expected);
    }
}

START_TEST(a_product_is_added_to_a_tensor_that_broadcasts) {
    td_value *sums[][2] = {
        {floats(SHAPE(2, 2), 100, 200, 300, 400), floats(SHAPE(2, 2), 158, 264, 439, 554)},
        {floats(SHAPE(2), 100, 200), floats(SHAPE(2, 2), 158, 264, 239, 354)},
        {floats(SHAPE(2, 1, 1), 0, 1), floats(SHAPE(2, 2, 2), 58, 64, 139, 154, 59, 65, 140, 155)},
        {empty(SHAPE(0, 2, 2)), empty(SHAPE(0, 2, 2))},
    };
    for (size_t i = 0; i < TD_LENGTH(sums); i++) {
        for (int form = 0; form < 4; form++) {
            op_inputs inputs = INPUTS(sums[i][0], left(form % 2), right(form / 2));
            assert_same(op_result("_MatMulAdd", inputs, TRANSPOSES(form)), sums[i][1]);
        }
    }
    op_inputs unfit = INPUTS(floats(SHAPE(3), 1, 2, 3), left(false), right(false));
    assert_fails(run_op("_MatMulAdd", unfit, TD_NO_ATTRS, NULL), TD_INVALID_ARGUMENT, "[3]");
}

START_TEST(a_sum_may_take_the_buffer_of_an_operand) {
    td_value *one = floats(SCALAR, 1), *square = floats(SHAPE(2, 2), 1, 2, 3, 4);
    assert_same(op_result("_MatMulAdd", INPUTS(one, square, square), TD_NO_ATTRS),
                floats(SHAPE(2, 2), 8, 11, 16, 23));
    td_value *row = floats(SHAPE(1, 2), 1, 2), *column = floats(SHAPE(2, 1), 10, 20);
    assert_same(op_result("_MatMulAdd", INPUTS(column, row, square), TD_NO_ATTRS),
                floats(SHAPE(2, 2), 17, 20, 27, 30));
}

START_TEST(a_variable_can_be_its_own_operand) {
    td_value *ref = ref_variable(floats(SHAPE(2, 2), 1, 2, 3, 4));
    assert_ok(run_op("_MatMulAccumulate", INPUTS(ref, ref, ref), TD_NO_ATTRS, NULL));
    assert_same(variable_contents(ref), floats(SHAPE(2, 2), 8, 12, 18, 26));
}

START_TEST(a_variable_of_another_shape_is_left_alone) {
    td_value *initial = floats(SHAPE(4), 1, 2, 3, 4), *ref = ref_variable(initial);
    assert_fails(
        run_op("_MatMulAccumulate", INPUTS(ref, left(false), right(false)), TD_NO_ATTRS, NULL),
        TD_INVALID_ARGUMENT, "product of shape [2,2] to a variable of shape [4]");
    assert_same(variable_contents(ref), initial);
}

/* A builder that runs each node at once, so that an edge is a value. */
static td_edge edge_of(td_value *value) {
    return (td_edge){(struct td_node *)value};
}

static td_value *value_of(td_edge edge) {
    return (td_value *)edge.node;
}

static td_edge run_now(td_gradient *gradient, const char *op, td_edges inputs, td_attrs attrs) {
    (void)gradient;
    ck_assert_uint_eq(inputs.count, 2);
    return edge_of(
        op_result(op, INPUTS(value_of(inputs.items[0]), value_of(inputs.items[1])), attrs));
}

START_TEST(gradients_have_the_layout_of_their_operands) {
    const td_op *op = &td_product_ops.ops[0];
    ck_assert_str_eq(op->name, "MatMul");
    const td_value *of_a[] = {floats(SHAPE(2, 3), 87, 109, 131, 14, 18, 22),
                              floats(SHAPE(3, 2), 87, 14, 109, 18, 131, 22)};
    const td_value *of_b[] = {floats(SHAPE(3, 2), 9, 10, 12, 20, 15, 30),
                              floats(SHAPE(2, 3), 9, 12, 15, 10, 20, 30)};
    td_edge upstream = edge_of(floats(SHAPE(2, 2), 1, 10, 2, 0));
    for (int form = 0; form < 4; form++) {
        td_edge inputs[] = {edge_of(left(form % 2)), edge_of(right(form / 2))}, results[2] = {0};
        td_attr attrs[] = {TD_BOOL_ATTR(form % 2), TD_BOOL_ATTR(form / 2)};
        op->gradient(&(td_gradient){&(td_graph_builder){run_now}, op, attrs, inputs,
                                    .upstream = &upstream, .results = results});
        assert_same(value_of(results[0]), of_a[form % 2]);
        assert_same(value_of(results[1]), of_b[form / 2]);
    }
}

Suite *test_suite(void) {
    return SUITE_OF(
        "product", ops_setup, ops_teardown, operands_are_transposed_on_request, integers_wrap,
        empty_dimensions_give_zeros_or_nothing, batches_broadcast_both_ways,
        batches_of_tall_matrices_broadcast, bad_shapes_are_refused_with_the_cause,
        a_product_is_added_into_a_variable, a_product_is_added_to_a_tensor_that_broadcasts,
        a_sum_may_take_the_buffer_of_an_operand, a_variable_can_be_its_own_operand,
        a_variable_of_another_shape_is_left_alone, gradients_have_the_layout_of_their_operands);
}

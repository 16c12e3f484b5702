#include "handles/scope.h"
#include "kernels/invoke.h"
#include "tests/ops/harness.h"

START_TEST(assign_replaces_the_value_in_both_styles) {
    td_value *ref = ref_variable(floats(SHAPE(2), 1, 2));
    td_value *result = op_result("Assign", INPUTS(ref, floats(SHAPE(2), 3, 4)), TD_NO_ATTRS);
    ck_assert(result->is_ref && result->resource == ref->resource);
    assert_same(variable_contents(ref), floats(SHAPE(2), 3, 4));

    td_value *resource = resource_variable(floats(SHAPE(2), 1, 2));
    td_value *before = op_result("ReadVariableOp", INPUTS(resource), TD_NO_ATTRS);
    op_result("AssignVariableOp", INPUTS(resource, floats(SHAPE(1), 5)), TD_NO_ATTRS);
    assert_same(variable_contents(resource), floats(SHAPE(1), 5));
    assert_same(before, floats(SHAPE(2), 1, 2));
}

START_TEST(a_refused_assign_keeps_the_old_value) {
    td_value *ref = ref_variable(floats(SHAPE(2), 1, 2));
    assert_fails(run_op("Assign", INPUTS(ref, floats(SHAPE(1), 3)), TD_NO_ATTRS, NULL),
                 TD_INVALID_ARGUMENT, "the variable is [2], the value [1]");
    assert_fails(run_op("Assign", INPUTS(ref, int32s(SHAPE(2), 3, 4)), TD_NO_ATTRS, NULL),
                 TD_INVALID_ARGUMENT, "input \"value\" is int32, but must be float32");
    assert_same(variable_contents(ref), floats(SHAPE(2), 1, 2));
}

START_TEST(only_a_variable_can_be_assigned) {
    td_value *value = floats(SCALAR, 1);
    assert_fails(run_op("Assign", INPUTS(value, value), TD_NO_ATTRS, NULL), TD_INVALID_ARGUMENT,
                 "must be a ref variable");
    assert_fails(run_op("ReadVariableOp", INPUTS(ref_variable(value)), TD_NO_ATTRS, NULL),
                 TD_INVALID_ARGUMENT, "must be a resource variable");
}

START_TEST(identity_hands_on_a_ref_and_stop_gradient_reads_it) {
    td_value *ref = ref_variable(floats(SCALAR, 1));
    ck_assert(op_result("Identity", INPUTS(ref), TD_NO_ATTRS)->resource == ref->resource);
    assert_same(op_result("StopGradient", INPUTS(ref), TD_NO_ATTRS), floats(SCALAR, 1));
}

/* With no `budget`, it may block. */
static td_status clear(td_value *variable, int32_t count, double *budget) {
    td_value *dims = int32s(SHAPE(1), count);
    td_binding binding;
    assert_ok(bind_op("_ResourceClear", INPUTS(variable, dims), TD_NO_ATTRS, &binding));
    td_value inputs[] = {td_value_share(variable), td_value_share(dims)};
    td_kernel kernel = {.node = "node",
                        .device = ops_device(),
                        .inputs = inputs,
                        .scope = &(td_scope){.may_block = !budget, .budget = budget}};
    td_status status = td_invoke(&kernel, &binding, budget);
    td_values_deinit(inputs, TD_LENGTH(inputs));
    return status;
}

START_TEST(a_large_clear_leaves_the_loop_only_for_a_new_buffer) {
    enum { COUNT = 1 << 20 };
    td_value *variable = resource_variable(floats(SCALAR, 1));
    ck_assert_int_eq(clear(variable, COUNT, &(double){1e4}), TD_DEFERRED);
    assert_ok(clear(variable, COUNT, NULL));
    assert_ok(clear(variable, COUNT, &(double){1e4}));
}

Suite *test_suite(void) {
    return SUITE_OF("variable ops", ops_setup, ops_teardown,
                    assign_replaces_the_value_in_both_styles, a_refused_assign_keeps_the_old_value,
                    only_a_variable_can_be_assigned,
                    a_large_clear_leaves_the_loop_only_for_a_new_buffer,
                    identity_hands_on_a_ref_and_stop_gradient_reads_it);
}

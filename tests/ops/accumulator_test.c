/* What TensorFlow's clients cannot see: copies, turns, failures, and the ops for native callers. */
#include "handles/accumulator.h"
#include "handles/scope.h"
#include "kernels/invoke.h"
#include "kernels/ops/state.h"
#include "kernels/registry.h"
#include "tests/ops/harness.h"

#define NUMBER(number) int64s(SCALAR, number)
#define NO_SHAPE tensor_from(TD_INT64, SHAPE(0), NULL)

/* One execution of an op, which may take several tries. */
typedef struct execution {
    td_waiter waiter;
    int wakeups;
    td_value *outputs;
} execution;

static void note_wakeup(void *context) {
    ((execution *)context)->wakeups++;
}

static td_value *new_accumulator(bool is_sparse) {
    td_accumulator_options options = {{TD_FLOAT32, {TD_UNKNOWN_SIZE}}, is_sparse, .is_mean = true};
    td_resource_recipe recipe = td_accumulator_recipe(&options);
    td_value *handle = ops_values(1);
    *handle = (td_value){TD_RESOURCE, is_sparse};
    assert_ok(recipe.create(recipe.context, "sum", &handle->resource));
    return handle;
}

static td_status try_op(execution *run, const char *op, op_inputs inputs) {
    td_value *values = ops_values(inputs.count);
    td_argument sources[5];
    for (size_t i = 0; i < inputs.count; i++) {
        values[i] = td_value_share(inputs.items[i]);
        sources[i] = (td_argument){values[i].is_ref ? TD_STRING : values[i].dtype,
                                   .is_ref = values[i].is_ref};
    }
    td_scratch scratch = {0};
    td_binding binding;
    td_attrs attrs =
        TD_ATTRS({"dtype", TD_TYPE_ATTR(TD_FLOAT32)}, {"has_known_shape", TD_BOOL_ATTR(false)});
    assert_ok(td_bind(td_registry_find(ops_registry(), op), attrs, sources, inputs.count, &scratch,
                      &binding));
    run->outputs = ops_values(binding.output_count);
    run->waiter.wakeup = (td_wakeup){note_wakeup, run};
    td_kernel kernel = {.node = "node",
                        .device = ops_device(),
                        .inputs = values,
                        .outputs = run->outputs,
                        .scope = &(td_scope){.may_block = true},
                        .waiter = &run->waiter};
    td_status status = td_invoke(&kernel, &binding, NULL);
    if (status != TD_PARKED) {
        td_waiter_reset(&run->waiter);
    }
    td_values_deinit(values, inputs.count);
    td_scratch_deinit(&scratch);
    return status;
}

static td_status try_apply(execution *run, td_value *sum, td_value *gradient) {
    return try_op(run, "ResourceAccumulatorApplyGradient", INPUTS(sum, NUMBER(0), gradient));
}

static td_status try_take(execution *run, td_value *sum, int32_t required) {
    return try_op(run, sum->is_ref ? "_SparseAccumulatorTake" : "_AccumulatorTake",
                  INPUTS(sum, int32s(SCALAR, required)));
}

static td_status apply_rows(td_value *sum, td_value *indices, td_value *values) {
    return try_op(&(execution){0}, "SparseAccumulatorApplyGradient",
                  INPUTS(sum, NUMBER(0), indices, values, NO_SHAPE));
}

START_TEST(a_dense_mean_needs_no_buffer_but_the_first_gradients) {
    td_value *sum = new_accumulator(false), *first = floats(SHAPE(2), 1, 2);
    const void *storage = td_value_data(first);
    execution run = {0};
    assert_ok(try_apply(&run, sum, first));
    td_value_deinit(first);
    assert_ok(try_apply(&run, sum, floats(SHAPE(2), 3, 6)));
    assert_ok(try_take(&run, sum, 1));
    ck_assert_ptr_eq(td_value_data(&run.outputs[0]), storage);
    assert_same(&run.outputs[0], floats(SHAPE(2), 2, 4));
    assert_same(&run.outputs[1], NUMBER(2));
}

START_TEST(sorted_rows_pass_through_with_no_copy) {
    td_value *sum = new_accumulator(true), *values = floats(SHAPE(2), 1, 2);
    execution run = {0};
    assert_ok(apply_rows(sum, int64s(SHAPE(2), 3, INT64_MAX), values));
    assert_ok(try_take(&run, sum, 1));
    assert_same(&run.outputs[0], int64s(SHAPE(2), 3, INT64_MAX));
    ck_assert_ptr_eq(run.outputs[1].buffer, values->buffer);
}

START_TEST(a_ready_take_goes_before_a_later_gradient) {
    td_value *sum = new_accumulator(false);
    execution take = {0}, late = {0};
    ck_assert(try_take(&take, sum, 1) == TD_PARKED);
    assert_ok(try_apply(&(execution){0}, sum, floats(SCALAR, 1)));
    ck_assert(try_apply(&late, sum, floats(SCALAR, 5)) == TD_PARKED);
    ck_assert(take.wakeups == 1 && late.wakeups == 0);
    assert_ok(try_take(&take, sum, 1));
    assert_same(&take.outputs[0], floats(SCALAR, 1));
    ck_assert_int_eq(late.wakeups, 1);
    assert_ok(try_apply(&late, sum, floats(SCALAR, 5)));
    ck_assert_int_eq(td_accumulator_count((td_accumulator *)sum->resource), 0);
}

START_TEST(a_gradient_that_held_back_for_a_cancelled_take_counts) {
    td_value *sum = new_accumulator(false);
    execution take = {0}, late = {0};
    ck_assert(try_take(&take, sum, 1) == TD_PARKED);
    assert_ok(try_apply(&(execution){0}, sum, floats(SCALAR, 1)));
    ck_assert(try_apply(&late, sum, floats(SCALAR, 5)) == TD_PARKED);
    td_waiter_reset(&take.waiter);
    ck_assert_int_eq(late.wakeups, 1);
    assert_ok(try_apply(&late, sum, floats(SCALAR, 5)));
    assert_ok(try_take(&take, sum, 2));
    assert_same(&take.outputs[0], floats(SCALAR, 3));
}

/* Tries the op with ever more memory, until it has enough. */
static td_value *run_starved(const char *op, op_inputs inputs) {
    td_quota *quota = ops_device()->memory.quota;
    size_t limit = quota->limit, room = 0;
    execution run = {0};
    td_status status;
    do {
        quota->limit = quota->used + room++;
        status = try_op(&run, op, inputs);
    } while (status == TD_RESOURCE_EXHAUSTED);
    quota->limit = limit;
    assert_ok(status);
    ck_assert_uint_gt(room, 1);
    return run.outputs;
}

START_TEST(sparse_ops_that_run_out_of_memory_change_nothing) {
    td_value *sum = new_accumulator(true);
    run_starved("SparseAccumulatorApplyGradient", INPUTS(sum, NUMBER(0), int32s(SHAPE(3), 2, 0, 2),
                                                         floats(SHAPE(3), 1, 5, 3), NO_SHAPE));
    run_starved("SparseAccumulatorApplyGradient", INPUTS(sum, NUMBER(0), int64s(SHAPE(3), 9, 2, 1),
                                                         floats(SHAPE(3), 7, 2, 8), NO_SHAPE));
    td_value *taken = run_starved("_SparseAccumulatorTake", INPUTS(sum, int32s(SCALAR, 2)));
    assert_same(&taken[0], int64s(SHAPE(4), 0, 1, 2, 9));
    assert_same(&taken[1], floats(SHAPE(4), 5, 8, 3, 7));
    assert_same(&taken[2], int64s(SHAPE(1), -1));
    assert_same(&taken[3], NUMBER(2));
}

START_TEST(short_work_draws_on_the_budget_of_its_run) {
    double budget = 25000;
    td_kernel kernel = {.scope = &(td_scope){.budget = &budget}};
    assert_ok(td_state_afford(&kernel, 15000));
    ck_assert(budget == 10000);
    ck_assert(td_state_afford(&kernel, 1e6) == TD_DEFERRED && budget == 10000);
    assert_ok(td_state_afford(&kernel, 15000)); /* an op that has begun may finish */
    ck_assert(budget == 0);
}

Suite *test_suite(void) {
    return SUITE_OF("accumulator ops", ops_setup, ops_teardown,
                    a_dense_mean_needs_no_buffer_but_the_first_gradients,
                    sorted_rows_pass_through_with_no_copy,
                    a_ready_take_goes_before_a_later_gradient,
                    a_gradient_that_held_back_for_a_cancelled_take_counts,
                    sparse_ops_that_run_out_of_memory_change_nothing,
                    short_work_draws_on_the_budget_of_its_run);
}

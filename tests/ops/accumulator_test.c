/* What TensorFlow's clients cannot see: copies, turns, failures, and the ops for native callers. */
#include "handles/account.h"
#include "handles/accumulator.h"
#include "handles/scope.h"
#include "handles/snapshot/waiting_sum.h"
#include "kernels/cpu/convert.h"
#include "kernels/cpu/slice_merge.h"
#include "kernels/invoke.h"
#include "kernels/ops/state.h"
#include "kernels/registry.h"
#include "tests/ops/harness.h"

#include <stdlib.h>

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

static td_value *new_accumulator_of(td_dtype dtype, bool is_sparse, bool is_mean) {
    td_accumulator_options options = {{dtype, {TD_UNKNOWN_SIZE}}, is_sparse, is_mean};
    td_resource_recipe recipe = td_accumulator_recipe(&options);
    td_value *handle = ops_values(1);
    *handle = (td_value){TD_RESOURCE, is_sparse};
    assert_ok(recipe.create(recipe.context, "sum", &handle->resource));
    return handle;
}

static td_value *new_accumulator(bool is_sparse) {
    return new_accumulator_of(TD_FLOAT32, is_sparse, true);
}

static const td_gradient_sum *sum_of(const td_value *accumulator) {
    return &((td_accumulator *)accumulator->resource)->sum;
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
    td_attrs attrs = TD_ATTRS({"dtype", TD_TYPE_ATTR(values[0].resource->components[0].dtype)},
                              {"has_known_shape", TD_BOOL_ATTR(false)});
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

START_TEST(waiting_gradients_outlast_a_shortage) {
    td_value *sum = new_accumulator(true);
    assert_ok(apply_rows(sum, int64s(SHAPE(3), 2, 0, 2), floats(SHAPE(3), 1, 5, 3)));
    assert_ok(apply_rows(sum, int64s(SHAPE(1), 7), floats(SHAPE(1), 4)));
    while (sum_of(sum)->count < TD_MAX_MERGE_SOURCES) {
        assert_ok(apply_rows(sum, NO_SHAPE, tensor_from(TD_FLOAT32, SHAPE(0), NULL)));
    }
    ck_assert_ptr_nonnull(sum_of(sum)->waiting);
    run_starved("SparseAccumulatorApplyGradient",
                INPUTS(sum, NUMBER(0), int64s(SHAPE(2), 9, 2), floats(SHAPE(2), 7, 2), NO_SHAPE));
    ck_assert_ptr_null(sum_of(sum)->waiting);
    td_value *taken = run_starved("_SparseAccumulatorTake", INPUTS(sum, int32s(SCALAR, 3)));
    assert_same(&taken[0], int64s(SHAPE(4), 0, 2, 7, 9));
    assert_same(&taken[1], floats(SHAPE(4), 5, 3, 4, 7));

    assert_ok(
        apply_rows(sum = new_accumulator(true), int64s(SHAPE(2), 1, 1), floats(SHAPE(2), 1, 2)));
    taken = run_starved("_SparseAccumulatorTake", INPUTS(sum, int32s(SCALAR, 1)));
    assert_same(&taken[1], floats(SHAPE(1), 3));
}

START_TEST(gradients_do_not_pile_up_against_a_sessions_limit) {
    enum { WIDTH = 1024, LIMIT_IN_GRADIENTS = 20 };
    static const float row[WIDTH] = {1};
    td_account *account;
    assert_ok(td_account_open(&(td_session_limits){LIMIT_IN_GRADIENTS * sizeof row},
                              (td_process){0}, &account));
    td_value *sum = new_accumulator(true), *index = int64s(SHAPE(1), 3);
    td_value *step = NUMBER(0), *no_shape = NO_SHAPE;
    td_account_enter(account);
    for (int i = 0; i < 2 * LIMIT_IN_GRADIENTS; i++) {
        td_value *gradient = tensor_from(TD_FLOAT32, SHAPE(1, WIDTH), row);
        assert_ok(try_op(&(execution){0}, "SparseAccumulatorApplyGradient",
                         INPUTS(sum, step, index, gradient, no_shape)));
        td_value_deinit(gradient);
        ck_assert(i > 0 || sum_of(sum)->waiting);
    }
    td_account_enter(NULL);
    td_account_close(account);
}

/* ---- Random gradients against a dense model ---- */

enum { MODEL_ROWS = 150, MODEL_WIDTH = 1100 };

typedef struct model {
    td_dtype dtype;
    int64_t width;
    unsigned seed;
    double sums[MODEL_ROWS][MODEL_WIDTH];
    int holders[MODEL_ROWS];
} model;

static double rounded(td_dtype dtype, double number) {
    double stored;
    td_convert(&stored, dtype, &number, TD_FLOAT64, 1);
    td_convert(&number, TD_FLOAT64, &stored, dtype, 1);
    return number;
}

static td_value *tensor_of_doubles(const model *expected, int64_t count, const double *numbers) {
    static double stored[MODEL_ROWS * MODEL_WIDTH];
    td_convert(stored, expected->dtype, numbers, TD_FLOAT64, count * expected->width);
    return tensor_from(expected->dtype, SHAPE(count, expected->width), stored);
}

/* Sums round, so their order counts. The indices ascend, or else some repeat. */
static void apply_at_random(model *expected, td_value *sum, bool ascends) {
    static double numbers[MODEL_ROWS * MODEL_WIDTH];
    int64_t indices[MODEL_ROWS], count = rand_r(&expected->seed) % (MODEL_ROWS / 3);
    bool is_held[MODEL_ROWS] = {0};
    for (int64_t i = 0; i < count; i++) {
        int random = rand_r(&expected->seed);
        int64_t row = indices[i] = ascends ? 3 * i + random % 3 : random % MODEL_ROWS;
        expected->holders[row] += !is_held[row];
        is_held[row] = true;
        for (int64_t j = 0; j < expected->width; j++) {
            double number = rounded(expected->dtype, (1 + rand_r(&expected->seed) % 1000) / 77.0);
            numbers[i * expected->width + j] = number;
            expected->sums[row][j] = rounded(expected->dtype, expected->sums[row][j] + number);
        }
    }
    assert_ok(apply_rows(sum, tensor_from(TD_INT64, SHAPE(count), indices),
                         tensor_of_doubles(expected, count, numbers)));
}

static void assert_takes(const model *expected, td_value *sum, bool is_mean) {
    static double numbers[MODEL_ROWS * MODEL_WIDTH];
    int64_t indices[MODEL_ROWS], count = 0;
    for (int row = 0; row < MODEL_ROWS; row++) {
        for (int64_t j = 0; expected->holders[row] && j < expected->width; j++) {
            numbers[count * expected->width + j] =
                expected->sums[row][j] / (is_mean ? expected->holders[row] : 1);
        }
        indices[count] = row;
        count += expected->holders[row] > 0;
    }
    execution run = {0};
    assert_ok(try_take(&run, sum, 1));
    assert_same(&run.outputs[0], tensor_from(TD_INT64, SHAPE(count), indices));
    assert_same(&run.outputs[1], tensor_of_doubles(expected, count, numbers));
}

static void assert_would_be_saved(const model *expected, const td_gradient_sum *sum) {
    td_value pairs[2 * TD_MAX_MERGE_SOURCES], *saved = ops_values(1);
    for (int64_t i = 0; i < sum->count; i++) {
        pairs[2 * i] = sum->waiting[i].indices;
        pairs[2 * i + 1] = sum->waiting[i].rows;
    }
    td_row_index index = {0};
    assert_ok(td_add_up_waiting(pairs, sum->count, ops_device()->host_memory, &index, saved));
    static double numbers[MODEL_ROWS * MODEL_WIDTH];
    int64_t missing = 0;
    for (int row = 0; row < MODEL_ROWS; row++) {
        missing += expected->holders[row] > 0;
    }
    for (int64_t i = 0; i < index.count; i++, missing--) {
        ck_assert_int_eq(index.tallies[i].gradient_count, expected->holders[index.rows[i]]);
        memcpy(&numbers[i * expected->width], expected->sums[index.rows[i]],
               expected->width * sizeof *numbers);
    }
    ck_assert_int_eq(missing, 0);
    saved->shape.dims[0] = index.count;
    assert_same(saved, tensor_of_doubles(expected, index.count, numbers));
    td_row_index_deinit(&index);
}

static void follow_model(td_dtype dtype, int64_t width, int count, bool ascends, bool is_mean) {
    static model expected;
    memset(&expected, 0, sizeof expected);
    expected.dtype = dtype;
    expected.width = width;
    expected.seed = (unsigned)(count + width);
    td_value *sum = new_accumulator_of(dtype, true, is_mean);
    for (int i = 0; i < count; i++) {
        apply_at_random(&expected, sum, ascends);
    }
    ck_assert_int_eq(sum_of(sum)->waiting != NULL, count <= TD_MAX_MERGE_SOURCES);
    if (sum_of(sum)->waiting) {
        assert_would_be_saved(&expected, sum_of(sum));
    }
    assert_takes(&expected, sum, is_mean);
    ops_forget_values();
}

START_TEST(sparse_sums_are_the_same_whether_gradients_wait_or_not) {
    const td_dtype dtypes[] = {TD_FLOAT16, TD_FLOAT32, TD_FLOAT64};
    const int counts[] = {1, 2, 3, 7, 16, 19, TD_MAX_MERGE_SOURCES, TD_MAX_MERGE_SOURCES + 3};
    for (size_t d = 0; d < sizeof dtypes / sizeof *dtypes; d++) {
        for (size_t c = 0; c < sizeof counts / sizeof *counts; c++) {
            for (int way = 0; way < 4; way++) {
                follow_model(dtypes[d], way == 1 ? 1 : 5, counts[c], way & 1, way & 2);
            }
        }
        follow_model(dtypes[d], 0, 3, false, true);
        follow_model(dtypes[d], MODEL_WIDTH, 4, false, true); /* several blocks, and threads */
    }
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
    return SUITE_OF(
        "accumulator ops", ops_setup, ops_teardown,
        a_dense_mean_needs_no_buffer_but_the_first_gradients, sorted_rows_pass_through_with_no_copy,
        a_ready_take_goes_before_a_later_gradient,
        a_gradient_that_held_back_for_a_cancelled_take_counts,
        sparse_ops_that_run_out_of_memory_change_nothing, waiting_gradients_outlast_a_shortage,
        gradients_do_not_pile_up_against_a_sessions_limit,
        sparse_sums_are_the_same_whether_gradients_wait_or_not,
        short_work_draws_on_the_budget_of_its_run);
}

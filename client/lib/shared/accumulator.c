#include "client/lib/shared/shared.h"

#include "client/lib/upload.h"

#include <string.h>

static const char dense[] = "accumulator", sparse[] = "sparse accumulator";

enum { APPLY = TD_FIRST_OWN_METHOD, APPLY_INT32_INDICES, TAKE, SET_STEP, METHOD_END };

static void define_dense(td_shared *accumulator, td_output *step, td_output *count) {
    td_dtype dtype = accumulator->components[0].dtype;
    td_output *ref = accumulator->ref, *gradient = td_shared_input(accumulator, "gradient", dtype);
    const td_method_plan plans[METHOD_END] = {
        [APPLY] = {"AccumulatorApplyGradient", TD_OUTPUTS(ref, step, gradient)},
        [TAKE] = {"_AccumulatorTake", TD_OUTPUTS(accumulator->handle, count),
                  TD_ATTRIBUTES(td_attribute_dtype("dtype", dtype)), .fetch_count = 2},
    };
    td_shared_define_all(accumulator, METHOD_END, plans);
}

static void define_sparse(td_shared *accumulator, td_output *step, td_output *count) {
    td_dtype dtype = accumulator->components[0].dtype;
    td_output *ref = accumulator->ref, *rows = td_shared_input(accumulator, "rows", dtype);
    td_output *wide = td_shared_input(accumulator, "indices", TD_INT64);
    td_output *narrow = td_shared_input(accumulator, "int32_indices", TD_INT32);
    td_output *no_shape = td_ints(accumulator->graph, 0, NULL);
    const td_attribute unshaped = td_attribute_bool("has_known_shape", false);
    const char *apply = "SparseAccumulatorApplyGradient";
    const td_method_plan plans[METHOD_END] = {
        [APPLY] = {apply, TD_OUTPUTS(ref, step, wide, rows, no_shape), 1, &unshaped,
                   .fixed_count = 1},
        [APPLY_INT32_INDICES] = {apply, TD_OUTPUTS(ref, step, narrow, rows, no_shape), 1, &unshaped,
                                 .fixed_count = 1},
        [TAKE] = {"_SparseAccumulatorTake", TD_OUTPUTS(ref, count),
                  TD_ATTRIBUTES(td_attribute_dtype("dtype", dtype)), .fetch_count = 4},
    };
    td_shared_define_all(accumulator, METHOD_END, plans);
}

static td_status define(td_shared *accumulator, const void *context) {
    (void)context;
    TD_TRY(td_shared_reserve(accumulator, METHOD_END));
    td_output *ref = accumulator->ref, *step = td_shared_input(accumulator, "step", TD_INT64);
    td_output *count = td_shared_input(accumulator, "count", TD_INT32);
    const td_method_plan plans[METHOD_END] = {
        [TD_METHOD_SIZE] = {"AccumulatorNumAccumulated", TD_OUTPUTS(ref), .fetch_count = 1},
        [SET_STEP] = {"AccumulatorSetGlobalStep", TD_OUTPUTS(ref, step)},
    };
    td_shared_define_all(accumulator, METHOD_END, plans);
    (strcmp(accumulator->kind, sparse) == 0 ? define_sparse : define_dense)(accumulator, step,
                                                                            count);
    return TD_OK;
}

td_status td_accumulator_open(td_session *session, const char *name,
                              const td_accumulator_options *options, td_shared **out_accumulator) {
    td_shared_plan plan = {dense, sparse, .define = define};
    if (!options) {
        return td_shared_open(session, name, &plan, out_accumulator);
    }
    TD_TRY(td_options_check(options->size, sizeof *options, "TD_ACCUMULATOR_OPTIONS"));
    const td_attribute attributes[] = {
        td_attribute_dtype("dtype", options->gradient.dtype),
        td_attribute_shape("shape", options->gradient.rank, options->gradient.shape),
        td_attribute_string("reduction_type", options->sum ? "SUM" : "MEAN"),
    };
    plan.op = options->sparse ? "SparseConditionalAccumulator" : "ConditionalAccumulator";
    plan.attribute_count = TD_LENGTH(attributes);
    plan.attributes = attributes;
    return td_shared_open(session, name, &plan, out_accumulator);
}

td_status td_accumulator_apply(td_shared *accumulator, td_input gradient, int64_t step) {
    return td_shared_call(
        accumulator,
        &(td_method_call){dense, APPLY, TD_INPUTS(td_input_scalar(TD_INT64, &step), gradient)},
        NULL);
}

td_status td_accumulator_apply_sparse(td_shared *accumulator, td_input indices, td_input rows,
                                      int64_t step) {
    const td_input inputs[] = {td_input_scalar(TD_INT64, &step), indices, rows};
    td_layout layout;
    td_status status = td_shared_check(accumulator, sparse);
    if (status == TD_OK) {
        status =
            td_shared_explain(sparse, accumulator->name,
                              td_input_describe(accumulator->graph->session, indices, &layout));
    }
    if (status != TD_OK) {
        return td_inputs_spend(status, TD_LENGTH(inputs), inputs);
    }
    size_t method = layout.dtype == TD_INT32 ? APPLY_INT32_INDICES : APPLY;
    return td_shared_call(accumulator, &(td_method_call){sparse, method, TD_LENGTH(inputs), inputs},
                          NULL);
}

/* The last result of a take is its count. */
static td_status take(td_shared *accumulator, const char *kind, int64_t count, double timeout,
                      td_tensor **out_results, int64_t *out_count) {
    TD_TRY(td_shared_take(accumulator, kind, TAKE, count, timeout, out_results));
    size_t last = accumulator->methods[TAKE].fetch_count - 1;
    td_status status = td_integer_consume(out_results[last], out_count ? out_count : &count);
    for (size_t i = 0; status != TD_OK && i < last; i++) {
        td_tensor_release(out_results[i]);
    }
    return status;
}

td_status td_accumulator_take(td_shared *accumulator, int64_t count, double timeout,
                              td_tensor **out_gradient, int64_t *out_count) {
    td_tensor *results[2];
    TD_TRY(take(accumulator, dense, count, timeout, results, out_count));
    *out_gradient = results[0];
    return TD_OK;
}

td_status td_accumulator_take_sparse(td_shared *accumulator, int64_t count, double timeout,
                                     td_tensor **out_indices, td_tensor **out_rows,
                                     int64_t *out_count) {
    enum { INDICES, ROWS, SHAPE, COUNT };
    td_tensor *results[COUNT + 1];
    TD_TRY(take(accumulator, sparse, count, timeout, results, out_count));
    td_tensor_release(results[SHAPE]);
    *out_indices = results[INDICES];
    *out_rows = results[ROWS];
    return TD_OK;
}

td_status td_accumulator_set_step(td_shared *accumulator, int64_t step) {
    bool is_sparse = accumulator && strcmp(accumulator->kind, sparse) == 0;
    return td_shared_call(accumulator,
                          &(td_method_call){is_sparse ? sparse : dense, SET_STEP,
                                            TD_INPUTS(td_input_scalar(TD_INT64, &step))},
                          NULL);
}

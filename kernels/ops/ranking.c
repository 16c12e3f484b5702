/* Which elements of a row are the greatest. */
#include "kernels/cpu/map.h"
#include "kernels/cpu/top_k.h"
#include "kernels/ops/array.h"
#include "kernels/ops/families.h"

#include <inttypes.h>
#include <math.h>

static td_status top_k_shape(td_kernel *kernel) {
    td_shape shape = kernel->inputs[0].shape;
    TD_TRY(td_kernel_expect_rank(kernel, 1, "k", 0));
    int64_t k;
    td_convert(&k, TD_INT64, td_value_data(&kernel->inputs[1]), kernel->inputs[1].dtype, 1);
    if (shape.rank == 0) {
        return td_invalid("the input must have at least one axis, but is a scalar");
    }
    if (k < 0 || k > shape.dims[shape.rank - 1]) {
        return td_invalid("k is %" PRId64 ", but must be from 0 to the last size of %s", k,
                          td_shape_text(&shape).text);
    }
    TD_TRY(td_array_check_indexable(&shape, shape.rank - 1, kernel->outputs[1].dtype));
    shape.dims[shape.rank - 1] = k;
    kernel->outputs[0].shape = kernel->outputs[1].shape = shape;
    return TD_OK;
}

static td_status top_k_run(td_kernel *kernel) {
    return td_top_k(kernel, &kernel->inputs[0], &kernel->outputs[0], &kernel->outputs[1]);
}

static double top_k_cost(const td_kernel *kernel) {
    return 5 * (double)td_value_count(&kernel->inputs[0]) +
           40 * (double)td_value_count(&kernel->outputs[0]);
}

/* Sends each gradient to its element's place in the flattened input. */
static void top_k_gradient(td_gradient *gradient) {
    td_edge input = gradient->inputs[0];
    td_edge columns = td_emit_cast(gradient, gradient->outputs[1], TD_INT64);
    td_edge zero = td_emit_scalar(gradient, 0, columns), one = td_emit_scalar(gradient, 1, columns);
    td_edge per_row = td_emit_with(gradient, "Sum", TD_EDGES(columns, td_emit_int(gradient, -1)),
                                   TD_ATTRS({"keep_dims", TD_BOOL_ATTR(true)}));
    td_edge rows = td_emit(gradient, "Range", zero, td_emit_size(gradient, per_row), one);
    td_edge starts = td_emit(gradient, "Mul", td_emit_reshape_like(gradient, rows, per_row),
                             td_emit_size_ratio(gradient, input, per_row));
    td_edge flat =
        td_emit(gradient, "UnsortedSegmentSum", td_emit_upstream(gradient, 0),
                td_emit(gradient, "AddV2", starts, columns), td_emit_size(gradient, input));
    gradient->results[0] = td_emit_reshape_like(gradient, flat, input);
}

static td_status in_top_k_shape(td_kernel *kernel) {
    const td_shape *predictions = &kernel->inputs[0].shape, *targets = &kernel->inputs[1].shape;
    TD_TRY(td_kernel_expect_rank(kernel, 0, "predictions", 2));
    TD_TRY(td_kernel_expect_rank(kernel, 1, "targets", 1));
    TD_TRY(td_kernel_expect_rank(kernel, 2, "k", 0));
    if (targets->dims[0] != predictions->dims[0]) {
        return td_invalid("there must be a target for each row of %s, but there are %" PRId64,
                          td_shape_text(predictions).text, targets->dims[0]);
    }
    kernel->outputs[0].shape = *targets;
    return TD_OK;
}

static bool is_in_top_k(const float *row, int64_t classes, int64_t target, int64_t k) {
    if (target < 0 || target >= classes) {
        return false;
    }
    int64_t better = 0, finite = 0;
    for (int64_t i = 0; i < classes; i++) {
        better += row[i] > row[target];
        finite += fabsf(row[i]) < INFINITY;
    }
    return finite == classes && better < k;
}

static void judge_rows(void *context, int64_t begin, int64_t end) {
    const td_kernel *kernel = context;
    const float *predictions = td_value_data(&kernel->inputs[0]);
    uint8_t *results = td_value_data(&kernel->outputs[0]);
    int64_t classes = kernel->inputs[0].shape.dims[1], k = td_value_index(&kernel->inputs[2], 0);
    for (int64_t row = begin; row < end; row++) {
        results[row] = is_in_top_k(predictions + row * classes, classes,
                                   td_value_index(&kernel->inputs[1], row), k);
    }
}

static td_status in_top_k_run(td_kernel *kernel) {
    const td_shape *shape = &kernel->inputs[0].shape;
    return td_kernel_for(kernel, shape->dims[0], TD_MAP_GRAIN / (shape->dims[1] + 1), judge_rows,
                         kernel);
}

static const td_op ops[] = {
    {
        .name = "TopKV2",
        .summary = "The k greatest elements along the last axis, always sorted, with NaN first.",
        .inputs = "input: T, k: host Tk",
        .outputs = "values: T, indices: index_type",
        .attrs = "sorted: bool = true, T: real, Tk: index|int16 = int32, "
                 "index_type: index|int16 = int32",
        .shape = top_k_shape,
        .run = {top_k_run},
        .cost = top_k_cost,
        .gradient = top_k_gradient,
    },
    {
        .name = "InTopKV2",
        .summary = "Whether each row is all finite, and fewer than k of its predictions beat its "
                   "target's.",
        .inputs = "predictions: float32, targets: T, k: host T",
        .outputs = "precision: bool",
        .attrs = "T: index = int32",
        .flags = TD_OP_STOPS_GRADIENT,
        .shape = in_top_k_shape,
        .run = {in_top_k_run},
    },
};

TD_OP_FAMILY(ranking, "Ranking", ops);

/* Ops that pick slices of a tensor or a variable by index. A variable is read where it lies. */
#include "kernels/ops/families.h"
#include "kernels/ops/indexing.h"

#include <inttypes.h>

enum { PARAMS, INDICES, AXIS };

/* How the ops that share a kernel differ. */
typedef struct variant {
    bool reads_resource;
    bool has_attribute; /* its first: batch_dims, or the policy for bad tuples */
} variant;

static const variant *variant_of(const td_op *op) {
    return op->data;
}

static double gather_cost(const td_kernel *kernel) {
    return td_rows_cost(td_value_count(&kernel->inputs[INDICES]), 0) +
           (double)td_value_count(&kernel->outputs[0]);
}

static td_edge emit_params_dims(td_gradient *gradient) {
    td_edge params = gradient->inputs[PARAMS];
    if (variant_of(gradient->op)->reads_resource) {
        td_dtype dtype = td_gradient_dtype(gradient, gradient->outputs[0]);
        params = td_emit_with(gradient, "ReadVariableOp", TD_EDGES(params),
                              TD_ATTRS({"dtype", TD_TYPE_ATTR(dtype)}));
    }
    return td_emit_dims(gradient, params);
}

/* ---- Along one axis ---- */

static int64_t batch_dims_of(const td_op *op, const td_attr *attrs) {
    return variant_of(op)->has_attribute ? attrs[0].integer : 0;
}

static td_status read_axes(const td_kernel *kernel, int *out_batch_dims, int *out_axis) {
    const td_shape *params = &kernel->inputs[PARAMS].shape;
    int64_t batch_dims = batch_dims_of(kernel->op, kernel->attrs), axis = batch_dims;
    int rank = kernel->inputs[INDICES].shape.rank, least = 0;
    if (params->rank == 0) {
        return td_invalid("params must be at least 1 dimensional");
    }
    if (kernel->input_count > AXIS) {
        TD_TRY(td_kernel_read_scalar(kernel, AXIS, "axis", &axis));
        least = -rank;
    }
    if (batch_dims < least || batch_dims > rank) {
        return td_invalid("batch_dims is %" PRId64 ", outside [%d, %d]", batch_dims, least, rank);
    }
    *out_batch_dims = (int)(batch_dims < 0 ? batch_dims + rank : batch_dims);
    TD_TRY(td_axis_resolve(axis, params->rank, out_axis));
    if (*out_axis < *out_batch_dims) {
        return td_invalid("axis %d is one of the %d batch_dims", *out_axis, *out_batch_dims);
    }
    return TD_OK;
}

static td_status gather_shape(td_kernel *kernel) {
    const td_shape *params = &kernel->inputs[PARAMS].shape;
    const td_shape *indices = &kernel->inputs[INDICES].shape;
    int batch_dims, axis;
    TD_TRY(read_axes(kernel, &batch_dims, &axis));
    for (int batch = 0; batch < batch_dims; batch++) {
        if (params->dims[batch] != indices->dims[batch]) {
            return td_invalid("params %s and indices %s differ in batch axis %d",
                              td_shape_text(params).text, td_shape_text(indices).text, batch);
        }
    }
    td_shape *shape = &kernel->outputs[0].shape;
    TD_TRY(td_shape_splice(params, axis, indices, batch_dims, shape));
    return td_shape_splice(shape, shape->rank, params, axis + 1, shape);
}

static td_status gather_run(td_kernel *kernel) {
    const td_value *params = &kernel->inputs[PARAMS];
    int batch_dims, axis;
    TD_TRY(read_axes(kernel, &batch_dims, &axis));
    td_gather gather = {&kernel->outputs[0],
                        params,
                        .batches = td_shape_span(&params->shape, 0, batch_dims),
                        .repeats = td_shape_span(&params->shape, batch_dims, axis),
                        .limit = params->shape.dims[axis],
                        .width = td_row_width(params, axis + 1)};
    if (td_value_count(gather.to) == 0 && !variant_of(kernel->op)->reads_resource) {
        return TD_OK; /* TensorFlow does not look at these indices either */
    }
    TD_TRY(td_row_list_read(kernel, &kernel->inputs[INDICES], "indices", gather.limit, TD_DROP_NONE,
                            &gather.list));
    return td_gather_run(&gather, kernel);
}

/* Gathering the numbers of the rows, in the same way, tells where each row of the output is from.
 */
static void gather_gradient(td_gradient *gradient) {
    int64_t batch_dims = batch_dims_of(gradient->op, gradient->attrs);
    td_edge dims = emit_params_dims(gradient);
    td_edge axis = gradient->input_count > AXIS
                       ? td_emit_cast(gradient, gradient->inputs[AXIS], TD_INT32)
                       : td_emit_int(gradient, (int32_t)batch_dims);
    axis = td_emit(gradient, "FloorMod", axis, td_emit(gradient, "Size", dims));
    td_edge length = td_emit(gradient, "AddV2", axis, td_emit_ints(gradient, (int32_t[]){1}, 1));
    td_edge leading =
        td_emit(gradient, "Slice", dims, td_emit_ints(gradient, (int32_t[]){0}, 1), length);
    td_edge origins = td_emit_with(
        gradient, "GatherV2",
        TD_EDGES(td_emit_positions(gradient, leading), gradient->inputs[INDICES], axis),
        TD_ATTRS({"batch_dims", TD_INT_ATTR(batch_dims)}));
    td_edge sums = td_emit(gradient, "UnsortedSegmentSum", gradient->upstream[0], origins,
                           td_emit_count(gradient, leading));
    gradient->results[PARAMS] = td_emit(gradient, "Reshape", sums, dims);
}

/* ---- By tuples ---- */

static td_status gather_nd_shape(td_kernel *kernel) {
    const td_shape *params = &kernel->inputs[PARAMS].shape;
    const td_shape *indices = &kernel->inputs[INDICES].shape;
    int depth;
    TD_TRY(td_read_tuple_depth(indices, params, &depth));
    return td_shape_splice(indices, indices->rank - 1, params, depth, &kernel->outputs[0].shape);
}

static td_status gather_nd_run(td_kernel *kernel) {
    const td_value *params = &kernel->inputs[PARAMS], *indices = &kernel->inputs[INDICES];
    int depth = (int)indices->shape.dims[indices->shape.rank - 1];
    int64_t count = td_shape_span(&indices->shape, 0, indices->shape.rank - 1);
    td_leniency leniency = TD_DROP_NONE;
    if (variant_of(kernel->op)->has_attribute) {
        TD_TRY(td_read_policy(kernel, &leniency));
    }
    if (count > 0 && td_value_count(params) == 0 && leniency == TD_DROP_NONE) {
        return td_invalid("there is nothing to gather from params of shape %s",
                          td_shape_text(&params->shape).text);
    }
    td_gather gather = {&kernel->outputs[0], params, .batches = 1, .repeats = 1,
                        .width = td_row_width(params, depth)};
    if (td_value_count(gather.to) == 0) {
        return TD_OK;
    }
    TD_TRY(td_row_list_read_tuples(kernel, indices, count, depth, &params->shape, leniency,
                                   &gather.list));
    return td_gather_run(&gather, kernel);
}

/* ScatterNd takes no lone tuple, so its inputs get a leading axis. */
static void gather_nd_gradient(td_gradient *gradient) {
    td_edge indices = td_emit_cast(gradient, gradient->inputs[INDICES], TD_INT64);
    td_edge zero = td_emit_int(gradient, 0);
    td_edge tuples = td_emit(gradient, "ExpandDims", indices, zero);
    td_edge updates = td_emit(gradient, "ExpandDims", gradient->upstream[0], zero);
    td_edges inputs = TD_EDGES(tuples, updates, emit_params_dims(gradient));
    gradient->results[PARAMS] = variant_of(gradient->op)->has_attribute
                                    ? td_emit_with_policy(gradient, "ScatterNd", inputs)
                                    : td_emit_with(gradient, "ScatterNd", inputs, TD_NO_ATTRS);
}

#define GATHER(kind, ...)                                                                          \
    .shape = kind##_shape, .run = TD_ANY_DEVICE(kind##_run), .cost = gather_cost,                  \
    .gradient = kind##_gradient, .data = &(const variant) {                                        \
        __VA_ARGS__                                                                                \
    }

static const td_op ops[] = {
    {"Gather", "The slices along the first axis that the indices name.",
     "params: Tparams, indices: host Tindices", "output: Tparams", "Tparams: any, Tindices: index",
     GATHER(gather, .has_attribute = false)},
    {"GatherV2", "Gather along any axis; the first `batch_dims` axes have indices of their own.",
     "params: Tparams, indices: host Tindices, axis: host Taxis", "output: Tparams",
     "batch_dims: int = 0, Tparams: any, Tindices: index|int16, Taxis: index",
     GATHER(gather, .has_attribute = true)},
    {"ResourceGather", "GatherV2 from a variable, along the first axis after `batch_dims`.",
     "resource: read resource dtype, indices: host Tindices", "output: dtype",
     "batch_dims: int = 0, dtype: any, Tindices: index",
     GATHER(gather, .reads_resource = true, .has_attribute = true)},
    {"GatherNd", "The slices that the tuples in the last axis of `indices` name.",
     "params: Tparams, indices: host Tindices", "output: Tparams",
     TD_POLICY_ATTR ", Tparams: any, Tindices: index|int16",
     GATHER(gather_nd, .has_attribute = true)},
    {"ResourceGatherNd", "GatherNd from a variable.",
     "resource: read resource dtype, indices: host Tindices", "output: dtype",
     "dtype: any, Tindices: index", GATHER(gather_nd, .reads_resource = true)},
};

TD_OP_FAMILY(gather, "Gathering", ops);

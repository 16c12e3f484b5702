/* Ops that report a tensor's shape, or give its buffer another. None touches an element. */
#include "kernels/ops/array.h"
#include "kernels/ops/families.h"

#include <inttypes.h>

static td_status shapes_shape(td_kernel *kernel) {
    for (int index = 0; index < kernel->output_count; index++) {
        kernel->outputs[index].shape = (td_shape){1, {kernel->inputs[index].shape.rank}};
    }
    return TD_OK;
}

static td_status shapes_run(td_kernel *kernel) {
    for (int index = 0; index < kernel->output_count; index++) {
        TD_TRY(td_array_write_indices(&kernel->outputs[index], kernel->inputs[index].shape.dims));
    }
    return TD_OK;
}

static td_status size_run(td_kernel *kernel) {
    int64_t count = td_value_count(&kernel->inputs[0]);
    return td_array_write_indices(&kernel->outputs[0], &count);
}

static td_status rank_run(td_kernel *kernel) {
    *(int32_t *)td_value_data(&kernel->outputs[0]) = kernel->inputs[0].shape.rank;
    return TD_OK;
}

/* Of a checked shape. */
static int64_t count_without_zeros(const td_shape *shape) {
    int64_t count = 1;
    for (int axis = 0; axis < shape->rank; axis++) {
        count *= shape->dims[axis] ? shape->dims[axis] : 1;
    }
    return count;
}

/* Replaces the -1 in `shape`, if it has one, and checks it. A zero in `shape` would let any size
 * fit; TensorFlow then matches up the sizes that are not zero. */
static td_status infer_size(const td_shape *input, td_shape *shape) {
    int unknown = -1;
    for (int axis = 0; axis < shape->rank; axis++) {
        if (shape->dims[axis] == TD_UNKNOWN_SIZE) {
            if (unknown >= 0) {
                return td_invalid("only one size may be -1, but %d and %d both are", unknown, axis);
            }
            unknown = axis;
            shape->dims[axis] = 1;
        }
    }
    TD_TRY(td_shape_check(shape));
    if (unknown >= 0) {
        int64_t count = td_shape_count(shape) ? td_shape_count(input) : count_without_zeros(input);
        shape->dims[unknown] = count / count_without_zeros(shape);
    }
    return TD_OK;
}

static td_status reshape_shape(td_kernel *kernel) {
    const td_value *input = &kernel->inputs[0];
    td_shape requested;
    TD_TRY(td_array_read_sizes(kernel, 1, "shape", &requested));
    td_shape shape = requested;
    TD_TRY(infer_size(&input->shape, &shape));
    if (td_shape_count(&shape) != td_value_count(input)) {
        return td_invalid("cannot reshape %s, which has %" PRId64 " elements, to %s",
                          td_shape_text(&input->shape).text, td_value_count(input),
                          td_shape_text(&requested).text);
    }
    td_kernel_forward(kernel, 0, input, &shape);
    return TD_OK;
}

static td_status expand_dims_shape(td_kernel *kernel) {
    td_shape shape = kernel->inputs[0].shape;
    int axis;
    TD_TRY(td_array_read_axis(kernel, 1, shape.rank + 1, &axis));
    TD_TRY(td_array_insert_axis(&shape, axis, 1));
    td_kernel_forward(kernel, 0, &kernel->inputs[0], &shape);
    return TD_OK;
}

static td_status squeeze_shape(td_kernel *kernel) {
    const td_shape *input = &kernel->inputs[0].shape;
    const td_attr *listed = &kernel->attrs[0];
    bool is_listed[TD_MAX_RANK] = {false};
    for (size_t index = 0; index < listed->list.count; index++) {
        int axis;
        TD_TRY(td_axis_resolve(listed->list.items[index].integer, input->rank, &axis));
        if (input->dims[axis] != 1) {
            return td_invalid("cannot squeeze axis %d of %s: its size is not 1", axis,
                              td_shape_text(input).text);
        }
        is_listed[axis] = true;
    }
    td_shape shape = {0};
    for (int axis = 0; axis < input->rank; axis++) {
        if (listed->list.count ? !is_listed[axis] : input->dims[axis] != 1) {
            shape.dims[shape.rank++] = input->dims[axis];
        }
    }
    td_kernel_forward(kernel, 0, &kernel->inputs[0], &shape);
    return TD_OK;
}

/* A narrower dtype adds a last axis, and a wider one takes it away. */
static td_status bitcast_shape(td_kernel *kernel) {
    const td_value *input = &kernel->inputs[0];
    td_dtype dtype = kernel->outputs[0].dtype;
    int64_t from = (int64_t)td_dtype_size(input->dtype), to = (int64_t)td_dtype_size(dtype);
    td_shape shape = input->shape;
    if (from > to) {
        TD_TRY(td_shape_append(&shape, from / to));
        TD_TRY(td_shape_check(&shape));
    } else if (from < to) {
        if (shape.rank == 0 || shape.dims[shape.rank - 1] != to / from) {
            return td_invalid("cannot bitcast %s %s to %s: the last axis must have size %" PRId64,
                              td_dtype_name(input->dtype), td_shape_text(&shape).text,
                              td_dtype_name(dtype), to / from);
        }
        shape.rank--;
    }
    td_kernel_forward(kernel, 0, input, &shape);
    return TD_OK;
}

static void view_gradient(td_gradient *gradient) {
    gradient->results[0] =
        td_emit_reshape_like(gradient, gradient->upstream[0], gradient->inputs[0]);
}

static const td_op ops[] = {
    {
        .name = "Shape",
        .summary = "The size of each axis of a tensor.",
        .inputs = "input: shape T",
        .outputs = "output: host out_type",
        .attrs = "T: type, out_type: index = int32",
        .flags = TD_OP_STOPS_GRADIENT,
        .shape = shapes_shape,
        .run = {shapes_run},
        .cost = td_array_cost,
    },
    {
        .name = "ShapeN",
        .summary = "The shape of each of several tensors.",
        .inputs = "input: shape N * T",
        .outputs = "output: host N * out_type",
        .attrs = "N: int, T: type, out_type: index = int32",
        .flags = TD_OP_STOPS_GRADIENT,
        .shape = shapes_shape,
        .run = {shapes_run},
        .cost = td_array_cost,
    },
    {
        .name = "Size",
        .summary = "The number of elements in a tensor.",
        .inputs = "input: shape T",
        .outputs = "output: host out_type",
        .attrs = "T: type, out_type: index = int32",
        .flags = TD_OP_STOPS_GRADIENT,
        .run = {size_run},
        .cost = td_array_cost,
    },
    {
        .name = "Rank",
        .summary = "The number of axes of a tensor.",
        .inputs = "input: shape T",
        .outputs = "output: host int32",
        .attrs = "T: type",
        .flags = TD_OP_STOPS_GRADIENT,
        .run = {rank_run},
        .cost = td_array_cost,
    },
    {
        .name = "Reshape",
        .summary = "The same elements under another shape, in which one size may be -1.",
        .inputs = "tensor: T, shape: host Tshape",
        .outputs = "output: T",
        .attrs = "T: any, Tshape: index = int32",
        .shape = reshape_shape,
        .gradient = view_gradient,
    },
    {
        .name = "ExpandDims",
        .summary = "Inserts an axis of size 1.",
        .inputs = "input: T, dim: host Tdim",
        .outputs = "output: T",
        .attrs = "T: any, Tdim: index = int32",
        .shape = expand_dims_shape,
        .gradient = view_gradient,
    },
    {
        .name = "Squeeze",
        .summary = "Removes the listed axes of size 1, or all of them if none is listed.",
        .inputs = "input: T",
        .outputs = "output: T",
        .attrs = "squeeze_dims: list of int = [], T: any",
        .shape = squeeze_shape,
        .gradient = view_gradient,
    },
    {
        .name = "Bitcast",
        .summary = "The same bytes as another dtype; the last axis makes up a difference in width.",
        .inputs = "input: T",
        .outputs = "output: type",
        .attrs = "T: real|complex|float8, type: real|complex|float8",
        .flags = TD_OP_STOPS_GRADIENT,
        .shape = bitcast_shape,
    },
};

TD_OP_FAMILY(shape, "Shapes and views", ops);

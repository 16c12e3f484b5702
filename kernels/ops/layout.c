/* Ops that repeat a tensor or reorder its axes. */
#include "kernels/ops/array.h"
#include "kernels/ops/families.h"
#include "kernels/primitives/strided.h"

#include <inttypes.h>

/* ---- BroadcastTo ---- */

static td_status broadcast_to_shape(td_kernel *kernel) {
    const td_shape *input = &kernel->inputs[0].shape;
    td_shape shape;
    TD_TRY(td_kernel_read_shape(kernel, 1, "shape", &shape));
    if (input->rank > shape.rank || !td_array_stretches_to(input, &shape)) {
        return td_invalid("cannot broadcast %s to %s", td_shape_text(input).text,
                          td_shape_text(&shape).text);
    }
    return td_array_resize(kernel, &kernel->inputs[0], &shape);
}

static td_status broadcast_to_run(td_kernel *kernel) {
    const td_shape *shape = &kernel->outputs[0].shape;
    td_layout to, from;
    td_layout_init(&to, &kernel->outputs[0]);
    td_layout_init_broadcast(&from, &kernel->inputs[0], shape->rank);
    return td_array_copy(kernel, shape->rank, shape->dims, &to, &kernel->inputs[0], &from);
}

static void broadcast_to_gradient(td_gradient *gradient) {
    gradient->results[0] =
        td_emit_unbroadcast(gradient, gradient->upstream[0], gradient->inputs[0]);
}

/* ---- Tile ---- */

static td_status tile_shape(td_kernel *kernel) {
    td_shape shape = kernel->inputs[0].shape, multiples;
    TD_TRY(td_array_read_per_axis(kernel, 1, "multiples", &multiples));
    for (int axis = 0; axis < shape.rank; axis++) {
        int64_t multiple = multiples.dims[axis];
        if (multiple < 0) {
            return td_invalid("multiples[%d] is negative: %" PRId64, axis, multiple);
        }
        if (__builtin_mul_overflow(shape.dims[axis], multiple, &shape.dims[axis])) {
            return td_invalid("%" PRId64 " copies along axis %d are too many elements", multiple,
                              axis);
        }
    }
    return td_array_resize(kernel, &kernel->inputs[0], &shape);
}

/* Each axis becomes two: which copy, and where in it. */
static td_status tile_run(td_kernel *kernel) {
    const td_value *input = &kernel->inputs[0];
    td_layout source, target;
    td_layout_init(&source, input);
    td_layout_init(&target, &kernel->outputs[0]);
    td_layout from = {.data = source.data}, to = {.data = target.data};
    int64_t dims[TD_STRIDED_MAX_RANK];
    for (int axis = 0; axis < input->shape.rank; axis++) {
        int copy = 2 * axis, within = copy + 1;
        dims[copy] = td_value_index(&kernel->inputs[1], axis);
        dims[within] = input->shape.dims[axis];
        to.strides[copy] = target.strides[axis] * dims[within];
        to.strides[within] = target.strides[axis];
        from.strides[within] = source.strides[axis];
    }
    return td_array_copy(kernel, 2 * input->shape.rank, dims, &to, input, &from);
}

static void tile_gradient(td_gradient *gradient) {
    td_edge input = gradient->inputs[0];
    td_edge split = td_emit(gradient, "_TileGradientArgs", input, gradient->inputs[1]);
    td_edge copies = td_emit(gradient, "Reshape", gradient->upstream[0], split);
    td_edge sum = td_emit(gradient, "Sum", copies, td_edge_sibling(split, 1));
    gradient->results[0] = td_emit_reshape_like(gradient, sum, input);
}

/* ---- Transpose ---- */

static td_status read_permutation(const td_kernel *kernel, int out_axes[TD_MAX_RANK]) {
    td_shape numbers;
    TD_TRY(td_array_read_per_axis(kernel, 1, "perm", &numbers));
    bool is_used[TD_MAX_RANK] = {false};
    for (int index = 0; index < numbers.rank; index++) {
        int axis;
        TD_TRY(td_axis_resolve(numbers.dims[index], numbers.rank, &axis));
        if (is_used[axis]) {
            return td_invalid("axis %d appears twice in perm", axis);
        }
        is_used[axis] = true;
        out_axes[index] = axis;
    }
    return TD_OK;
}

static td_status transpose_shape(td_kernel *kernel) {
    const td_value *input = &kernel->inputs[0];
    int axes[TD_MAX_RANK] = {0};
    TD_TRY(read_permutation(kernel, axes));
    td_shape shape = {input->shape.rank};
    bool keeps_order = true; /* axes of size 1 may go anywhere */
    for (int index = 0, previous = -1; index < shape.rank; index++) {
        shape.dims[index] = input->shape.dims[axes[index]];
        if (shape.dims[index] != 1) {
            keeps_order = keeps_order && axes[index] > previous;
            previous = axes[index];
        }
    }
    if (keeps_order || td_value_count(input) == 0) {
        td_kernel_forward(kernel, 0, input, &shape);
    } else {
        kernel->outputs[0].shape = shape;
    }
    return TD_OK;
}

static td_status transpose_run(td_kernel *kernel) {
    const td_value *input = &kernel->inputs[0];
    int axes[TD_MAX_RANK] = {0};
    TD_TRY(read_permutation(kernel, axes));
    td_layout dense, from = {.data = td_value_data(input)};
    td_layout_init(&dense, input);
    for (int index = 0; index < input->shape.rank; index++) {
        from.strides[index] = dense.strides[axes[index]];
    }
    return td_array_copy_to_output(kernel, &from);
}

static void transpose_gradient(td_gradient *gradient) {
    /* InvertPermutation takes no negative axes. */
    td_edge permutation = gradient->inputs[1];
    td_edge rank = td_emit_shape_as(gradient, permutation, permutation);
    td_edge axes = td_emit(gradient, "FloorMod", permutation, rank);
    gradient->results[0] = td_emit(gradient, "Transpose", gradient->upstream[0],
                                   td_emit(gradient, "InvertPermutation", axes));
}

static const td_op ops[] = {
    {
        .name = "BroadcastTo",
        .summary = "Stretches a tensor to a shape, by NumPy's rule.",
        .inputs = "input: T, shape: host Tidx",
        .outputs = "output: T",
        .attrs = "T: any, Tidx: index = int32",
        .flags = TD_OP_TAKES_HOST_SCALARS,
        .shape = broadcast_to_shape,
        .run = TD_ANY_DEVICE(broadcast_to_run),
        .cost = td_array_cost,
        .gradient = broadcast_to_gradient,
    },
    {
        .name = "Tile",
        .summary = "Repeats a tensor a number of times along each axis.",
        .inputs = "input: T, multiples: host Tmultiples",
        .outputs = "output: T",
        .attrs = "T: any, Tmultiples: index = int32",
        .flags = TD_OP_TAKES_HOST_SCALARS,
        .shape = tile_shape,
        .run = TD_ANY_DEVICE(tile_run),
        .cost = td_array_cost,
        .gradient = tile_gradient,
    },
    {
        .name = "Transpose",
        .summary = "Reorders axes: axis i of the result is axis perm[i] of the input.",
        .inputs = "x: T, perm: host Tperm",
        .outputs = "y: T",
        .attrs = "T: any, Tperm: index = int32",
        .shape = transpose_shape,
        .run = TD_ANY_DEVICE(transpose_run),
        .gradient = transpose_gradient,
    },
};

TD_OP_FAMILY(layout, "Repeating and transposing", ops);

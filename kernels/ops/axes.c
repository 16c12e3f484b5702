/* Arithmetic on shapes and lists of axes, which gradients do at run time. All in host memory. */
#include "kernels/ops/array.h"
#include "kernels/ops/families.h"
#include "kernels/primitives/strided.h"

#include <inttypes.h>

/* Works out an op's one or two results. It is so quick that the shape rule and the kernel both do.
 */
typedef struct vector_pair {
    td_status (*compute)(const td_kernel *kernel, td_shape out_vectors[2]);
} vector_pair;

static td_status pair_shape(td_kernel *kernel) {
    td_shape vectors[2] = {0};
    TD_TRY(((const vector_pair *)kernel->op->data)->compute(kernel, vectors));
    for (int output = 0; output < kernel->output_count; output++) {
        kernel->outputs[output].shape = (td_shape){1, {vectors[output].rank}};
    }
    return TD_OK;
}

static td_status pair_run(td_kernel *kernel) {
    td_shape vectors[2] = {0};
    TD_TRY(((const vector_pair *)kernel->op->data)->compute(kernel, vectors));
    for (int output = 0; output < kernel->output_count; output++) {
        TD_TRY(td_array_write_indices(&kernel->outputs[output], vectors[output].dims));
    }
    return TD_OK;
}

static td_status read_two_shapes(const td_kernel *kernel, td_shape out_shapes[2]) {
    TD_TRY(td_kernel_read_shape(kernel, 0, "s0", &out_shapes[0]));
    return td_kernel_read_shape(kernel, 1, "s1", &out_shapes[1]);
}

static td_status find_broadcast_shape(const td_kernel *kernel, td_shape out_vectors[2]) {
    td_shape shapes[2];
    TD_TRY(read_two_shapes(kernel, shapes));
    return td_shape_broadcast(&shapes[0], &shapes[1], &out_vectors[0]);
}

/* As in TensorFlow, an axis of size 1 is listed even if it was not stretched, unless the shapes are
 * equal. */
static td_status find_broadcast_axes(const td_kernel *kernel, td_shape out_vectors[2]) {
    td_shape shapes[2], joint;
    TD_TRY(read_two_shapes(kernel, shapes));
    if (td_shape_equal(&shapes[0], &shapes[1])) {
        return TD_OK;
    }
    TD_TRY(td_shape_broadcast(&shapes[0], &shapes[1], &joint));
    for (int side = 0; side < 2; side++) {
        td_shape *axes = &out_vectors[side];
        int missing = joint.rank - shapes[side].rank;
        for (int axis = 0; axis < joint.rank; axis++) {
            if (axis < missing || shapes[side].dims[axis - missing] == 1) {
                axes->dims[axes->rank++] = axis;
            }
        }
    }
    return TD_OK;
}

/* Adds an axis to a tiled tensor's split shape, and to `summed` if it counts copies. Neighbours of
 * one kind are merged, or doubling the rank would often take it over the limit. */
static td_status add_split_axis(td_shape *split, td_shape *summed, int64_t size, bool is_summed) {
    if (size == 1) {
        return TD_OK;
    }
    int last = split->rank - 1;
    bool last_is_summed = summed->rank > 0 && summed->dims[summed->rank - 1] == last;
    if (last >= 0 && last_is_summed == is_summed) {
        if (__builtin_mul_overflow(split->dims[last], size, &split->dims[last])) {
            return td_invalid("the tiled tensor has too many elements");
        }
        return TD_OK;
    }
    if (split->rank == TD_MAX_RANK) {
        return td_invalid("Tile has no gradient when it repeats along more than %d separate axes",
                          TD_MAX_RANK / 2 - 1);
    }
    if (is_summed) {
        summed->dims[summed->rank++] = split->rank;
    }
    split->dims[split->rank++] = size;
    return TD_OK;
}

static td_status split_tiles(const td_kernel *kernel, td_shape out_vectors[2]) {
    const td_shape *tile = &kernel->inputs[0].shape;
    td_shape multiples;
    TD_TRY(td_array_read_per_axis(kernel, 1, "multiples", &multiples));
    if (td_shape_count(tile) == 0) {
        out_vectors[0] = (td_shape){1, {0}};
        return TD_OK;
    }
    for (int axis = 0; axis < tile->rank; axis++) {
        TD_TRY(add_split_axis(&out_vectors[0], &out_vectors[1], multiples.dims[axis], true));
        TD_TRY(add_split_axis(&out_vectors[0], &out_vectors[1], tile->dims[axis], false));
    }
    return td_shape_check(&out_vectors[0]);
}

static td_status reduced_shape_run(td_kernel *kernel) {
    td_shape shape;
    TD_TRY(td_kernel_read_shape(kernel, 0, "shape", &shape));
    const td_value *axes = &kernel->inputs[1];
    if (axes->shape.rank > 1) {
        return td_invalid("axes must be a scalar or a vector, but has shape %s",
                          td_shape_text(&axes->shape).text);
    }
    int64_t count = td_value_count(axes);
    for (int64_t index = 0; index < count; index++) {
        int axis;
        TD_TRY(td_axis_resolve(td_value_index(axes, index), shape.rank, &axis));
        shape.dims[axis] = 1;
    }
    return td_array_write_indices(&kernel->outputs[0], shape.dims);
}

static td_status invert_permutation_shape(td_kernel *kernel) {
    TD_TRY(td_kernel_expect_rank(kernel, 0, "x", 1));
    if (td_value_count(&kernel->inputs[0]) > INT32_MAX) {
        return td_invalid("a permutation may have at most %d elements", INT32_MAX);
    }
    return td_shape_like_input(kernel);
}

static td_status invert_permutation_run(td_kernel *kernel) {
    enum { CANCEL_INTERVAL = 1 << 16 }; /* a few milliseconds, if every write misses the cache */
    const td_value *permutation = &kernel->inputs[0];
    td_value *inverse = &kernel->outputs[0];
    int64_t count = td_value_count(permutation);
    const int64_t unset = -1; /* at either width */
    TD_TRY(td_fill_value(kernel, inverse, &unset));
    for (int64_t index = 0; index < count; index++) {
        int64_t target = td_value_index(permutation, index);
        if (target < 0 || target >= count) {
            return td_invalid("%" PRId64 " is outside [0, %" PRId64 ")", target, count);
        }
        if (td_value_index(inverse, target) != unset) {
            return td_invalid("%" PRId64 " appears twice in the permutation", target);
        }
        if (inverse->dtype == TD_INT32) {
            ((int32_t *)td_value_data(inverse))[target] = (int32_t)index;
        } else {
            ((int64_t *)td_value_data(inverse))[target] = index;
        }
        if ((index + 1) % CANCEL_INTERVAL == 0) {
            TD_TRY(td_cancel_check(kernel->cancel));
        }
    }
    return TD_OK;
}

static const td_op ops[] = {
    {
        .name = "BroadcastArgs",
        .summary = "The shape that two shapes broadcast to.",
        .inputs = "s0: host T, s1: host T",
        .outputs = "r0: host T",
        .attrs = "T: index = int32",
        .flags = TD_OP_STOPS_GRADIENT,
        .shape = pair_shape,
        .run = {pair_run},
        .data = &(const vector_pair){find_broadcast_shape},
    },
    {
        .name = "BroadcastGradientArgs",
        .summary = "For each of two shapes, the axes to sum over to undo their broadcasting.",
        .inputs = "s0: host T, s1: host T",
        .outputs = "r0: host T, r1: host T",
        .attrs = "T: index = int32",
        .flags = TD_OP_STOPS_GRADIENT,
        .shape = pair_shape,
        .run = {pair_run},
        .data = &(const vector_pair){find_broadcast_axes},
    },
    {
        .name = "InvertPermutation",
        .summary = "The permutation that undoes another: y[x[i]] = i.",
        .inputs = "x: host T",
        .outputs = "y: host T",
        .attrs = "T: index = int32",
        .flags = TD_OP_STOPS_GRADIENT,
        .shape = invert_permutation_shape,
        .run = {invert_permutation_run},
    },
    {
        .name = "_ReducedShape",
        .summary = "A shape with 1 at each of the given axes.",
        .inputs = "shape: host T, axes: host Tidx",
        .outputs = "output: host T",
        .attrs = "T: index = int32, Tidx: index = int32",
        .flags = TD_OP_STOPS_GRADIENT,
        .shape = td_shape_like_input,
        .run = {reduced_shape_run},
    },
    {
        .name = "_TileGradientArgs",
        .summary = "A shape for the result of Tile, and the axes of it that count the copies.",
        .inputs = "input: shape T, multiples: host Tmultiples",
        .outputs = "split: host int64, axes: host int32",
        .attrs = "T: any, Tmultiples: index = int32",
        .flags = TD_OP_STOPS_GRADIENT,
        .shape = pair_shape,
        .run = {pair_run},
        .cost = td_array_cost,
        .data = &(const vector_pair){split_tiles},
    },
};

TD_OP_FAMILY(axes, "Arithmetic on shapes and axes", ops);

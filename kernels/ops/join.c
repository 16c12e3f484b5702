/* Ops that join tensors along an axis, or take one apart. */
#include "kernels/ops/array.h"
#include "kernels/ops/families.h"
#include "kernels/primitives/strided.h"

#include <inttypes.h>
#include <stdlib.h>

/* The gradient of every output, with room for one more edge. The caller frees it. */
static td_edge *collect_upstream(td_gradient *gradient) {
    td_edge *edges = td_gradient_allocate_edges(gradient, gradient->output_count + 1);
    for (int index = 0; edges && index < gradient->output_count; index++) {
        edges[index] = td_emit_upstream(gradient, index);
    }
    return edges;
}

/* ---- ConcatV2 and ConcatOffset ---- */

/* Starts the shape of a concatenation: its first part's, with nothing yet along the axis. */
static td_status begin_concat(const td_kernel *kernel, int axis_input, td_shape *joined,
                              int *out_axis) {
    if (joined->rank == 0) {
        return td_invalid("cannot concatenate scalars: use Pack");
    }
    TD_TRY(td_array_read_axis(kernel, axis_input, joined->rank, out_axis));
    joined->dims[*out_axis] = 0;
    return TD_OK;
}

static td_status extend_concat(td_shape *joined, int axis, const td_shape *part, int index) {
    td_shape pattern = *joined;
    pattern.dims[axis] = TD_UNKNOWN_SIZE;
    if (!td_shape_matches(part, &pattern)) {
        return td_invalid("part %d has shape %s, but part 0 calls for %s", index,
                          td_shape_text(part).text, td_shape_text(&pattern).text);
    }
    joined->dims[axis] += part->dims[axis]; /* both are checked sizes, far from overflow */
    return td_shape_check(joined);
}

static td_status expect_parts(int count, int least) {
    return count >= least ? TD_OK : td_invalid("N must be at least %d, but is %d", least, count);
}

static td_status concat_shape(td_kernel *kernel) {
    int count = kernel->input_count - 1, axis;
    TD_TRY(expect_parts(count, 2));
    const td_value *longest = &kernel->inputs[0];
    td_shape shape = longest->shape;
    TD_TRY(begin_concat(kernel, count, &shape, &axis));
    for (int index = 0; index < count; index++) {
        const td_value *part = &kernel->inputs[index];
        TD_TRY(extend_concat(&shape, axis, &part->shape, index));
        if (part->shape.dims[axis] > longest->shape.dims[axis]) {
            longest = part;
        }
    }
    return td_array_resize(kernel, longest, &shape);
}

static td_status concat_run(td_kernel *kernel) {
    int count = kernel->input_count - 1, axis;
    TD_TRY(td_array_read_axis(kernel, count, kernel->outputs[0].shape.rank, &axis));
    return td_copy_parts(kernel,
                         &(td_parts){TD_JOINING, &kernel->outputs[0], axis, kernel->inputs, count});
}

static void concat_gradient(td_gradient *gradient) {
    int count = gradient->input_count - 1;
    td_edge *arguments = td_gradient_allocate_edges(gradient, count + 1);
    if (!arguments) {
        return;
    }
    td_edge shapes = td_emit_with(gradient, "ShapeN", (td_edges){gradient->inputs, (size_t)count},
                                  TD_ATTRS({"out_type", TD_TYPE_ATTR(TD_INT64)}));
    arguments[0] = td_emit_cast(gradient, gradient->inputs[count], TD_INT32);
    for (int index = 0; index < count; index++) {
        arguments[index + 1] = td_edge_sibling(shapes, index);
    }
    td_edge offsets = td_emit_with(gradient, "ConcatOffset",
                                   (td_edges){arguments, (size_t)count + 1}, TD_NO_ATTRS);
    for (int index = 0; index < count; index++) {
        gradient->results[index] = td_emit(gradient, "Slice", gradient->upstream[0],
                                           td_edge_sibling(offsets, index), arguments[index + 1]);
    }
    free(arguments);
}

static td_status concat_offset_shape(td_kernel *kernel) {
    TD_TRY(expect_parts(kernel->output_count, 2));
    for (int index = 0; index < kernel->output_count; index++) {
        kernel->outputs[index].shape = kernel->inputs[index + 1].shape;
    }
    return TD_OK;
}

static td_status concat_offset_run(td_kernel *kernel) {
    td_shape joined, part;
    int axis;
    TD_TRY(td_kernel_read_shape(kernel, 1, "shape", &joined));
    TD_TRY(begin_concat(kernel, 0, &joined, &axis));
    int64_t offset[TD_MAX_RANK] = {0};
    for (int index = 0; index < kernel->output_count; index++) {
        offset[axis] = joined.dims[axis];
        TD_TRY(td_kernel_read_shape(kernel, index + 1, "shape", &part));
        TD_TRY(extend_concat(&joined, axis, &part, index));
        TD_TRY(td_array_write_indices(&kernel->outputs[index], offset));
    }
    return TD_OK;
}

/* ---- Pack and Unpack ---- */

enum { AXIS_ATTR };

static td_status pack_shape(td_kernel *kernel) {
    TD_TRY(expect_parts(kernel->input_count, 1));
    td_shape shape = kernel->inputs[0].shape;
    for (int index = 1; index < kernel->input_count; index++) {
        const td_shape *part = &kernel->inputs[index].shape;
        if (!td_shape_equal(part, &shape)) {
            return td_invalid("part %d has shape %s, but part 0 has %s", index,
                              td_shape_text(part).text, td_shape_text(&shape).text);
        }
    }
    int axis;
    TD_TRY(td_axis_resolve(kernel->attrs[AXIS_ATTR].integer, shape.rank + 1, &axis));
    TD_TRY(td_array_insert_axis(&shape, axis, kernel->input_count));
    return td_array_resize(kernel, &kernel->inputs[0], &shape);
}

static td_status pack_run(td_kernel *kernel) {
    const td_value *whole = &kernel->outputs[0];
    int axis;
    TD_TRY(td_axis_resolve(kernel->attrs[AXIS_ATTR].integer, whole->shape.rank, &axis));
    return td_copy_parts(kernel,
                         &(td_parts){TD_JOINING, whole, axis, kernel->inputs, kernel->input_count});
}

static void pack_gradient(td_gradient *gradient) {
    td_edge parts = td_emit_with(gradient, "Unpack", TD_EDGES(gradient->upstream[0]),
                                 TD_ATTRS({"num", TD_INT_ATTR(gradient->input_count)},
                                          {"axis", gradient->attrs[AXIS_ATTR]}));
    for (int index = 0; index < gradient->input_count; index++) {
        gradient->results[index] = td_edge_sibling(parts, index);
    }
}

static td_status unpack_shape(td_kernel *kernel) {
    const td_value *whole = &kernel->inputs[0];
    td_shape shape = whole->shape;
    int axis;
    TD_TRY(td_axis_resolve(kernel->attrs[AXIS_ATTR].integer, shape.rank, &axis));
    if (shape.dims[axis] != kernel->output_count) {
        return td_invalid("num is %d, but axis %d of %s has size %" PRId64, kernel->output_count,
                          axis, td_shape_text(&shape).text, shape.dims[axis]);
    }
    for (shape.rank--; axis < shape.rank; axis++) {
        shape.dims[axis] = shape.dims[axis + 1];
    }
    if (kernel->output_count == 1) {
        td_kernel_forward(kernel, 0, whole, &shape);
        return TD_OK;
    }
    for (int index = 0; index < kernel->output_count; index++) {
        kernel->outputs[index].shape = shape;
    }
    return TD_OK;
}

static td_status unpack_run(td_kernel *kernel) {
    const td_value *whole = &kernel->inputs[0];
    int axis;
    TD_TRY(td_axis_resolve(kernel->attrs[AXIS_ATTR].integer, whole->shape.rank, &axis));
    return td_copy_parts(
        kernel, &(td_parts){TD_SPLITTING, whole, axis, kernel->outputs, kernel->output_count});
}

static void unpack_gradient(td_gradient *gradient) {
    td_edge *parts = collect_upstream(gradient);
    if (!parts) {
        return;
    }
    gradient->results[0] =
        td_emit_with(gradient, "Pack", (td_edges){parts, (size_t)gradient->output_count},
                     TD_ATTRS({"axis", gradient->attrs[AXIS_ATTR]}));
    free(parts);
}

/* ---- Split and SplitV ---- */

/* The two ops order their inputs differently. */
typedef struct split_inputs {
    int value, axis;
} split_inputs;

enum { SPLIT_SIZES = 1 };

static td_status read_split(const td_kernel *kernel, const td_value **out_whole, int *out_axis) {
    const split_inputs *inputs = kernel->op->data;
    if (kernel->output_count == 0) {
        return td_invalid("num_split must be at least 1");
    }
    *out_whole = &kernel->inputs[inputs->value];
    return td_array_read_axis(kernel, inputs->axis, (*out_whole)->shape.rank, out_axis);
}

static void shape_part(td_kernel *kernel, int index, const td_value *whole, int axis,
                       int64_t size) {
    if (kernel->output_count == 1) {
        td_kernel_forward(kernel, 0, whole, NULL);
    } else {
        kernel->outputs[index].shape = whole->shape;
        kernel->outputs[index].shape.dims[axis] = size;
    }
}

static td_status split_shape(td_kernel *kernel) {
    const td_value *whole;
    int axis, count = kernel->output_count;
    TD_TRY(td_kernel_expect_rank(kernel, 0, "split_dim", 0));
    TD_TRY(read_split(kernel, &whole, &axis));
    if (whole->shape.dims[axis] % count != 0) {
        return td_invalid("cannot split axis %d of %s into %d equal parts", axis,
                          td_shape_text(&whole->shape).text, count);
    }
    for (int index = 0; index < count; index++) {
        shape_part(kernel, index, whole, axis, whole->shape.dims[axis] / count);
    }
    return TD_OK;
}

/* Checks the sizes, and finds what they leave for the one that may be -1. */
static td_status measure_rest(const td_value *sizes, int64_t total, int64_t *out_rest) {
    bool has_open_size = false;
    *out_rest = total;
    for (int64_t index = 0; index < sizes->shape.dims[0]; index++) {
        int64_t size = td_array_integer(sizes, index);
        if (size == TD_UNKNOWN_SIZE && !has_open_size) {
            has_open_size = true;
        } else if (size < 0) {
            return td_invalid("size_splits[%" PRId64 "] is %" PRId64
                              ": one size may be -1, and no other negative",
                              index, size);
        } else if (size > *out_rest) {
            return td_invalid("size_splits add up to more than the axis has, %" PRId64, total);
        } else {
            *out_rest -= size;
        }
    }
    if (*out_rest > 0 && !has_open_size) {
        return td_invalid("size_splits add up to %" PRId64 ", but the axis has %" PRId64,
                          total - *out_rest, total);
    }
    return TD_OK;
}

static td_status split_sizes_shape(td_kernel *kernel) {
    const td_value *whole, *sizes = &kernel->inputs[SPLIT_SIZES];
    int axis, count = kernel->output_count;
    TD_TRY(read_split(kernel, &whole, &axis));
    if (!td_shape_equal(&sizes->shape, &(td_shape){1, {count}})) {
        return td_invalid("size_splits must have shape [%d], but has %s", count,
                          td_shape_text(&sizes->shape).text);
    }
    int64_t rest;
    TD_TRY(measure_rest(sizes, whole->shape.dims[axis], &rest));
    for (int index = 0; index < count; index++) {
        int64_t size = td_array_integer(sizes, index);
        shape_part(kernel, index, whole, axis, size == TD_UNKNOWN_SIZE ? rest : size);
    }
    return TD_OK;
}

static td_status split_run(td_kernel *kernel) {
    const td_value *whole;
    int axis;
    TD_TRY(read_split(kernel, &whole, &axis));
    return td_copy_parts(
        kernel, &(td_parts){TD_SPLITTING, whole, axis, kernel->outputs, kernel->output_count});
}

static void split_gradient(td_gradient *gradient) {
    const split_inputs *inputs = gradient->op->data;
    size_t count = (size_t)gradient->output_count;
    td_edge *arguments = collect_upstream(gradient);
    if (!arguments) {
        return;
    }
    arguments[count] = gradient->inputs[inputs->axis];
    gradient->results[inputs->value] =
        count == 1
            ? arguments[0]
            : td_emit_with(gradient, "ConcatV2", (td_edges){arguments, count + 1}, TD_NO_ATTRS);
    free(arguments);
}

static const td_op ops[] = {
    {
        .name = "ConcatV2",
        .summary = "Joins tensors along one of their axes.",
        .inputs = "values: N * T, axis: host Tidx",
        .outputs = "output: T",
        .attrs = "N: int, T: any, Tidx: index = int32",
        .shape = concat_shape,
        .run = TD_ANY_DEVICE(concat_run),
        .cost = td_array_cost,
        .gradient = concat_gradient,
    },
    {
        .name = "ConcatOffset",
        .summary = "Where tensors of the given shapes would start in their concatenation.",
        .inputs = "concat_dim: host int32, shape: host N * shape_type",
        .outputs = "offset: host N * shape_type",
        .attrs = "N: int, shape_type: index = int32",
        .flags = TD_OP_STOPS_GRADIENT,
        .shape = concat_offset_shape,
        .run = {concat_offset_run},
    },
    {
        .name = "Pack",
        .summary = "Stacks tensors of one shape along a new axis.",
        .inputs = "values: N * T",
        .outputs = "output: T",
        .attrs = "axis: int = 0, N: int, T: any",
        .shape = pack_shape,
        .run = TD_ANY_DEVICE(pack_run),
        .cost = td_array_cost,
        .gradient = pack_gradient,
    },
    {
        .name = "Unpack",
        .summary = "Takes a tensor apart along an axis of size `num`, which the parts lack.",
        .inputs = "value: T",
        .outputs = "output: num * T",
        .attrs = "axis: int = 0, num: int, T: any",
        .shape = unpack_shape,
        .run = TD_ANY_DEVICE(unpack_run),
        .cost = td_array_cost,
        .gradient = unpack_gradient,
    },
    {
        .name = "Split",
        .summary = "Cuts a tensor into equal parts along an axis.",
        .inputs = "split_dim: host int32, value: T",
        .outputs = "output: num_split * T",
        .attrs = "num_split: int, T: any",
        .shape = split_shape,
        .run = TD_ANY_DEVICE(split_run),
        .cost = td_array_cost,
        .gradient = split_gradient,
        .data = &(const split_inputs){.axis = 0, .value = 1},
    },
    {
        .name = "SplitV",
        .summary = "Cuts a tensor into parts of given sizes along an axis; one size may be -1.",
        .inputs = "value: T, size_splits: host Tlen, split_dim: host int32",
        .outputs = "output: num_split * T",
        .attrs = "num_split: int, T: any, Tlen: index|int8 = int64",
        .shape = split_sizes_shape,
        .run = TD_ANY_DEVICE(split_run),
        .cost = td_array_cost,
        .gradient = split_gradient,
        .data = &(const split_inputs){.value = 0, .axis = 2},
    },
};

TD_OP_FAMILY(join, "Joining and splitting", ops);

/* NumPy's basic indexing, x[1, ::-2, ..., None], to read or to write. */
#include "kernels/ops/array.h"
#include "kernels/ops/families.h"
#include "kernels/primitives/strided.h"

#include <inttypes.h>

/* Every op here has the indices as inputs 1 to 3. Bit i of a mask is about index i. */
enum { WHOLE, BEGIN, END, STRIDES, PART };
enum { BEGIN_MASK, END_MASK, ELLIPSIS_MASK, NEW_AXIS_MASK, SHRINK_AXIS_MASK };
enum { MAX_INDICES = 31 };

#define MASKS                                                                                      \
    "begin_mask: int = 0, end_mask: int = 0, ellipsis_mask: int = 0, new_axis_mask: int = 0, "     \
    "shrink_axis_mask: int = 0, "
#define INDICES "begin: host Index, end: host Index, strides: host Index"

/* The elements that the indices pick. */
typedef struct selection {
    td_shape shape;
    td_layout layout; /* within the whole, and with no data */
    bool is_reversed; /* along any axis */
} selection;

static bool is_masked(const td_kernel *kernel, int mask, int index) {
    return ((uint64_t)kernel->attrs[mask].integer >> index) & 1;
}

static td_status add_axis(selection *picked, int64_t size, int64_t stride) {
    TD_TRY(td_shape_append(&picked->shape, size));
    picked->layout.strides[picked->shape.rank - 1] = stride;
    return TD_OK;
}

static td_status add_whole_axes(selection *picked, const td_shape *whole, int begin, int end) {
    for (int axis = begin; axis < end; axis++) {
        TD_TRY(add_axis(picked, whole->dims[axis], td_shape_span(whole, axis + 1, whole->rank)));
    }
    return TD_OK;
}

/* Counts a negative bound from the end, and brings it into [least, least + size]. */
static int64_t clamp_bound(int64_t bound, int64_t size, int64_t least) {
    bound = bound < 0 ? bound + size : bound;
    return bound < least ? least : bound > least + size ? least + size : bound;
}

/* Applies a number or a range to an axis of the whole. */
static td_status apply_index(const td_kernel *kernel, int index, const td_shape *whole, int axis,
                             selection *picked) {
    int64_t size = whole->dims[axis], stride = td_shape_span(whole, axis + 1, whole->rank);
    int64_t begin = td_array_integer(&kernel->inputs[BEGIN], index);
    int64_t end = td_array_integer(&kernel->inputs[END], index);
    int64_t step = td_array_integer(&kernel->inputs[STRIDES], index);
    if (step == 0) {
        return td_invalid("strides[%d] is 0", index);
    }
    if (is_masked(kernel, SHRINK_AXIS_MASK, index)) {
        if (step < 0) {
            return td_invalid("strides[%d] is negative, but its index is not a range", index);
        }
        if (begin < -size || begin >= size) {
            return td_invalid("index %" PRId64 " is out of bounds for axis %d of %s", begin, axis,
                              td_shape_text(whole).text);
        }
        picked->layout.offset += (begin < 0 ? begin + size : begin) * stride;
        return TD_OK;
    }
    int64_t sign = step > 0 ? 1 : -1, least = step > 0 ? 0 : -1;
    int64_t first = step > 0 ? 0 : size - 1;
    begin = is_masked(kernel, BEGIN_MASK, index) ? first : clamp_bound(begin, size, least);
    end = is_masked(kernel, END_MASK, index) ? first + sign * size : clamp_bound(end, size, least);
    int64_t count = (end - begin) * sign > 0 ? 1 + (end - begin - sign) / step : 0;
    picked->layout.offset += begin * stride;
    picked->is_reversed |= step < 0 && count > 1;
    /* A step that is never taken may be too large to multiply. */
    return add_axis(picked, count, count > 1 ? step * stride : 0);
}

static td_status count_indices(const td_kernel *kernel, int *out_count) {
    const td_shape *begin = &kernel->inputs[BEGIN].shape, *end = &kernel->inputs[END].shape;
    const td_shape *strides = &kernel->inputs[STRIDES].shape;
    if (begin->rank != 1 || !td_shape_equal(begin, end) || !td_shape_equal(begin, strides)) {
        return td_invalid("begin, end and strides must be vectors of one size, not %s, %s and %s",
                          td_shape_text(begin).text, td_shape_text(end).text,
                          td_shape_text(strides).text);
    }
    if (begin->dims[0] > MAX_INDICES) {
        return td_invalid("there are %" PRId64 " indices, but the limit is %d", begin->dims[0],
                          MAX_INDICES);
    }
    if (__builtin_popcountll((uint64_t)kernel->attrs[ELLIPSIS_MASK].integer) > 1) {
        return td_invalid("only one index may be an ellipsis");
    }
    *out_count = (int)begin->dims[0];
    return TD_OK;
}

static td_status select_from(const td_kernel *kernel, const td_shape *whole,
                             selection *out_picked) {
    int count, spare_axes = whole->rank;
    TD_TRY(count_indices(kernel, &count));
    for (int index = 0; index < count; index++) {
        spare_axes -=
            !is_masked(kernel, ELLIPSIS_MASK, index) && !is_masked(kernel, NEW_AXIS_MASK, index);
    }
    if (spare_axes < 0) {
        return td_invalid("%d indices are too many for shape %s", whole->rank - spare_axes,
                          td_shape_text(whole).text);
    }
    *out_picked = (selection){0};
    int axis = 0;
    for (int index = 0; index < count; index++) {
        if (is_masked(kernel, ELLIPSIS_MASK, index)) {
            TD_TRY(add_whole_axes(out_picked, whole, axis, axis + spare_axes));
            axis += spare_axes;
        } else if (is_masked(kernel, NEW_AXIS_MASK, index)) {
            TD_TRY(add_axis(out_picked, 1, 0));
        } else {
            TD_TRY(apply_index(kernel, index, whole, axis++, out_picked));
        }
    }
    return add_whole_axes(out_picked, whole, axis, whole->rank);
}

/* Shares the buffer of `source` if that has all of the elements, and in order. */
static td_status shape_output(td_kernel *kernel, const selection *picked, const td_value *source,
                              const td_shape *shape) {
    if (picked->is_reversed) {
        kernel->outputs[0].shape = *shape;
        return TD_OK;
    }
    return td_array_resize(kernel, source, shape);
}

/* Writes input PART, which broadcasts to the selection, into `whole`. */
static td_status write_part(const td_kernel *kernel, const td_value *whole) {
    selection picked;
    TD_TRY(select_from(kernel, &whole->shape, &picked));
    picked.layout.data = td_value_data(whole);
    td_layout from;
    td_layout_init_broadcast(&from, &kernel->inputs[PART], picked.shape.rank);
    return td_array_copy(kernel, picked.shape.rank, picked.shape.dims, &picked.layout,
                         &kernel->inputs[PART], &from);
}

static td_edge emit_with_masks(td_gradient *gradient, const char *op, td_edges inputs) {
    const td_attr *masks = gradient->attrs;
    return td_emit_with(gradient, op, inputs,
                        TD_ATTRS({"begin_mask", masks[BEGIN_MASK]}, {"end_mask", masks[END_MASK]},
                                 {"ellipsis_mask", masks[ELLIPSIS_MASK]},
                                 {"new_axis_mask", masks[NEW_AXIS_MASK]},
                                 {"shrink_axis_mask", masks[SHRINK_AXIS_MASK]}));
}

/* ---- StridedSlice ---- */

static td_status read_shape(td_kernel *kernel) {
    selection picked;
    TD_TRY(select_from(kernel, &kernel->inputs[WHOLE].shape, &picked));
    return shape_output(kernel, &picked, &kernel->inputs[WHOLE], &picked.shape);
}

static td_status read_run(td_kernel *kernel) {
    selection picked;
    TD_TRY(select_from(kernel, &kernel->inputs[WHOLE].shape, &picked));
    picked.layout.data = td_value_data(&kernel->inputs[WHOLE]);
    return td_array_copy_to_output(kernel, &picked.layout);
}

/* Narrow indices can pick from a tensor whose sizes they could not hold. */
static void read_gradient(td_gradient *gradient) {
    td_edge begin = td_emit_cast(gradient, gradient->inputs[BEGIN], TD_INT64);
    td_edge end = td_emit_cast(gradient, gradient->inputs[END], TD_INT64);
    td_edge strides = td_emit_cast(gradient, gradient->inputs[STRIDES], TD_INT64);
    td_edge shape = td_emit_shape_as(gradient, gradient->inputs[WHOLE], begin);
    gradient->results[WHOLE] = emit_with_masks(
        gradient, "StridedSliceGrad", TD_EDGES(shape, begin, end, strides, gradient->upstream[0]));
}

/* ---- StridedSliceGrad ---- */

static td_status spread_shape(td_kernel *kernel) {
    const td_value *part = &kernel->inputs[PART];
    td_shape whole;
    selection picked;
    TD_TRY(td_kernel_read_shape(kernel, WHOLE, "shape", &whole));
    TD_TRY(select_from(kernel, &whole, &picked));
    if (!td_shape_equal(&part->shape, &picked.shape)) {
        return td_invalid("dy has shape %s, but the slice has %s", td_shape_text(&part->shape).text,
                          td_shape_text(&picked.shape).text);
    }
    return shape_output(kernel, &picked, part, &whole);
}

static td_status spread_run(td_kernel *kernel) {
    TD_TRY(td_fill_value(kernel, &kernel->outputs[0], td_zero_element));
    return write_part(kernel, &kernel->outputs[0]);
}

static void spread_gradient(td_gradient *gradient) {
    const td_edge *inputs = gradient->inputs;
    gradient->results[PART] = emit_with_masks(
        gradient, "StridedSlice",
        TD_EDGES(gradient->upstream[0], inputs[BEGIN], inputs[END], inputs[STRIDES]));
}

/* ---- StridedSliceAssign ---- */

/* As in NumPy, the value may have more axes than the slice if the extra ones have size 1. As in
 * TensorFlow, an empty slice takes any value. */
static td_status assign_shape(td_kernel *kernel) {
    const td_shape *part = &kernel->inputs[PART].shape;
    selection picked;
    TD_TRY(select_from(kernel, &kernel->inputs[WHOLE].shape, &picked));
    if (td_shape_count(&picked.shape) > 0 && !td_array_stretches_to(part, &picked.shape)) {
        return td_invalid("cannot broadcast the value, %s, to the slice, %s",
                          td_shape_text(part).text, td_shape_text(&picked.shape).text);
    }
    return TD_OK;
}

static td_status assign_run(td_kernel *kernel) {
    return write_part(kernel, &kernel->inputs[WHOLE]);
}

/* A small slice of a large variable is quick. */
static double assign_cost(const td_kernel *kernel) {
    selection picked;
    bool is_valid = select_from(kernel, &kernel->inputs[WHOLE].shape, &picked) == TD_OK;
    return is_valid ? (double)td_shape_count(&picked.shape) : 0;
}

static const td_op ops[] = {
    {
        .name = "StridedSlice",
        .summary =
            "Indexes a tensor as NumPy does, with numbers, ranges, new axes and an ellipsis.",
        .inputs = "input: T, " INDICES,
        .outputs = "output: T",
        .attrs = MASKS "T: any, Index: index|int16",
        .shape = read_shape,
        .run = TD_ANY_DEVICE(read_run),
        .cost = td_array_scattered_cost,
        .gradient = read_gradient,
    },
    {
        .name = "StridedSliceGrad",
        .summary = "Zeros of a given shape, with `dy` where StridedSlice would read.",
        .inputs = "shape: host Index, " INDICES ", dy: T",
        .outputs = "output: T",
        .attrs = MASKS "T: any, Index: index",
        .flags = TD_OP_TAKES_HOST_SCALARS,
        .shape = spread_shape,
        .run = TD_ANY_DEVICE(spread_run),
        .gradient = spread_gradient,
    },
    {
        .name = "StridedSliceAssign",
        .summary =
            "Broadcasts a value into the part of a ref variable that StridedSlice would read.",
        .inputs = "ref: ref update T, " INDICES ", value: T",
        .outputs = "output_ref: ref T",
        .attrs = MASKS "T: any, Index: index",
        .flags = TD_OP_TAKES_HOST_SCALARS,
        .shape = assign_shape,
        .run = TD_ANY_DEVICE(assign_run),
        .cost = assign_cost,
    },
    {
        .name = "ResourceStridedSliceAssign",
        .summary = "StridedSliceAssign for a resource variable.",
        .inputs = "ref: resource update T, " INDICES ", value: T",
        .attrs = MASKS "T: any, Index: index",
        .flags = TD_OP_TAKES_HOST_SCALARS,
        .shape = assign_shape,
        .run = TD_ANY_DEVICE(assign_run),
        .cost = assign_cost,
    },
};

TD_OP_FAMILY(strided_slice, "Indexing", ops);

/* Ops that cut a box out of a tensor, or set a tensor in a larger one. Each undoes the other. */
#include "kernels/ops/array.h"
#include "kernels/ops/families.h"
#include "kernels/primitives/strided.h"

#include <inttypes.h>

/* ---- Slice ---- */

static td_status slice_shape(td_kernel *kernel) {
    const td_shape *input = &kernel->inputs[0].shape;
    td_shape begins, shape;
    TD_TRY(td_array_read_per_axis(kernel, 1, "begin", &begins));
    TD_TRY(td_array_read_per_axis(kernel, 2, "size", &shape));
    for (int axis = 0; axis < input->rank; axis++) {
        int64_t begin = begins.dims[axis], size = shape.dims[axis];
        if (begin < 0 || begin > input->dims[axis]) {
            return td_invalid("begin[%d] is %" PRId64 ", outside [0, %" PRId64 "]", axis, begin,
                              input->dims[axis]);
        }
        int64_t rest = input->dims[axis] - begin;
        if (size < -1 || size > rest) {
            return td_invalid("size[%d] is %" PRId64 ", outside [-1, %" PRId64 "]", axis, size,
                              rest);
        }
        shape.dims[axis] = size == -1 ? rest : size;
    }
    return td_array_resize(kernel, &kernel->inputs[0], &shape);
}

static td_status slice_run(td_kernel *kernel) {
    td_layout from;
    td_layout_init(&from, &kernel->inputs[0]);
    for (int axis = 0; axis < kernel->inputs[0].shape.rank; axis++) {
        from.offset += td_value_index(&kernel->inputs[1], axis) * from.strides[axis];
    }
    return td_array_copy_to_output(kernel, &from);
}

static void slice_gradient(td_gradient *gradient) {
    td_edge upstream = gradient->upstream[0], before = gradient->inputs[1];
    td_edge dropped =
        td_emit(gradient, "Sub", td_emit_shape_as(gradient, gradient->inputs[0], before),
                td_emit_shape_as(gradient, upstream, before));
    td_edge after = td_emit(gradient, "Sub", dropped, before);
    td_edge paddings =
        td_emit_with(gradient, "Pack", TD_EDGES(before, after), TD_ATTRS({"axis", TD_INT_ATTR(1)}));
    gradient->results[0] = td_emit(gradient, "Pad", upstream, paddings);
}

/* ---- Pad ---- */

enum { PAD_INPUT, PAD_PADDINGS, PAD_CONSTANT };

static td_status pad_shape(td_kernel *kernel) {
    const td_value *paddings = &kernel->inputs[PAD_PADDINGS];
    td_shape shape = kernel->inputs[PAD_INPUT].shape;
    TD_TRY(td_array_check_paddings(kernel));
    if (kernel->input_count > PAD_CONSTANT) {
        TD_TRY(td_kernel_expect_rank(kernel, PAD_CONSTANT, "constant_values", 0));
    }
    for (int index = 0; index < 2 * shape.rank; index++) {
        int axis = index / 2;
        int64_t padding = td_value_index(paddings, index);
        if (__builtin_add_overflow(shape.dims[axis], padding, &shape.dims[axis])) {
            return td_invalid("the paddings of axis %d make too many elements", axis);
        }
    }
    return td_array_resize(kernel, &kernel->inputs[PAD_INPUT], &shape);
}

static td_status fill_margin(const td_kernel *kernel, const td_shape *box, const td_layout *to) {
    if (kernel->input_count > PAD_CONSTANT) {
        return td_strided_spread(kernel, box->rank, box->dims, to, &kernel->inputs[PAD_CONSTANT]);
    }
    return td_strided_fill(kernel, td_dtype_size(kernel->outputs[0].dtype), box->rank, box->dims,
                           to, td_zero_element);
}

/* Peels the two margins off each axis in turn, so that every element is written once. */
static td_status pad_run(td_kernel *kernel) {
    const td_value *input = &kernel->inputs[PAD_INPUT];
    td_shape box = kernel->outputs[0].shape;
    td_layout to, from;
    td_layout_init(&to, &kernel->outputs[0]);
    td_layout_init(&from, input);
    for (int axis = 0; axis < box.rank; axis++) {
        box.dims[axis] = td_value_index(&kernel->inputs[PAD_PADDINGS], 2 * axis);
        TD_TRY(fill_margin(kernel, &box, &to));
        int64_t inside = to.offset + box.dims[axis] * to.strides[axis];

        to.offset = inside + input->shape.dims[axis] * to.strides[axis];
        box.dims[axis] = td_value_index(&kernel->inputs[PAD_PADDINGS], 2 * axis + 1);
        TD_TRY(fill_margin(kernel, &box, &to));

        to.offset = inside;
        box.dims[axis] = input->shape.dims[axis];
    }
    return td_array_copy(kernel, box.rank, box.dims, &to, input, &from);
}

static void pad_gradient(td_gradient *gradient) {
    td_edge upstream = gradient->upstream[0];
    td_edge input = gradient->inputs[PAD_INPUT], paddings = gradient->inputs[PAD_PADDINGS];
    td_edge before = td_emit_with(gradient, "Unpack", TD_EDGES(paddings),
                                  TD_ATTRS({"num", TD_INT_ATTR(2)}, {"axis", TD_INT_ATTR(1)}));
    gradient->results[PAD_INPUT] =
        td_emit(gradient, "Slice", upstream, before, td_emit_shape_as(gradient, input, paddings));
    if (gradient->input_count > PAD_CONSTANT) {
        td_edge constant = gradient->inputs[PAD_CONSTANT];
        td_edge margins = td_emit(gradient, "PadV2", td_emit(gradient, "ZerosLike", input),
                                  paddings, td_emit(gradient, "OnesLike", constant));
        gradient->results[PAD_CONSTANT] =
            td_emit_total(gradient, td_emit(gradient, "Mul", upstream, margins), constant);
    }
}

static const td_op ops[] = {
    {
        .name = "Slice",
        .summary = "The box of a given size that starts at `begin`; a size of -1 runs to the end.",
        .inputs = "input: T, begin: host Index, size: host Index",
        .outputs = "output: T",
        .attrs = "T: any, Index: index",
        .shape = slice_shape,
        .run = TD_ANY_DEVICE(slice_run),
        .cost = td_array_cost,
        .gradient = slice_gradient,
    },
    {
        .name = "Pad",
        .summary = "Adds paddings[i][0] zeros before axis i, and paddings[i][1] after it.",
        .inputs = "input: T, paddings: host Tpaddings",
        .outputs = "output: T",
        .attrs = "T: any, Tpaddings: index = int32",
        .flags = TD_OP_TAKES_HOST_SCALARS,
        .shape = pad_shape,
        .run = TD_ANY_DEVICE(pad_run),
        .cost = td_array_cost,
        .gradient = pad_gradient,
    },
    {
        .name = "PadV2",
        .summary = "Pad, with a given scalar in place of zero.",
        .inputs = "input: T, paddings: host Tpaddings, constant_values: T",
        .outputs = "output: T",
        .attrs = "T: any, Tpaddings: index = int32",
        .flags = TD_OP_TAKES_HOST_SCALARS,
        .shape = pad_shape,
        .run = TD_ANY_DEVICE(pad_run),
        .cost = td_array_cost,
        .gradient = pad_gradient,
    },
};

TD_OP_FAMILY(slice, "Slicing and padding", ops);

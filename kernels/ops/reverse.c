/* Ops that turn the order of elements around. Each undoes itself. */
#include "kernels/ops/array.h"
#include "kernels/ops/families.h"
#include "kernels/primitives/sequences.h"
#include "kernels/primitives/strided.h"

#include <inttypes.h>

/* ---- ReverseV2 ---- */

static td_status read_flipped(const td_kernel *kernel, bool out_is_flipped[TD_MAX_RANK]) {
    td_shape axes;
    TD_TRY(td_kernel_read_vector(kernel, 1, "axis", &axes));
    for (int index = 0; index < axes.rank; index++) {
        int axis;
        TD_TRY(td_axis_resolve(axes.dims[index], kernel->inputs[0].shape.rank, &axis));
        if (out_is_flipped[axis]) {
            return td_invalid("axis %d is listed twice", axis);
        }
        out_is_flipped[axis] = true;
    }
    return TD_OK;
}

static td_status reverse_shape(td_kernel *kernel) {
    const td_shape *shape = &kernel->inputs[0].shape;
    bool is_flipped[TD_MAX_RANK] = {false};
    /* TensorFlow does not look at the axes of a scalar or an empty tensor. */
    if (shape->rank > 0 && td_shape_count(shape) > 0) {
        TD_TRY(read_flipped(kernel, is_flipped));
    }
    for (int axis = 0; axis < shape->rank; axis++) {
        if (is_flipped[axis] && shape->dims[axis] > 1) {
            return td_shape_like_input(kernel);
        }
    }
    return td_shape_identity(kernel);
}

static td_status reverse_run(td_kernel *kernel) {
    const td_value *input = &kernel->inputs[0];
    bool is_flipped[TD_MAX_RANK] = {false};
    TD_TRY(read_flipped(kernel, is_flipped));
    td_layout from;
    td_layout_init(&from, input);
    for (int axis = 0; axis < input->shape.rank; axis++) {
        if (is_flipped[axis]) {
            td_layout_flip(&from, axis, input->shape.dims[axis]);
        }
    }
    return td_array_copy_to_output(kernel, &from);
}

static void reverse_gradient(td_gradient *gradient) {
    gradient->results[0] =
        td_emit(gradient, "ReverseV2", gradient->upstream[0], gradient->inputs[1]);
}

/* ---- ReverseSequence ---- */

enum { SEQ_DIM, BATCH_DIM };

static td_status sequence_shape(td_kernel *kernel) {
    const td_shape *shape = &kernel->inputs[0].shape;
    int64_t along = kernel->attrs[SEQ_DIM].integer, batch = kernel->attrs[BATCH_DIM].integer;
    if (along < 0 || along >= shape->rank || batch < 0 || batch >= shape->rank || along == batch) {
        return td_invalid("seq_dim and batch_dim must be different axes of %s, but are %" PRId64
                          " and %" PRId64,
                          td_shape_text(shape).text, along, batch);
    }
    const td_shape *lengths = &kernel->inputs[1].shape;
    if (!td_shape_equal(lengths, &(td_shape){1, {shape->dims[batch]}})) {
        return td_invalid("seq_lengths must have shape [%" PRId64 "], but has %s",
                          shape->dims[batch], td_shape_text(lengths).text);
    }
    return td_shape_like_input(kernel);
}

static double sequence_cost(const td_kernel *kernel) {
    return td_array_scattered_cost(kernel) +
           TD_SEQUENCE_NANOSECONDS * (double)td_value_count(&kernel->inputs[1]);
}

static td_status sequence_run(td_kernel *kernel) {
    const td_value *lengths = &kernel->inputs[1];
    int64_t count = td_value_count(lengths);
    int64_t longest = kernel->inputs[0].shape.dims[kernel->attrs[SEQ_DIM].integer];
    for (int64_t index = 0; index < count; index++) {
        int64_t length = td_value_index(lengths, index);
        if (length < 0 || length > longest) {
            return td_invalid("seq_lengths[%" PRId64 "] is %" PRId64 ", outside [0, %" PRId64 "]",
                              index, length, longest);
        }
    }
    if (td_value_count(&kernel->outputs[0]) == 0) {
        return TD_OK;
    }
    td_sequences sequences = {&kernel->inputs[0], &kernel->outputs[0],
                              (int)kernel->attrs[SEQ_DIM].integer,
                              (int)kernel->attrs[BATCH_DIM].integer, lengths};
    return td_reverse_sequences(kernel, &sequences);
}

static void sequence_gradient(td_gradient *gradient) {
    gradient->results[0] = td_emit_with(
        gradient, "ReverseSequence", TD_EDGES(gradient->upstream[0], gradient->inputs[1]),
        TD_ATTRS({"seq_dim", gradient->attrs[SEQ_DIM]}, {"batch_dim", gradient->attrs[BATCH_DIM]}));
}

static const td_op ops[] = {
    {
        .name = "ReverseV2",
        .summary = "Reverses a tensor along the listed axes.",
        .inputs = "tensor: T, axis: host Tidx",
        .outputs = "output: T",
        .attrs = "T: any, Tidx: index = int32",
        .shape = reverse_shape,
        .run = TD_ANY_DEVICE(reverse_run),
        .gradient = reverse_gradient,
    },
    {
        .name = "ReverseSequence",
        .summary =
            "For each i along `batch_dim`, reverses the first seq_lengths[i] along `seq_dim`.",
        .inputs = "input: T, seq_lengths: host Tlen",
        .outputs = "output: T",
        .attrs = "seq_dim: int, batch_dim: int = 0, T: any, Tlen: index = int64",
        .shape = sequence_shape,
        .run = TD_ANY_DEVICE(sequence_run),
        .cost = sequence_cost,
        .gradient = sequence_gradient,
    },
};

TD_OP_FAMILY(reverse, "Reversing", ops);

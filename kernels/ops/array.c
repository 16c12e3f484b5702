#include "kernels/ops/array.h"

#include <inttypes.h>

/* A cautious rate for copying, which allows for pages that are touched for the first time. */
enum { BYTES_PER_NANOSECOND = 4 };

int64_t td_array_integer(const td_value *value, int64_t index) {
    switch (value->dtype) {
    case TD_INT8:
        return ((const int8_t *)td_value_data(value))[index];
    case TD_INT16:
        return ((const int16_t *)td_value_data(value))[index];
    default:
        return td_value_index(value, index);
    }
}

td_status td_array_read_axis(const td_kernel *kernel, int input, int rank, int *out_axis) {
    const td_value *axis = &kernel->inputs[input];
    if (td_value_count(axis) != 1) {
        return td_invalid("the axis must be one number, but has shape %s",
                          td_shape_text(&axis->shape).text);
    }
    return td_axis_resolve(td_value_index(axis, 0), rank, out_axis);
}

td_status td_array_read_sizes(const td_kernel *kernel, int input, const char *what,
                              td_shape *out_numbers) {
    if (kernel->inputs[input].shape.rank > 0) {
        return td_kernel_read_vector(kernel, input, what, out_numbers);
    }
    *out_numbers = (td_shape){1, {td_value_index(&kernel->inputs[input], 0)}};
    return TD_OK;
}

td_status td_array_read_per_axis(const td_kernel *kernel, int input, const char *what,
                                 td_shape *out_numbers) {
    TD_TRY(td_kernel_read_vector(kernel, input, what, out_numbers));
    const td_shape *shape = &kernel->inputs[0].shape;
    if (out_numbers->rank != shape->rank) {
        return td_invalid("%s must have a number for each axis of %s, but has %d", what,
                          td_shape_text(shape).text, out_numbers->rank);
    }
    return TD_OK;
}

td_status td_array_check_paddings(const td_kernel *kernel) {
    const td_shape *shape = &kernel->inputs[0].shape;
    const td_value *paddings = &kernel->inputs[1];
    if (!td_shape_equal(&paddings->shape, &(td_shape){2, {shape->rank, 2}})) {
        return td_invalid("paddings for %s must have shape [%d,2], but has %s",
                          td_shape_text(shape).text, shape->rank,
                          td_shape_text(&paddings->shape).text);
    }
    for (int index = 0; index < 2 * shape->rank; index++) {
        int64_t padding = td_value_index(paddings, index);
        if (padding < 0) {
            return td_invalid("a padding of axis %d is negative: %" PRId64, index / 2, padding);
        }
    }
    return TD_OK;
}

td_status td_array_insert_axis(td_shape *shape, int axis, int64_t size) {
    TD_TRY(td_shape_append(shape, size));
    for (int later = shape->rank - 1; later > axis; later--) {
        shape->dims[later] = shape->dims[later - 1];
    }
    shape->dims[axis] = size;
    return TD_OK;
}

bool td_array_stretches_to(const td_shape *shape, const td_shape *target) {
    for (int axis = 0, other = target->rank - shape->rank; axis < shape->rank; axis++, other++) {
        if (shape->dims[axis] != 1 && (other < 0 || shape->dims[axis] != target->dims[other])) {
            return false;
        }
    }
    return true;
}

td_status td_array_resize(td_kernel *kernel, const td_value *source, const td_shape *shape) {
    TD_TRY(td_shape_check(shape));
    if (td_shape_count(shape) == td_value_count(source)) {
        td_kernel_forward(kernel, 0, source, shape);
    } else {
        kernel->outputs[0].shape = *shape;
    }
    return TD_OK;
}

td_status td_array_check_indexable(const td_shape *shape, int axis, td_dtype dtype) {
    size_t value_bits = 8 * td_dtype_size(dtype) - td_dtype_in(dtype, TD_SIGNED);
    if (shape->dims[axis] > 0 && (shape->dims[axis] - 1) >> value_bits) {
        return td_invalid("axis %d of %s is too long for indices of %s", axis,
                          td_shape_text(shape).text, td_dtype_name(dtype));
    }
    return TD_OK;
}

double td_array_cost(const td_kernel *kernel) {
    double bytes = 0;
    for (int output = 0; output < kernel->output_count; output++) {
        bytes += (double)td_value_size(&kernel->outputs[output]);
    }
    return bytes / BYTES_PER_NANOSECOND;
}

double td_array_scattered_cost(const td_kernel *kernel) {
    return td_array_cost(kernel) + (double)td_value_count(&kernel->outputs[0]);
}

td_status td_array_copy(const td_kernel *kernel, int rank, const int64_t *dims, const td_layout *to,
                        const td_value *source, const td_layout *from) {
    return td_value_count(source) == 1
               ? td_strided_spread(kernel, rank, dims, to, source)
               : td_strided_copy(kernel, td_dtype_size(source->dtype), rank, dims, to, from);
}

td_status td_array_copy_to_output(td_kernel *kernel, const td_layout *from) {
    const td_value *output = &kernel->outputs[0];
    td_layout to;
    td_layout_init(&to, output);
    return td_strided_copy(kernel, td_dtype_size(output->dtype), output->shape.rank,
                           output->shape.dims, &to, from);
}

td_status td_array_write_indices(td_value *value, const int64_t *numbers) {
    int64_t count = td_value_count(value);
    for (int64_t index = 0; index < count; index++) {
        int64_t number = numbers[index];
        if (value->dtype == TD_INT64) {
            ((int64_t *)td_value_data(value))[index] = number;
        } else if (number >= INT32_MIN && number <= INT32_MAX) {
            ((int32_t *)td_value_data(value))[index] = (int32_t)number;
        } else {
            return td_invalid("%" PRId64 " does not fit in int32: ask for int64", number);
        }
    }
    return TD_OK;
}

td_edge td_emit_shape_as(td_gradient *gradient, td_edge edge, td_edge like) {
    return td_emit_with(gradient, "Shape", TD_EDGES(edge),
                        TD_ATTRS({"out_type", TD_TYPE_ATTR(td_gradient_dtype(gradient, like))}));
}

td_edge td_emit_size(td_gradient *gradient, td_edge edge) {
    return td_emit_with(gradient, "Size", TD_EDGES(edge),
                        TD_ATTRS({"out_type", TD_TYPE_ATTR(TD_INT64)}));
}

td_edge td_emit_size_ratio(td_gradient *gradient, td_edge whole, td_edge part) {
    td_edge size = td_emit_size(gradient, part);
    td_edge divisor = td_emit(gradient, "Maximum", size, td_emit_scalar(gradient, 1, size));
    return td_emit(gradient, "FloorDiv", td_emit_size(gradient, whole), divisor);
}

td_edge td_emit_total(td_gradient *gradient, td_edge edge, td_edge like) {
    td_edge flat = td_emit(gradient, "Reshape", edge, td_emit_int(gradient, -1));
    td_edge total = td_emit(gradient, "Sum", flat, td_emit_int(gradient, 0));
    return td_emit_reshape_like(gradient, total, like);
}

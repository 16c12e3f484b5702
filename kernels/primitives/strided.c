#include "kernels/primitives/strided.h"

const char td_zero_element[16] = {0};

void td_layout_init_dense(td_layout *layout, void *data, const td_shape *shape) {
    layout->data = data;
    layout->offset = 0;
    int64_t stride = 1;
    for (int axis = shape->rank - 1; axis >= 0; axis--) {
        layout->strides[axis] = stride;
        stride *= shape->dims[axis];
    }
}

void td_layout_init(td_layout *layout, const td_value *value) {
    td_layout_init_dense(layout, td_value_data(value), &value->shape);
}

void td_layout_init_broadcast(td_layout *layout, const td_value *value, int rank) {
    *layout = (td_layout){td_value_data(value)};
    int64_t stride = 1;
    for (int axis = rank - 1, own = value->shape.rank - 1; axis >= 0 && own >= 0; axis--, own--) {
        layout->strides[axis] = value->shape.dims[own] == 1 ? 0 : stride;
        stride *= value->shape.dims[own];
    }
}

void td_layout_flip(td_layout *layout, int axis, int64_t size) {
    layout->offset += (size - 1) * layout->strides[axis];
    layout->strides[axis] = -layout->strides[axis];
}

td_status td_strided_copy(const td_kernel *kernel, size_t element_size, int rank,
                          const int64_t *dims, const td_layout *to, const td_layout *from) {
    return TD_DISPATCH(kernel, strided_copy, kernel, element_size, rank, dims, to, from);
}

td_status td_strided_fill(const td_kernel *kernel, size_t element_size, int rank,
                          const int64_t *dims, const td_layout *to, const void *element) {
    return TD_DISPATCH(kernel, strided_fill, kernel, element_size, rank, dims, to, element);
}

td_status td_fill_value(const td_kernel *kernel, td_value *value, const void *element) {
    td_layout to;
    td_layout_init(&to, value);
    return td_strided_fill(kernel, td_dtype_size(value->dtype), value->shape.rank,
                           value->shape.dims, &to, element);
}

td_status td_strided_spread(const td_kernel *kernel, int rank, const int64_t *dims,
                            const td_layout *to, const td_value *scalar) {
    size_t size = td_dtype_size(scalar->dtype);
    td_layout from = {.data = td_value_data(scalar)};
    return td_value_is_on_host(scalar) ? td_strided_fill(kernel, size, rank, dims, to, from.data)
                                       : td_strided_copy(kernel, size, rank, dims, to, &from);
}

td_status td_spread_over_value(const td_kernel *kernel, td_value *value, const td_value *scalar) {
    td_layout to;
    td_layout_init(&to, value);
    return td_strided_spread(kernel, value->shape.rank, value->shape.dims, &to, scalar);
}

td_status td_copy_parts(const td_kernel *kernel, const td_parts *parts) {
    return TD_DISPATCH(kernel, copy_parts, kernel, parts);
}

td_status td_copy_part(const td_kernel *kernel, const td_parts *parts, const td_value *part,
                       int64_t column) {
    const td_shape *shape = &parts->whole->shape;
    int64_t dims[] = {td_shape_span(shape, 0, parts->axis),
                      td_shape_span(&part->shape, parts->axis, part->shape.rank)};
    td_layout wide = {
        td_value_data(parts->whole), column, {td_shape_span(shape, parts->axis, shape->rank), 1}};
    td_layout narrow = {td_value_data(part), 0, {dims[1], 1}};
    bool joins = parts->direction == TD_JOINING;
    return td_strided_copy(kernel, td_dtype_size(part->dtype), 2, dims, joins ? &wide : &narrow,
                           joins ? &narrow : &wide);
}

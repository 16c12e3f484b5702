#include "kernels/cuda/broadcast.h"

#include "kernels/cpu/convert.h"

#include <assert.h>

static_assert((int)TD_CUDA_MAX_AXES == (int)TD_MAX_RANK, "every axis may be needed");

static bool has_axis(const td_array *array, int back) {
    return back <= array->shape->rank && array->shape->dims[array->shape->rank - back] != 1;
}

static void merge_axes(const td_shape *shape, const td_array *arrays, int count,
                       td_cuda_axes *out_axes, td_cuda_operand *operands) {
    int64_t sizes[TD_MAX_RANK];
    int rank = 0;
    for (int back = 1, previous = 0; back <= shape->rank; back++) {
        int64_t size = shape->dims[shape->rank - back];
        if (size == 1) {
            continue;
        }
        bool is_new = rank == 0;
        for (int i = 0; !is_new && i < count; i++) {
            is_new = has_axis(&arrays[i], back) != has_axis(&arrays[i], previous);
        }
        if (is_new) {
            sizes[rank++] = 1;
        }
        sizes[rank - 1] *= size;
        for (int i = 0; i < count; i++) {
            operands[i].axes |= (uint32_t)has_axis(&arrays[i], back) << (rank - 1);
        }
        previous = back;
    }
    *out_axes = (td_cuda_axes){td_shape_count(shape), (1U << rank) - 1};
    for (int axis = 0; axis < rank; axis++) {
        out_axes->sizes[axis] = td_divisor_of(sizes[axis]);
    }
}

static td_cuda_layout layout_of(const td_array *array, uint32_t own_axes, const td_cuda_axes *axes,
                                int pack) {
    bool is_aligned = (uintptr_t)array->data % (pack * td_dtype_size(array->stored)) == 0;
    if (td_shape_count(array->shape) == axes->count) {
        return is_aligned ? TD_LAYOUT_DENSE : TD_LAYOUT_SCATTERED;
    }
    /* A pack must not cross from the inner axes that it has to those that it lacks, or back. */
    bool has_rows = own_axes & 1;
    int64_t run = 1;
    for (int axis = 0; own_axes && (own_axes >> axis & 1) == has_rows; axis++) {
        run *= axes->sizes[axis].value;
    }
    if (own_axes && run % pack) {
        return TD_LAYOUT_SCATTERED;
    }
    return !has_rows ? TD_LAYOUT_REPEATED : is_aligned ? TD_LAYOUT_ROWS : TD_LAYOUT_SCATTERED;
}

void td_cuda_broadcast(const td_shape *shape, const td_array *arrays, int count, int pack,
                       td_cuda_axes *out_axes, td_cuda_operand *out_operands) {
    memset(out_operands, 0, count * sizeof *out_operands);
    merge_axes(shape, arrays, count, out_axes, out_operands);
    for (int i = 0; i < count; i++) {
        const td_array *array = &arrays[i];
        td_cuda_operand *operand = &out_operands[i];
        if (array->is_on_host) {
            assert(td_shape_count(array->shape) == 1 &&
                   td_dtype_size(array->computed) <= sizeof operand->bits);
            td_convert(&operand->bits, array->computed, array->data, array->stored, 1);
            operand->layout = TD_LAYOUT_IMMEDIATE;
            operand->dtype = array->computed;
        } else {
            operand->data = array->data;
            operand->layout = layout_of(array, operand->axes, out_axes, pack);
            operand->dtype = array->stored;
        }
    }
}

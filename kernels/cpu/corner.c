#include "kernels/cpu/corner.h"

#include <string.h>

void td_copy_to_corner(char *row, const td_shape *batch, const td_value *value) {
    const td_shape *shape = &value->shape;
    const int64_t *room = batch->dims + 1;
    int last = shape->rank - 1;
    size_t size = td_dtype_size(value->dtype), run_size = shape->dims[last] * size;
    for (int64_t run = 0, runs = td_shape_span(shape, 0, last); run_size > 0 && run < runs; run++) {
        int64_t offset = 0, stride = room[last], rest = run;
        for (int axis = last - 1; axis >= 0; axis--) {
            offset += rest % shape->dims[axis] * stride;
            rest /= shape->dims[axis];
            stride *= room[axis];
        }
        memcpy(row + offset * size, (const char *)td_value_data(value) + run * run_size, run_size);
    }
}

/* Making a tensor's elements from a few numbers. */
#pragma once

#include "kernels/formulas/range.h"
#include "kernels/primitives/dispatch.h"

/* An element of a floating dtype in host memory. */
double td_real_load(td_dtype dtype, const void *element);

typedef td_status td_range_generator(const td_kernel *kernel, td_value *output,
                                     const td_value *start, const td_value *delta);
typedef td_status td_marks_generator(td_kernel *kernel, td_value *output, int axis,
                                     const td_value *indices, const td_value *mark);
TD_CHECKED td_range_generator td_cpu_generate_range, td_cuda_generate_range;
TD_CHECKED td_marks_generator td_cpu_generate_marks, td_cuda_generate_marks;

/* Fills a vector with start + i * delta, computed in its own dtype, which is floating, int32 or
 * int64. `start` and `delta` have one element, of the same dtype, on the host. */
TD_CHECKED static inline td_status td_generate_range(const td_kernel *kernel, td_value *output,
                                                     const td_value *start, const td_value *delta) {
    return TD_DISPATCH(kernel, generate_range, kernel, output, start, delta);
}

/* `output` has the shape of `indices` with `axis` added. Writes the one element of `mark` at each
 * index along that axis, skipping those outside it. Indices are int8, uint8, int32 or int64. Either
 * input may be on the host. */
TD_CHECKED static inline td_status td_generate_marks(td_kernel *kernel, td_value *output, int axis,
                                                     const td_value *indices,
                                                     const td_value *mark) {
    return TD_DISPATCH(kernel, generate_marks, kernel, output, axis, indices, mark);
}

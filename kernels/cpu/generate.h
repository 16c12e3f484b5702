/* Loops that make a tensor's elements from a few numbers. Call them from a kernel. */
#pragma once

#include "kernels/kernel.h"

/* An element of a floating dtype in host memory. */
double td_real_load(td_dtype dtype, const void *element);

/* The nearest number that a floating dtype holds. One sum, product or quotient that is computed in
 * double and rounded so is the same as if it were computed in the dtype. */
double td_real_round(td_dtype dtype, double number);

/* Fills a vector with start + i * delta, computed in its own dtype, which is floating, int32 or
 * int64. `start` and `delta` have one element, of the same dtype. */
TD_CHECKED td_status td_generate_range(const td_kernel *kernel, td_value *output,
                                       const td_value *start, const td_value *delta);

/* `output` has the shape of `indices` with `axis` added. Writes `element` at each index along that
 * axis, skipping those outside it. Indices are int8, uint8, int32 or int64. */
TD_CHECKED td_status td_generate_marks(const td_kernel *kernel, td_value *output, int axis,
                                       const td_value *indices, const void *element);

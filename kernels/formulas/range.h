/* The elements of a Range, each computed as if in its own dtype. */
#pragma once

#include "kernels/formulas/inline.h"
#include "proto/base/small_float.h"

#include <tensord/dtype.h>

/* The nearest number that a floating dtype holds. One sum, product or quotient that is computed in
 * double and rounded so is the same as if it were computed in the dtype. */
TD_INLINE double td_real_round(td_dtype dtype, double number) {
    switch (dtype) {
    case TD_FLOAT16:
        return td_float16_to_float(td_float_to_float16((float)number));
    case TD_BFLOAT16:
        return td_bfloat16_to_float(td_float_to_bfloat16((float)number));
    case TD_FLOAT32:
        return (float)number;
    default:
        return number;
    }
}

/* nvcc would fuse a plain product with the sum that it goes into, and round only once. */
TD_INLINE double td_unfused_product(double a, double b) {
#ifdef __CUDA_ARCH__
    return __dmul_rn(a, b);
#else
    return a * b;
#endif
}

/* Writes start + index * delta, in a floating dtype. The first is `start` even if delta is
 * infinite. */
TD_INLINE void td_range_real(td_dtype dtype, void *elements, int64_t index, double start,
                             double delta) {
    double distance = index ? td_unfused_product(td_real_round(dtype, (double)index), delta) : -0.0;
    double number = start + td_real_round(dtype, distance);
    switch (dtype) {
    case TD_FLOAT16:
        ((uint16_t *)elements)[index] = td_float_to_float16((float)number);
        break;
    case TD_BFLOAT16:
        ((uint16_t *)elements)[index] = td_float_to_bfloat16((float)number);
        break;
    case TD_FLOAT32:
        ((float *)elements)[index] = (float)number;
        break;
    default:
        ((double *)elements)[index] = number;
    }
}

/* The same in int32 or int64. Unsigned, because the distance from the start may not fit though the
 * sum does. */
TD_INLINE void td_range_integer(td_dtype dtype, void *elements, int64_t index, uint64_t start,
                                uint64_t delta) {
    uint64_t number = start + (uint64_t)index * delta;
    if (dtype == TD_INT32) {
        ((uint32_t *)elements)[index] = (uint32_t)number;
    } else {
        ((uint64_t *)elements)[index] = number;
    }
}

/* A divisor that the host prepares, so that a kernel can divide by it with one multiplication: see
 * td_divide in elements.cuh. For C and for kernels. */
#pragma once

#include "kernels/formulas/libc.h"

typedef struct td_divisor {
    int64_t value;
    uint32_t multiplier, shift;
} td_divisor;

#ifndef __cplusplus
/* For a positive value. The full multiplier is 2^(32 + shift) / value, rounded up. It has 33 bits,
 * of which the top one is left out. */
static inline td_divisor td_divisor_of(int64_t value) {
    td_divisor divisor = {value, 0, 31}; /* takes any number under 2^31 to 0 */
    if (value <= INT32_MAX) {
        divisor.shift = value == 1 ? 0 : 32 - (uint32_t)__builtin_clz((uint32_t)value - 1);
        uint64_t excess = ((uint64_t)1 << divisor.shift) - (uint64_t)value;
        divisor.multiplier = (uint32_t)((excess << 32) / (uint64_t)value + 1);
    }
    return divisor;
}
#endif

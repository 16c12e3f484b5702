/* What passes between convert.c and convert.cu. */
#pragma once

#include "kernels/formulas/libc.h"

enum { TD_CONVERT_PACK = 4 };

typedef struct td_convert_arguments {
    void *to;
    const void *from;
    uint64_t bits; /* for td_convert_immediate: the one element, converted already */
    int64_t count;
    int64_t packed_count; /* a multiple of TD_CONVERT_PACK; 0 unless both arrays are aligned */
    uint64_t dropped;     /* the bits to clear in each number, as a double, before it is rounded */
    int32_t to_dtype, from_dtype;
} td_convert_arguments;

/* What generate.c passes to generate.cu. */
#pragma once

#include "kernels/cuda/divisor.h"

#include <tensord/dtype.h>

typedef struct td_cuda_range_arguments {
    void *output;
    int64_t count;
    union {
        double real;
        uint64_t integer;
    } start, delta;
    td_dtype dtype;
    uint32_t is_real;
} td_cuda_range_arguments;

/* The output is seen as [outer, depth, inner], and the indices as [outer, inner]. */
typedef struct td_cuda_marks_arguments {
    void *output;
    const void *indices;
    const void *mark; /* NULL if it is in `host_mark` */
    uint32_t host_mark[4];
    int64_t count, depth;
    td_divisor inner;
    td_dtype index_dtype;
    uint32_t element_size;
} td_cuda_marks_arguments;

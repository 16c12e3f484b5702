/* What parts.c passes to parts.cu: many small matrices, to be copied in one launch. */
#pragma once

#include "kernels/cuda/divisor.h"
#include "kernels/cuda/limits.h"

enum {
    TD_CUDA_MAX_PARTS = 64,
    TD_CUDA_PART_WORDS_PER_BLOCK = 4 * TD_CUDA_BLOCK,
};

typedef struct td_cuda_part {
    char *narrow, *wide; /* its own elements, and their place in the whole */
    td_divisor columns;  /* in words */
    uint32_t count;      /* of words */
    uint32_t word_size;
} td_cuda_part;

typedef struct td_cuda_parts_arguments {
    int64_t wide_stride; /* in bytes */
    uint32_t count, joins;
    uint32_t first_blocks[TD_CUDA_MAX_PARTS];
    td_cuda_part parts[TD_CUDA_MAX_PARTS];
} td_cuda_parts_arguments;

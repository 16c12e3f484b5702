/* What strided.c passes to strided.cu. Strides are in bytes. A word is what a thread moves at once:
 * 1, 2, 4, 8 or 16 bytes. A launch has fewer than 2^31 of them, so only offsets need 64 bits. */
#pragma once

#include "kernels/cuda/divisor.h"

enum {
    TD_CUDA_MAX_AXES = 24,
    TD_CUDA_WORDS_PER_THREAD = 4, /* loads in flight */
    TD_CUDA_TILE_BITS = 11,       /* a tile of a transposition has 2^this words */
};

typedef struct td_cuda_axis {
    td_divisor size;
    int64_t to, from;
} td_cuda_axis;

typedef struct td_cuda_box {
    char *to;
    const char *from;
    uint32_t count, rank;
    td_cuda_axis axes[TD_CUDA_MAX_AXES]; /* innermost first */
} td_cuda_box;

typedef struct td_cuda_copy_arguments {
    td_cuda_box box;
    uint64_t read_size;  /* if it is less than a word, what is read is repeated to make one */
    uint32_t pattern[4]; /* the word, if there is no `from` */
} td_cuda_copy_arguments;

/* The source is dense along the rows of a plane, and the target along its columns. */
typedef struct td_cuda_transpose_arguments {
    td_cuda_box planes; /* its count is of tiles */
    td_divisor row_tiles, column_tiles;
    uint32_t rows, columns;
    int64_t row_to, column_from;
    uint32_t row_bits, column_bits; /* of a tile's sides */
} td_cuda_transpose_arguments;

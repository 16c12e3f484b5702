/* The argument of softmax.cu's kernels. */
#pragma once

#include "kernels/cuda/lines.h"
#include "kernels/primitives/softmax_kind.h"

enum {
    TD_CUDA_SOFTMAX_HELD = 16,          /* elements of its row, in each thread's registers */
    TD_CUDA_SOFTMAX_MOST_LANE_BITS = 8, /* a whole block */
    /* A row of more than this is long. */
    TD_CUDA_SOFTMAX_CHUNK = TD_CUDA_SOFTMAX_HELD << TD_CUDA_SOFTMAX_MOST_LANE_BITS,
};

/* A stride of 0 broadcasts. */
typedef struct td_cuda_matrix {
    const void *data;
    int64_t row_stride, column_stride;
} td_cuda_matrix;

typedef struct td_cuda_softmax_rows {
    td_cuda_matrix logits, labels;
    const void *targets; /* each row's class, in place of labels */
    void *result, *losses;
    int64_t rows, classes;
    td_dtype dtype, target_dtype;
    td_softmax_kind kind;
    int32_t lane_bits; /* log2 of the threads that share a row */
} td_cuda_softmax_rows;

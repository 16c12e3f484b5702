/* cuBLAS, loaded at the first product, with one handle for each GPU. Any thread. */
#pragma once

#include "kernels/cuda/gpu.h"
#include "proto/base/dtype.h"

typedef struct td_cuda_blas td_cuda_blas;

/* Loads nothing yet. */
TD_CHECKED td_status td_cuda_blas_create(td_cuda_blas **out_blas);
/* In the GPU's context, once its stream is idle. Accepts NULL. */
void td_cuda_blas_destroy(td_cuda_blas *blas);

/* A batch of td_product's matrices that are evenly spaced: one call of the library. No size is 0,
 * and the dtype is one of TD_FLOATS. It has no padding. */
typedef struct td_cuda_gemm {
    const char *a, *b;
    char *c;
    int64_t rows, depth, columns;
    int64_t batch, a_stride, b_stride, c_stride; /* in elements */
    td_dtype dtype;
    bool transpose_a, transpose_b, accumulate, unused;
} td_cuda_gemm;

/* If it fails and the GPU has not, `c` is unchanged. */
TD_CHECKED td_status td_cuda_blas_multiply(td_gpu *gpu, const td_cuda_gemm *gemm);

/* Matrix products. The CPU has every real dtype, and a GPU the floating ones. */
#pragma once

#include "kernels/primitives/dispatch.h"

/* c = a x b, or c += a x b, for dense row-major matrices. `c` overlaps neither operand.
 * The 16-bit floats are summed in float32 and rounded once. Integers wrap. */
typedef struct td_product {
    td_dtype dtype;
    int64_t rows, depth, columns; /* `c` is rows x columns */
    const void *a, *b;
    void *c;
    bool transpose_a; /* stored as depth x rows */
    bool transpose_b; /* stored as columns x depth */
    bool accumulate;
    /* The dimensions before the matrices'. Those of `a` and `b` broadcast to those of `c`. */
    td_shape a_batch, b_batch, c_batch;
} td_product;

TD_CHECKED td_status td_cpu_multiply(const td_kernel *kernel, const td_product *product);
TD_CHECKED td_status td_cuda_multiply(const td_kernel *kernel, const td_product *product);

/* If a single product fails other than by being cancelled, it has written nothing. */
TD_CHECKED static inline td_status td_multiply(const td_kernel *kernel, const td_product *product) {
    return TD_DISPATCH(kernel, multiply, kernel, product);
}

/* Roughly the nanoseconds that it takes on one core. It reads no elements. */
double td_gemm_cost(const td_product *product);

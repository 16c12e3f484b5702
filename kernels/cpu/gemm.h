/* Matrix products on the CPU, for every real dtype. Any thread. */
#pragma once

#include "kernels/cpu/pool.h"
#include "proto/base/shape.h"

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

/* Allocates nothing, and fails only if `cancel`, which may be NULL, stops it. */
TD_CHECKED td_status td_gemm(td_pool *pool, const td_cancel *cancel, const td_product *product);

/* Roughly the nanoseconds that it takes on one core. It reads no elements. */
double td_gemm_cost(const td_product *product);

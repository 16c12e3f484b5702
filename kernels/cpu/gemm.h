/* Matrix products on the CPU, for every real dtype. Any thread. */
#pragma once

#include "kernels/cpu/pool.h"
#include "kernels/primitives/product.h"

/* A part of the result that is complete, and still in the cache. Its rows are `row_step` apart. */
typedef struct td_gemm_part {
    void *data;
    int64_t row_step;
    int64_t row, column, rows, columns;
} td_gemm_part;

/* Work that follows a product. Several threads call it at once, on parts that cover the result. */
typedef struct td_epilogue {
    void (*finish)(const void *context, const td_gemm_part *part);
    const void *context;
    /* Dense matrices with the result's shape and dtype that it will use. They are fetched during
     * the arithmetic, so that it need not wait for memory. */
    const void *const *operands;
    int operand_count;
} td_epilogue;

/* Allocates nothing, and fails only if `cancel`, which may be NULL, stops it. */
TD_CHECKED td_status td_gemm(td_pool *pool, const td_cancel *cancel, const td_product *product);

/* The same, for a product with no batch. `epilogue` may be NULL. */
TD_CHECKED td_status td_gemm_then(td_pool *pool, const td_cancel *cancel, const td_product *product,
                                  const td_epilogue *epilogue);

/* Whether td_gemm_then accepts NULL for `c`, so that only the epilogue sees the result. */
bool td_gemm_can_stream(const td_product *product);

/* Matrix products on the CPU, for every real dtype. Any thread. */
#pragma once

#include "kernels/cpu/pool.h"
#include "kernels/primitives/product.h"

/* Allocates nothing, and fails only if `cancel`, which may be NULL, stops it. */
TD_CHECKED td_status td_gemm(td_pool *pool, const td_cancel *cancel, const td_product *product);

/* OpenBLAS, as a single-threaded loop for the pool's threads to call. Any thread. */
#pragma once

#include "kernels/cpu/gemm_loops.h"

/* NULL for a dtype that it lacks. Each operand has contiguous rows or contiguous columns, and
 * every size and step fits an int. */
td_gemm_function *td_gemm_blas(td_dtype dtype);

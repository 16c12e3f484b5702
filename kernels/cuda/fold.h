/* The parts of a reduction that scans use too. Call them from a kernel. */
#pragma once

#include "kernels/cuda/fold_arguments.h"
#include "kernels/kernel.h"

/* The total of no elements of a dtype, as td_cuda_fold_pass has it. */
uint64_t td_cuda_fold_identity(td_formula formula, td_dtype dtype);

/* Gives the pass a temporary for its results, in the dtype of totals, and launches it. */
TD_CHECKED td_status td_cuda_fold_segments(td_kernel *kernel, td_cuda_fold_pass *pass);

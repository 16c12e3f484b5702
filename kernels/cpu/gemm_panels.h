/* Float32 products of some tens of rows, such as a batch times a layer's weights. Any thread.
 *
 * There `b` comes from far away and is used only briefly, so a BLAS, which packs it and then
 * multiplies, spends a third of its time waiting. This packs one small panel at a time, and
 * fetches the next while it multiplies. */
#pragma once

#include "kernels/cpu/gemm_loops.h"

/* The rows of `a` must be contiguous, and either the rows or the columns of `b`. */
TD_ISA_DECLARE(td_gemm_function, td_gemm_by_panels);

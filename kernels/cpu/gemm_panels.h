/* Float32 products by way of panels: copies of a few columns of `b`, two vectors wide and dense.
 * A strip of rows times a panel keeps its sums in registers. They run on the calling thread. */
#pragma once

#include "kernels/cpu/gemm_loops.h"

enum { TD_PANEL_MAX_DEPTH = 512, TD_MAX_COMPANIONS = 4 };

/* Matrices with the shape of `c` that will be needed next, and so are fetched along with it. The
 * addresses are integers because nothing is read through them. */
typedef struct td_companions {
    int count;
    uintptr_t corners[TD_MAX_COMPANIONS], row_bytes;
} td_companions;

typedef struct td_gemm_panels {
    int width; /* of a panel, in columns */

    /* For a large `b`, which it reads once, a panel at a time, while it fetches the next. The rows
     * of `a` must be contiguous. */
    td_gemm_function *stream_b;

    /* For a large `a` or `c`, which it goes through in order. `pack` makes all the panels of the
     * block's `b`, with its columns rounded up to the width, at an address aligned to 64 bytes.
     * `stream_rows` takes that address as its `b`, and a depth of at most TD_PANEL_MAX_DEPTH. */
    void (*pack)(void *panels, const td_gemm_block *block);
    void (*stream_rows)(const td_gemm_block *block, const td_companions *companions);
} td_gemm_panels;

TD_ISA_DECLARE(const td_gemm_panels, td_gemm_panels);

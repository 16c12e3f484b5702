/* The argument of scan.cu's kernels. */
#pragma once

#include "kernels/cuda/lines.h"
#include "kernels/formulas/list.h"

typedef struct td_cuda_scan_pass {
    td_cuda_lines lines;
    const void *source;
    const void *carries; /* the total before each segment, or NULL if there is only one */
    void *results;
    td_dtype dtype;
    td_formula formula;
    uint32_t is_exclusive, is_reversed;
} td_cuda_scan_pass;

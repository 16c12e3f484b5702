/* The arguments of fold.cu's kernels. Each reduces every segment of some lines to one element of
 * [outer, segments, inner]. */
#pragma once

#include "kernels/cuda/lines.h"
#include "kernels/formulas/list.h"

typedef struct td_cuda_fold_pass {
    td_cuda_lines lines;
    const void *source;
    void *results;
    uint64_t identity; /* its first bytes are the total of no terms, in the dtype of totals */
    int64_t divisor;
    td_dtype source_dtype, result_dtype;
    td_formula formula;
    uint16_t squares, divides; /* whether it squares each term, and divides each total */
} td_cuda_fold_pass;

typedef struct td_cuda_locate_pass {
    td_cuda_lines lines;
    const void *source;
    const int64_t *origins; /* where each element of the source came from; NULL in the first pass */
    void *winners;          /* in the dtype of totals; NULL in the last pass */
    void *positions;
    uint64_t lowest; /* like a fold's identity */
    td_dtype source_dtype, position_dtype;
    uint64_t mirrors; /* whether it looks for the least */
} td_cuda_locate_pass;

/* A list of rows, grouped by the row that each goes to. One thread takes a column of a whole run,
 * in order, so repeated rows need no atomics and the result does not depend on timing. */
#pragma once

#include "kernels/cuda/divisor.h"

/* Members first, first + step, ..., which are below `end`. There is at least one. */
typedef struct __attribute__((aligned(16))) td_row_run {
    int64_t row, first, end, step;
} td_row_run;

typedef struct td_row_runs {
    const td_row_run *runs;
    const int64_t *sources; /* the row that each member is read from; NULL for 0, 1, 2, ... */
    int64_t items;          /* the runs times the width */
    td_divisor width;       /* of a row, in packs */
} td_row_runs;

/* Moves and combines the rows that a list names: the loops behind gathers, scatters and segments.
 * Call them from a kernel. They use its threads, and fail only if it is cancelled. */
#pragma once

#include "kernels/cpu/map.h"
#include "kernels/cpu/row_list.h"

/* With `from` as [batches, repeats, limit, width], and the list as [batches, count]:
 *
 *     to[b, r, i, :] = from[b, r, list[b, i], :], or zeros for TD_NO_ROW */
typedef struct td_gather {
    td_value *to;
    const td_value *from;
    td_row_list list;
    int64_t batches, repeats, limit, width;
} td_gather;

TD_CHECKED td_status td_gather_run(const td_gather *gather, const td_kernel *kernel);

/* In place of a formula: the new row takes the place of the old. It suits any dtype. */
#define TD_FORMULA_replace TD_FORMULA_COUNT

/* With both arrays as rows of `width`, for each i in order, TD_NO_ROW aside:
 *
 *     to[targets[i], :] = formula(to[targets[i], :], from[sources[i], :])
 *
 * A row is only ever written by one thread at a time, in that order, so the result does not depend
 * on threads or timing. The arrays have one computed dtype, and do not overlap. */
typedef struct td_scatter {
    td_formula formula;
    td_array to, from; /* a scalar `from` stands for every element */
    int64_t width;
    td_row_list targets;
    const int64_t *sources; /* NULL for 0, 1, 2, ... */
    /* For a formula that reduces: neighbours with one target may be reduced first. */
    bool may_regroup;
} td_scatter;

TD_CHECKED td_status td_scatter_run(const td_scatter *scatter, const td_kernel *kernel);

/* Roughly the nanoseconds that either takes, with the reading of its list. */
static inline double td_rows_cost(int64_t count, int64_t width) {
    enum { NANOSECONDS_PER_ROW = 8 };
    return (double)count * (double)(NANOSECONDS_PER_ROW + width);
}

/* Moves and combines the rows that a list names: the loops behind gathers, scatters and segments.
 * Lists are in host memory. */
#pragma once

#include "kernels/cpu/row_list.h"
#include "kernels/primitives/map.h"

/* With `from` as [batches, repeats, limit, width], and the list as [batches, count]:
 *
 *     to[b, r, i, :] = from[b, r, list[b, i], :], or zeros for TD_NO_ROW */
typedef struct td_gather {
    td_value *to;
    const td_value *from;
    td_row_list list;
    int64_t batches, repeats, limit, width;
} td_gather;

TD_CHECKED td_status td_cpu_gather(const td_gather *gather, td_kernel *kernel);
TD_CHECKED td_status td_cuda_gather(const td_gather *gather, td_kernel *kernel);

TD_CHECKED static inline td_status td_gather_run(const td_gather *gather, td_kernel *kernel) {
    return TD_DISPATCH(kernel, gather, gather, kernel);
}

/* In place of a formula: the new row takes the place of the old. It suits any dtype. */
#define TD_FORMULA_replace TD_FORMULA_COUNT

/* With both arrays as rows of `width`, for each i in order, TD_NO_ROW aside:
 *
 *     to[targets[i], :] = formula(to[targets[i], :], from[sources[i], :])
 *
 * A row is only ever written by one thread at a time, in that order, so the result does not depend
 * on threads or timing. The arrays have one computed dtype, and do not overlap. They have one
 * stored dtype too, or else `to` is stored as it is computed. */
typedef struct td_scatter {
    td_formula formula; /* replace, add, subtract, multiply, divide, maximum or minimum */
    td_array to, from;  /* a scalar `from` stands for every element */
    int64_t width;
    td_row_list targets;
    const int64_t *sources; /* NULL for 0, 1, 2, ... */
    /* For a formula that reduces, into a `to` that is stored as it is computed: rows with one
     * target may be reduced first, in an order that depends on the lists alone. */
    bool may_regroup;
} td_scatter;

TD_CHECKED td_status td_cpu_scatter(const td_scatter *scatter, td_kernel *kernel);
TD_CHECKED td_status td_cuda_scatter(const td_scatter *scatter, td_kernel *kernel);

/* Unless it may regroup or is cancelled, it fails before it writes or not at all. */
TD_CHECKED static inline td_status td_scatter_run(const td_scatter *scatter, td_kernel *kernel) {
    return TD_DISPATCH(kernel, scatter, scatter, kernel);
}

/* Roughly the nanoseconds that either takes, with the reading of its list. */
static inline double td_rows_cost(int64_t count, int64_t width) {
    enum { NANOSECONDS_PER_ROW = 8 };
    return (double)count * (double)(NANOSECONDS_PER_ROW + width);
}

/* Reduces the rows of a tensor by groups. Call it from a kernel. Small floats add up as float32. */
#pragma once

#include "kernels/primitives/rows.h"

/* What a sum is divided by: nothing, its number of terms, or the square root of that. */
typedef enum td_divisor { TD_UNDIVIDED, TD_BY_COUNT, TD_BY_ROOT_OF_COUNT } td_divisor;

typedef struct td_segments {
    td_formula formula; /* add, multiply, maximum or minimum */
    td_divisor divisor;
    /* A maximum or minimum of no rows is zero if the ids are sorted. If they are not, it starts
     * from the dtype's finite extreme. Both are as in TensorFlow. */
    bool is_sorted;
    td_row_list ids;
    int64_t *sources; /* the row of the data for each id; NULL for 0, 1, 2, ... */
} td_segments;

/* Row i of `output` combines the rows of `data` whose id is i. */
TD_CHECKED td_status td_segments_reduce(td_kernel *kernel, const td_segments *segments,
                                        const td_value *data, td_value *output);

/* The transpose of a sum with sources: row `sources[i]` of `output` gets row `ids[i]` of `data`,
 * divided as the sum was, added to it. */
TD_CHECKED td_status td_segments_spread(td_kernel *kernel, const td_segments *segments,
                                        const td_value *data, td_value *output);

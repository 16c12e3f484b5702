/* Finding equal elements with a hash table. Call these from a kernel.
 *
 * Elements are real numbers, bools or strings. NaN equals nothing, and the two zeros are equal. */
#pragma once

#include "kernels/kernel.h"

/* Positions in a vector, ascending. They are a temporary of the kernel. */
typedef struct td_positions {
    int64_t *items;
    int64_t count;
} td_positions;

/* Finds where each distinct element of `x` first appears. `ordinals` is an int32 or int64 value of
 * the same size, which gets for each element the index of its first appearance in that list. */
TD_CHECKED td_status td_find_distinct(td_kernel *kernel, const td_value *x, td_value *ordinals,
                                      td_positions *out_firsts);

/* Finds the elements of `x` that are not in `y`. */
TD_CHECKED td_status td_find_missing(td_kernel *kernel, const td_value *x, const td_value *y,
                                     td_positions *out_missing);

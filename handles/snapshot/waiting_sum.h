/* Adds up the sparse gradients that wait in an accumulator, for a snapshot, which stores only sums.
 *
 * Kernels are a layer above, and what waits is small, so plain loops do it. They add in the order,
 * and round in the places, that the kernels do. */
#pragma once

#include "handles/row_index.h"
#include "handles/value.h"

/* `pairs` are the indices and then the rows of each of `count` gradients, and at least one. The
 * index starts empty. The caller deinitialises it and the sum, which has spare rows, even on
 * failure. */
TD_CHECKED td_status td_add_up_waiting(const td_value *pairs, size_t count, td_memory *memory,
                                       td_row_index *index, td_value *out_sum);

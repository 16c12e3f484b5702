/* The CPU's reductions: see primitives/fold.h. Any thread.
 *
 * The order in which elements combine is close to pairwise, and the same for every instruction
 * set. */
#pragma once

#include "kernels/cpu/map.h"
#include "kernels/primitives/fold.h"

/* One result for each row, on this thread, for a dtype that arithmetic is done in. */
void td_fold_rows(td_formula formula, td_dtype dtype, void *results, const void *rows,
                  int64_t row_count, int64_t length);

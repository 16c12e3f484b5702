/* Merges sparse gradients into ascending, distinct rows, and writes each once. Call it from a
 * kernel. */
#pragma once

#include "handles/row_index.h"
#include "kernels/cpu/row_list.h"

enum { TD_MAX_MERGE_SOURCES = 64 };

/* One gradient, or the sum of several. */
typedef struct td_merge_source {
    td_row_list list;
    const td_value *rows;        /* one for each of the list's, and perhaps spare ones */
    const td_row_tally *tallies; /* of a sum, for each of the list's; NULL for one gradient */
} td_merge_source;

/* There is at least one source, and their rows have one dtype and shape. Rows of one index are
 * added in the order given. A mean divides by the number of gradients that held the row. The
 * sources are not changed, but a result may share one's buffer. The caller deinitialises both
 * results, even on failure. */
TD_CHECKED td_status td_merge_slices(td_kernel *kernel, const td_merge_source *sources, int count,
                                     bool is_mean, td_value *out_indices, td_value *out_rows);

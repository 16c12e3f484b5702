/* Turns a client's indices into row numbers that are safe to use. Call it from a kernel. */
#pragma once

#include "kernels/kernel.h"

enum { TD_NO_ROW = -1 };

/* It is in host memory, as the indices must be. It lasts until the op ends, and the kernel may
 * change it. */
typedef struct td_row_list {
    int64_t *rows; /* each is in range, or TD_NO_ROW */
    int64_t count;
} td_row_list;

/* Which indices that are out of range become TD_NO_ROW. The first of the others is an error. */
typedef enum td_leniency { TD_DROP_NONE, TD_DROP_NEGATIVE, TD_DROP_ALL } td_leniency;

/* Each element of `indices`, of any integer dtype, names one of `limit` rows. */
TD_CHECKED td_status td_row_list_read(td_kernel *kernel, const td_value *indices, const char *what,
                                      int64_t limit, td_leniency leniency, td_row_list *out_list);

/* Each of `count` runs of `depth` elements is a position in the first `depth` axes of `shape`. */
TD_CHECKED td_status td_row_list_read_tuples(td_kernel *kernel, const td_value *indices,
                                             int64_t count, int depth, const td_shape *shape,
                                             td_leniency leniency, td_row_list *out_list);

/* For a long loop on one thread: looks for cancellation at every so many values of `step`. */
TD_CHECKED static inline td_status td_row_check_cancel(const td_kernel *kernel, int64_t step) {
    enum { INTERVAL = 1 << 18 }; /* some milliseconds, if every step misses the cache */
    return step % INTERVAL == 0 ? td_cancel_check(kernel->cancel) : TD_OK;
}

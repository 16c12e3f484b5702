/* Puts a list's rows in order. Time and memory follow the length of the list, however many rows it
 * could name. Call it from a kernel. */
#pragma once

#include "kernels/cpu/row_list.h"

typedef struct td_row_entry {
    int64_t row, position; /* in the list */
} td_row_entry;

/* It is in host memory, and lasts until the op ends. */
typedef struct td_row_order {
    td_row_entry *entries; /* by row and then by position, without TD_NO_ROW */
    int64_t count;
    bool is_as_listed; /* entry i has position i */
} td_row_order;

TD_CHECKED td_status td_row_list_sort(td_kernel *kernel, const td_row_list *list,
                                      td_row_order *out_order);

/* Replaces each row, which is in [0, limit), with the number of lesser ones that the list names.
 * `out_count` is how many it names in all. */
TD_CHECKED td_status td_row_list_renumber(td_kernel *kernel, const td_row_list *list, int64_t limit,
                                          int64_t *out_count);

/* LevelDB's sorted table of byte strings, uncompressed: the container of a checkpoint's index.
 * Call from a kernel; results live in its temporaries. */
#pragma once

#include "kernels/kernel.h"

/* They bound the heap that a parsed index takes. */
enum { TD_MAX_TABLE_BYTES = 64 << 20, TD_MAX_TABLE_ROWS = 1 << 20 };

typedef struct td_table_row {
    td_string key, value;
} td_table_row;

/* There is at least one row, and the keys ascend by td_string_compare. */
TD_CHECKED td_status td_sorted_table_encode(td_kernel *kernel, const td_table_row *rows,
                                            size_t count, td_string *out_bytes);

/* The values point into `bytes`. Damage gives DataLoss. */
TD_CHECKED td_status td_sorted_table_decode(td_kernel *kernel, td_string bytes,
                                            td_table_row **out_rows, size_t *out_count);

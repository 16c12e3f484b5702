/* Tensors as text, in TensorFlow's forms, which programs match. */
#pragma once

#include "kernels/kernel.h"

/* Text that grows, and is charged to the memory limit. After a failure, or at `limit` bytes, it
 * takes no more, and writing a tensor stops early. It must not be moved. */
typedef struct td_draft {
    const td_kernel *kernel;
    char *text; /* not terminated */
    size_t size, capacity, limit;
    td_status status;
    td_buffer *buffer;
    char first_bytes[TD_ERROR_SIZE];
} td_draft;

void td_draft_init(td_draft *draft, const td_kernel *kernel, size_t limit);
void td_draft_deinit(td_draft *draft);

void td_draft_append(td_draft *draft, const char *text, size_t size);

/* The first `count` elements of a value on the host, or all if that is negative:
 * "[[0 1 2][3...]...]". */
void td_draft_head(td_draft *draft, const td_value *value, int64_t count);

/* Likewise, but `count` from both ends of each axis, a row to a line, and strings in quotes:
 * "[[0 ... 2]\n [3 ... 5]]". */
void td_draft_ends(td_draft *draft, const td_value *value, int64_t count);

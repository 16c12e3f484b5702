/* Copies a box of elements from one layout to another: the loop behind every op that only moves
 * elements. Call it from a kernel. Large copies are split over the pool and can be cancelled. */
#pragma once

#include "kernels/kernel.h"

/* Tiling splits each axis in two. */
enum { TD_STRIDED_MAX_RANK = 2 * TD_MAX_RANK };

/* Element [i, j, ...] of a box is data[offset + i * strides[0] + j * strides[1] + ...]. Strides may
 * be negative, and a source's may be zero. */
typedef struct td_layout {
    void *data;
    int64_t offset;
    int64_t strides[TD_STRIDED_MAX_RANK];
} td_layout;

/* Row-major, over all of a value. Strides past its rank are left unset. */
void td_layout_init(td_layout *layout, const td_value *value);

/* The same, over elements that are not a value's. */
void td_layout_init_dense(td_layout *layout, void *data, const td_shape *shape);

/* Over a box of `rank` axes that the value broadcasts to. */
void td_layout_init_broadcast(td_layout *layout, const td_value *value, int rank);

/* Elements have 1, 2, 4, 8 or 16 bytes. No two that are written may overlap each other or the
 * source. An empty box returns at once, whatever its other sizes and its layouts. */
TD_CHECKED td_status td_strided_copy(const td_kernel *kernel, size_t element_size, int rank,
                                     const int64_t *dims, const td_layout *to,
                                     const td_layout *from);

/* Sets every element of a box to `element`. */
TD_CHECKED td_status td_strided_fill(const td_kernel *kernel, size_t element_size, int rank,
                                     const int64_t *dims, const td_layout *to, const void *element);

/* The same, for all of a value. */
TD_CHECKED td_status td_fill_value(const td_kernel *kernel, td_value *value, const void *element);

/* All bits clear, at any element size: zero, false, or the empty string. */
extern const char td_zero_element[16];

/* Copies a box of elements from one layout to another: the loop behind every op that only moves
 * elements. Call it from a kernel. On the CPU, large copies are split over the pool and can be
 * cancelled. */
#pragma once

#include "kernels/primitives/dispatch.h"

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

/* Makes it read the first `size` elements of an axis from last to first. */
void td_layout_flip(td_layout *layout, int axis, int64_t size);

/* Elements have 1, 2, 4, 8 or 16 bytes. No two that are written may overlap each other or the
 * source. An empty box returns at once, whatever its other sizes and its layouts. */
TD_CHECKED td_status td_strided_copy(const td_kernel *kernel, size_t element_size, int rank,
                                     const int64_t *dims, const td_layout *to,
                                     const td_layout *from);

/* Sets every element of a box to `element`, which is in host memory. */
TD_CHECKED td_status td_strided_fill(const td_kernel *kernel, size_t element_size, int rank,
                                     const int64_t *dims, const td_layout *to, const void *element);

/* The same, for all of a value. */
TD_CHECKED td_status td_fill_value(const td_kernel *kernel, td_value *value, const void *element);

/* Sets every element of a box to the one that `scalar` has, on the host or on the device. */
TD_CHECKED td_status td_strided_spread(const td_kernel *kernel, int rank, const int64_t *dims,
                                       const td_layout *to, const td_value *scalar);

/* The same, for all of a value. */
TD_CHECKED td_status td_spread_over_value(const td_kernel *kernel, td_value *value,
                                          const td_value *scalar);

/* All bits clear, at any element size: zero, false, or the empty string. */
extern const char td_zero_element[16];

/* Parts that lie side by side along an axis of a whole. Each is seen as a matrix whose rows start
 * at that axis, so it makes no difference whether a part has the axis. */
typedef struct td_parts {
    enum td_parts_direction { TD_JOINING, TD_SPLITTING } direction;
    const td_value *whole;
    int axis;
    const td_value *items;
    int count;
} td_parts;

TD_CHECKED td_status td_copy_parts(const td_kernel *kernel, const td_parts *parts);

/* td_strided_copy of one part, which starts at `column` of the whole's matrix. */
TD_CHECKED td_status td_copy_part(const td_kernel *kernel, const td_parts *parts,
                                  const td_value *part, int64_t column);

/* ---- The back ends ---- */

typedef td_status td_strided_copier(const td_kernel *kernel, size_t element_size, int rank,
                                    const int64_t *dims, const td_layout *to,
                                    const td_layout *from);
typedef td_status td_strided_filler(const td_kernel *kernel, size_t element_size, int rank,
                                    const int64_t *dims, const td_layout *to, const void *element);
typedef td_status td_parts_copier(const td_kernel *kernel, const td_parts *parts);

TD_CHECKED td_strided_copier td_cpu_strided_copy, td_cuda_strided_copy;
TD_CHECKED td_strided_filler td_cpu_strided_fill, td_cuda_strided_fill;
TD_CHECKED td_parts_copier td_cpu_copy_parts, td_cuda_copy_parts;

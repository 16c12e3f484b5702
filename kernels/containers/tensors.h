/* Between a container's items and the tensors that ops take and give. Call these from a kernel
 * that suits any device. Each may return TD_DEFERRED, having changed nothing. */
#pragma once

#include "kernels/containers/container.h"

bool td_pattern_is_complete(const td_shape *pattern);

/* Gives an item as an output. If it is unset, that is zeros of `pattern`, which must then be
 * complete. */
TD_CHECKED td_status td_item_output(td_kernel *kernel, int output, const td_value *item,
                                    const td_shape *pattern);

/* Some of a container's items. */
typedef struct td_selection {
    const int32_t *indices; /* NULL for 0, 1, 2, ... */
    int64_t count;
    int64_t begin, end; /* every index is in this range */
} td_selection;

static inline td_selection td_select_first(int64_t count) {
    return (td_selection){NULL, count, 0, count};
}

static inline int64_t td_selected(const td_selection *selection, int64_t position) {
    return selection->indices ? selection->indices[position] : position;
}

/* From a `host int32` vector, none of which may be negative. */
TD_CHECKED td_status td_selection_read(const td_kernel *kernel, int input,
                                       td_selection *out_selection);

/* Narrows `pattern` to the one shape that the selected items have, if any is set. */
TD_CHECKED td_status td_items_find_shape(const td_kernel *kernel, const td_container *container,
                                         const td_selection *selection, td_shape *pattern);

/* Stacks items, which must fit `pattern`, as output 0. Unset ones are zeros. */
TD_CHECKED td_status td_items_stack(td_kernel *kernel, const td_container *container,
                                    const td_selection *selection, const td_shape *pattern);

/* Joins the first `count` items along their first axis as output 0, and gives the size of each as
 * output 1, on the host. An unset item is zeros, as long as the container's pattern or `pattern`
 * says, or else `lengths`, which is an int64 vector on the host, or NULL. */
TD_CHECKED td_status td_items_concatenate(td_kernel *kernel, const td_container *container,
                                          int64_t count, const td_shape *pattern,
                                          const td_value *lengths);

/* Cuts a tensor on the kernel's device into pieces, from its first row on. */
typedef struct td_cutter {
    const td_value *whole;
    const int64_t *lengths; /* NULL for single rows, without their first axis */
    int64_t count;
    td_shape pattern; /* of the pieces */
    int64_t next, offset;
} td_cutter;

/* `lengths` is an int64 vector on the host, or NULL. It allows for the work of all the pieces. */
TD_CHECKED td_status td_cutter_init(td_cutter *cutter, const td_kernel *kernel,
                                    const td_value *whole, const td_value *lengths);

/* The caller deinitialises the piece, even after a failure. It is never put off. */
TD_CHECKED td_status td_cutter_next(td_cutter *cutter, const td_kernel *kernel,
                                    td_value *out_piece);

/* Fails unless the cutter has a piece for each selected item. */
TD_CHECKED td_status td_cutter_check_count(const td_cutter *cutter, const td_selection *selection);

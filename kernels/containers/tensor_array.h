/* Tensor arrays: rows of items that ops write once each, in place. An array owns the arrays of its
 * gradients, in which writes add up. */
#pragma once

#include "kernels/containers/guarded.h"

typedef struct td_tensor_array {
    td_guarded guarded;
    bool is_gradient, is_dynamic, clears_after_read, has_identical_shapes;
    int64_t split_count; /* the pieces of its last split, or -1 */
    struct td_tensor_array *first_gradient;

    /* A gradient has these. */
    struct td_tensor_array *next_gradient;
    td_value source; /* a string that tells it from the others */
    td_shape prefix; /* the axes that its items have before those of the original */
} td_tensor_array;

extern const td_resource_type td_tensor_array_type;

/* The rest are for an array that is locked. */

/* Makes room for items [begin, end), if they may be written. */
TD_CHECKED td_status td_tensor_array_reserve(const td_kernel *kernel, td_tensor_array *array,
                                             int64_t begin, int64_t end);

/* Writes an item that has room. It is never put off. */
TD_CHECKED td_status td_tensor_array_write(td_kernel *kernel, td_tensor_array *array, int64_t index,
                                           const td_value *value);

TD_CHECKED td_status td_tensor_array_check_readable(const td_tensor_array *array, int64_t index);
void td_tensor_array_mark_read(td_tensor_array *array, int64_t index);

/* Finds or makes the gradient that has this `source`, as output 0. */
TD_CHECKED td_status td_tensor_array_gradient(td_kernel *kernel, td_tensor_array *array,
                                              td_string source, const td_shape *prefix);

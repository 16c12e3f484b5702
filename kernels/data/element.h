/* The elements of datasets. They are those of handles/ring.h, with their tensors on the host. A
 * component may also be a variant, such as a nested dataset. */
#pragma once

#include "handles/ring.h"
#include "kernels/attr.h"
#include "kernels/function.h"

/* Borrowed. */
typedef struct td_values {
    const td_value *items;
    int count;
} td_values;

static inline td_values td_element_view(const td_buffer *element) {
    return (td_values){td_element_values(element), (int)(element->size / sizeof(td_value))};
}

/* Destroys it, unless it is NULL, and leaves NULL. */
void td_element_clear(td_buffer **element);

/* Gives the element away if `status` is TD_OK, and otherwise destroys it. Returns `status`. */
TD_CHECKED td_status td_element_deliver(td_status status, td_buffer *element,
                                        td_buffer **out_element);

/* An element that shares the values of each part in turn. */
TD_CHECKED td_status td_element_join(td_memory *memory, const td_values *parts, int part_count,
                                     td_buffer **out_element);
TD_CHECKED static inline td_status td_element_of(td_memory *memory, td_values values,
                                                 td_buffer **out_element) {
    return td_element_join(memory, &values, 1, out_element);
}

/* An element of one scalar, copied from `data`. */
TD_CHECKED td_status td_element_of_scalar(td_memory *memory, td_dtype dtype, const void *data,
                                          td_buffer **out_element);

/* Puts the element last. Takes it, on failure too. */
TD_CHECKED td_status td_element_append(td_ring *ring, td_buffer *element);

/* Fails unless it has these dtypes, and shapes that fit. `shapes` may be an empty list. */
TD_CHECKED td_status td_element_check(const td_buffer *element, const td_attr *dtypes,
                                      const td_attr *shapes);

/* A function, and the values that follow its other arguments. */
typedef struct td_closure {
    td_function *function;
    td_values captured;
} td_closure;

/* Calls it with the values of `first` and `second`, which may be empty, and gives its results. */
TD_CHECKED td_status td_element_call(const td_closure *callee, td_scope *scope,
                                     const td_cancel *cancel, td_memory *memory, td_values first,
                                     td_values second, td_buffer **out_element);

/* A tensor inside the daemon: a dtype and a shape over a shared buffer.
 *
 * A value is a plain structure that owns one reference. Move it by assignment, and duplicate it
 * with td_value_share. Threads may share buffers, but not one td_value. */
#pragma once

#include "handles/memory.h"
#include "proto/base/shape.h"

typedef struct td_resource td_resource;

/* Zeroed is empty: no storage. */
typedef struct td_value {
    td_dtype dtype;
    /* A TD_RESOURCE that stands for a variable's contents, which are read only when an op consumes
     * it: TensorFlow's ref edge. */
    bool is_ref;
    union {
        td_buffer *buffer; /* the elements fill it from its start; an empty tensor has one too */
        td_resource *resource; /* for TD_RESOURCE */
    };
    td_shape shape;
} td_value;

/* Checks the shape and allocates. Strings start empty; other elements are undefined. */
TD_CHECKED td_status td_value_init(td_value *value, td_memory *memory, td_dtype dtype,
                                   const td_shape *shape);

/* Copies the elements, and for strings the bytes that they point to, into host memory. */
TD_CHECKED td_status td_value_init_from(td_value *value, td_memory *memory, td_dtype dtype,
                                        const td_shape *shape, const void *elements);

/* A copy in a buffer of its own. */
TD_CHECKED td_status td_value_init_copy(td_value *value, td_memory *memory, const td_value *source);

/* Drops the reference and leaves the value empty. */
void td_value_deinit(td_value *value);

/* Deinitialises each value of an array. */
void td_values_deinit(td_value *values, size_t count);

/* Another reference to the same storage. */
td_value td_value_share(const td_value *value);

/* Moves the value out, and leaves it empty. */
static inline td_value td_value_take(td_value *value) {
    td_value taken = *value;
    value->buffer = NULL;
    return taken;
}

/* Gives the value a buffer of its own in `memory`. On failure it is unchanged. */
TD_CHECKED td_status td_value_replace_with_copy(td_value *value, td_memory *memory);

/* Brings the value to `memory` if it is elsewhere; its buffer there may be shared. Strings stay on
 * the host. On failure it is unchanged. See td_buffer_copy for `cancel`. */
TD_CHECKED td_status td_value_move(td_value *value, td_memory *memory, const td_cancel *cancel);

/* Brings it to the host, if it is on a GPU. */
TD_CHECKED td_status td_value_move_to_host(td_value *value, const td_cancel *cancel,
                                           bool may_block);

/* A stored string tensor keeps the bytes of its strings in its own buffer, after the elements.
 * Ops may leave elements that point anywhere; this gathers them into a new buffer. */
TD_CHECKED td_status td_value_gather_strings(td_value *value);

static inline bool td_value_is_empty(const td_value *value) {
    return !value->buffer;
}

/* An address on its device. */
static inline void *td_value_data(const td_value *value) {
    return value->buffer->data;
}

/* For a value that has a buffer. */
static inline bool td_value_is_on_host(const td_value *value) {
    return td_memory_is_host(value->buffer->memory);
}

static inline int64_t td_value_count(const td_value *value) {
    return td_shape_count(&value->shape);
}

/* Of the elements alone. */
static inline size_t td_value_size(const td_value *value) {
    return (size_t)td_value_count(value) * td_dtype_size(value->dtype);
}

/* Element `index` of an int32 or int64 value in host memory. */
static inline int64_t td_value_index(const td_value *value, int64_t index) {
    return value->dtype == TD_INT32 ? ((const int32_t *)td_value_data(value))[index]
                                    : ((const int64_t *)td_value_data(value))[index];
}

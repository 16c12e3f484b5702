/* A queue's elements, in an array that wraps round and grows. One thread at a time. */
#pragma once

#include "handles/value.h"

/* An element is a buffer of td_values, one for each component, so that even one with no data counts
 * against the memory limit. Its values start empty. */
TD_CHECKED td_status td_element_create(td_memory *memory, int component_count,
                                       td_buffer **out_element);
/* If its buffer was retained, as a snapshot does, only the last of these calls has any effect. */
void td_element_destroy(td_buffer *element);

static inline td_value *td_element_values(const td_buffer *element) {
    return element->data;
}

/* What a whole one takes, with its tensors. */
size_t td_element_bytes(const td_buffer *element);

/* Zeroed is empty. */
typedef struct td_ring {
    td_buffer *slots; /* a power of two of them, or NULL */
    int64_t head, count;
    size_t bytes; /* of the slots and the elements */
} td_ring;

/* Destroys its elements, and leaves it empty. */
void td_ring_deinit(td_ring *ring);

/* How many elements can be pushed before it has to grow. */
int64_t td_ring_room(const td_ring *ring);
/* Makes room for `count` more. */
TD_CHECKED td_status td_ring_reserve(td_ring *ring, td_memory *memory, int64_t count);
/* Takes the element, and puts it last. */
void td_ring_push(td_ring *ring, td_buffer *element);

td_buffer *td_ring_at(const td_ring *ring, int64_t position);
void td_ring_swap(td_ring *ring, int64_t a, int64_t b);

/* Removes the first element, and gives it to the caller. */
td_buffer *td_ring_take_first(td_ring *ring);

/* Each destroys `count` elements. */
void td_ring_drop_first(td_ring *ring, int64_t count);
void td_ring_drop_last(td_ring *ring, int64_t count);

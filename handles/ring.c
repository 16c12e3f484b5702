#include "handles/ring.h"

#include "proto/base/error.h"

#include <string.h>

enum {
    FIRST_SLOTS = 16,
    KEPT_SLOTS = 1024, /* a ring that empties gives back any more, so a burst leaves nothing */
};

/* Of its own buffer and its components'. */
static size_t overhead(const td_buffer *element) {
    return (1 + element->size / sizeof(td_value)) * TD_BUFFER_OVERHEAD;
}

td_status td_element_create(td_memory *memory, int component_count, td_buffer **out_element) {
    td_buffer *element;
    TD_TRY(td_buffer_allocate(memory, component_count * sizeof(td_value), &element));
    td_status status = td_memory_charge(memory, overhead(element));
    if (status != TD_OK) {
        td_buffer_release(element);
        return status;
    }
    memset(element->data, 0, element->size);
    *out_element = element;
    return TD_OK;
}

void td_element_destroy(td_buffer *element) {
    for (int references = element->references; references > 1;) {
        if (atomic_compare_exchange_weak(&element->references, &references, references - 1)) {
            return;
        }
    }
    td_values_deinit(td_element_values(element), element->size / sizeof(td_value));
    td_memory_refund(element->memory, overhead(element));
    td_buffer_release(element);
}

size_t td_element_bytes(const td_buffer *element) {
    size_t bytes = element->size + overhead(element);
    for (size_t i = 0; i < element->size / sizeof(td_value); i++) {
        const td_value *value = &td_element_values(element)[i];
        bytes += value->dtype == TD_RESOURCE ? 0 : value->buffer->size;
    }
    return bytes;
}

static int64_t slot_count(const td_ring *ring) {
    return ring->slots ? (int64_t)(ring->slots->size / sizeof(td_buffer *)) : 0;
}

static td_buffer **slot(const td_ring *ring, int64_t position) {
    return (td_buffer **)ring->slots->data + ((ring->head + position) & (slot_count(ring) - 1));
}

static void replace_slots(td_ring *ring, td_buffer *slots) {
    ring->bytes += (slots ? slots->size : 0) - (ring->slots ? ring->slots->size : 0);
    td_buffer_release(ring->slots);
    ring->slots = slots;
    ring->head = 0;
}

void td_ring_deinit(td_ring *ring) {
    td_ring_drop_first(ring, ring->count);
    replace_slots(ring, NULL);
}

int64_t td_ring_room(const td_ring *ring) {
    return slot_count(ring) - ring->count;
}

td_status td_ring_reserve(td_ring *ring, td_memory *memory, int64_t count) {
    if (count <= td_ring_room(ring)) {
        return TD_OK;
    }
    int64_t wanted = FIRST_SLOTS;
    while (wanted < ring->count + count) {
        wanted *= 2;
    }
    td_buffer *slots;
    TD_TRY(td_buffer_allocate(memory, wanted * sizeof(td_buffer *), &slots));
    for (int64_t i = 0; i < ring->count; i++) {
        ((td_buffer **)slots->data)[i] = *slot(ring, i);
    }
    replace_slots(ring, slots);
    return TD_OK;
}

void td_ring_push(td_ring *ring, td_buffer *element) {
    *slot(ring, ring->count++) = element;
    ring->bytes += td_element_bytes(element);
}

td_buffer *td_ring_at(const td_ring *ring, int64_t position) {
    return *slot(ring, position);
}

void td_ring_swap(td_ring *ring, int64_t a, int64_t b) {
    td_buffer *element = *slot(ring, a);
    *slot(ring, a) = *slot(ring, b);
    *slot(ring, b) = element;
}

td_buffer *td_ring_take_first(td_ring *ring) {
    td_buffer *element = *slot(ring, 0);
    ring->bytes -= td_element_bytes(element);
    ring->head++;
    ring->count--;
    return element;
}

static void drop(td_ring *ring, int64_t first, int64_t count) {
    for (int64_t i = first; i < first + count; i++) {
        ring->bytes -= td_element_bytes(*slot(ring, i));
        td_element_destroy(*slot(ring, i));
    }
    ring->count -= count;
    if (ring->count == 0 && slot_count(ring) > KEPT_SLOTS) {
        replace_slots(ring, NULL);
    }
}

void td_ring_drop_first(td_ring *ring, int64_t count) {
    drop(ring, 0, count);
    ring->head += count;
}

void td_ring_drop_last(td_ring *ring, int64_t count) {
    drop(ring, ring->count - count, count);
}

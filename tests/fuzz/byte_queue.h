/* Bytes that are added at one end and dropped at the other. Zeroed is empty. */
#pragma once

#include "proto/base/grow.h"
#include "tests/fuzz/fuzzer.h"

typedef struct byte_queue {
    uint8_t *bytes;
    size_t size, capacity;
} byte_queue;

/* Room for `size` more bytes, which are not counted yet. */
static inline uint8_t *byte_queue_room(byte_queue *queue, size_t size) {
    fuzz_require_ok(td_grow(&queue->bytes, &queue->capacity, queue->size + size + 1));
    return queue->bytes + queue->size;
}

/* NULL adds zeros. */
static inline void byte_queue_add(byte_queue *queue, const void *bytes, size_t size) {
    uint8_t *room = byte_queue_room(queue, size);
    if (bytes) {
        memcpy(room, bytes, size);
    } else {
        memset(room, 0, size);
    }
    queue->size += size;
}

static inline void byte_queue_drop(byte_queue *queue, size_t size) {
    if (size) {
        memmove(queue->bytes, queue->bytes + size, queue->size -= size);
    }
}

static inline void byte_queue_deinit(byte_queue *queue) {
    free(queue->bytes);
    *queue = (byte_queue){0};
}

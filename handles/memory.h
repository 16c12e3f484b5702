/* The memory of one device, and the buffers allocated from it. Any thread. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <tensord/status.h>

typedef struct td_memory td_memory;

/* Bytes that several owners may share. Only a sole owner may write them. */
typedef struct td_buffer {
    atomic_int references;
    td_memory *memory;
    void *data; /* aligned to at least 16 bytes */
    size_t size;
    void *block; /* the memory's own record of it */
} td_buffer;

/* A bound on the bytes of live buffers, shared by the memories that draw on the same hardware. */
typedef struct td_quota {
    size_t limit;
    atomic_size_t used;
} td_quota;

/* Where another process finds a buffer. */
typedef struct td_region {
    uint32_t arena;
    uint64_t offset;
    bool cold; /* its pages were not in memory when it was allocated */
} td_region;

/* What a kind of device implements. */
typedef struct td_memory_interface {
    /* Sets `data` and `block`. A `shareable` buffer can be exported however small it is. */
    td_status (*allocate)(td_memory *memory, size_t size, bool shareable, td_buffer **out_buffer);
    void (*free)(td_buffer *buffer);
    /* Fills a buffer of this memory from one of the same size. */
    td_status (*copy)(td_buffer *to, const td_buffer *from);
    /* False if other processes cannot map the buffer. */
    bool (*export)(const td_buffer *buffer, td_region *out_region);
} td_memory_interface;

struct td_memory {
    const td_memory_interface *interface;
    void *state;        /* the interface's */
    const char *device; /* its full name */
    td_quota *quota;
    atomic_size_t used;
};

/* The contents are undefined. Fails with ResourceExhausted, before allocating, past the quota. */
TD_CHECKED td_status td_buffer_allocate(td_memory *memory, size_t size, td_buffer **out_buffer);
TD_CHECKED td_status td_buffer_allocate_shareable(td_memory *memory, size_t size,
                                                  td_buffer **out_buffer);

static inline td_buffer *td_buffer_retain(td_buffer *buffer) {
    atomic_fetch_add_explicit(&buffer->references, 1, memory_order_relaxed);
    return buffer;
}

/* Accepts NULL. Never does long work. */
void td_buffer_release(td_buffer *buffer);

static inline bool td_buffer_is_exclusive(const td_buffer *buffer) {
    return atomic_load_explicit(&buffer->references, memory_order_acquire) == 1;
}

static inline bool td_buffer_export(const td_buffer *buffer, td_region *out_region) {
    return buffer->memory->interface->export(buffer, out_region);
}

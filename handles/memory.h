/* The memory of one device, and the buffers allocated from it. Any thread. */
#pragma once

#include "proto/base/cancel.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <tensord/status.h>

typedef struct td_memory td_memory;
typedef struct td_account td_account;
typedef struct td_allowance td_allowance;

enum { TD_MAX_GPUS = 16 };

/* Bytes that several owners may share. Only a sole owner may write them. */
typedef struct td_buffer {
    atomic_int references;
    atomic_bool is_frozen; /* see td_buffer_freeze */
    td_memory *memory;
    void *data; /* an address on its device, aligned to at least 16 bytes */
    size_t size;
    void *block; /* the memory's own record of it */

    td_account *account;                 /* of the session that allocated it, if one did */
    _Atomic(struct td_buffer *) replica; /* a frozen copy on a GPU, which may have its own */
    _Atomic(td_allowance *) allowance;   /* that it is charged to, if any */
} td_buffer;

/* A bound on live buffers and records, shared by the memories that draw on the same hardware. */
typedef struct td_quota {
    size_t limit;
    const char *flag; /* that sets it */
    atomic_size_t used;
    atomic_size_t records; /* not part of `used`: see td_memory_charge_record */
} td_quota;

/* Where another process finds a buffer. */
typedef struct td_region {
    uint32_t arena;
    uint64_t offset;
    bool cold; /* its pages were not in memory when it was allocated */
} td_region;

/* The same for a GPU's buffer, which lies in a chunk: one allocation of the driver's. */
typedef struct td_gpu_region {
    uint64_t chunk; /* never used for another */
    uint64_t chunk_size, offset;
    int descriptor; /* of the chunk; open for as long as the buffer lives */
} td_gpu_region;

/* What a kind of device implements. */
typedef struct td_memory_interface {
    /* Sets `data` and `block`. A `shareable` buffer can be exported however small it is. */
    td_status (*allocate)(td_memory *memory, size_t size, bool shareable, td_buffer **out_buffer);
    void (*free)(td_buffer *buffer);
    /* Fills a buffer from one of the same size. Either is of this memory; a host's memory is only
     * asked if both are in the host's. */
    td_status (*copy)(td_buffer *to, const td_buffer *from, const td_cancel *cancel);
    /* False if other processes cannot map the buffer. */
    bool (*export)(const td_buffer *buffer, td_region *out_region);
    /* See td_memory_finish. NULL if work is done by the time that its call returns. */
    td_status (*finish)(td_memory *memory, const td_cancel *cancel, bool may_block);

    /* A GPU's memory has these. */
    td_status (*share)(const td_buffer *buffer, bool may_block, td_gpu_region *out_region);
    /* Never gives its bytes out again, once it is freed. Does not block. */
    void (*quarantine)(const td_buffer *buffer);
} td_memory_interface;

struct td_memory {
    const td_memory_interface *interface;
    void *state;        /* the interface's */
    const char *device; /* its full name */
    td_quota *quota;

    /* A GPU's memory has these. Allocating from it and copying to or from it may block. */
    td_memory *host;     /* where its bytes go to be read */
    int index;           /* among the GPUs */
    size_t capacity;     /* of the hardware */
    const uint8_t *uuid; /* its 16 bytes */

    atomic_size_t used;
};

/* Whether the daemon's own code can read it. */
static inline bool td_memory_is_host(const td_memory *memory) {
    return !memory->host;
}

/* Waits for the device's work so far, so that its buffers hold what they stand for. Another process
 * must not be shown one before this. Fails if the device has. */
TD_CHECKED static inline td_status td_memory_finish(td_memory *memory, const td_cancel *cancel,
                                                    bool may_block) {
    return memory->interface->finish ? memory->interface->finish(memory, cancel, may_block) : TD_OK;
}

/* What a buffer's record takes, with malloc's own. The quota leaves it out, so whatever keeps tiny
 * buffers without number charges for them. */
enum { TD_BUFFER_OVERHEAD = sizeof(td_buffer) + 16 };

/* Counts bytes that are in no buffer as used. Fails with ResourceExhausted past the quota. */
TD_CHECKED td_status td_memory_charge(td_memory *memory, size_t size);
void td_memory_refund(td_memory *memory, size_t size);

/* The same for the daemon's own records, of handles, names, pins and graphs. They share the quota,
 * but are counted apart, and have a little room beyond it so that a full daemon can be emptied. */
TD_CHECKED td_status td_memory_charge_record(td_memory *host, size_t size);
/* For a record that must not be refused. */
void td_memory_impose_record(td_memory *host, size_t size);
void td_memory_refund_record(td_memory *host, size_t size);

/* What a record takes beyond its structure: malloc's header, and its place in a growing table. */
enum { TD_RECORD_OVERHEAD = 48 };

/* The contents are undefined. Fails with ResourceExhausted, before allocating, past the quota or
 * the limit of this thread's account. */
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
    return atomic_load_explicit(&buffer->references, memory_order_acquire) == 1 &&
           !atomic_load_explicit(&buffer->is_frozen, memory_order_relaxed);
}

/* From now on it is never written, not even by a sole owner. So a copy that is made of it on a GPU
 * is kept with it, and a constant is uploaded once. */
static inline void td_buffer_freeze(td_buffer *buffer) {
    buffer->is_frozen = true;
}

/* A buffer of its own with the same bytes. `cancel`, which may be NULL, ends a wait for a GPU. */
TD_CHECKED td_status td_buffer_copy(const td_buffer *source, td_memory *memory,
                                    const td_cancel *cancel, td_buffer **out_buffer);
/* The same, but that of a frozen buffer may be shared. */
TD_CHECKED td_status td_buffer_replicate(td_buffer *source, td_memory *memory,
                                         const td_cancel *cancel, td_buffer **out_buffer);

static inline bool td_buffer_export(const td_buffer *buffer, td_region *out_region) {
    return buffer->memory->interface->export(buffer, out_region);
}

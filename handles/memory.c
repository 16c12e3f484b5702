#include "handles/memory.h"

#include "handles/allowance.h"
#include "proto/base/error.h"
#include "proto/base/text.h"

static td_status charge(td_quota *quota, size_t size) {
    size_t used = atomic_load_explicit(&quota->used, memory_order_relaxed);
    do {
        if (size > quota->limit - used) {
            return td_fail(TD_RESOURCE_EXHAUSTED,
                           "cannot allocate %s: %s of the memory limit of %s is in use; delete "
                           "tensors or raise %s",
                           td_size_text(size).text, td_size_text(used).text,
                           td_size_text(quota->limit).text, quota->flag);
        }
    } while (!atomic_compare_exchange_weak(&quota->used, &used, used + size));
    return TD_OK;
}

td_status td_memory_charge(td_memory *memory, size_t size) {
    TD_TRY(charge(memory->quota, size));
    memory->used += size;
    return TD_OK;
}

void td_memory_refund(td_memory *memory, size_t size) {
    memory->used -= size;
    memory->quota->used -= size;
}

static td_status allocate(td_memory *memory, size_t size, bool shareable, td_buffer **out_buffer) {
    TD_TRY(charge(memory->quota, size));
    td_buffer *buffer;
    td_status status = memory->interface->allocate(memory, size, shareable, &buffer);
    if (status != TD_OK) {
        memory->quota->used -= size;
        return status;
    }
    atomic_init(&buffer->references, 1);
    atomic_init(&buffer->is_frozen, false);
    atomic_init(&buffer->replica, NULL);
    atomic_init(&buffer->allowance, NULL);
    buffer->memory = memory;
    buffer->size = size;
    memory->used += size;
    *out_buffer = buffer;
    return TD_OK;
}

td_status td_buffer_allocate(td_memory *memory, size_t size, td_buffer **out_buffer) {
    return allocate(memory, size, false, out_buffer);
}

td_status td_buffer_allocate_shareable(td_memory *memory, size_t size, td_buffer **out_buffer) {
    return allocate(memory, size, true, out_buffer);
}

void td_buffer_release(td_buffer *buffer) {
    if (!buffer || atomic_fetch_sub_explicit(&buffer->references, 1, memory_order_acq_rel) > 1) {
        return;
    }
    td_memory *memory = buffer->memory;
    size_t size = buffer->size;
    td_buffer_release(buffer->replica);
    if (buffer->allowance) {
        td_allowance_refund(buffer);
    }
    memory->interface->free(buffer);
    td_memory_refund(memory, size);
}

td_status td_buffer_copy(const td_buffer *source, td_memory *memory, const td_cancel *cancel,
                         td_buffer **out_buffer) {
    td_buffer *copy;
    TD_TRY(td_buffer_allocate(memory, source->size, &copy));
    const td_memory *copier = td_memory_is_host(memory) ? source->memory : memory;
    td_status status = copier->interface->copy(copy, source, cancel);
    if (status != TD_OK) {
        td_buffer_release(copy);
        return status;
    }
    *out_buffer = copy;
    return TD_OK;
}

td_status td_buffer_replicate(td_buffer *source, td_memory *memory, const td_cancel *cancel,
                              td_buffer **out_buffer) {
    if (!source->is_frozen || td_memory_is_host(memory)) {
        return td_buffer_copy(source, memory, cancel, out_buffer);
    }
    td_buffer *last = source;
    for (td_buffer *next; (next = last->replica); last = next) {
        if (next->memory == memory) {
            *out_buffer = td_buffer_retain(next);
            return TD_OK;
        }
    }
    td_buffer *copy;
    TD_TRY(td_buffer_copy(source, memory, cancel, &copy));
    td_buffer_freeze(copy);
    if (!atomic_compare_exchange_strong(&last->replica, &(td_buffer *){NULL},
                                        td_buffer_retain(copy))) {
        td_buffer_release(copy); /* another thread got there first, so this one is not kept */
    }
    *out_buffer = copy;
    return TD_OK;
}

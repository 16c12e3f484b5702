#include "handles/memory.h"

#include "handles/account.h"
#include "handles/allowance.h"
#include "handles/memory_internal.h"
#include "proto/base/error.h"
#include "proto/base/text.h"

#include <stdio.h>

enum {
    FREE_RECORDS = 4 << 20, /* bytes that take nothing from tensors: part of the daemon itself */
    /* What records may take past the limit. Reading or dequeuing needs a hold, a pin or a plan. */
    RECORD_RESERVE = 4 << 20,
    GRAPH_RESERVE = RECORD_RESERVE / 2, /* the part of that which graphs and plans can reach */
    LEAST_SESSION_COST = 256,
};

static size_t counted(size_t records) {
    return records > FREE_RECORDS ? records - FREE_RECORDS : 0;
}

size_t td_quota_taken(const td_quota *quota) {
    return quota->used + counted(quota->records);
}

static bool fits(size_t size, size_t taken, size_t limit) {
    return taken <= limit && size <= limit - taken;
}

static td_status refuse(const td_memory *memory, size_t size) {
    const td_quota *quota = memory->quota;
    size_t records = counted(quota->records);
    char share[96] = "";
    if (records) {
        snprintf(share, sizeof share, ", %s of it by graphs and the records of handles",
                 td_size_text(records).text);
    }
    td_error_format(
        "cannot allocate %s: %s of the memory limit of %s is in use%s; delete tensors or raise %s",
        td_size_text(size).text, td_size_text(quota->used + records).text,
        td_size_text(quota->limit).text, share, quota->flag);
    return TD_RESOURCE_EXHAUSTED;
}

static td_status noted(const td_memory *memory, td_status status) {
    if (status == TD_RESOURCE_EXHAUSTED) {
        td_shortage_note(memory);
    }
    return status;
}

static td_status charge(const td_memory *memory, size_t size) {
    td_quota *quota = memory->quota;
    size_t used = atomic_load_explicit(&quota->used, memory_order_relaxed);
    do {
        if (!fits(size, used + counted(quota->records), quota->limit)) {
            return refuse(memory, size);
        }
    } while (!atomic_compare_exchange_weak(&quota->used, &used, used + size));
    return TD_OK;
}

static td_status charge_record(td_memory *host, size_t size, size_t reserve) {
    td_quota *quota = host->quota;
    size_t records = atomic_load_explicit(&quota->records, memory_order_relaxed);
    do {
        if (!fits(counted(records + size), quota->used, quota->limit + reserve)) {
            return noted(host, refuse(host, size));
        }
    } while (!atomic_compare_exchange_weak(&quota->records, &records, records + size));
    return TD_OK;
}

td_status td_memory_charge_record(td_memory *host, size_t size) {
    return charge_record(host, size, RECORD_RESERVE);
}

td_status td_memory_charge_graph(td_memory *host, size_t size) {
    return charge_record(host, size, GRAPH_RESERVE);
}

void td_memory_impose_record(td_memory *host, size_t size) {
    host->quota->records += size;
}

void td_memory_refund_record(td_memory *host, size_t size) {
    host->quota->records -= size;
}

td_status td_memory_charge(td_memory *memory, size_t size) {
    TD_TRY(noted(memory, charge(memory, size)));
    memory->used += size;
    return TD_OK;
}

void td_memory_refund(td_memory *memory, size_t size) {
    memory->used -= size;
    memory->quota->used -= size;
}

/* A session pays at least what a tensor's records take, so tiny ones too are bounded. */
static size_t session_cost(size_t size) {
    return size < LEAST_SESSION_COST ? LEAST_SESSION_COST : size;
}

static td_status obtain(td_memory *memory, size_t size, bool shareable, td_buffer **out_buffer) {
    TD_TRY(charge(memory, size));
    td_status status = memory->interface->allocate(memory, size, shareable, out_buffer);
    if (status != TD_OK) {
        memory->quota->used -= size;
    }
    return status;
}

static td_status allocate(td_memory *memory, size_t size, bool shareable, td_buffer **out_buffer) {
    if (size > memory->quota->limit) { /* so no size that a client chose can overflow a count */
        return noted(memory, refuse(memory, size));
    }
    td_account *account = td_account_current();
    TD_TRY(td_account_charge(account, memory, session_cost(size)));
    td_buffer *buffer;
    td_status status = obtain(memory, size, shareable, &buffer);
    if (status != TD_OK) {
        td_account_refund(account, memory, session_cost(size));
        return noted(memory, status);
    }
    atomic_init(&buffer->references, 1);
    atomic_init(&buffer->is_frozen, false);
    atomic_init(&buffer->replica, NULL);
    atomic_init(&buffer->allowance, NULL);
    buffer->account = account;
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
    td_account_refund(buffer->account, memory, session_cost(size));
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

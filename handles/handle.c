/* Handles, their strings, and the holds on them. */
#include "handles/store_internal.h"

#include "proto/base/clock.h"
#include "proto/base/error.h"
#include "proto/base/text.h"

#include <stdlib.h>
#include <string.h>

enum { HOLD_RECORD_SIZE = sizeof(td_hold) + TD_RECORD_OVERHEAD };

static size_t record_size(int rank) {
    return sizeof(td_handle) + rank * sizeof(int64_t) + TD_RECORD_OVERHEAD + TD_BUFFER_OVERHEAD;
}

static td_status create(td_store *store, const td_value *value, td_handle **out_handle) {
    size_t dims_size = value->shape.rank * sizeof(int64_t);
    td_handle *handle = malloc(sizeof *handle + dims_size);
    if (!handle) {
        return td_out_of_memory();
    }
    *handle = (td_handle){.created = td_now(), .dtype = value->dtype, .rank = value->shape.rank};
    td_status status = td_slots_add(&store->handles, handle, &handle->number);
    if (status != TD_OK) {
        free(handle);
        return status;
    }
    td_list_init(&handle->holds);
    memcpy(handle->dims, value->shape.dims, dims_size);
    handle->buffer = td_buffer_retain(value->buffer);
    *out_handle = handle;
    return TD_OK;
}

td_status td_handle_create(td_store *store, const td_value *value, td_handle **out_handle) {
    TD_TRY(td_memory_charge_record(store->host, record_size(value->shape.rank)));
    td_status status = create(store, value, out_handle);
    if (status != TD_OK) {
        td_memory_refund_record(store->host, record_size(value->shape.rank));
    }
    return status;
}

void td_handle_collect(td_store *store, td_handle *handle) {
    if (!handle->name && td_list_is_empty(&handle->holds)) {
        __builtin_prefetch(handle->buffer); /* its cache miss overlaps the slot's */
        td_slots_remove(&store->handles, handle->number);
        td_buffer_release(handle->buffer);
        td_memory_refund_record(store->host, record_size(handle->rank));
        free(handle);
    }
}

static void destroy_hold(td_store *store, td_hold *hold) {
    if (hold->handle->creator == hold) {
        hold->handle->creator = NULL;
    }
    td_list_remove(&hold->in_handle);
    td_list_remove(&hold->in_holder);
    td_slots_remove(&store->holds, hold->number);
    hold->holder->handle_count--;
    hold->holder->held_bytes -= hold->handle->buffer->size;
    td_memory_refund_record(store->host, HOLD_RECORD_SIZE);
    free(hold);
}

void td_hold_end(td_store *store, td_hold *hold) {
    td_handle *handle = hold->handle;
    destroy_hold(store, hold);
    td_handle_collect(store, handle);
}

void td_handle_revoke(td_store *store, td_handle *handle) {
    TD_LIST_EACH (link, &handle->holds) {
        destroy_hold(store, TD_CONTAINER(link, td_hold, in_handle));
    }
    td_handle_collect(store, handle);
}

td_hold *td_handle_hold_of(const td_handle *handle, const td_holder *holder) {
    TD_LIST_EACH (link, &handle->holds) {
        td_hold *hold = TD_CONTAINER(link, td_hold, in_handle);
        if (hold->holder == holder) {
            return hold;
        }
    }
    return NULL;
}

static td_status create_hold(td_store *store, td_handle *handle, td_holder *holder,
                             td_hold **out_hold) {
    if (holder->handle_limit && holder->handle_count >= holder->handle_limit) {
        return td_fail(TD_RESOURCE_EXHAUSTED,
                       "this session, of %s, is at its limit of %zu handles, which "
                       "hold %s; release some or raise --session-handle-limit",
                       td_process_text(&holder->process).text, holder->handle_limit,
                       td_size_text(holder->held_bytes).text);
    }
    TD_TRY(td_memory_charge_record(store->host, HOLD_RECORD_SIZE));
    td_hold *hold = calloc(1, sizeof *hold);
    td_status status = hold ? td_slots_add(&store->holds, hold, &hold->number) : td_out_of_memory();
    if (status != TD_OK) {
        td_memory_refund_record(store->host, HOLD_RECORD_SIZE);
        free(hold);
        return status;
    }
    hold->handle = handle;
    hold->holder = holder;
    td_list_append(&handle->holds, &hold->in_handle);
    td_list_append(&holder->holds, &hold->in_holder);
    holder->handle_count++;
    holder->held_bytes += handle->buffer->size;
    *out_hold = hold;
    return TD_OK;
}

static td_status add_hold(td_store *store, td_handle *handle, td_holder *holder,
                          uint64_t *out_number) {
    td_hold *hold = td_handle_hold_of(handle, holder);
    if (!hold) {
        TD_TRY(create_hold(store, handle, holder, &hold));
    }
    hold->count++;
    *out_number = hold->number;
    return TD_OK;
}

static void release_hold(td_store *store, const td_holder *holder, uint64_t number) {
    td_hold *hold = td_slots_find(&store->holds, number);
    if (hold && hold->holder == holder && --hold->count == 0) {
        td_hold_end(store, hold);
    }
}

td_found td_handle_peek(const td_handle *handle) {
    td_found found = {{handle->dtype, .buffer = handle->buffer, .shape.rank = handle->rank},
                      handle->number};
    memcpy(found.value.shape.dims, handle->dims, handle->rank * sizeof(int64_t));
    return found;
}

td_status td_handle_open(td_store *store, td_handle *handle, td_holder *holder,
                         td_found *out_found) {
    td_found found = td_handle_peek(handle);
    if (holder) {
        TD_TRY(add_hold(store, handle, holder, &found.hold));
    }
    td_buffer_retain(handle->buffer);
    *out_found = found;
    return TD_OK;
}

void td_handle_close(td_store *store, td_holder *holder, td_found *found) {
    td_value_deinit(&found->value);
    release_hold(store, holder, found->hold);
}

/* Cuts the text to fit. Returns the new length. */
static size_t append(td_handle_string *string, size_t length, const char *text) {
    size_t size = strnlen(text, sizeof string->text - 1 - length);
    memcpy(string->text + length, text, size);
    string->text[length + size] = '\0';
    return length + size;
}

/* The label is the dtype because TensorFlow's client caches a handle's dtype under its label.
 * Every put and get comes here, so it does without snprintf. */
static td_handle_string format(const td_store *store, td_dtype dtype, uint64_t number,
                               const td_memory *memory) {
    char digits[2 * sizeof number + 1] = "", *first = digits + 2 * sizeof number;
    do {
        *--first = "0123456789abcdef"[number % 16];
    } while (number /= 16);
    const char *parts[] = {td_dtype_name(dtype), ";", store->id_prefix, first, ";", memory->device};
    td_handle_string string;
    for (size_t i = 0, length = 0; i < sizeof parts / sizeof *parts; i++) {
        length = append(&string, length, parts[i]);
    }
    return string;
}

td_handle_string td_store_handle_text(const td_store *store, const td_found *found) {
    return format(store, found->value.dtype, found->number, found->value.buffer->memory);
}

td_status td_handle_parse(td_store *store, const char *text, td_handle **out_handle) {
    const char *id = strchr(text, ';') + 1;
    size_t prefix_size = strlen(store->id_prefix);
    if (strncmp(id, store->id_prefix, prefix_size) != 0) {
        return td_fail(TD_NOT_FOUND,
                       "handle \"%s\" is not this daemon's: handles do not outlast a restart",
                       text);
    }
    td_handle *handle = td_slots_find(&store->handles, strtoull(id + prefix_size, NULL, 16));
    if (handle) { /* a second cache miss, in a large store, which can overlap the buffer's */
        __builtin_prefetch(handle->holds.next);
    }
    if (!handle || strcmp(format(store, handle->dtype, handle->number, handle->buffer->memory).text,
                          text) != 0) {
        return td_fail(TD_NOT_FOUND,
                       "handle \"%s\" is not in the session store: it was deleted, or its last "
                       "holder let go",
                       text);
    }
    *out_handle = handle;
    return TD_OK;
}

void td_store_release(td_store *store, td_holder *holder, const uint64_t *holds, size_t count) {
    if (count == 0) {
        return;
    }
    td_store_lock(store);
    for (size_t i = 0; i < count; i++) {
        release_hold(store, holder, holds[i]);
        td_store_breathe(store, i + 1);
    }
    td_store_unlock(store);
}

void td_store_close(td_store *store, td_holder *holder, td_found *found) {
    td_store_lock(store);
    td_handle_close(store, holder, found);
    td_store_unlock(store);
}

void td_holder_init(td_holder *holder, td_process process) {
    *holder = (td_holder){.process = process};
    td_list_init(&holder->holds);
}

void td_holder_deinit(td_holder *holder, td_store *store) {
    td_store_lock(store);
    size_t done = 0;
    for (td_list *link; (link = td_list_pop(&holder->holds));) {
        td_hold_end(store, TD_CONTAINER(link, td_hold, in_holder));
        td_store_breathe(store, ++done);
    }
    td_store_unlock(store);
}

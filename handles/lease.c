#include "handles/lease.h"

#include "proto/base/clock.h"
#include "proto/base/error.h"

#include <assert.h>
#include <inttypes.h>
#include <stdlib.h>

typedef struct pin {
    td_map_entry by_number;
    uint64_t number;      /* in its lease */
    uint64_t list_number; /* in the table of all pins */
    td_lease *lease;
    int64_t created;
    td_found found; /* a draft has no dtype until it is committed */
    size_t filled;  /* of a remote draft */
    bool is_being_filled;
} pin;

enum { RECORD_SIZE = sizeof(pin) + TD_RECORD_OVERHEAD };

static bool is_draft(const pin *record) {
    return record->found.value.dtype == TD_NO_DTYPE;
}

static bool is_on_host(const pin *record) {
    return td_value_is_on_host(&record->found.value);
}

void td_pins_init(td_pins *pins, td_memory *host) {
    *pins = (td_pins){.mutex = PTHREAD_MUTEX_INITIALIZER, .host = host};
}

void td_pins_deinit(td_pins *pins) {
    assert(pins->all.count == 0);
    td_slots_deinit(&pins->all);
    pthread_mutex_destroy(&pins->mutex);
}

size_t td_pins_count(td_pins *pins) {
    pthread_mutex_lock(&pins->mutex);
    size_t count = pins->all.count;
    pthread_mutex_unlock(&pins->mutex);
    return count;
}

static td_status summarise(const pin *record, td_store *store, td_scratch *scratch,
                           td_summary *summary) {
    const td_value *value = &record->found.value;
    *summary = (td_summary){.kind = is_draft(record) ? "draft" : "pin",
                            .device = value->buffer->memory->device,
                            .dtype = value->dtype,
                            .shape = value->shape,
                            .bytes = value->buffer->size,
                            .created = record->created,
                            .holders = td_scratch_allocate(scratch, sizeof *summary->holders),
                            .holder_count = 1};
    if (!summary->holders) {
        return td_out_of_memory();
    }
    *summary->holders = record->lease->process;
    return record->found.number ? td_store_identify(store, &record->found, scratch, summary)
                                : TD_OK;
}

td_status td_pins_list(td_pins *pins, td_store *store, uint32_t *cursor, td_listing *listing) {
    td_status status = TD_OK;
    pthread_mutex_lock(&pins->mutex);
    for (const pin *record; status == TD_OK && listing->count < listing->capacity &&
                            (record = td_slots_next(&pins->all, cursor));) {
        status = summarise(record, store, listing->scratch, &listing->summaries[listing->count++]);
    }
    pthread_mutex_unlock(&pins->mutex);
    return status;
}

bool td_pins_visit(td_pins *pins, uint32_t *cursor, size_t most, td_pin_visitor *visit,
                   void *context) {
    pthread_mutex_lock(&pins->mutex);
    for (const pin *record; most > 0 && (record = td_slots_next(&pins->all, cursor)); most--) {
        visit(context, record->lease, &record->found);
    }
    pthread_mutex_unlock(&pins->mutex);
    return most == 0;
}

void td_lease_init(td_lease *lease, td_pins *pins, td_process process) {
    *lease = (td_lease){.pins = pins, .process = process};
}

/* The limit does not stop this: a forked child must get its pins, for it has the mappings. */
static td_status add(td_lease *lease, uint64_t number, const td_found *found) {
    if (lease->has_ended) {
        return td_fail(TD_FAILED_PRECONDITION, "the session's lease is closed");
    }
    pin *record = malloc(sizeof *record);
    if (!record) {
        return td_out_of_memory();
    }
    *record = (pin){.number = number, .lease = lease, .created = td_now(), .found = *found};
    td_status status = td_slots_add(&lease->pins->all, record, &record->list_number);
    if (status != TD_OK) {
        goto free_record;
    }
    status = td_map_insert(&lease->by_number, &record->by_number, &record->number, sizeof number);
    if (status != TD_OK) {
        goto unlist;
    }
    td_buffer_retain(found->value.buffer);
    td_memory_impose_record(lease->pins->host, RECORD_SIZE);
    return TD_OK;

unlist:
    td_slots_remove(&lease->pins->all, record->list_number);
free_record:
    free(record);
    return status;
}

static pin *find(const td_lease *lease, uint64_t number) {
    td_map_entry *entry = td_map_find(&lease->by_number, &number, sizeof number);
    return entry ? TD_CONTAINER(entry, pin, by_number) : NULL;
}

static void drop(td_lease *lease, pin *record) {
    td_map_remove(&lease->by_number, &record->by_number);
    td_slots_remove(&lease->pins->all, record->list_number);
    td_memory_refund_record(lease->pins->host, RECORD_SIZE);
    td_value_deinit(&record->found.value);
    free(record);
}

/* A dead process's sockets can close before the driver has stopped its work on the GPU. */
static void drop_unreleased(td_lease *lease, pin *record) {
    if (is_draft(record) && !is_on_host(record)) {
        const td_buffer *buffer = record->found.value.buffer;
        buffer->memory->interface->quarantine(buffer);
    }
    drop(lease, record);
}

void td_lease_end(td_lease *lease) {
    /* One at a time, so that a huge lease keeps no one else from the lock. */
    for (bool is_empty = false; !is_empty;) {
        pthread_mutex_lock(&lease->pins->mutex);
        lease->has_ended = true;
        is_empty = !lease->by_number.head;
        if (!is_empty) {
            drop_unreleased(lease, TD_CONTAINER(lease->by_number.head, pin, by_number));
        }
        pthread_mutex_unlock(&lease->pins->mutex);
    }
}

size_t td_lease_count(td_lease *lease) {
    pthread_mutex_lock(&lease->pins->mutex);
    size_t count = td_map_count(&lease->by_number);
    pthread_mutex_unlock(&lease->pins->mutex);
    return count;
}

static td_status check_room(const td_pins *pins) {
    TD_TRY(td_memory_charge_record(pins->host, RECORD_SIZE));
    td_memory_refund_record(pins->host, RECORD_SIZE);
    return TD_OK;
}

td_status td_lease_pin(td_lease *lease, const td_found *found, uint64_t *out_pin) {
    TD_TRY(check_room(lease->pins));
    pthread_mutex_lock(&lease->pins->mutex);
    *out_pin = ++lease->last_number;
    td_status status = add(lease, *out_pin, found);
    pthread_mutex_unlock(&lease->pins->mutex);
    return status;
}

td_status td_lease_pin_draft(td_lease *lease, td_buffer *buffer, uint64_t *out_pin) {
    return td_lease_pin(lease, &(td_found){.value.buffer = buffer}, out_pin);
}

static td_status find_draft(const td_lease *lease, uint64_t number, pin **out_record) {
    pin *record = find(lease, number);
    if (!record || !is_draft(record)) {
        return td_fail(TD_FAILED_PRECONDITION, "draft %" PRIu64 " %s", number,
                       record ? "is already committed" : "does not exist");
    }
    *out_record = record;
    return TD_OK;
}

static td_status commit(td_lease *lease, uint64_t number, td_dtype dtype, const td_shape *shape,
                        td_value *out_value) {
    pin *record;
    TD_TRY(find_draft(lease, number, &record));
    td_value value = {dtype, .buffer = record->found.value.buffer, .shape = *shape};
    if (td_value_size(&value) != value.buffer->size) {
        return td_invalid("a draft of %zu bytes cannot be %s %s", value.buffer->size,
                          td_dtype_name(dtype), td_shape_text(shape).text);
    }
    if (lease->is_remote && record->filled < value.buffer->size) {
        return td_fail(TD_FAILED_PRECONDITION, "only %zu of the draft's %zu bytes have arrived",
                       record->filled, value.buffer->size);
    }
    record->found.value = value;
    *out_value = td_value_share(&value);
    return TD_OK;
}

td_status td_lease_commit(td_lease *lease, uint64_t pin_number, td_dtype dtype,
                          const td_shape *shape, td_value *out_value) {
    if (dtype == TD_STRING) {
        return td_invalid("a draft cannot hold strings"); /* their elements are our pointers */
    }
    pthread_mutex_lock(&lease->pins->mutex);
    td_status status = commit(lease, pin_number, dtype, shape, out_value);
    pthread_mutex_unlock(&lease->pins->mutex);
    return status;
}

td_status td_lease_read(td_lease *lease, uint64_t pin_number, td_value *out_value) {
    pthread_mutex_lock(&lease->pins->mutex);
    const pin *record = find(lease, pin_number);
    bool is_readable = record && !is_draft(record);
    if (is_readable) {
        *out_value = td_value_share(&record->found.value);
    }
    pthread_mutex_unlock(&lease->pins->mutex);
    return is_readable ? TD_OK
                       : td_fail(TD_FAILED_PRECONDITION, "pin %" PRIu64 " %s", pin_number,
                                 record ? "is a draft" : "does not exist");
}

td_status td_lease_begin_fill(td_lease *lease, uint64_t pin_number, td_fill *out_fill) {
    pthread_mutex_lock(&lease->pins->mutex);
    pin *record;
    td_status status = find_draft(lease, pin_number, &record);
    if (status == TD_OK && record->is_being_filled) {
        status = TD_DEFERRED;
    } else if (status == TD_OK) {
        record->is_being_filled = true;
        *out_fill = (td_fill){td_buffer_retain(record->found.value.buffer), record->filled};
    }
    pthread_mutex_unlock(&lease->pins->mutex);
    return status;
}

void td_lease_end_fill(td_lease *lease, uint64_t pin_number, size_t filled) {
    pthread_mutex_lock(&lease->pins->mutex);
    pin *record = find(lease, pin_number);
    if (record) {
        record->is_being_filled = false;
        record->filled = filled;
    }
    pthread_mutex_unlock(&lease->pins->mutex);
}

size_t td_lease_pin_size(td_lease *lease, uint64_t pin_number) {
    pthread_mutex_lock(&lease->pins->mutex);
    const pin *record = find(lease, pin_number);
    size_t size = record ? record->found.value.buffer->size : 0;
    pthread_mutex_unlock(&lease->pins->mutex);
    return size;
}

void td_lease_unpin(td_lease *lease, const uint64_t *pins, size_t count) {
    pthread_mutex_lock(&lease->pins->mutex);
    for (size_t i = 0; i < count; i++) {
        pin *record = find(lease, pins[i]);
        if (record) {
            drop(lease, record);
        }
    }
    pthread_mutex_unlock(&lease->pins->mutex);
}

td_status td_lease_inherit(td_lease *child, td_lease *parent, uint64_t through) {
    td_status status = TD_OK;
    pthread_mutex_lock(&parent->pins->mutex);
    for (td_map_entry *entry = parent->by_number.head; status == TD_OK && entry;
         entry = td_map_next(entry)) {
        const pin *record = TD_CONTAINER(entry, pin, by_number);
        if (record->number <= through && !is_draft(record) && is_on_host(record)) {
            status = add(child, record->number, &record->found);
        }
    }
    pthread_mutex_unlock(&parent->pins->mutex);
    return status;
}

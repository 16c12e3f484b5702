#include "daemon/service/bulk/depot.h"

#include "proto/base/entropy.h"
#include "proto/base/error.h"
#include "proto/remote/token.h"
#include "proto/string_codec.h"

#include <stdlib.h>

void td_depot_init(td_depot *depot, td_pins *pins) {
    *depot = (td_depot){pins, PTHREAD_MUTEX_INITIALIZER};
}

void td_depot_deinit(td_depot *depot) {
    pthread_mutex_destroy(&depot->mutex);
}

td_status td_shelf_create(td_depot *depot, td_process process, uint64_t session,
                          td_shelf **out_shelf) {
    uint64_t key;
    TD_TRY(td_entropy_fill(&key, sizeof key));
    td_shelf *shelf = malloc(sizeof *shelf);
    if (!shelf) {
        return td_out_of_memory();
    }
    *shelf = (td_shelf){.depot = depot, .key = key};
    td_lease_init(&shelf->lease, depot->pins, process);
    shelf->lease.session = session;
    shelf->lease.is_remote = true;
    pthread_mutex_lock(&depot->mutex);
    td_status status = td_map_insert(&depot->shelves, &shelf->by_key, &shelf->key, sizeof key);
    pthread_mutex_unlock(&depot->mutex);
    if (status != TD_OK) {
        free(shelf);
        return status;
    }
    *out_shelf = shelf;
    return TD_OK;
}

void td_shelf_destroy(td_shelf *shelf) {
    if (shelf) {
        pthread_mutex_lock(&shelf->depot->mutex);
        td_map_remove(&shelf->depot->shelves, &shelf->by_key);
        pthread_mutex_unlock(&shelf->depot->mutex);
        td_lease_end(&shelf->lease);
        free(shelf);
    }
}

size_t td_value_wire_size(const td_value *value) {
    return value->dtype == TD_STRING
               ? td_strings_encoded_size(td_value_data(value), td_value_count(value))
               : td_value_size(value);
}

static void describe(const td_shelf *shelf, size_t size, Td__Parcel *parcel) {
    td__parcel__init(parcel);
    parcel->shelf = shelf->key;
    parcel->size = size;
}

td_status td_shelf_pin(td_shelf *shelf, const td_found *found, Td__Parcel *parcel) {
    describe(shelf, td_value_wire_size(&found->value), parcel);
    return td_lease_pin(&shelf->lease, found, &parcel->pin);
}

td_status td_shelf_pin_draft(td_shelf *shelf, td_buffer *buffer, Td__Parcel *parcel) {
    describe(shelf, buffer->size, parcel);
    return td_lease_pin_draft(&shelf->lease, buffer, &parcel->pin);
}

/* Needs the lock. */
static td_lease *find(td_depot *depot, uint64_t key) {
    td_map_entry *entry = td_map_find(&depot->shelves, &key, sizeof key);
    return entry ? &TD_CONTAINER(entry, td_shelf, by_key)->lease : NULL;
}

static td_status no_shelf(void) {
    return td_fail(TD_FAILED_PRECONDITION, "the session that began this transfer has ended");
}

td_status td_depot_read(td_depot *depot, uint64_t key, uint64_t pin, td_value *out_value) {
    pthread_mutex_lock(&depot->mutex);
    td_lease *lease = find(depot, key);
    td_status status = lease ? td_lease_read(lease, pin, out_value) : no_shelf();
    pthread_mutex_unlock(&depot->mutex);
    return status;
}

td_status td_depot_begin_fill(td_depot *depot, uint64_t key, uint64_t pin, td_fill *out_fill) {
    pthread_mutex_lock(&depot->mutex);
    td_lease *lease = find(depot, key);
    td_status status = lease ? td_lease_begin_fill(lease, pin, out_fill) : no_shelf();
    pthread_mutex_unlock(&depot->mutex);
    return status;
}

void td_depot_end_fill(td_depot *depot, uint64_t key, uint64_t pin, td_fill *fill) {
    td_buffer_release(fill->buffer);
    pthread_mutex_lock(&depot->mutex);
    td_lease *lease = find(depot, key);
    if (lease) {
        td_lease_end_fill(lease, pin, fill->filled);
    }
    pthread_mutex_unlock(&depot->mutex);
}

/* Parcels: the pins of peers that cannot map memory, and read or fill them over side connections.
 *
 * A remote session has a shelf of them, and so has a side connection that pulls. A shelf is a lease
 * that any side connection can find by its random key. Any thread. */
#pragma once

#include "handles/lease.h"
#include "proto/tensord.pb-c.h"

typedef struct td_depot {
    td_pins *pins;
    pthread_mutex_t mutex; /* taken before that of the pins */
    td_map shelves;
} td_depot;

typedef struct td_shelf {
    td_depot *depot;
    td_map_entry by_key;
    uint64_t key;
    td_lease lease;
} td_shelf;

void td_depot_init(td_depot *depot, td_pins *pins);
void td_depot_deinit(td_depot *depot);

TD_CHECKED td_status td_shelf_create(td_depot *depot, td_process process, uint64_t session,
                                     td_shelf **out_shelf);
/* Drops its pins, however many: not for the loop thread. Accepts NULL. */
void td_shelf_destroy(td_shelf *shelf);

/* Pins what was found, wherever it lies, and describes that in `parcel`. */
TD_CHECKED td_status td_shelf_pin(td_shelf *shelf, const td_found *found, Td__Parcel *parcel);
/* Likewise for a new buffer in host memory. */
TD_CHECKED td_status td_shelf_pin_draft(td_shelf *shelf, td_buffer *buffer, Td__Parcel *parcel);

/* As td_lease_read, td_lease_begin_fill and td_lease_end_fill, on the shelf with this key. */
TD_CHECKED td_status td_depot_read(td_depot *depot, uint64_t key, uint64_t pin,
                                   td_value *out_value);
TD_CHECKED td_status td_depot_begin_fill(td_depot *depot, uint64_t key, uint64_t pin,
                                         td_fill *out_fill);
void td_depot_end_fill(td_depot *depot, uint64_t key, uint64_t pin, td_fill *fill);

/* How many bytes a value takes on the wire. This reads every element of strings. */
size_t td_value_wire_size(const td_value *value);

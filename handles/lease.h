/* Pins: the bytes that other processes have mapped, which must not be reused or changed.
 *
 * A pin is a reference to a buffer, so it also makes a variable copy before it updates. Pins belong
 * to a lease, which stands for one process's mappings and may outlive its session. Any thread. */
#pragma once

#include "handles/store.h"
#include "proto/base/slots.h"

#include <pthread.h>

/* Every lease's pins, for listing. Its lock guards the leases too. */
typedef struct td_pins {
    pthread_mutex_t mutex;
    td_slots all;
    td_memory *host;
} td_pins;

/* Their records count against `host`. */
void td_pins_init(td_pins *pins, td_memory *host);
void td_pins_deinit(td_pins *pins);
size_t td_pins_count(td_pins *pins);
/* See td_store_list_handles. */
TD_CHECKED td_status td_pins_list(td_pins *pins, td_store *store, uint32_t *cursor,
                                  td_listing *listing);

typedef struct td_lease {
    td_pins *pins;
    td_process process;
    uint64_t session; /* 0 for a forked child's; set before its first pin */
    bool is_remote;   /* its drafts are filled through td_lease_begin_fill; likewise set first */
    td_map by_number;
    uint64_t last_number;
    bool has_ended;
} td_lease;

/* Called with the lock of the pins. It may take the store's. */
typedef void td_pin_visitor(void *context, const td_lease *lease, const td_found *found);
/* Visits up to `most` pins, from a cursor that starts at 0. False once it has reached the end. */
bool td_pins_visit(td_pins *pins, uint32_t *cursor, size_t most, td_pin_visitor *visit,
                   void *context);

void td_lease_init(td_lease *lease, td_pins *pins, td_process process);
/* Drops every pin, and refuses new ones. The bytes of a GPU's uncommitted draft are not reused. */
void td_lease_end(td_lease *lease);
size_t td_lease_count(td_lease *lease);

/* Pins the value that was found. */
TD_CHECKED td_status td_lease_pin(td_lease *lease, const td_found *found, uint64_t *out_pin);
/* Pins a new buffer for the process to fill. */
TD_CHECKED td_status td_lease_pin_draft(td_lease *lease, td_buffer *buffer, uint64_t *out_pin);

/* Gives a draft's buffer a dtype and a shape. It stays pinned, and cannot be committed again. */
TD_CHECKED td_status td_lease_commit(td_lease *lease, uint64_t pin_number, td_dtype dtype,
                                     const td_shape *shape, td_value *out_value);

/* Shares a pinned value that is not a draft. */
TD_CHECKED td_status td_lease_read(td_lease *lease, uint64_t pin_number, td_value *out_value);

/* A remote draft, which is filled from its start, and cannot be committed until it is full. */
typedef struct td_fill {
    td_buffer *buffer; /* a reference */
    size_t filled;
} td_fill;

/* Lets the caller write past `filled`, until td_lease_end_fill. TD_DEFERRED while another may. */
TD_CHECKED td_status td_lease_begin_fill(td_lease *lease, uint64_t pin_number, td_fill *out_fill);
void td_lease_end_fill(td_lease *lease, uint64_t pin_number, size_t filled);

/* Of a pin's buffer, or 0 if there is no such pin. */
size_t td_lease_pin_size(td_lease *lease, uint64_t pin_number);

/* Unknown numbers are ignored. */
void td_lease_unpin(td_lease *lease, const uint64_t *pins, size_t count);

/* Copies the parent's pins, up to and including number `through`, to a new lease. Those on a GPU
 * are left out, since a forked child cannot use CUDA. */
TD_CHECKED td_status td_lease_inherit(td_lease *child, td_lease *parent, uint64_t through);

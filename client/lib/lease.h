/* A lease: the socket whose being open keeps this process's pins in the daemon, and the arenas that
 * they lie in. Each pin shares it, so it outlives its session. A forked child gets a lease of its
 * own, with a copy of each pin in an arena. Any thread. */
#pragma once

#include "client/lib/arena.h"
#include "client/lib/gpu.h"
#include "proto/base/list.h"
#include "proto/tensord.pb-c.h"

typedef struct td_lease td_lease;

/* The caller sends `*out_far_end` to the daemon, and closes it. */
TD_CHECKED td_status td_lease_create(td_lease **out_lease, int *out_far_end);
/* Accepts NULL. */
void td_lease_release(td_lease *lease);

/* Takes the descriptor, also on failure. */
TD_CHECKED td_status td_lease_add_arena(td_lease *lease, const Td__Arena *notice, int descriptor);

/* Likewise. It is kept until its pin is taken or declined. */
TD_CHECKED td_status td_lease_add_offer(td_lease *lease, const Td__Offer *notice, int descriptor);

/* Gives back a region that no td_pin took. */
void td_lease_decline(td_lease *lease, const Td__Region *region);

/* Returns once every unpin so far is sent, or the daemon is gone. */
TD_CHECKED td_status td_lease_flush(td_lease *lease);

/* Bytes that the daemon will not reuse. Zeroed is none. It must not be moved. */
typedef struct td_pin {
    td_lease *lease;
    uint64_t number;
    td_range range;
    void *writable;      /* a draft's mapping */
    td_list link;        /* among the lease's drafts, until it is sealed */
    td_gpu_range on_gpu; /* in place of those three, but for the range's size */
} td_pin;

/* The ordinal of its GPU, or -1. */
static inline int td_pin_gpu(const td_pin *pin) {
    return pin->on_gpu.import ? pin->on_gpu.gpu : -1;
}

/* Checks that the region has `size` bytes and lies in an arena. On success it takes the pin, and
 * leaves 0 in its place. */
TD_CHECKED td_status td_pin_init(td_pin *pin, td_lease *lease, Td__Region *region, size_t size);
/* The same for a region in a GPU's chunk, which it also maps. */
TD_CHECKED td_status td_pin_init_on_gpu(td_pin *pin, td_lease *lease, uint64_t daemon_id,
                                        Td__Region *region, size_t size, td_gpu_access access);
/* On a GPU, this waits for the work that could be using it. */
void td_pin_deinit(td_pin *pin);

/* Sets `writable`. Writes reach the daemon's pages until td_pin_seal, and never from a child. */
TD_CHECKED td_status td_pin_open(td_pin *pin);
TD_CHECKED td_status td_pin_seal(td_pin *pin);

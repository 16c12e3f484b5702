/* A draft's insides, and the reserving of regions. Any thread. */
#pragma once

#include "client/lib/contents.h"

#include <tensord/tensor.h>

struct td_draft {
    td_contents *contents;
    atomic_bool is_committed;
    char device[];
};

/* Ends the writer's access to the daemon's pages. Fails if that has been done before. */
TD_CHECKED td_status td_draft_commit(td_draft *draft);

/* The two halves of an Allocate call. `device` may be NULL, and so may `gpu`, a UUID that stands in
 * for it. `access` is for a region that turns out to be on a GPU. */
TD_CHECKED td_status td_region_request(td_exchange *exchange, size_t size, const char *device,
                                       const uint8_t *gpu);
TD_CHECKED td_status td_region_receive(td_exchange *exchange, size_t size, td_gpu_access access,
                                       td_pin *out_pin);

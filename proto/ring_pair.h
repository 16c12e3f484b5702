/* The memory of a session's two rings: a memfd that the daemon makes, and both sides map. */
#pragma once

#include "proto/ring.h"

/* The controls come first, so that an idle session touches one page. */
typedef struct td_ring_pair {
    td_ring_control requests, replies;
    uint8_t request_bytes[TD_RING_CAPACITY], reply_bytes[TD_RING_CAPACITY];
} td_ring_pair;

/* The caller closes the descriptor. Its size is sealed, so no holder can make an access fault. */
TD_CHECKED td_status td_ring_pair_create(int *out_descriptor, td_ring_pair **out_pair);
/* A forked child does not get the mapping. */
TD_CHECKED td_status td_ring_pair_map(int descriptor, td_ring_pair **out_pair);
/* Accepts NULL. */
void td_ring_pair_unmap(td_ring_pair *pair);

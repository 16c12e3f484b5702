/* What memory.c tells only accounts and snapshots. */
#pragma once

#include "handles/memory.h"

/* What counts against its limit: buffers, and the records that are not free. */
size_t td_quota_taken(const td_quota *quota);

/* td_memory_charge_record for a graph or a plan. These get only a part of the room beyond the
 * quota, so that the rest is there for the holds and pins that reading a tensor needs. */
TD_CHECKED td_status td_memory_charge_graph(td_memory *host, size_t size);

/* The answer to a daemon that pulls: what its names stand for here. Not for the loop thread. */
#pragma once

#include "daemon/service/bulk/depot.h"

/* Pins each tensor on the shelf, and fills in the reply from `scratch`. */
TD_CHECKED td_status td_shelf_describe(td_shelf *shelf, td_store *store,
                                       const Td__Describe *describe, td_scratch *scratch,
                                       Td__BulkReply *reply);

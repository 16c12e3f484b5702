/* A session's insides. Its tensors, graphs and calls share it, so that they can be ended after
 * td_disconnect. Any thread. */
#pragma once

#include "client/lib/connection.h"

#include <tensord/session.h>

struct td_session {
    atomic_size_t references;
    _Atomic uint32_t last_graph;
    uint64_t daemon_id;
    _Atomic(td_stream *) idle_streams[4]; /* side connections: see parcels.h */
    td_connection connection;
};

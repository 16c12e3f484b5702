/* A remote session's large tensors, which go on side connections so that its other calls need not
 * wait for them. Each transfer has a connection to itself. Any thread. */
#pragma once

#include "client/lib/session.h"
#include "proto/remote/bulk.h"

/* `mover` is td_bulk_read or td_bulk_write. If the connection is cut, it goes on from where it was
 * over a new one, for as long as the session lasts. */
TD_CHECKED td_status td_parcels_move(td_session *session, td_bulk_mover *mover, td_move *moves,
                                     size_t count);

/* Never waits. */
void td_parcels_unpin(td_connection *connection, uint64_t *pins, size_t count);

/* Closes the connections that are idle. */
void td_parcels_hang_up(td_session *session);

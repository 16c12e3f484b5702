/* A stream socket with perhaps a pair of rings, or a tether, that carries frames. It knows nothing
 * of what they say.
 *
 * It reads on the loop thread, a turn at a time, and stops reading from a peer that is not taking
 * its replies. */
#pragma once

#include "daemon/net/loop.h"
#include "daemon/net/outbox.h"
#include "daemon/net/tether.h"
#include "proto/frame.h"

typedef struct td_connection td_connection;

typedef struct td_incoming {
    td_frame_header header;
    /* Valid until the handler returns or, if it pauses the connection, until that resumes. */
    const uint8_t *message, *payload;
} td_incoming;

/* Called on the loop thread. */
typedef struct td_connection_handler {
    void (*frame)(void *context, const td_incoming *frame);
    /* A frame could not be received; this thread's error message says why. */
    void (*refused)(void *context, uint32_t call, td_status status);
    /* The last call. */
    void (*closed)(void *context);
} td_connection_handler;

/* Takes the socket on success. Large frames count against `memory`'s limit. Loop thread. */
TD_CHECKED td_status td_connection_create(td_loop *loop, int socket, td_memory *memory,
                                          const td_connection_handler *handler, void *context,
                                          td_connection **out_connection);
/* The same for a remote peer, whose knock it answers as a td_arrival_function does. */
TD_CHECKED td_status td_connection_accept(td_tethers *tethers, const td_arrival *arrival,
                                          td_memory *memory, const td_connection_handler *handler,
                                          void *context, td_connection **out_connection);
/* Loop thread. `closed` follows on a later turn. */
void td_connection_close(td_connection *connection);
/* Whether the peer has gone, even if the loop has not got round to that yet. Loop thread. */
bool td_connection_is_lost(const td_connection *connection);
/* Whether the peer is far behind in taking its replies. Any thread. */
bool td_connection_is_congested(const td_connection *connection);
/* After `closed`, once nothing will use it. Any thread. */
void td_connection_destroy(td_connection *connection);

/* From the `frame` handler: delivers no more until td_connection_resume, which any thread calls. */
void td_connection_pause(td_connection *connection);
void td_connection_resume(td_connection *connection);

/* Gives a local peer rings, once. The caller sends it the descriptor, and closes that. From the
 * `frame` handler. */
TD_CHECKED td_status td_connection_add_rings(td_connection *connection, int *out_descriptor);
/* Says that a reply will take long, so that neither side spins meanwhile. Loop thread. */
void td_connection_expect_delay(td_connection *connection);
/* Says that the peer's next request will follow after about this long, so that the loop may stay
 * awake for it. Loop thread. */
void td_connection_expect_request(td_connection *connection, int64_t delay);

/* A descriptor that the peer has sent, or -1. For whoever has the current frame. */
int td_connection_take_descriptor(td_connection *connection);

/* Takes the packet. False if the peer will never get it. Any thread. */
bool td_connection_send(td_connection *connection, td_packet *packet);
/* Closes it soon. Any thread. */
void td_connection_abandon(td_connection *connection);

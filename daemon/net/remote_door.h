/* The door of --listen. It lets in the peers that have a token, and hands their streams on.
 * Handshakes run on threads of their own; all here is for the loop thread. */
#pragma once

#include "daemon/net/remote_keys.h"
#include "daemon/net/tcp_listener.h"
#include "proto/remote/handshake.h"

/* A peer that has shown a token, and waits for the answer to its knock. */
typedef struct td_arrival {
    td_stream *stream;
    td_knock knock;
    bool is_read_only;
    char address[TD_INET_TEXT_SIZE]; /* the peer's HOST:PORT */
} td_arrival;

/* To take the stream, it calls td_handshake_accept before it writes anything else, and succeeds.
 * If it fails, the door tells the peer why and destroys the stream. */
typedef td_status td_arrival_function(void *context, const td_arrival *arrival);

enum { TD_REMOTE_ADDRESS_SIZE = sizeof "tls://" + TD_INET_TEXT_SIZE };

typedef struct td_remote_door {
    td_tcp_listener tcp;
    char address[TD_REMOTE_ADDRESS_SIZE]; /* what a client dials, with the port that it got */
    td_loop *loop;
    td_remote_keys keys;
    td_arrival_function *on_arrival;
    void *context;

    td_list strangers;             /* peers whose handshakes are under way */
    _Atomic size_t stranger_count; /* their threads read it */
    int64_t next_warning;
    bool is_closed;
} td_remote_door;

TD_CHECKED td_status td_remote_door_open(td_remote_door *door, td_loop *loop,
                                         const td_remote_options *options,
                                         td_arrival_function *on_arrival, void *context);
/* Nothing arrives after this. The storage must last until the loop is drained. */
void td_remote_door_close(td_remote_door *door);

/* What the two halves of the gRPC server share: grpc.c has the socket, grpc_stream.c the calls. */
#pragma once

#include "daemon/net/grpc.h"
#include "proto/base/error.h"

#include <nghttp2/nghttp2.h>

enum { TD_GRPC_BUFFER_SIZE = 64 << 10 };

typedef struct td_grpc_connection {
    uv_poll_t poll;
    td_grpc_server *server;
    td_list link;
    int socket;
    int events; /* that are being polled for */
    uint64_t number;
    uint32_t peer_inode;
    td_error refusal;
    td_alarm *eviction; /* of a peer that was refused */
    bool is_closed, is_busy;
    bool is_broken; /* a call cannot be answered, so only hanging up ends its wait */

    nghttp2_session *http2;
    td_list streams;
    size_t stream_count;
    td_list ready; /* streams whose request has come, and that the handler has not seen */

    const uint8_t *chunk; /* what nghttp2 gave to send, and `output` had no room for */
    size_t chunk_size;
    size_t output_size;
    uint8_t output[TD_GRPC_BUFFER_SIZE]; /* so that a response's three frames make one write */
} td_grpc_connection;

/* Sends what is waiting, unless the connection is in the middle of a turn that will. */
void td_grpc_connection_flush(td_grpc_connection *connection);

/* The session's user data is the connection. */
void td_grpc_set_stream_callbacks(nghttp2_session_callbacks *callbacks);
/* Gives the first ready stream to the handler. */
void td_grpc_dispatch_next(td_grpc_connection *connection);
/* Frees or cancels every stream. */
void td_grpc_drop_streams(td_grpc_connection *connection);

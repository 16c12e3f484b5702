/* Unary gRPC over cleartext HTTP/2. It knows nothing of what messages say. Loop thread. */
#pragma once

#include "daemon/net/loop.h"
#include "daemon/net/outbox.h"

enum {
    TD_GRPC_MAX_MESSAGE_SIZE = INT32_MAX, /* protobuf's own limit */
    TD_GRPC_MAX_STREAMS = 1024,           /* open on one connection */
    TD_GRPC_PREFIX_SIZE = 5,              /* before each message: a flag and a size */
    /* Every stream can hold a message, so the smaller ones come to at most 64 MiB. */
    TD_GRPC_LARGE_MESSAGE = 64 << 10,
};

/* What a handler sees of a call. Until it is answered, other threads may read it. */
typedef struct td_grpc_call {
    char path[96];
    td_packet *request; /* the message alone */
    int64_t deadline;
    uint64_t connection; /* a number that is never used again */
    uint32_t peer_inode; /* see td_tcp_peer; 0 if unknown */
    void *owner;         /* the handler's */
} td_grpc_call;

typedef struct td_grpc_handler {
    /* It must be answered, at once or later, even if it is cancelled. */
    void (*call)(void *context, td_grpc_call *call);
    /* No one waits for that answer any more. */
    void (*cancelled)(td_grpc_call *call);
    /* After its calls are cancelled. */
    void (*disconnected)(void *context, uint64_t connection);
} td_grpc_handler;

typedef struct td_grpc_server {
    td_loop *loop;
    td_memory *memory; /* large messages count against its limit */
    const td_grpc_handler *handler;
    void *context;

    td_list connections;
    uint64_t last_connection;
    size_t strangers; /* connections that are only being told that they are refused */
} td_grpc_server;

void td_grpc_server_init(td_grpc_server *server, td_loop *loop, td_memory *memory,
                         const td_grpc_handler *handler, void *context);
/* Hangs up on every connection. */
void td_grpc_server_close(td_grpc_server *server);

/* Takes the socket on success. Unless `admission` is TD_OK, the peer gets a few seconds in which
 * every call fails with that status and this thread's error message: a TensorFlow client that is
 * merely hung up on retries, and never says why. */
TD_CHECKED td_status td_grpc_serve(td_grpc_server *server, int socket, uint32_t peer_inode,
                                   td_status admission);

/* Ends the call, and takes `response`. With TD_OK, that has TD_GRPC_PREFIX_SIZE bytes of room
 * before its message. Otherwise it may be NULL, and this thread's error message is sent instead. */
void td_grpc_answer(td_grpc_call *call, td_status status, td_packet *response);

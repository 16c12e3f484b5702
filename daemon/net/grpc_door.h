/* The front door for TensorFlow, whose clients send no credentials. On loopback it admits those
 * whom the Unix socket would; on any other address, everyone. Loop thread. */
#pragma once

#include "daemon/net/admission.h"
#include "daemon/net/grpc.h"
#include "daemon/net/tcp_listener.h"

typedef struct td_grpc_door_options {
    const char *address; /* HOST:PORT */
    bool is_insecure;    /* the address may be other than loopback */
    gid_t group;         /* also admitted; or TD_NO_GROUP */
    td_pool *pool;       /* where to look up a user's groups */
} td_grpc_door_options;

typedef struct td_grpc_door {
    td_tcp_listener tcp;
    td_grpc_server *server;
    td_grpc_door_options options;
    bool is_loopback, is_closed;
    int inquiries;       /* under way, into the groups of a peer's user */
    int64_t quiet_until; /* when it may next log a refusal */
} td_grpc_door;

TD_CHECKED td_status td_grpc_door_open(td_grpc_door *door, td_grpc_server *server,
                                       td_grpc_door_options options);
/* Also hangs up on the server's connections. The storage must last until the loop is drained. */
void td_grpc_door_close(td_grpc_door *door);

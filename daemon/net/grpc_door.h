/* The front door for TensorFlow, whose clients send no credentials. On loopback it admits those
 * whom the Unix socket would; on any other address, everyone. Loop thread. */
#pragma once

#include "daemon/net/grpc.h"
#include "daemon/net/listener.h"

#include <netdb.h>

typedef struct td_grpc_door {
    td_listener listener;
    td_grpc_server *server;
    bool is_loopback;
    int64_t quiet_until;                                /* when it may next log a refusal */
    char address[INET6_ADDRSTRLEN + sizeof "[]:65535"]; /* with the port that it got */
} td_grpc_door;

/* `address` is HOST:PORT, and port 0 picks one. Anything but loopback needs `is_insecure`. */
TD_CHECKED td_status td_grpc_door_open(td_grpc_door *door, td_grpc_server *server,
                                       const char *address, bool is_insecure);
/* Also hangs up on the server's connections. The storage must last until the loop is drained. */
void td_grpc_door_close(td_grpc_door *door);

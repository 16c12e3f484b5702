/* The socket that keeps a lease alive. The system closes it when the last process that could have
 * the lease's pages mapped is gone, however that happens; then the pins end. */
#pragma once

#include "daemon/net/loop.h"
#include "handles/lease.h"

typedef struct td_lease_sockets {
    td_loop *loop;
    td_pool *pool;
    td_pins *pins;
    td_list all; /* the loop thread's */
    bool is_closed;
} td_lease_sockets;

void td_lease_sockets_init(td_lease_sockets *set, td_loop *loop, td_pool *pool, td_pins *pins);
/* Stops watching them, and keeps their pins. Loop thread. */
void td_lease_sockets_close(td_lease_sockets *set);
/* Ends the leases that are left, once the loop is drained. */
void td_lease_sockets_deinit(td_lease_sockets *set);

/* Any thread may call the rest. */
typedef struct td_lease_socket td_lease_socket;

/* Takes the socket, on failure too. The caller gets a reference; the lease lasts regardless. */
TD_CHECKED td_status td_lease_socket_open(td_lease_sockets *set, int socket, td_process process,
                                          td_lease_socket **out_socket);
/* Accepts NULL. */
void td_lease_socket_release(td_lease_socket *self);

td_lease *td_lease_socket_lease(td_lease_socket *self);

/* Applies what the process has sent so far. */
TD_CHECKED td_status td_lease_socket_drain(td_lease_socket *self, bool may_block);

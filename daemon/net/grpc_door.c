#include "daemon/net/grpc_door.h"

#include "daemon/log.h"
#include "daemon/net/peer.h"

#include <stdlib.h>
#include <unistd.h>

#define QUIET_TIME (10 * TD_SECOND)

/* A slow user database must not get all of the pool's threads. TensorFlow's client tries again. */
enum { MAX_INQUIRIES = 16 };

/* Any user of the host can connect, and must not be able to fill the disk with our log. */
static void warn(td_grpc_door *door, const char *verb) {
    int64_t now = td_now();
    if (now >= door->quiet_until) {
        door->quiet_until = now + QUIET_TIME;
        td_log(TD_LOG_WARNING, "%s a gRPC connection: %s", verb, td_error_message());
    }
}

static void drop(td_grpc_door *door, int socket) {
    warn(door, "dropped");
    close(socket);
}

/* A peer that is refused is still served, so that its calls can say why. */
static void serve(td_grpc_door *door, int socket, td_tcp_peer peer, td_status admission) {
    if (admission != TD_OK) {
        warn(door, "refused");
    }
    td_tcp_tune(socket);
    if (td_grpc_serve(door->server, socket, peer.inode, admission) != TD_OK) {
        drop(door, socket);
    }
}

/* ---- Members of the group ---- */

/* TCP tells only a peer's user. Its groups are in a database, which may be on another host. */
typedef struct inquiry {
    td_task task;
    td_grpc_door *door;
    int socket;
    td_tcp_peer peer;
    td_error verdict;
} inquiry;

static void conclude(td_task *task) {
    inquiry *self = TD_CONTAINER(task, inquiry, task);
    td_grpc_door *door = self->door;
    if (door->is_closed) {
        close(self->socket);
    } else {
        serve(door, self->socket, self->peer, td_error_raise(&self->verdict));
    }
    door->inquiries--;
    td_error_deinit(&self->verdict);
    free(self);
    td_loop_let_go(door->server->loop);
}

static void look_up(td_task *task) {
    inquiry *self = TD_CONTAINER(task, inquiry, task);
    td_error_keep(&self->verdict,
                  td_admission_check_user(self->peer.user, self->door->options.group));
    task->run = conclude;
    td_loop_post(self->door->server->loop, task);
}

static td_status inquire(td_grpc_door *door, int socket, td_tcp_peer peer) {
    if (door->inquiries == MAX_INQUIRIES) {
        return td_fail(TD_UNAVAILABLE, "%d others are waiting for the user database",
                       MAX_INQUIRIES);
    }
    inquiry *self = malloc(sizeof *self);
    if (!self) {
        return td_out_of_memory();
    }
    *self = (inquiry){.task.run = look_up, .door = door, .socket = socket, .peer = peer};
    door->inquiries++;
    td_loop_hold(door->server->loop);
    td_pool_submit(door->options.pool, &self->task);
    return TD_OK;
}

/* ---- The door ---- */

static void on_accept(void *context, int socket, td_status status) {
    td_grpc_door *door = context;
    if (status != TD_OK) {
        drop(door, socket);
        return;
    }
    td_tcp_peer peer = {0};
    status = door->is_loopback ? td_peer_of_tcp(socket, &peer) : TD_OK;
    if (!door->is_loopback || status != TD_OK || td_admission_is_owner(peer.user)) {
        serve(door, socket, peer, status);
    } else if (door->options.group == TD_NO_GROUP) {
        serve(door, socket, peer, td_admission_check_user(peer.user, TD_NO_GROUP));
    } else if (inquire(door, socket, peer) != TD_OK) {
        drop(door, socket);
    }
}

static td_status start_listening(td_grpc_door *door) {
    td_inet_address address;
    TD_TRY(td_inet_address_resolve(door->options.address, &address));
    door->is_loopback = td_inet_address_is_loopback(&address);
    if (!door->is_loopback && !door->options.is_insecure) {
        return td_fail(
            TD_PERMISSION_DENIED,
            "TensorFlow sends no credentials, so anyone who can reach that address could "
            "use the daemon: listen on 127.0.0.1 and use an SSH tunnel, or add "
            "--grpc-insecure");
    }
    return td_tcp_listener_open(&door->tcp, door->server->loop, &address, on_accept, door);
}

td_status td_grpc_door_open(td_grpc_door *door, td_grpc_server *server,
                            td_grpc_door_options options) {
    *door = (td_grpc_door){.server = server, .options = options};
    return td_annotate(start_listening(door), "cannot serve gRPC on %s", options.address);
}

void td_grpc_door_close(td_grpc_door *door) {
    door->is_closed = true;
    td_tcp_listener_close(&door->tcp);
    td_grpc_server_close(door->server);
}

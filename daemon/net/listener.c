#include "daemon/net/listener.h"

#include "proto/base/error.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#define RETRY_INTERVAL (100 * TD_MILLISECOND)

td_status td_no_descriptor_left(void) {
    return td_fail(TD_RESOURCE_EXHAUSTED,
                   "the daemon has no descriptor left: raise its `ulimit -n`");
}

static int accept_peer(const td_listener *listener) {
    return accept4(listener->socket, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
}

static int open_spare(void) {
    return open("/", O_PATH | O_CLOEXEC);
}

/* False if even the spare descriptor was no help. */
static bool turn_away(td_listener *listener) {
    if (listener->spare < 0) {
        return false;
    }
    close(listener->spare);
    int socket = accept_peer(listener);
    if (socket >= 0) {
        listener->on_accept(listener->context, socket, td_no_descriptor_left());
    }
    listener->spare = open_spare();
    return socket >= 0;
}

static void on_readable(uv_poll_t *poll, int error, int events);

static void update_poll(td_listener *listener) {
    if (listener->is_paused || listener->retry) {
        uv_poll_stop(&listener->poll);
    } else {
        uv_poll_start(&listener->poll, UV_READABLE, on_readable);
    }
}

static void end_rest(void *context) {
    td_listener *listener = context;
    td_alarm_destroy(listener->retry);
    listener->retry = NULL;
    update_poll(listener);
}

/* The peer is still in the system's queue, so polling would only say so again at once. */
static void rest(td_listener *listener) {
    if (td_alarm_create(listener->loop, td_now() + RETRY_INTERVAL, end_rest, listener,
                        &listener->retry) == TD_OK) {
        update_poll(listener);
    }
}

static void on_readable(uv_poll_t *poll, int error, int events) {
    (void)error;
    (void)events;
    td_listener *listener = TD_CONTAINER(poll, td_listener, poll);
    if (listener->spare < 0) { /* another thread took its place */
        listener->spare = open_spare();
    }
    int socket = accept_peer(listener);
    if (socket >= 0) {
        listener->on_accept(listener->context, socket, TD_OK);
        return;
    }
    bool lacks_descriptor = errno == EMFILE || errno == ENFILE;
    bool lacks_memory = errno == ENOMEM || errno == ENOBUFS;
    if (lacks_memory || (lacks_descriptor && !turn_away(listener))) {
        rest(listener);
    }
}

td_status td_listener_open(td_listener *listener, td_loop *loop, int socket,
                           td_accept_function *on_accept, void *context) {
    *listener =
        (td_listener){.loop = loop, .socket = socket, .on_accept = on_accept, .context = context};
    TD_TRY(td_loop_init_poll(loop, &listener->poll, socket));
    listener->spare = open_spare();
    td_listener_resume(listener);
    td_loop_hold(loop);
    return TD_OK;
}

void td_listener_pause(td_listener *listener) {
    listener->is_paused = true;
    update_poll(listener);
}

void td_listener_resume(td_listener *listener) {
    listener->is_paused = false;
    update_poll(listener);
}

static void on_closed(uv_handle_t *poll) {
    td_loop_let_go(TD_CONTAINER(poll, td_listener, poll)->loop);
}

void td_listener_close(td_listener *listener) {
    td_alarm_destroy(listener->retry);
    uv_close((uv_handle_t *)&listener->poll, on_closed);
    close(listener->spare);
}

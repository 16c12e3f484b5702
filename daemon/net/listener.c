#include "daemon/net/listener.h"

#include "proto/base/error.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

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

static void on_readable(uv_poll_t *poll, int error, int events) {
    (void)error;
    (void)events;
    td_listener *listener = TD_CONTAINER(poll, td_listener, poll);
    int socket = accept_peer(listener);
    if (socket >= 0) {
        listener->on_accept(listener->context, socket, TD_OK);
    } else if (errno == EMFILE || errno == ENFILE) {
        close(listener->spare);
        socket = accept_peer(listener);
        if (socket >= 0) {
            listener->on_accept(listener->context, socket, td_no_descriptor_left());
        }
        listener->spare = open_spare();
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
    uv_poll_stop(&listener->poll);
}

void td_listener_resume(td_listener *listener) {
    uv_poll_start(&listener->poll, UV_READABLE, on_readable);
}

static void on_closed(uv_handle_t *poll) {
    td_loop_let_go(TD_CONTAINER(poll, td_listener, poll)->loop);
}

void td_listener_close(td_listener *listener) {
    uv_close((uv_handle_t *)&listener->poll, on_closed);
    close(listener->spare);
}

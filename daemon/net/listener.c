#include "daemon/net/listener.h"

#include "daemon/log.h"
#include "proto/base/text.h"
#include "proto/frame.h"
#include "proto/socket.h"
#include "proto/tensord.pb-c.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

static td_process describe_process(pid_t pid) {
    td_process process = {pid};
    char path[32], name[sizeof process.command];
    snprintf(path, sizeof path, "/proc/%d/comm", pid);
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file >= 0) {
        ssize_t size = read(file, name, sizeof name);
        td_text_escape(name, size > 0 ? size - 1 : 0, process.command, sizeof process.command);
        close(file);
    }
    return process;
}

/* Tells the peer this thread's error message, and hangs up. */
static void refuse(int socket, td_status status) {
    td_log(TD_LOG_WARNING, "refused a connection: %s", td_error_message());
    Td__Reply reply = TD__REPLY__INIT;
    reply.status = status;
    reply.message = (char *)td_error_message();
    uint8_t bytes[TD_FRAME_HEADER_SIZE + 2 * TD_ERROR_SIZE];
    td_frame_header header = {(uint32_t)td__reply__pack(&reply, bytes + TD_FRAME_HEADER_SIZE)};
    td_frame_header_write(&header, bytes);
    td_socket_send(socket, &(struct iovec){bytes, TD_FRAME_HEADER_SIZE + header.message_size}, 1,
                   -1);
    close(socket);
}

static td_status admit(const td_listener *listener, int socket) {
    struct ucred peer;
    if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) != 0) {
        return td_fail_errno(TD_PERMISSION_DENIED, "cannot tell the peer's user");
    }
    if (peer.uid != geteuid() && peer.uid != 0) {
        return td_fail(TD_PERMISSION_DENIED, "this daemon serves user %u, not user %u", geteuid(),
                       peer.uid);
    }
    return listener->admit(listener->context, socket, describe_process(peer.pid));
}

static int accept_peer(const td_listener *listener) {
    return accept4(listener->file.socket, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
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
        td_status status = admit(listener, socket);
        if (status != TD_OK) {
            refuse(socket, status);
        }
    } else if (errno == EMFILE || errno == ENFILE) {
        close(listener->spare);
        socket = accept_peer(listener);
        if (socket >= 0) {
            refuse(socket, td_fail(TD_RESOURCE_EXHAUSTED,
                                   "the daemon has no descriptor left: raise its `ulimit -n`"));
        }
        listener->spare = open_spare();
    }
}

td_status td_listener_open(td_listener *listener, td_loop *loop, const char *path,
                           td_admit_function *admit_peer, void *context) {
    *listener = (td_listener){.loop = loop, .admit = admit_peer, .context = context};
    TD_TRY(td_socket_file_open(&listener->file, path));
    int error = uv_poll_init(&loop->uv, &listener->poll, listener->file.socket);
    if (error) {
        td_socket_file_close(&listener->file);
        return td_fail(TD_INTERNAL, "cannot watch the socket: %s", uv_strerror(error));
    }
    listener->spare = open_spare();
    uv_poll_start(&listener->poll, UV_READABLE, on_readable);
    td_loop_hold(loop);
    return TD_OK;
}

static void on_closed(uv_handle_t *poll) {
    td_loop_let_go(TD_CONTAINER(poll, td_listener, poll)->loop);
}

void td_listener_close(td_listener *listener) {
    uv_close((uv_handle_t *)&listener->poll, on_closed);
    td_socket_file_close(&listener->file);
    close(listener->spare);
}

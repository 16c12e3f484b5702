#include "proto/remote/stream.h"

#include "proto/base/clock.h"
#include "proto/base/error.h"
#include "proto/remote/tcp.h"

#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#define CHECK_INTERVAL (50 * TD_MILLISECOND)

struct td_stream {
    int socket;
    td_tls *tls;           /* NULL for plain TCP */
    pthread_mutex_t mutex; /* guards what that points to, and is never held while waiting */
    /* It outlasts one wait, or bytes that trickle in would put the check off for ever. */
    _Atomic int64_t next_check;
};

td_status td_stream_create(int socket, td_stream **out_stream) {
    td_stream *stream = malloc(sizeof *stream);
    if (!stream) {
        return td_out_of_memory();
    }
    *stream = (td_stream){.socket = socket, .next_check = td_now() + CHECK_INTERVAL};
    pthread_mutex_init(&stream->mutex, NULL);
    td_tcp_tune(socket);
    *out_stream = stream;
    return TD_OK;
}

void td_stream_destroy(td_stream *stream) {
    if (!stream) {
        return;
    }
    if (stream->tls) {
        td_tls_destroy(stream->tls);
    }
    pthread_mutex_destroy(&stream->mutex);
    close(stream->socket);
    free(stream);
}

/* The state of TLS is left, since freeing it takes locks that a lost thread may hold. */
void td_stream_destroy_in_child(td_stream *stream) {
    if (stream) {
        close(stream->socket);
        free(stream);
    }
}

void td_stream_shut_down(td_stream *stream) {
    shutdown(stream->socket, SHUT_RDWR);
}

int td_stream_socket(const td_stream *stream) {
    return stream->socket;
}

/* ---- Without blocking ---- */

td_status td_stream_read(td_stream *stream, void *bytes, size_t size, size_t *out_size) {
    if (!stream->tls) {
        return td_tcp_receive(stream->socket, bytes, size, out_size);
    }
    pthread_mutex_lock(&stream->mutex);
    td_status status = td_tls_read(stream->tls, bytes, size, out_size);
    pthread_mutex_unlock(&stream->mutex);
    return status;
}

td_status td_stream_write(td_stream *stream, const struct iovec *parts, size_t count,
                          size_t *out_size) {
    if (!stream->tls) {
        return td_tcp_send(stream->socket, parts, count, out_size);
    }
    pthread_mutex_lock(&stream->mutex);
    td_status status = td_tls_write(stream->tls, parts, count, out_size);
    pthread_mutex_unlock(&stream->mutex);
    return status;
}

td_status td_stream_flush(td_stream *stream) {
    if (!stream->tls) {
        return TD_OK;
    }
    pthread_mutex_lock(&stream->mutex);
    td_status status = td_tls_flush(stream->tls);
    pthread_mutex_unlock(&stream->mutex);
    return status;
}

static bool ask(td_stream *stream, bool (*question)(const td_tls *tls)) {
    if (!stream->tls) {
        return false;
    }
    pthread_mutex_lock(&stream->mutex);
    bool answer = question(stream->tls);
    pthread_mutex_unlock(&stream->mutex);
    return answer;
}

bool td_stream_has_unread(td_stream *stream) {
    return ask(stream, td_tls_has_unread);
}

bool td_stream_has_unsent(td_stream *stream) {
    return ask(stream, td_tls_has_unsent);
}

/* ---- Blocking ---- */

static int poll_until(int socket, int events, int64_t deadline) {
    struct pollfd watched = {socket, (short)events};
    int64_t left = deadline - td_now();
    struct timespec timeout = td_timespec(left > 0 ? left : 0);
    return ppoll(&watched, 1, deadline == TD_NEVER ? NULL : &timeout, NULL) > 0 ? watched.revents
                                                                                : 0;
}

/* Takes and returns poll's events, and sees to unread and unsent bytes. POLLOUT means that nothing
 * is unsent. Returns 0 at the deadline, or on a signal. */
static int wait_until(td_stream *stream, int events, int64_t deadline) {
    for (;;) {
        int unread = (events & POLLIN) && td_stream_has_unread(stream) ? POLLIN : 0;
        int unsent = td_stream_has_unsent(stream) ? POLLOUT : 0;
        int ready = poll_until(stream->socket, events | unsent, unread ? 0 : deadline) | unread;
        if (!(ready & unsent)) {
            return ready;
        }
        if (td_stream_flush(stream) != TD_OK) {
            return ready | POLLERR;
        }
        if (!(events & POLLOUT) || td_stream_has_unsent(stream)) {
            ready &= ~POLLOUT;
        }
        if (ready) {
            return ready;
        }
    }
}

td_status td_stream_await(td_stream *stream, int events, const td_patience *patience) {
    int64_t now = td_now(), deadline = td_deadline_from(now, patience->silence);
    deadline = patience->deadline < deadline ? patience->deadline : deadline;
    for (; now < deadline; now = td_now()) {
        int64_t due = patience->check ? stream->next_check : TD_NEVER;
        if (now < due && wait_until(stream, events, due < deadline ? due : deadline)) {
            return TD_OK;
        }
        if (patience->check) {
            TD_TRY(patience->check(patience->context));
            stream->next_check = td_now() + CHECK_INTERVAL;
        }
    }
    return td_fail(TD_DEADLINE_EXCEEDED, "the peer did not answer in time");
}

td_status td_stream_read_all(td_stream *stream, void *bytes, size_t size,
                             const td_patience *patience) {
    for (size_t done = 0, count; done < size; done += count) {
        TD_TRY(td_stream_read(stream, (uint8_t *)bytes + done, size - done, &count));
        TD_TRY(count == 0 ? td_stream_await(stream, POLLIN, patience) : TD_OK);
    }
    return TD_OK;
}

td_status td_stream_write_all(td_stream *stream, const void *bytes, size_t size,
                              const td_patience *patience) {
    for (size_t done = 0, count; done < size; done += count) {
        struct iovec rest = {(uint8_t *)bytes + done, size - done};
        TD_TRY(td_stream_write(stream, &rest, 1, &count));
        TD_TRY(count == 0 ? td_stream_await(stream, POLLOUT, patience) : TD_OK);
    }
    while (td_stream_has_unsent(stream)) {
        TD_TRY(td_stream_await(stream, POLLOUT, patience));
        TD_TRY(td_stream_flush(stream));
    }
    return TD_OK;
}

/* ---- Handshakes ---- */

td_status td_stream_encrypt(td_stream *stream, td_tls_context *context, const char *host,
                            const td_patience *patience) {
    TD_TRY(td_tls_create(context, stream->socket, host, &stream->tls));
    for (;;) {
        bool is_done;
        TD_TRY(td_tls_negotiate(stream->tls, &is_done));
        if (is_done) {
            return TD_OK;
        }
        TD_TRY(td_stream_await(stream, POLLIN, patience));
    }
}

void td_stream_trust_peer(td_stream *stream) {
    if (stream->tls) {
        td_tls_trust_peer(stream->tls);
    }
}

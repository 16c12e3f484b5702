#include "client/lib/channel.h"

#include "client/lib/interrupt.h"
#include "proto/base/clock.h"
#include "proto/base/error.h"
#include "proto/socket.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

void td_channel_init(td_channel *channel, const td_address *address) {
    memset(channel, 0, offsetof(td_channel, buffer));
    channel->socket = -1;
    channel->address = *address;
}

void td_channel_deinit(td_channel *channel) {
    if (channel->socket >= 0) {
        close(channel->socket);
    }
    td_tether_release(channel->tether);
    td_ring_pair_unmap(channel->rings);
    while (channel->descriptor_count) {
        close(td_channel_take_descriptor(channel));
    }
    free(channel->large.bytes);
}

td_status td_channel_open(td_channel *channel) {
    channel->socket = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    return channel->socket < 0 ? td_fail_errno(TD_RESOURCE_EXHAUSTED, "cannot make a socket")
                               : TD_OK;
}

static td_status explain_connect_failure(const td_address *address) {
    const char *path = address->local.sun_path;
    switch (errno) {
    case ENOENT:
    case ECONNREFUSED:
        return td_fail(TD_UNAVAILABLE, "no daemon listens at %s: start one with `tensord%s%s`",
                       path, address->is_private ? "" : " --socket ",
                       address->is_private ? "" : path);
    case EACCES:
        return td_fail(TD_PERMISSION_DENIED,
                       "not allowed to connect to %s: run as the user who started the daemon, "
                       "or as a member of its --socket-group",
                       path);
    case EAGAIN:
        return td_fail(TD_UNAVAILABLE, "the daemon at %s is not accepting connections", path);
    default:
        return td_fail_errno(TD_UNAVAILABLE, "cannot connect to %s", path);
    }
}

/* It waits only while the listener's queue is full. */
static td_status connect_by(td_channel *channel, int64_t deadline) {
    const td_address *address = &channel->address;
    for (;;) {
        /* This bounds connect alone, since no send blocks. A timeout of 0 would mean none. */
        int64_t left = td_interrupt_deadline(deadline) - td_now();
        struct timespec span = td_timespec(left > TD_MILLISECOND ? left : TD_MILLISECOND);
        struct timeval timeout = {span.tv_sec, span.tv_nsec / TD_MICROSECOND};
        setsockopt(channel->socket, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout);
        if (connect(channel->socket, (const struct sockaddr *)&address->local,
                    sizeof address->local) == 0) {
            return TD_OK;
        }
        if (errno != EINTR && (errno != EAGAIN || td_now() >= deadline)) {
            return explain_connect_failure(address);
        }
        TD_TRY(td_interrupt_poll());
    }
}

td_status td_channel_connect(td_channel *channel, int64_t patience) {
    const td_address *address = &channel->address;
    TD_TRY(connect_by(channel, td_now() + patience));
    struct ucred peer;
    socklen_t size = sizeof peer;
    if (getsockopt(channel->socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0) {
        return td_fail_errno(TD_UNAVAILABLE, "cannot tell who listens at %s",
                             address->local.sun_path);
    }
    if (address->is_private && peer.uid != geteuid()) {
        return td_fail(TD_PERMISSION_DENIED,
                       "user %u listens at your private socket %s: remove it, or set "
                       "TENSORD_ADDRESS",
                       peer.uid, address->local.sun_path);
    }
    return TD_OK;
}

td_status td_channel_add_rings(td_channel *channel) {
    int descriptor = td_channel_take_descriptor(channel);
    if (descriptor < 0) {
        return td_fail(TD_INTERNAL, "the rings came without their descriptor");
    }
    td_status status = td_ring_pair_map(descriptor, &channel->rings);
    close(descriptor);
    if (status != TD_OK) {
        return status == TD_RESOURCE_EXHAUSTED ? TD_OK : status; /* the socket alone will do */
    }
    channel->requests.control = &channel->rings->requests;
    channel->requests.bytes = channel->rings->request_bytes;
    channel->replies.control = &channel->rings->replies;
    channel->replies.bytes = channel->rings->reply_bytes;
    td_ring_open(&channel->replies);
    return TD_OK;
}

void td_channel_shut_down(td_channel *channel) {
    if (channel->socket >= 0) {
        shutdown(channel->socket, SHUT_RDWR);
    } else if (channel->tether) {
        td_tether_end(channel->tether);
    }
}

void td_channel_reset_in_child(td_channel *channel) {
    if (channel->socket >= 0) {
        close(channel->socket);
    }
    channel->socket = -1;
    channel->rings = NULL; /* the mapping did not come along */
    channel->requests = (td_ring_writer){0};
    channel->replies = (td_ring_reader){0};
    channel->descriptor_count = 0;
    channel->large.bytes = NULL;
}

/* Watches the ring for a moment, if that has been paying. The spinner's budget leaves out the time
 * that others have the core, so on a busy machine only the deadline bounds it. */
static td_ring_news spin(td_channel *channel, int64_t deadline) {
    td_spinner *spinner = &channel->spinner;
    td_ring_news news = td_ring_peek(&channel->replies);
    if (deadline && news == TD_RING_QUIET && td_spinner_begin(spinner)) {
        while (news == TD_RING_QUIET && spinner->now < deadline && td_spinner_pause(spinner)) {
            news = td_ring_peek(&channel->replies);
        }
        /* A reply that is too large for the ring comes by the socket, and is as good. */
        td_spinner_end(spinner, news == TD_RING_READY || news == TD_RING_DIVERTED);
    }
    return news;
}

/* If not, it may be left closed, for a sleep on the socket. */
static bool is_ring_ready(td_channel *channel, int64_t spin_until, bool may_sleep) {
    return spin(channel, spin_until) == TD_RING_READY ||
           (may_sleep && !td_ring_close(&channel->replies));
}

int td_channel_wait(td_channel *channel, int events, int64_t deadline) {
    if (channel->tether) {
        return td_tether_wait(channel->tether, events, deadline);
    }
    if (events & POLLIN && is_ring_ready(channel, events == POLLIN ? deadline : 0, deadline != 0)) {
        return POLLIN;
    }
    struct pollfd watch = {channel->socket, (short)events};
    struct timespec timeout;
    if (deadline != TD_NEVER) {
        int64_t left = deadline - td_now();
        timeout = td_timespec(left > 0 ? left : 0);
    }
    return ppoll(&watch, 1, deadline == TD_NEVER ? NULL : &timeout, NULL) > 0 ? watch.revents : 0;
}

int td_channel_send(td_channel *channel, struct iovec **parts, size_t *count, int *descriptor) {
    if (*descriptor < 0 && td_ring_write(&channel->requests, *parts, *count)) {
        *parts += *count;
        *count = 0;
    }
    while (*count) {
        size_t some = *count < IOV_MAX ? *count : IOV_MAX;
        ssize_t sent = channel->tether ? td_tether_send(channel->tether, *parts, some)
                                       : td_socket_send(channel->socket, *parts, some, *descriptor);
        if (sent < 0) {
            return errno;
        }
        td_ring_note_sent(&channel->requests, sent);
        *descriptor = -1;
        for (; *count && (size_t)sent >= (*parts)->iov_len; ++*parts, --*count) {
            sent -= (ssize_t)(*parts)->iov_len;
        }
        if (*count) {
            **parts = (struct iovec){(char *)(*parts)->iov_base + sent, (*parts)->iov_len - sent};
        }
    }
    return 0;
}

static td_status read_socket(td_channel *channel, struct iovec space, size_t *out_size) {
    int descriptor;
    ssize_t received =
        td_socket_receive(channel->socket, space.iov_base, space.iov_len, &descriptor);
    if (received == 0 || (received < 0 && errno == ECONNRESET)) {
        return td_fail(TD_UNAVAILABLE, "it has exited, or closed the connection");
    }
    if (received < 0) {
        return errno == EAGAIN ? TD_OK : td_fail_errno(TD_UNAVAILABLE, "cannot read from it");
    }
    *out_size = received;
    td_ring_note_received(&channel->replies, received);
    if (descriptor >= 0) {
        if (channel->descriptor_count == TD_CHANNEL_MOST_DESCRIPTORS) {
            close(descriptor);
            return td_fail(TD_INTERNAL, "it sent descriptors that no message explains");
        }
        channel->descriptors[channel->descriptor_count++] = descriptor;
    }
    return TD_OK;
}

static td_status receive(td_channel *channel, uint8_t *bytes, size_t capacity, size_t *filled) {
    struct iovec space = {bytes + *filled, capacity - *filled};
    size_t size = 0;
    if (channel->tether) {
        TD_TRY(td_tether_receive(channel->tether, space.iov_base, space.iov_len, &size));
    } else if (is_ring_ready(channel, 0, true)) {
        TD_TRY(td_ring_read(&channel->replies, space, &size));
    } else {
        TD_TRY(read_socket(channel, space, &size));
    }
    td_ring_open(&channel->replies);
    *filled += size;
    return TD_OK;
}

td_status td_channel_read(td_channel *channel) {
    if (channel->large.bytes) {
        return receive(channel, channel->large.bytes, td_frame_size(&channel->large),
                       &channel->large_filled);
    }
    channel->end -= channel->begin;
    memmove(channel->buffer, channel->buffer + channel->begin, channel->end);
    channel->begin = 0;
    return receive(channel, channel->buffer, sizeof channel->buffer, &channel->end);
}

/* `frame` starts in the buffer, and nothing follows it there. */
static td_status begin_large(td_channel *channel, const td_frame *frame, size_t arrived) {
    uint8_t *bytes = malloc(td_frame_size(frame));
    if (!bytes) {
        return td_out_of_memory();
    }
    channel->large = (td_frame){frame->header, memcpy(bytes, frame->bytes, arrived), true};
    channel->large_filled = arrived;
    channel->begin = channel->end = 0;
    return TD_OK;
}

td_status td_channel_next(td_channel *channel, td_frame *out_frame) {
    *out_frame = (td_frame){0};
    if (channel->large.bytes && channel->large_filled == td_frame_size(&channel->large)) {
        *out_frame = channel->large;
        channel->large.bytes = NULL;
        return TD_OK;
    }
    if (channel->end - channel->begin < TD_FRAME_HEADER_SIZE) {
        return TD_OK;
    }
    td_frame frame = {.bytes = channel->buffer + channel->begin + TD_FRAME_HEADER_SIZE};
    TD_TRY(td_frame_header_read(channel->buffer + channel->begin, &frame.header));
    size_t size = td_frame_size(&frame);
    size_t arrived = channel->end - channel->begin - TD_FRAME_HEADER_SIZE;
    if (size > sizeof channel->buffer - TD_FRAME_HEADER_SIZE) {
        return begin_large(channel, &frame, arrived);
    }
    if (size <= arrived) {
        channel->begin += TD_FRAME_HEADER_SIZE + size;
        *out_frame = frame;
    }
    return TD_OK;
}

int td_channel_take_descriptor(td_channel *channel) {
    if (channel->descriptor_count == 0) {
        return -1;
    }
    int oldest = channel->descriptors[0];
    memmove(channel->descriptors, channel->descriptors + 1,
            --channel->descriptor_count * sizeof oldest);
    return oldest;
}

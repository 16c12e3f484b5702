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
    channel->descriptor_count = 0;
    channel->large.bytes = NULL;
}

int td_channel_wait(const td_channel *channel, int events, int64_t deadline) {
    if (channel->tether) {
        return td_tether_wait(channel->tether, events, deadline);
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
    while (*count) {
        size_t some = *count < IOV_MAX ? *count : IOV_MAX;
        ssize_t sent = channel->tether ? td_tether_send(channel->tether, *parts, some)
                                       : td_socket_send(channel->socket, *parts, some, *descriptor);
        if (sent < 0) {
            return errno;
        }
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

static td_status receive(td_channel *channel, uint8_t *bytes, size_t capacity, size_t *filled) {
    if (channel->tether) {
        size_t size;
        TD_TRY(td_tether_receive(channel->tether, bytes + *filled, capacity - *filled, &size));
        *filled += size;
        return TD_OK;
    }
    int descriptor;
    ssize_t received =
        td_socket_receive(channel->socket, bytes + *filled, capacity - *filled, &descriptor);
    if (received == 0 || (received < 0 && errno == ECONNRESET)) {
        return td_fail(TD_UNAVAILABLE, "it has exited, or closed the connection");
    }
    if (received < 0) {
        return errno == EAGAIN ? TD_OK : td_fail_errno(TD_UNAVAILABLE, "cannot read from it");
    }
    *filled += received;
    if (descriptor >= 0) {
        if (channel->descriptor_count == TD_CHANNEL_MOST_DESCRIPTORS) {
            close(descriptor);
            return td_fail(TD_INTERNAL, "it sent descriptors that no message explains");
        }
        channel->descriptors[channel->descriptor_count++] = descriptor;
    }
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

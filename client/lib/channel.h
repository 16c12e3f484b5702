/* The transport: frames and descriptors over a Unix socket and its rings, or frames alone over a
 * tether. One thread may send while another receives; any may wait for room, or shut it down. */
#pragma once

#include "client/lib/tether.h"
#include "proto/address.h"
#include "proto/frame.h"
#include "proto/ring_pair.h"
#include "proto/spinner.h"

#include <sys/types.h>
#include <sys/uio.h>

enum { TD_CHANNEL_BUFFER_SIZE = 64 << 10, TD_CHANNEL_MOST_DESCRIPTORS = 8 };

typedef struct td_frame {
    td_frame_header header;
    uint8_t *bytes; /* the message, then the payload */
    bool is_owned;  /* for the receiver to free; otherwise valid until the next read */
} td_frame;

typedef struct td_channel {
    int socket;        /* -1 for none */
    td_tether *tether; /* in its place, to a remote daemon */
    td_address address;
    td_ring_pair *rings; /* or NULL */
    td_ring_writer requests;
    td_ring_reader replies;
    td_spinner spinner;                           /* the receiver's */
    int descriptors[TD_CHANNEL_MOST_DESCRIPTORS]; /* received and not yet claimed, oldest first */
    size_t descriptor_count;
    td_frame large; /* a frame too large for the buffer, while it arrives */
    size_t large_filled;
    size_t begin, end; /* of the buffer's bytes that are not handed out yet */
    uint8_t buffer[TD_CHANNEL_BUFFER_SIZE];
} td_channel;

void td_channel_init(td_channel *channel, const td_address *address);
void td_channel_deinit(td_channel *channel);

/* Two steps, because only the second blocks. */
TD_CHECKED td_status td_channel_open(td_channel *channel);
TD_CHECKED td_status td_channel_connect(td_channel *channel, int64_t patience);

/* Maps the rings whose descriptor is the oldest received, or goes on without them if the system
 * refuses. No other thread may be using it. */
TD_CHECKED td_status td_channel_add_rings(td_channel *channel);

/* Ends the connection, and wakes the threads that wait on it. */
void td_channel_shut_down(td_channel *channel);
/* Lets go of the socket in a forked child, and of whatever another thread was reading into. */
void td_channel_reset_in_child(td_channel *channel);

/* Takes and returns poll's events. Returns 0 at the deadline, and may before it. POLLIN is
 * for the receiver alone. */
int td_channel_wait(td_channel *channel, int events, int64_t deadline);

/* Sends what fits, and moves `*parts` and `*count` past it. `*descriptor` becomes -1 once it is
 * sent. Returns 0 when all is sent, and otherwise an errno: EAGAIN if the socket is full. */
int td_channel_send(td_channel *channel, struct iovec **parts, size_t *count, int *descriptor);

/* Takes in what has arrived. Call td_channel_next until it gives no frame before reading again. */
TD_CHECKED td_status td_channel_read(td_channel *channel);
/* Leaves `bytes` NULL if no whole frame is there. */
TD_CHECKED td_status td_channel_next(td_channel *channel, td_frame *out_frame);
/* The oldest descriptor received, or -1. */
int td_channel_take_descriptor(td_channel *channel);

static inline size_t td_frame_size(const td_frame *frame) {
    return frame->header.message_size + frame->header.payload_size;
}

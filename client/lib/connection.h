/* Many threads' calls over one channel. No thread is set aside to read: one that waits for a reply
 * reads on behalf of all, and passes that job on when its own has come. Any thread. */
#pragma once

#include "client/lib/batch.h"
#include "client/lib/channel.h"
#include "client/lib/lease.h"
#include "client/lib/process.h"
#include "proto/base/error.h"

#include <pthread.h>

enum {
    TD_PENDING_BUCKETS = 256,
    TD_FRAME_HEAD_PARTS = 1, /* that td_connection_send fills in */
};

/* A call that awaits its reply. It must stay in place until td_connection_wait has succeeded, or
 * it is abandoned. */
typedef struct td_pending {
    td_list link;
    uint32_t number;
    td_frame reply;     /* `bytes` is NULL until it comes */
    uint8_t space[512]; /* for a small reply */
} td_pending;

typedef struct td_connection {
    td_resident resident;
    td_lease *lease;
    td_dialer *dialer; /* NULL unless the daemon is remote */
    bool is_inherited; /* from the parent of this forked process */

    /* Held for the whole of a frame, which may block. Taken before `lock`. */
    pthread_mutex_t send_lock;

    pthread_mutex_t lock; /* guards from here to the channel */
    td_error failure;     /* why the connection ended */
    bool has_answered;
    bool has_reader;
    td_list followers; /* threads that wait while another reads */
    uint32_t last_number;
    td_list pending[TD_PENDING_BUCKETS];
    td_list abandoned; /* calls whose replies are still to come, for nobody */
    td_list backlog;
    td_batch releases;

    td_channel channel;
} td_connection;

/* Connects, and gives the descriptor to send with Hello, which the caller closes. A remote
 * address needs a `dialer`, which it retains, and gives -1. */
TD_CHECKED td_status td_connection_init(td_connection *connection, const td_address *address,
                                        td_dialer *dialer, int64_t patience, int *out_lease_end);
void td_connection_deinit(td_connection *connection);

/* Takes the rings that came with Welcome, before any other call is made. */
TD_CHECKED td_status td_connection_add_rings(td_connection *connection);

/* Ends the connection, after which every call on it fails with Unavailable. */
void td_connection_end(td_connection *connection, const char *reason);
/* The same, for something that the daemon did or failed to do: this thread's message says what. */
void td_connection_lose(td_connection *connection);
/* Fails if the connection has ended, or its tether has given up. */
TD_CHECKED td_status td_connection_check(td_connection *connection);
bool td_connection_is_open(td_connection *connection);

/* Sends the batched releases and a frame, blocking while the socket is full. After the first
 * TD_FRAME_HEAD_PARTS, `parts` is a packed Request and then its payload; it is overwritten.
 * `descriptor` may be -1. If it is interrupted once `pending` has a number, the frame still goes.
 */
TD_CHECKED td_status td_connection_send(td_connection *connection, td_pending *pending,
                                        struct iovec *parts, size_t part_count, int descriptor);

/* Sends a packed Request that asks for no reply, ahead of any later frame. Never waits. */
void td_connection_post(td_connection *connection, struct iovec message);

/* Succeeds once the reply has come or the connection has ended. Otherwise gives Cancelled, or a
 * bare DeadlineExceeded. A NULL `pending` waits for the end alone. */
TD_CHECKED td_status td_connection_wait(td_connection *connection, td_pending *pending,
                                        int64_t deadline);

/* Lets go of `pending`, and declines its reply when that comes. False if it has come already, or
 * never will. */
bool td_connection_abandon(td_connection *connection, td_pending *pending);

/* Gives up a hold on a tensor of `bytes`. Never waits for the daemon. */
void td_connection_release(td_connection *connection, uint64_t hold, uint64_t bytes);

/* Bytes over a TCP connection, through TLS or not. One thread may read while another writes, and
 * any may wait or shut it down. Every failure is Unavailable unless it says otherwise, the peer's
 * closing included, and none raises SIGPIPE. */
#pragma once

#include "proto/remote/tls.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/uio.h>
#include <tensord/status.h>

typedef struct td_stream td_stream;

/* Takes the socket, which must be non-blocking, on success. */
TD_CHECKED td_status td_stream_create(int socket, td_stream **out_stream);
/* Closes the socket, and sends nothing. Accepts NULL. */
void td_stream_destroy(td_stream *stream);
/* The same in a forked child, where a thread that did not come along may have been using it. */
void td_stream_destroy_in_child(td_stream *stream);

/* Ends the connection, and wakes the threads that wait on it. */
void td_stream_shut_down(td_stream *stream);

/* To poll, or to set options on. */
int td_stream_socket(const td_stream *stream);

/* ---- Without blocking ---- */

/* Reads what has arrived, up to `size` bytes. `*out_size` is 0 if nothing has. */
TD_CHECKED td_status td_stream_read(td_stream *stream, void *bytes, size_t size, size_t *out_size);
/* Takes as many bytes as there is room for, perhaps none. The rest are the caller's to offer again
 * or not. With TLS one call takes at most 256 KiB, so a short count does not mean a full socket. */
TD_CHECKED td_status td_stream_write(td_stream *stream, const struct iovec *parts, size_t count,
                                     size_t *out_size);

/* TLS holds bytes in both directions that polling the socket does not show. So whoever polls it
 * reads again while there are unread ones, and, while there are unsent ones, polls for room and
 * then flushes or writes. A read that gave nothing leaves none unread. */
bool td_stream_has_unread(td_stream *stream);
bool td_stream_has_unsent(td_stream *stream);
TD_CHECKED td_status td_stream_flush(td_stream *stream);

/* ---- Blocking ---- */

/* How long a call may wait. It fails with DeadlineExceeded at either limit. */
typedef struct td_patience {
    int64_t deadline; /* or TD_NEVER */
    int64_t silence;  /* the longest that no byte may move, or 0 for no limit */
    /* May be NULL. Called about every 50 ms while the call waits, and its failure is the call's. */
    td_status (*check)(void *context);
    void *context;
} td_patience;

TD_CHECKED td_status td_stream_read_all(td_stream *stream, void *bytes, size_t size,
                                        const td_patience *patience);
/* Leaves nothing unsent. */
TD_CHECKED td_status td_stream_write_all(td_stream *stream, const void *bytes, size_t size,
                                         const td_patience *patience);
/* Waits for one of poll's `events`, or for the connection to fail. */
TD_CHECKED td_status td_stream_await(td_stream *stream, int events, const td_patience *patience);

/* ---- For the two ends of a handshake, while no other thread uses the stream ---- */

/* Negotiates TLS. See td_tls_create for `host`. */
TD_CHECKED td_status td_stream_encrypt(td_stream *stream, td_tls_context *context, const char *host,
                                       const td_patience *patience);
/* Lifts the limit on what a daemon reads from a peer that has shown no token. */
void td_stream_trust_peer(td_stream *stream);

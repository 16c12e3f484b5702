/* The caller's side of a side connection, which carries large tensors beside a session: for a
 * remote client, and for a daemon that pulls. docs/protocol.md has the bytes.
 *
 * One thread at a time for each stream. After a failure, destroy the stream. */
#pragma once

#include "proto/base/clock.h"
#include "proto/base/scratch.h"
#include "proto/remote/dialer.h"
#include "proto/tensord.pb-c.h"

enum {
    TD_BULK_PREFIX_SIZE = 4, /* a message's length, which comes before it */
    /* The most that one read is asked for: its pages are made just before, and stay in cache. */
    TD_BULK_STRETCH = 1 << 20,
};

/* How long no byte may move before a connection counts as lost. */
#define TD_BULK_SILENCE (10 * TD_SECOND)

/* A parcel's bytes in this process, and how many of them have been moved. */
typedef struct td_move {
    uint64_t shelf, pin;
    uint8_t *data;
    size_t size, done;
    bool is_cold;  /* its pages are not in memory yet */
    bool is_begun; /* some may have been written, so `done` must be asked for */
} td_move;

TD_CHECKED td_status td_bulk_dial(td_dialer *dialer, const td_patience *patience,
                                  td_stream **out_stream);

/* Whether a stream that has lain idle is still open. */
bool td_bulk_is_open(td_stream *stream);

/* Whether a failure is the network's, so that a new connection may get further. */
static inline bool td_bulk_is_cut(td_status status) {
    return status == TD_UNAVAILABLE || status == TD_DEADLINE_EXCEEDED;
}

/* Each goes on from every move's `done`, and keeps that up to date if it fails. */
typedef td_status td_bulk_mover(td_stream *stream, td_move *moves, size_t count,
                                const td_patience *patience);
TD_CHECKED td_bulk_mover td_bulk_read, td_bulk_write;

/* Pins tensors for this stream to read, in place of those from the last time. */
TD_CHECKED td_status td_bulk_describe(td_stream *stream, const Td__Describe *describe,
                                      const td_patience *patience, td_scratch *scratch,
                                      Td__BulkReply **out_reply);
/* Unpins them, and waits for no reply. */
TD_CHECKED td_status td_bulk_finish(td_stream *stream, const td_patience *patience);

/* A session's bytes, carried over one stream after another without loss or repetition.
 *
 * Each end keeps what it has written until the other acknowledges having read it, and may keep one
 * window of that. So a receiver always has room for what arrives, and goes on hearing heartbeats
 * while nobody reads. docs/protocol.md has the records.
 *
 * Nothing here blocks or locks: the owner does both. */
#pragma once

#include "proto/base/clock.h"
#include "proto/remote/handshake.h"

enum { TD_LINK_WINDOW = 1 << 20, TD_SESSION_KEY_SIZE = 32 };

/* Any shorter, and heartbeats would come faster than a scheduler's time slices. */
#define TD_MIN_GRACE (100 * TD_MILLISECOND)

/* The daemon's answer to a knock for a session, and the detail of a knock to resume it. */
typedef struct td_ticket {
    uint8_t key[TD_SESSION_KEY_SIZE]; /* secret */
    uint64_t daemon_id;
    int64_t grace; /* how long either end waits to hear from the other */
} td_ticket;

td_detail td_ticket_write(const td_ticket *ticket);
TD_CHECKED td_status td_ticket_read(const td_detail *detail, td_ticket *out_ticket);

typedef enum td_link_state {
    TD_LINK_DOWN, /* it has no stream, or one that has failed */
    TD_LINK_UP,
    TD_LINK_ENDED,  /* by the peer, all of whose bytes have arrived */
    TD_LINK_FAULTY, /* the peer broke the protocol */
} td_link_state;

typedef struct td_link td_link;

TD_CHECKED td_status td_link_create(int64_t grace, td_link **out_link);
/* Accepts NULL. */
void td_link_destroy(td_link *link);

/* Goes on over `stream`, which is borrowed until the next call. NULL means none. */
void td_link_attach(td_link *link, td_stream *stream);
td_link_state td_link_state_of(const td_link *link);

/* ---- The session's side. These touch only memory. ---- */

/* Each returns how many bytes it moved. */
size_t td_link_write(td_link *link, const struct iovec *parts, size_t count);
size_t td_link_read(td_link *link, void *bytes, size_t size);
bool td_link_is_writable(const td_link *link);
bool td_link_is_readable(const td_link *link);

/* Nothing more will be written or read. The peer gets what has been, and then ends too. */
void td_link_end(td_link *link);

/* ---- The stream's side. Each call does a bounded amount of work. ---- */

void td_link_send(td_link *link);
void td_link_receive(td_link *link);
/* Whether to send again when the socket has room, and to receive again without polling. */
bool td_link_has_unsent(const td_link *link);
bool td_link_has_unreceived(const td_link *link);

/* Whether sending waits for the peer to say where the last stream left off. */
bool td_link_is_resuming(const td_link *link);

/* Receives, gives up a stream that has gone silent, and sends, if only a heartbeat. To be called
 * at least once in each td_link_beat. */
void td_link_tend(td_link *link);
int64_t td_link_beat(const td_link *link);
/* When the grace period runs out, unless the peer is heard from before. */
int64_t td_link_lapse(const td_link *link);

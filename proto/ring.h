/* A short cut beside one direction of a stream socket: a ring in memory that two processes share.
 * Together they carry one stream of bytes. docs/protocol.md gives the layout.
 *
 * A reader opens its ring to promise that it will look there before it sleeps. The writer uses the
 * ring only while it is open, has room, and all that went by the socket has been received. Anything
 * else goes by the socket, which so wakes a sleeper and holds back a flood as it does with no ring.
 * What is in the ring thus always comes before what is in the socket.
 *
 * Each end keeps its own counts, and takes nothing in the shared memory on trust. Nothing here
 * makes a system call or waits. Each end is for one thread at a time. */
#pragma once

#include <stdalign.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/uio.h>
#include <tensord/status.h>

enum {
    /* The socket adds little to the cost of a larger frame, and thousands of sessions have two. */
    TD_RING_CAPACITY = 4096,
    TD_RING_LINE = 64,
};

/* Counts are of bytes, and wrap around. */
typedef struct td_ring_control {
    alignas(TD_RING_LINE) _Atomic uint64_t state; /* see `state_of` */
    _Atomic uint32_t sent;                        /* by the socket */
    alignas(TD_RING_LINE) _Atomic uint32_t taken; /* from the ring */
} td_ring_control;

/* Zeroed is a socket with no ring, whose bytes are counted in case it gets one. */
typedef struct td_ring_writer {
    td_ring_control *control;
    uint8_t *bytes;
    uint32_t written, sent;
    uint32_t taken; /* when it last looked */
} td_ring_writer;

/* Likewise. */
typedef struct td_ring_reader {
    td_ring_control *control;
    const uint8_t *bytes;
    uint32_t taken, received;
    bool is_open;
} td_ring_reader;

/* ---- Writing ---- */

/* All or nothing. If nothing, send the parts by the socket. */
bool td_ring_write(td_ring_writer *writer, const struct iovec *parts, size_t count);
/* After each write to the socket. */
void td_ring_note_sent(td_ring_writer *writer, size_t size);
/* Tells the reader that nothing is coming soon, so that it sleeps on the socket. */
void td_ring_dismiss(td_ring_writer *writer);

/* ---- Reading ---- */

typedef enum td_ring_news {
    TD_RING_QUIET,
    TD_RING_READY,    /* for td_ring_read */
    TD_RING_DIVERTED, /* the next bytes are in the socket */
    TD_RING_CLOSED,   /* they will come by it */
} td_ring_news;

td_ring_news td_ring_peek(const td_ring_reader *reader);

/* Copies out what there is, or what fits. Fails if the writer's count is impossible. */
TD_CHECKED td_status td_ring_read(td_ring_reader *reader, struct iovec space, size_t *out_size);

/* True if it is empty, and so stays until it is opened. Only then may the socket be read, or slept
 * on. */
bool td_ring_close(td_ring_reader *reader);
/* After each read from the socket. */
void td_ring_note_received(td_ring_reader *reader, size_t size);
/* A closed ring that has yet to be emptied stays closed. */
void td_ring_open(td_ring_reader *reader);

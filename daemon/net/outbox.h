/* The sending half of a socket and its ring. Any thread may send: a worker writes its reply itself,
 * and only what the socket has no room for waits for the loop. */
#pragma once

#include "handles/memory.h"
#include "proto/base/list.h"
#include "proto/ring.h"

#include <pthread.h>

/* The bytes of a message. */
typedef struct td_packet {
    td_list link;
    uint8_t *bytes;
    size_t size, sent;
    size_t weight;        /* what it has added to its outbox's */
    int descriptor;       /* -1, or one to pass along */
    bool owns_descriptor; /* otherwise it stays open */
    bool is_spare;
    td_buffer *buffer; /* the storage of a large packet, or what keeps `descriptor` open */
} td_packet;

/* A packet of `large` bytes or more counts against `memory`'s limit. */
TD_CHECKED td_status td_packet_create(td_memory *memory, size_t size, size_t large,
                                      td_packet **out_packet);
/* The same for bytes that a peer has only announced: no pages are made before they come. */
TD_CHECKED td_status td_packet_reserve(td_memory *memory, size_t size, size_t large,
                                       td_packet **out_packet);

/* Room on a sender's stack, so that a small reply needs no heap: a call that has taken effect must
 * not be reported as failed. Such a packet cannot wait, and shuts an outbox that would make it. */
typedef struct td_spare_packet {
    td_packet packet;
    uint8_t bytes[20 << 10]; /* any one tensor that is copied for being small, and its message */
} td_spare_packet;

/* NULL if it is too small, or `spare` is NULL. */
td_packet *td_spare_packet_use(td_spare_packet *spare, size_t size);

/* Accepts NULL. */
void td_packet_destroy(td_packet *packet);

typedef struct td_outbox {
    pthread_mutex_t mutex;
    int socket;
    struct td_tether *tether; /* or NULL; it stands in for the socket */
    td_ring_writer ring;
    td_list packets;
    atomic_size_t backlog; /* bytes not sent yet */
    atomic_size_t weight;  /* of the waiting packets: their memory that no limit counts */
    int send_buffer;       /* the socket's usual size while it is narrowed, or 0 */
    atomic_bool is_shut;   /* closed, or the peer is gone */
} td_outbox;

void td_outbox_init(td_outbox *outbox, int socket);
/* After this returns the socket is not written again, and may be closed. */
void td_outbox_shut(td_outbox *outbox);
void td_outbox_deinit(td_outbox *outbox);

void td_outbox_add_ring(td_outbox *outbox, td_ring_control *control, uint8_t *bytes);
/* See td_ring_dismiss. */
void td_outbox_dismiss_reader(td_outbox *outbox);

/* Takes the packet. False if the outbox is shut. */
bool td_outbox_send(td_outbox *outbox, td_packet *packet);
/* Whether so much waits for its peer that no more of its requests should be read. */
bool td_outbox_is_congested(const td_outbox *outbox);
/* Sends what the socket now has room for. */
void td_outbox_flush(td_outbox *outbox);

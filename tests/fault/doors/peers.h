/* One face for a connection to any door, so that a test can misbehave at each in the same way. */
#pragma once

#include "tests/fault/doors/doors.h"

enum {
    BAIT_SIZE = 60 << 10, /* of a reply: too small to count against the memory limit */
    BOAST_SIZE = 48 * MIB,
    BOAST_TAIL = 16,
};

typedef struct peer {
    const struct door *door;
    raw_client raw; /* of which a side connection, and one for metrics, use a part */
    grpc_client grpc;
    Td__ParcelRange parcel;
} peer;

typedef struct door {
    void (*open)(peer *self);
    void (*close)(peer *self);
    /* Returns how many bytes there was room for. */
    size_t (*offer)(peer *self, const void *bytes, size_t size);
    /* The bytes of a small request for the bait. */
    td_string (*ask)(peer *self);
    /* Reads the answers to so many of those. */
    void (*hear)(peer *self, size_t count);
    /* The first bytes of a message of BOAST_SIZE. The last BOAST_TAIL of them are of its body. */
    td_string (*boast)(peer *self);
} door;

/* The door for metrics takes one request on each connection, soon, and has no `boast`. */
enum { LOCAL, REMOTE, GRPC, SIDE, METRICS, DOOR_COUNT };

/* After doors_setup. `owner` keeps a TensorFlow session open for the peers. */
void lay_bait(grpc_client *owner);

/* A peer must not move once it is open. */
void peer_open(peer *self, int door_number);
void peer_close(peer *self);
/* For bytes that there must be room for. */
void peer_send(peer *self, td_string bytes);

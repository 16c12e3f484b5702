/* What the clients of the chaos test do. Every value that they store is a pattern, so whoever reads
 * one can tell whether it is whole. */
#pragma once

#include "tests/integration/tensors.h"

enum { KEPT_VIEWS = 12, VARIABLES = 2 };

typedef struct kept_view {
    td_view view;
    int32_t seed;
} kept_view;

/* What a client has checked. */
typedef struct tally {
    long tensors, bundles, variables, rows, elements;
    long kept_views; /* each of them again, as it was let go */
} tally;

typedef struct client {
    td_session *session;
    unsigned random;
    tally checked;

    /* Private. */
    increment adder;
    td_output *bumps[VARIABLES], *assignments[VARIABLES], *values[VARIABLES];
    td_shared *busy_queue, *empty_queue, *full_queue, *table;
    kept_view views[KEPT_VIEWS];
    uint64_t latest_version;
    char fault[64];
} client;

typedef struct activity {
    const char *name;
    /* Fails with DataLoss if it reads a value that is torn, or has changed. */
    td_status (*round)(client *self);
    bool never_returns;
} activity;

enum { ACTIVITY_COUNT = 14 };
extern const activity activities[ACTIVITY_COUNT];

TD_CHECKED td_status client_connect(client *self, const char *address);
/* Why its last call failed. */
const char *client_complaint(const client *self);
/* Checks the views that it still has. */
TD_CHECKED td_status client_finish(client *self);

/* Gives a value to everything that the activities read. */
TD_CHECKED td_status client_furnish(client *self);
/* Deletes all that they name. */
TD_CHECKED td_status client_clear(td_session *cleaner);

/* One of the activities: it reads and checks one of each thing, and keeps some views for later. */
TD_CHECKED td_status client_read(client *self);

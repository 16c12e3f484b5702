/* An endless, fixed series of changes to every kind of thing that a snapshot holds. Each change is
 * atomic, so whatever befalls a daemon, what it has must be the state after some number of them. */
#pragma once

#include "tests/integration/daemon.h"

/* One round of the series. */
typedef enum change {
    REPLACE_NAME,
    TOGGLE_NAME, /* makes it in one round, and deletes it in the next */
    PUBLISH,
    ADD_TO_VARIABLE, /* one run makes this change and the next */
    ASSIGN_VARIABLE,
    ENQUEUE,
    DEQUEUE, /* what the round before put in */
    FILL_TABLE,
    ACCUMULATE,
    ACCUMULATE_ROWS,
    INSERT_IN_BARRIER,
    CHANGES_PER_ROUND,
} change;

typedef struct history {
    const char *container; /* of its names */
    int64_t count;         /* of int32 in each tensor */
    long made;             /* changes that the daemon has acknowledged */
} history;

static inline change history_next(const history *story) {
    return story->made % CHANGES_PER_ROUND;
}

/* Makes the next change, or both of a run's. It asserts nothing, and itself allocates nothing. */
td_status history_advance(history *story, td_session *writer);
td_status history_advance_to(history *story, td_session *writer, long made);

/* The most that the next advance may have brought `made` to, if its reply was lost. */
long history_reach(const history *story);

/* Reads everything through `reader`, which must find the state after `least` to `most` changes, and
 * sets `made` to how many. */
void history_locate(history *story, td_session *reader, long least, long most);

/* Deletes everything, and goes back to the start. */
void history_erase(history *story, td_session *writer);

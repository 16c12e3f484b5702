/* Records the runs of other sessions, as they happen, in the native protocol's Trace. Any thread.
 */
#pragma once

#include "daemon/graph/execution.h"
#include "handles/journal.h"
#include "proto/tensord.pb-c.h"

enum { TD_MAX_RECORDINGS = 4 };

typedef struct td_recorder {
    atomic_int count; /* of `recordings` */
    pthread_mutex_t mutex;
    td_list recordings;
} td_recorder;

void td_recorder_init(td_recorder *recorder);

/* Until it has stopped, the recorder's lock guards it and its scratch. */
typedef struct td_recording {
    Td__Trace trace;
    td_scratch scratch;

    /* Private. */
    td_list link;
    uint64_t session;
    td_wakeup on_full;
    size_t size; /* encoded, from above */
    td_map sessions;
} td_recording;

/* Records one session or, with 0, all. A recording that fills up stops itself, and calls `on_full`.
 * On success the caller must stop it, and end its scratch. */
TD_CHECKED td_status td_recording_start(td_recorder *recorder, td_recording *recording,
                                        uint64_t session, td_wakeup on_full);
bool td_recording_is_full(td_recorder *recorder, const td_recording *recording);
/* Any number of times. */
void td_recording_stop(td_recorder *recorder, td_recording *recording);

/* Stands in as an execution's observer, for one stretch of its work. */
typedef struct td_tap {
    td_observer observer; /* first, so that it can find the rest */
    td_recorder *recorder;
    td_execution *execution;
    td_observer *displaced;
    const td_actor *actor;
    uint64_t run;
} td_tap;

/* False, with nothing to detach, if no recording wants the session. */
bool td_tap_attach(td_tap *tap, td_recorder *recorder, td_execution *execution,
                   const td_actor *actor, uint64_t run);
void td_tap_detach(td_tap *tap);

/* Records a whole run, which ends now. */
void td_recorder_end_run(td_recorder *recorder, const td_actor *actor, uint64_t run, int64_t start);

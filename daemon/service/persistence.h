/* When snapshots are taken: on request, at an interval, and when the daemon stops. They have a
 * thread of their own. With no --state-dir, it does nothing. */
#pragma once

#include "daemon/config.h"
#include "daemon/service/janitor.h"
#include "handles/snapshot/gate.h"
#include "handles/snapshot/snapshot.h"

typedef struct td_service td_service;

typedef struct td_snapshot_stats {
    td_snapshot_report latest; /* of the last that succeeded, or of the restore */
    int64_t duration;
    int64_t confirmed; /* when the disk was last known to hold everything; nanoseconds since 1970 */
    uint64_t failures;
} td_snapshot_stats;

/* Zeroed is off. */
typedef struct td_persistence {
    td_snapshots *snapshots;
    const char *path;
    int64_t interval;
    td_gate gate;
    td_quota no_limit;
    td_memory staging;
    td_janitor saver;

    pthread_mutex_t mutex; /* guards the rest */
    int64_t due;
    uint64_t begun, ended; /* counts of attempts */
    bool is_stopping;
    td_error outcome; /* of the last attempt */
    td_list watchers;
    td_snapshot_stats stats;
} td_persistence;

/* Restores the last snapshot, so it comes before any door opens. */
TD_CHECKED td_status td_persistence_start(td_service *service, const td_config *config);
/* On the loop thread, once the loop has stopped and before sessions are ended. It lets runs finish
 * the changes that they have begun, admits no more, and saves. */
void td_persistence_prepare_to_stop(td_service *service);
/* Once no call is left: saves what came in since, and lets go of the directory. */
TD_CHECKED td_status td_persistence_stop(td_service *service);

/* Any thread. */
td_snapshot_stats td_persistence_stats(td_persistence *persistence);

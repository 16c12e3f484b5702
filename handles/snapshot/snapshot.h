/* Saves all that is named and shared to a directory, and brings it back. docs/persistence.md says
 * what is promised, and gives the format. One thread at a time, which may block for long. */
#pragma once

#include "handles/queue.h"
#include "handles/store.h"

typedef struct td_gate td_gate;
typedef struct td_snapshots td_snapshots;

/* What snapshots need of the daemon. */
typedef struct td_snapshot_site {
    td_store *store;
    td_memory *host; /* takes the tensors of a device that is gone */
    /* Of the host, and outside the limit: a daemon whose memory is full must be able to save. It
     * holds one tensor of a GPU, or one batch of a table, at a time. */
    td_memory *staging;
    /* `name` is like "GPU:0". NULL if there is no such device. */
    td_memory *(*find_memory)(void *context, const char *name);
    void *context;
    /* Sets the `order` and the `title`. Fails if no op could have made such a queue. */
    td_status (*complete_queue_rules)(const char *title, const td_component *components, int count,
                                      td_queue_rules *rules);
} td_snapshot_site;

/* Of the snapshot that is on the disk. */
typedef struct td_snapshot_report {
    uint64_t number;
    int64_t time; /* nanoseconds since 1970 */
    uint64_t objects, bytes;

    /* Of the call that made the report. */
    uint64_t bytes_written;
    int64_t pause;          /* nanoseconds for which the gate was sealed */
    uint64_t moved_tensors; /* that a restore put on the host, for want of their device */
    size_t raised_limit;    /* of the host's memory, if a restore had to raise it; or 0 */
} td_snapshot_report;

/* Locks the directory, and restores what it holds into the store, which has no names yet. If that
 * fails, no file has been changed, and the store may hold a part. It may change the limit of the
 * host's memory, so no other thread may be using that. */
TD_CHECKED td_status td_snapshots_open(const char *path, const td_snapshot_site *site,
                                       td_snapshots **out_snapshots,
                                       td_snapshot_report *out_report);
/* Accepts NULL. */
void td_snapshots_close(td_snapshots *snapshots);

/* Writes nothing if nothing has changed. A failure leaves the last snapshot as it was. `gate` is
 * sealed for a moment; it is NULL if no run can change anything. */
TD_CHECKED td_status td_snapshots_save(td_snapshots *snapshots, td_gate *gate,
                                       td_snapshot_report *out_report);

/* Whether snapshots hold its kind. Any thread. */
bool td_snapshot_holds(const td_resource *resource);

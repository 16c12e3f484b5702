/* Saving a daemon's state. docs/persistence.md says what a snapshot holds. */
#ifndef TENSORD_SNAPSHOT_H
#define TENSORD_SNAPSHOT_H

#include <stdint.h>
#include <tensord/session.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct td_snapshot_info {
    uint64_t number; /* it stays the same if nothing had changed */
    uint64_t object_count;
    uint64_t bytes; /* of all its files */
    uint64_t bytes_written;
} td_snapshot_info;

typedef td_status td_snapshot_visitor(void *context, const td_snapshot_info *snapshot);

/* Returns once every change that was made before the call is on the disk, and then calls `visit`,
 * unless that is NULL. Fails with FailedPrecondition if the daemon has no --state-dir, and with
 * ResourceExhausted if the disk is full. */
TD_API TD_CHECKED td_status td_save_snapshot(td_session *session, td_snapshot_visitor *visit,
                                             void *context);

#ifdef __cplusplus
}
#endif

#endif

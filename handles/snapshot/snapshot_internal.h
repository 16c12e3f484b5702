/* What save.c and restore.c share. */
#pragma once

#include "handles/snapshot/ledger.h"

struct td_snapshots {
    td_snapshot_site site;
    td_folder folder;
    td_ledger ledger;
    td_snapshot_report latest;
    uint64_t manifest_size;
    size_t memory_limit;   /* of the host, as it was set */
    td_digest fingerprint; /* of the stamps of all that the latest holds; zero if unknown */
    int64_t clock_offset;  /* from td_now to the time since 1970 */
};

/* Follows the system's clock if it has been set, and ignores the jitter of reading two clocks. */
void td_snapshots_set_clock(td_snapshots *snapshots);

/* Ends a snapshot that was written or read: see td_folder_settle. */
void td_snapshots_settle(td_snapshots *snapshots, bool is_current);

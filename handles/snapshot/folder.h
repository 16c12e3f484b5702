/* The state directory: its lock, its manifest, and the data files that a manifest refers to.
 *
 * A data file is named by its digest, so one that a manifest refers to is never written again.
 * One thread at a time. */
#pragma once

#include "handles/memory.h"
#include "handles/snapshot/format.h"
#include "proto/base/map.h"

#define TD_MANIFEST "manifest"

typedef struct td_data_file {
    td_map_entry by_digest;
    td_digest digest;
    uint64_t size;
    td_digest witness; /* set by whoever writes or reads its bytes */
    bool is_kept;      /* a manifest that may be on the disk refers to it, so it is synced */
    bool is_used;      /* by the snapshot that is being written or read */
} td_data_file;

/* Zeroed is empty. */
typedef struct td_file_list {
    td_data_file **items;
    size_t count, capacity;
} td_file_list;

typedef struct td_folder {
    int root, data; /* descriptors, or -1 */
    td_map files;
    uint64_t bytes_written; /* the caller may reset it */
    unsigned last_draft;
    uint8_t secret[XXH3_SECRET_DEFAULT_SIZE]; /* random, and never stored */
} td_folder;

/* A file that is being written, under a name that no manifest refers to. Zeroed is none. */
typedef struct td_draft_file {
    char path[48];
    int descriptor;
} td_draft_file;

/* Makes the directory if need be, and locks it. Close it after a failure too. */
TD_CHECKED td_status td_folder_open(td_folder *folder, const char *path);
void td_folder_close(td_folder *folder);

typedef struct td_data_path {
    char text[sizeof "data/" + 2 * sizeof(td_digest)];
} td_data_path;

td_data_path td_data_path_of(const td_digest *digest);

/* Anyone can build bytes that have a given digest. So two blobs are taken as equal only by this
 * second hash, which no client can predict. It means nothing to the next daemon. */
td_digest td_folder_witness(const td_folder *folder, const void *bytes, size_t size);
void td_folder_begin_witness(const td_folder *folder, XXH3_state_t *state);

/* Turns a blob's digest into its file's name, which differs if other bytes have that digest.
 * Returns whether the file is there already. */
bool td_folder_choose_name(const td_folder *folder, const td_digest *witness, uint64_t size,
                           td_digest *digest);

td_data_file *td_folder_find(const td_folder *folder, const td_digest *digest);
/* Notes that the snapshot in hand refers to a file that is on the disk, and adds it to `list`. */
TD_CHECKED td_status td_folder_use(td_folder *folder, const td_digest *digest, uint64_t size,
                                   td_file_list *list);

/* ---- Reading: a file that is absent, or of another size, is DataLoss ---- */

/* NotFound if the directory has never held a snapshot. */
TD_CHECKED td_status td_folder_measure_manifest(const td_folder *folder, uint64_t *out_size);
TD_CHECKED td_status td_folder_check_size(const td_folder *folder, const char *path, uint64_t size);
TD_CHECKED td_status td_folder_read(const td_folder *folder, const char *path, void *out_bytes,
                                    uint64_t size);

/* ---- Writing ---- */

/* Makes the file at the first call. */
TD_CHECKED td_status td_folder_write(td_folder *folder, td_draft_file *draft, const void *bytes,
                                     size_t size);
/* Does nothing to a draft that has become a data file or the manifest. */
void td_folder_discard(td_folder *folder, td_draft_file *draft);
TD_CHECKED td_status td_folder_make_data_file(td_folder *folder, td_draft_file *draft,
                                              const td_digest *digest);
/* Syncs the new data files, and then makes the draft the manifest, in one step. */
TD_CHECKED td_status td_folder_switch(td_folder *folder, td_draft_file *draft);
/* Makes sure that a power cut cannot bring back an earlier manifest. */
TD_CHECKED td_status td_folder_sync(const td_folder *folder);

/* Ends a snapshot, and deletes the files that no manifest can refer to. `is_current` says that the
 * manifest on the disk is surely the one in hand. */
void td_folder_settle(td_folder *folder, bool is_current);
/* Forgets the data files that someone has removed or cut short. Returns whether there were any. */
bool td_folder_forget_missing(td_folder *folder);

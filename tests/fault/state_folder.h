/* A temporary folder for a daemon's snapshots and checkpoints. */
#pragma once

#include <stdint.h>

typedef struct state_paths {
    char top[32];
    char snapshots[48], files[48];
} state_paths;

extern state_paths state_folder;

/* For a daemon that uses it, saves only when it is asked to, and logs little. */
#define STATE_FLAGS                                                                                \
    "--state-dir", state_folder.snapshots, "--snapshot-interval", "0", "--files-root",             \
        state_folder.files, "--threads", "2", "--log-level", "warning"

void state_create(void);
void state_remove(void);

/* Of all the files under a folder. */
uint64_t folder_bytes(const char *path);

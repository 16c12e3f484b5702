/* Runs a kernel's threads. One grid runs at a time, without the lock.
 *
 * Blocks run one by one. Within one, a warp goes as far as it can before the next starts, and so
 * does a lane within its warp. All three orders keep changing, so that a missing barrier shows. */
#pragma once

#include "tests/cuda/standin/host/runtime.h"

typedef struct standin_grid {
    const standin_kernel *kernel;
    char *shared_start, *shared_end; /* all the __shared__ variables of its module */
    size_t blocks;
} standin_grid;

void standin_run_grid(const standin_grid *grid, const void *arguments);

/* A name for the work that is running, for messages. */
const char *standin_running_kernel(void);

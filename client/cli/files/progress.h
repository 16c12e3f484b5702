/* A progress bar on standard error. A zeroed one counts, and draws nothing. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef struct progress {
    bool is_shown;
    uint64_t done, total; /* bytes */
    double started, next_drawing;
} progress;

/* It is shown only if standard error is a terminal. */
void progress_start(progress *out_bar);
/* Only the first call counts, so that a whole can speak before its parts. */
void progress_expect(progress *bar, uint64_t total);
void progress_advance(progress *bar, uint64_t bytes);
/* Erases it. */
void progress_finish(progress *bar);

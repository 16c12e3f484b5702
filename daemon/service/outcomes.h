/* How the calls of both protocols have ended, since the daemon started. Any thread. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <tensord/status.h>

enum { TD_STATUS_COUNT = TD_UNAUTHENTICATED + 1, TD_LATENCY_BUCKETS = 16 };

/* The longest time in each bucket, in nanoseconds. The last is TD_NEVER. */
extern const int64_t td_latency_bounds[TD_LATENCY_BUCKETS];

typedef struct td_outcomes {
    _Atomic uint64_t failures[TD_STATUS_COUNT];
    _Atomic uint64_t runs[TD_LATENCY_BUCKETS]; /* each run is in one */
    _Atomic uint64_t run_microseconds;
} td_outcomes;

/* A failure is also logged, with this thread's error message. */
void td_outcomes_note(td_outcomes *outcomes, td_status status, bool is_run, int64_t began);

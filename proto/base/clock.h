/* The monotonic clock, in nanoseconds. Any thread. */
#pragma once

#include <stdint.h>
#include <time.h>

#define TD_MICROSECOND INT64_C(1000)
#define TD_MILLISECOND INT64_C(1000000)
#define TD_SECOND INT64_C(1000000000)
#define TD_NEVER INT64_MAX

static inline int64_t td_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * TD_SECOND + now.tv_nsec;
}

/* As on the wire, a duration of 0 means never; so does one too long to hold. */
static inline int64_t td_deadline_from(int64_t start, uint64_t duration) {
    return duration == 0 || duration > TD_NEVER / 2 ? TD_NEVER : start + (int64_t)duration;
}

static inline int64_t td_deadline_after(uint64_t duration) {
    return duration ? td_deadline_from(td_now(), duration) : TD_NEVER;
}

static inline struct timespec td_timespec(int64_t time) {
    return (struct timespec){.tv_sec = time / TD_SECOND, .tv_nsec = time % TD_SECOND};
}

/* The system's clock, which can be set, for times that leave the process. Any thread. */
#pragma once

#include "proto/base/clock.h"

/* Nanoseconds since 1970. */
static inline int64_t td_wall_clock(void) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return now.tv_sec * TD_SECOND + now.tv_nsec;
}

/* For a host or a store that has no janitor. */
#pragma once

#include "handles/host_pool.h"

static inline void ignore_wakeup(void *context) {
    (void)context;
}

#define NO_WAKEUP ((td_wakeup){ignore_wakeup})

/* The daemon's counters: one table, for the Stats call and for --metrics. Any thread. */
#pragma once

#include "daemon/service/service.h"

enum { TD_MAX_COUNTERS = 64 };

typedef struct td_counter {
    const char *name;
    uint64_t value;
    const char *metric; /* after "tensord_"; it ends with "_total" if the value only grows */
    const char *help;
    bool is_microseconds; /* which the metric gives as seconds */
} td_counter;

/* Returns how many there are. */
size_t td_counters_read(td_service *service, td_counter out_counters[TD_MAX_COUNTERS]);

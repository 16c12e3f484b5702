/* Stops the loop once the service has had no sessions, no pins and nothing named for a time.
 *
 * It looks whenever the loop is about to sleep, and never wakes it to look. Another thread that
 * ends one of those things therefore calls td_loop_wake. Loop thread. */
#pragma once

#include "daemon/service/service.h"

typedef struct td_idle_watch {
    td_service *service;
    int64_t limit;
    uv_prepare_t before_sleep;
    uv_timer_t countdown;
} td_idle_watch;

/* A `limit` of TD_NEVER watches nothing. */
void td_idle_watch_open(td_idle_watch *watch, td_service *service, int64_t limit);
/* The watch's storage must last as long as the loop. */
void td_idle_watch_close(td_idle_watch *watch);

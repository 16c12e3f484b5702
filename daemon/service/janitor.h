/* A thread for chores that are due at a time and may be slow. It sleeps while none is. */
#pragma once

#include "handles/host_pool.h"

#include <pthread.h>

/* Returns when it is next due, or TD_NEVER. */
typedef int64_t td_chore(void *context, int64_t now);

typedef struct td_janitor {
    td_chore *chore;
    void *context;
    pthread_t thread;

    pthread_mutex_t mutex;
    pthread_cond_t changed;
    bool is_running, is_woken;
} td_janitor;

/* It can be woken from now on, and until its storage ends. */
void td_janitor_init(td_janitor *janitor, td_chore *chore, void *context);
void td_janitor_wake(td_janitor *janitor);
td_wakeup td_janitor_wakeup(td_janitor *janitor);

TD_CHECKED td_status td_janitor_start(td_janitor *janitor);
/* Also if it never started. */
void td_janitor_stop(td_janitor *janitor);

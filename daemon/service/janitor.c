#include "daemon/service/janitor.h"

#include "proto/base/clock.h"
#include "proto/base/error.h"

#include <errno.h>

void td_janitor_init(td_janitor *janitor, td_chore *chore, void *context) {
    *janitor = (td_janitor){chore, context, .mutex = PTHREAD_MUTEX_INITIALIZER,
                            .changed = PTHREAD_COND_INITIALIZER};
}

void td_janitor_wake(td_janitor *janitor) {
    pthread_mutex_lock(&janitor->mutex);
    janitor->is_woken = true;
    pthread_cond_signal(&janitor->changed);
    pthread_mutex_unlock(&janitor->mutex);
}

static void wake(void *janitor) {
    td_janitor_wake(janitor);
}

td_wakeup td_janitor_wakeup(td_janitor *janitor) {
    return (td_wakeup){wake, janitor};
}

static void *work(void *context) {
    td_janitor *janitor = context;
    pthread_mutex_lock(&janitor->mutex);
    while (janitor->is_running) {
        janitor->is_woken = false;
        pthread_mutex_unlock(&janitor->mutex);
        struct timespec due = td_timespec(janitor->chore(janitor->context, td_now()));
        pthread_mutex_lock(&janitor->mutex);
        if (janitor->is_running && !janitor->is_woken) {
            pthread_cond_clockwait(&janitor->changed, &janitor->mutex, CLOCK_MONOTONIC, &due);
        }
    }
    pthread_mutex_unlock(&janitor->mutex);
    return NULL;
}

td_status td_janitor_start(td_janitor *janitor) {
    janitor->is_running = true;
    errno = pthread_create(&janitor->thread, NULL, work, janitor);
    if (errno) {
        janitor->is_running = false;
        return td_fail_errno(TD_RESOURCE_EXHAUSTED, "cannot start a thread");
    }
    return TD_OK;
}

void td_janitor_stop(td_janitor *janitor) {
    pthread_mutex_lock(&janitor->mutex);
    bool was_running = janitor->is_running;
    janitor->is_running = false;
    pthread_cond_signal(&janitor->changed);
    pthread_mutex_unlock(&janitor->mutex);
    if (was_running) {
        pthread_join(janitor->thread, NULL);
    }
}

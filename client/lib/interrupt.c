#include "client/lib/interrupt.h"

#include "proto/base/clock.h"
#include "proto/base/error.h"

#include <errno.h>

/* Too short for a person to notice, and long enough that a quick call never gets to a check. */
#define CHECK_INTERVAL (50 * TD_MILLISECOND)

static _Thread_local td_interrupt installed;
static _Thread_local int64_t next_check;

td_interrupt td_set_interrupt(td_interrupt interrupt) {
    td_interrupt previous = installed;
    installed = interrupt;
    return previous;
}

int64_t td_interrupt_deadline(int64_t deadline) {
    int64_t due = installed.check ? td_now() + CHECK_INTERVAL : TD_NEVER;
    return due < deadline ? due : deadline;
}

td_status td_interrupt_poll(void) {
    if (!installed.check || td_now() < next_check) {
        return TD_OK;
    }
    next_check = td_now() + CHECK_INTERVAL;
    return installed.check(installed.context) ? td_fail(TD_CANCELLED, "the call was interrupted")
                                              : TD_OK;
}

static int lock_until_check(pthread_mutex_t *mutex) {
    if (!installed.check) {
        return pthread_mutex_lock(mutex);
    }
    if (pthread_mutex_trylock(mutex) == 0) {
        return 0;
    }
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    struct timespec until = td_timespec(now.tv_sec * TD_SECOND + now.tv_nsec + CHECK_INTERVAL);
    return pthread_mutex_timedlock(mutex, &until);
}

td_status td_interrupt_lock(pthread_mutex_t *mutex) {
    int error;
    while ((error = lock_until_check(mutex)) == ETIMEDOUT) {
        TD_TRY(td_interrupt_poll());
    }
    return error ? td_fail(TD_FAILED_PRECONDITION,
                           "it is in use by the call that this thread has interrupted")
                 : TD_OK;
}

/* Ops that wait for a resource, in the order in which they came.
 *
 * A waiter holds no thread, and nothing is ever handed to it. It is only woken, when it is first
 * and the resource has changed; its op then runs again and helps itself. So a wait that is
 * cancelled, at whatever moment, has taken nothing. With the resource's lock, an op does this:
 *
 *     if (!td_line_is_first(line, waiter) || it cannot go on yet) {
 *         return td_line_wait(line, waiter);
 *     }
 *     do the work, and td_line_wake the lines that it may have helped
 *
 * The op's caller takes the waiter out of the line when the op ends, which wakes the next. Until
 * then it stays first, so it may unlock for long work, or return TD_DEFERRED, and keep its turn. */
#pragma once

#include "handles/host_pool.h"
#include "proto/base/error.h"
#include "proto/base/list.h"

#include <pthread.h>

typedef struct td_line {
    pthread_mutex_t *mutex; /* the resource's, which is never held for long */
    td_list waiters;
    atomic_size_t count;      /* may be read with no lock */
    struct td_line *yielding; /* holds back for this one, so is woken when a waiter leaves it */
    const int64_t *supply;    /* NULL, or what a waiter's `demand` is met from */
} td_line;

/* One execution of one op, through all its tries. It belongs to that op's thread. */
typedef struct td_waiter {
    td_wakeup wakeup;
    /* The op's own, and 0 at its first try. Others may read the first waiter's, with the lock. */
    int64_t progress, demand;

    /* Private. */
    td_line *line;
    td_list link;
    atomic_bool is_asleep;
} td_waiter;

void td_line_init(td_line *line, pthread_mutex_t *mutex);

/* These need the line's lock. */

/* NULL if no one waits. */
td_waiter *td_line_first(const td_line *line);
/* Also if the line is empty. */
bool td_line_is_first(const td_line *line, const td_waiter *waiter);
static inline bool td_line_has(const td_line *line, const td_waiter *waiter) {
    return waiter->line == line;
}
/* Puts the waiter at the end, unless it is in the line already. */
void td_line_join(td_line *line, td_waiter *waiter);
/* Joins, and returns TD_PARKED. */
TD_CHECKED td_status td_line_wait(td_line *line, td_waiter *waiter);
/* Has the first waiter, if there is one, try again. */
void td_line_wake(td_line *line);
/* Likewise every waiter, for an event that may end a wait out of turn. */
void td_line_wake_all(td_line *line);

/* These are for the op's caller, with no lock. */

/* Whether trying the op again would be of no use. */
static inline bool td_waiter_is_asleep(const td_waiter *waiter) {
    return waiter->is_asleep;
}

/* Whether it waits only for work that is under way, and not for anything that may never come. */
bool td_waiter_is_held_up(const td_waiter *waiter);

/* Leaves its line, if it is in one, and forgets its wakeup. Its op may go on later, from the end of
 * the line. The resource must still be alive. */
void td_waiter_leave(td_waiter *waiter);
/* Leaves, and is then as new. */
void td_waiter_reset(td_waiter *waiter);

/* Of all lines together. */
size_t td_waiter_count(void);

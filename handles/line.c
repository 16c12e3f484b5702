#include "handles/line.h"

#include <assert.h>

static atomic_size_t waiter_count;

void td_line_init(td_line *line, pthread_mutex_t *mutex) {
    *line = (td_line){mutex};
    td_list_init(&line->waiters);
}

td_waiter *td_line_first(const td_line *line) {
    return td_list_is_empty(&line->waiters) ? NULL
                                            : TD_CONTAINER(line->waiters.next, td_waiter, link);
}

bool td_line_is_first(const td_line *line, const td_waiter *waiter) {
    return td_list_is_empty(&line->waiters) || td_line_first(line) == waiter;
}

void td_line_join(td_line *line, td_waiter *waiter) {
    assert(!waiter->line || waiter->line == line);
    if (!waiter->line) {
        waiter->line = line;
        td_list_append(&line->waiters, &waiter->link);
        line->count++;
        waiter_count++;
    }
}

td_status td_line_wait(td_line *line, td_waiter *waiter) {
    td_line_join(line, waiter);
    waiter->is_asleep = true;
    return TD_PARKED;
}

static void wake(td_waiter *waiter) {
    if (waiter && atomic_exchange(&waiter->is_asleep, false)) {
        waiter->wakeup.call(waiter->wakeup.context);
    }
}

void td_line_wake(td_line *line) {
    wake(td_line_first(line));
}

void td_line_wake_all(td_line *line) {
    TD_LIST_EACH (link, &line->waiters) {
        wake(TD_CONTAINER(link, td_waiter, link));
    }
}

bool td_waiter_is_held_up(const td_waiter *waiter) {
    const td_line *line = waiter->line;
    if (!line) {
        return false;
    }
    pthread_mutex_lock(line->mutex);
    const td_waiter *first = td_line_first(line);
    bool can_move = !first->is_asleep || (line->supply && first->demand <= *line->supply);
    pthread_mutex_unlock(line->mutex);
    return can_move;
}

void td_waiter_leave(td_waiter *waiter) {
    td_line *line = waiter->line;
    if (line) {
        pthread_mutex_lock(line->mutex);
        td_list_remove(&waiter->link);
        line->count--;
        waiter_count--;
        td_line_wake(line);
        if (line->yielding) {
            td_line_wake(line->yielding);
        }
        pthread_mutex_unlock(line->mutex);
    }
    *waiter = (td_waiter){.progress = waiter->progress, .demand = waiter->demand};
}

void td_waiter_reset(td_waiter *waiter) {
    td_waiter_leave(waiter);
    waiter->progress = waiter->demand = 0;
}

size_t td_waiter_count(void) {
    return waiter_count;
}

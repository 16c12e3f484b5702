#include "daemon/net/ring_watch.h"

#include "proto/base/clock.h"

/* How long the sockets and timers wait for the rings, unless one pass takes longer. A look at them
 * takes a few percent of this. */
#define SLICE (20 * TD_MICROSECOND)
/* A ring that is quiet for this long is dropped, so that idle clients do not slow a busy one. */
#define LONGEST_QUIET (2 * TD_MILLISECOND)

static void end_spin(td_ring_watch *watch, bool was_answered) {
    if (watch->is_spinning) {
        watch->is_spinning = false;
        td_spinner_end(&watch->spinner, was_answered);
    }
}

/* Moves it to the back. Attending to one ring may drop any, so no pass keeps a place in the list.
 */
static td_watched_ring *next_ring(td_ring_watch *watch) {
    td_list *link = td_list_pop(&watch->rings);
    td_list_append(&watch->rings, link);
    return TD_CONTAINER(link, td_watched_ring, link);
}

static void retire(td_ring_watch *watch, td_watched_ring *ring) {
    if (!td_ring_watch_drop(watch, ring)) {
        ring->attend(ring, TD_RING_READY);
    }
}

/* False if no ring had news. */
static bool make_pass(td_ring_watch *watch) {
    bool had_news = false;
    for (size_t left = watch->count; left && watch->count; left--) {
        td_watched_ring *ring = next_ring(watch);
        td_ring_news news = td_ring_peek(&ring->reader);
        if (news != TD_RING_QUIET) {
            had_news = true;
            ring->attend(ring, news);
        } else if (watch->now - ring->last_active > LONGEST_QUIET) {
            retire(watch, ring);
        }
    }
    return had_news;
}

/* False if it is time to sleep. */
static bool wait_a_moment(td_ring_watch *watch) {
    watch->is_spinning = watch->is_spinning || td_spinner_begin(&watch->spinner);
    return watch->is_spinning && td_spinner_pause(&watch->spinner);
}

static void retire_all(td_ring_watch *watch) {
    end_spin(watch, false);
    for (size_t left = watch->count; left && watch->count; left--) {
        retire(watch, next_ring(watch));
    }
}

static void take_turn(uv_idle_t *turn) {
    td_ring_watch *watch = TD_CONTAINER(turn, td_ring_watch, turn);
    watch->now = td_now();
    for (int64_t end = watch->now + SLICE; watch->count && watch->now < end;) {
        if (make_pass(watch)) {
            watch->now = td_now();
        } else if (wait_a_moment(watch)) {
            watch->now = watch->spinner.now;
        } else {
            retire_all(watch);
            break;
        }
    }
    if (!watch->count) {
        end_spin(watch, false);
        uv_idle_stop(turn);
    } else if (watch->count > 1 && !watch->is_spinning) {
        /* Or the clients on other cores would keep those on this one from their replies. */
        td_spinner_give_way(&watch->spinner, watch->now);
    }
}

void td_ring_watch_open(td_ring_watch *watch, uv_loop_t *loop) {
    *watch = (td_ring_watch){0};
    td_list_init(&watch->rings);
    uv_idle_init(loop, &watch->turn);
}

void td_ring_watch_close(td_ring_watch *watch) {
    uv_close((uv_handle_t *)&watch->turn, NULL);
}

void td_ring_watch_add(td_ring_watch *watch, td_watched_ring *ring) {
    end_spin(watch, true);
    if (!ring->is_watched) {
        ring->is_watched = true;
        td_list_append(&watch->rings, &ring->link);
        watch->count++;
        watch->now = td_now();
        uv_idle_start(&watch->turn, take_turn);
    }
    ring->last_active = watch->now;
    td_ring_open(&ring->reader);
}

void td_ring_watch_expect(td_ring_watch *watch, const td_watched_ring *ring, int64_t delay) {
    if (ring->is_watched) {
        td_spinner_expect(&watch->spinner, delay);
    }
}

bool td_ring_watch_drop(td_ring_watch *watch, td_watched_ring *ring) {
    if (ring->is_watched) {
        ring->is_watched = false;
        td_list_remove(&ring->link);
        watch->count--;
    }
    return td_ring_close(&ring->reader);
}

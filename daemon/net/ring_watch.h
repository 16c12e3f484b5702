/* The loop's watch over the rings of clients that have just been active. While it has any, the
 * loop does not sleep: it gives each ring a turn, and then its sockets and timers theirs. When none
 * has had work for a moment it closes them all, and their clients go back to their sockets.
 * Loop thread. */
#pragma once

#include "proto/base/list.h"
#include "proto/ring.h"
#include "proto/spinner.h"

#include <uv.h>

typedef struct td_watched_ring {
    td_ring_reader reader;
    /* It has news, or has been closed with bytes left in it. Must read it or drop it. */
    void (*attend)(struct td_watched_ring *ring, td_ring_news news);

    /* Private. */
    td_list link;
    bool is_watched;
    int64_t last_active;
} td_watched_ring;

typedef struct td_ring_watch {
    uv_idle_t turn;
    td_list rings;
    size_t count;
    int64_t now; /* roughly */
    td_spinner spinner;
    bool is_spinning;
} td_ring_watch;

void td_ring_watch_open(td_ring_watch *watch, uv_loop_t *loop);
void td_ring_watch_close(td_ring_watch *watch);

/* Whenever bytes have come from the ring's client, by either way. Opens the ring. */
void td_ring_watch_add(td_ring_watch *watch, td_watched_ring *ring);
/* The ring's next bytes will come after about this long. */
void td_ring_watch_expect(td_ring_watch *watch, const td_watched_ring *ring, int64_t delay);
/* Closes the ring, if it is watched or not. False if bytes are left in it. */
bool td_ring_watch_drop(td_ring_watch *watch, td_watched_ring *ring);

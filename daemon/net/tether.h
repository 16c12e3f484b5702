/* The daemon's end of a remote session's link. To a connection it is a socket that outlasts the
 * network's failures, until the peer has been silent for the grace period. Loop thread, unless a
 * function says otherwise. */
#pragma once

#include "daemon/net/remote_door.h"

/* One that waits for its peer holds no descriptor, so nothing else would bound their number. */
enum { TD_MAX_TETHERS = 4096, TD_MAX_READ_ONLY_TETHERS = TD_MAX_TETHERS / 2 };

typedef struct td_tether td_tether;

typedef struct td_tethers {
    td_loop *loop;
    uint64_t daemon_id;
    int64_t grace;
    td_list all;
    size_t count, read_only_count;
    int64_t closing_time; /* TD_NEVER while the daemon runs */
} td_tethers;

void td_tethers_init(td_tethers *tethers, td_loop *loop, uint64_t daemon_id, int64_t grace);
/* Once all are released. They get a moment to tell their peers, while the loop is drained. */
void td_tethers_close(td_tethers *tethers);

/* Each of these answers a knock, as a td_arrival_function does. */
TD_CHECKED td_status td_tethers_resume(td_tethers *tethers, const td_arrival *arrival);
TD_CHECKED td_status td_tether_open(td_tethers *tethers, const td_arrival *arrival,
                                    td_tether **out_tether);

/* Has `on_change` called whenever sending or receiving might get further. */
void td_tether_watch(td_tether *tether, void (*on_change)(void *context), void *context);
/* It lingers until the peer has all that was sent, or the grace period ends. */
void td_tether_release(td_tether *tether);

/* As send(2) and recv(2), without blocking. Any thread may send. */
ssize_t td_tether_send(td_tether *tether, struct iovec bytes);
ssize_t td_tether_receive(td_tether *tether, struct iovec space);

/* Whether the peer has gone for good. An outage is not that. */
bool td_tether_is_lost(const td_tether *tether);

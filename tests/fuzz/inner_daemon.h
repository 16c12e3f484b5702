/* A daemon inside a fuzz target, with no doors, no files and no peers.
 *
 * All that its threads would do is done on the caller's, when the caller says. So an input decides
 * the order of the loop's and the workers' steps, and does the same each time that it is run. */
#pragma once

#include "daemon/service/service.h"

/* After a declaration: the daemon's calls of `name` come here. See --wrap in meson.build. */
#define IN_PLACE_OF(name) __asm__("__wrap_" #name)
#define THE_REAL(name) __asm__("__real_" #name)

/* How far the daemon gets before the clients' next step. */
typedef enum inner_pace {
    PACE_SETTLE, /* until nothing more happens */
    PACE_STILL,
    PACE_LOOP,        /* one turn of the loop */
    PACE_OLDEST_TASK, /* that, and one of the workers' tasks */
    PACE_NEWEST_TASK,
    PACE_COUNT,
} inner_pace;

/* `exchange` lets the clients send and receive, and returns whether a byte moved. */
td_service *inner_daemon_start(bool (*exchange)(void));

/* Before each input. Its sessions are numbered from 1. */
void inner_daemon_begin(void);

/* Takes any number, modulo PACE_COUNT. */
void inner_daemon_advance(unsigned pace);
/* Does the chores that will be due by then. */
void inner_daemon_skip(uint32_t seconds);
/* The loop's next looks at its outboxes find them congested, one for each bit that is set, lowest
 * first. So they would if a worker were sending a large reply, which a quick peer took whole. */
void inner_daemon_flicker(uint32_t looks);

/* Once every client has hung up: deletes what has a name, and requires that no session, handle,
 * byte or descriptor is left. */
void inner_daemon_require_empty(void);

/* Neither end blocks. */
void inner_socket_pair(int type, int *out_ours, int *out_theirs);

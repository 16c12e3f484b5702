/* The event loop. Its thread does all socket reading, and must never do long work. */
#pragma once

#include "daemon/net/ring_watch.h"
#include "kernels/cpu/pool.h"

#include <pthread.h>
#include <uv.h>

/* How long one client's pipelined requests may keep the others waiting. */
#define TD_TURN (250 * TD_MICROSECOND)

typedef struct td_loop {
    uv_loop_t uv;
    uv_signal_t signals[2];
    uv_async_t doorbell;
    td_ring_watch rings;

    pthread_mutex_t mutex;
    td_list mailbox;
    size_t holds;
} td_loop;

TD_CHECKED td_status td_loop_init(td_loop *loop);
void td_loop_deinit(td_loop *loop);

/* Runs until SIGTERM, SIGINT or uv_stop. */
void td_loop_run(td_loop *loop);
/* Runs until nothing holds the loop. */
void td_loop_drain(td_loop *loop);

TD_CHECKED td_status td_loop_init_poll(td_loop *loop, uv_poll_t *poll, int socket);

/* Any thread may call these. Whatever may still post a task holds the loop. */
void td_loop_post(td_loop *loop, td_task *task);
void td_loop_hold(td_loop *loop);
void td_loop_let_go(td_loop *loop);
/* Makes the loop take a turn. Any thread, until td_loop_deinit. */
void td_loop_wake(td_loop *loop);

/* A call on the loop thread at, or just after, a time. These are for that thread alone. */
typedef struct td_alarm td_alarm;

TD_CHECKED td_status td_alarm_create(td_loop *loop, int64_t time, void (*ring)(void *context),
                                     void *context, td_alarm **out_alarm);
/* Before or after it rings. Accepts NULL. */
void td_alarm_destroy(td_alarm *alarm);

#include "daemon/net/loop.h"

#include "proto/base/error.h"

#include <signal.h>
#include <stdlib.h>

/* Takes only what has come so far: a task that posts itself again lets the sockets go first. */
static void deliver_mail(uv_async_t *doorbell) {
    td_loop *loop = TD_CONTAINER(doorbell, td_loop, doorbell);
    td_list tasks;
    pthread_mutex_lock(&loop->mutex);
    td_list_append(&loop->mailbox, &tasks);
    td_list_remove(&loop->mailbox);
    pthread_mutex_unlock(&loop->mutex);
    for (td_list *link; (link = td_list_pop(&tasks));) {
        td_task *task = TD_CONTAINER(link, td_task, link);
        task->run(task);
    }
}

static void stop(uv_signal_t *handle, int signal_number) {
    (void)signal_number;
    uv_stop(handle->loop);
}

td_status td_loop_init(td_loop *loop) {
    static const int stop_signals[] = {SIGTERM, SIGINT};
    *loop = (td_loop){.mutex = PTHREAD_MUTEX_INITIALIZER};
    td_list_init(&loop->mailbox);
    int error = uv_loop_init(&loop->uv);
    error = error ? error : uv_async_init(&loop->uv, &loop->doorbell, deliver_mail);
    for (size_t i = 0; i < TD_LENGTH(stop_signals); i++) {
        error = error ? error : uv_signal_init(&loop->uv, &loop->signals[i]);
        error = error ? error : uv_signal_start(&loop->signals[i], stop, stop_signals[i]);
    }
    if (error) {
        return td_fail(TD_INTERNAL, "cannot start the event loop: %s", uv_strerror(error));
    }
    td_ring_watch_open(&loop->rings, &loop->uv);
    return TD_OK;
}

void td_loop_deinit(td_loop *loop) {
    /* A second signal, now that nothing handles it, must not turn a clean exit into a death. */
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);

    td_ring_watch_close(&loop->rings);
    uv_close((uv_handle_t *)&loop->doorbell, NULL);
    for (size_t i = 0; i < TD_LENGTH(loop->signals); i++) {
        uv_close((uv_handle_t *)&loop->signals[i], NULL);
    }
    uv_run(&loop->uv, UV_RUN_NOWAIT);
    uv_loop_close(&loop->uv);
    pthread_mutex_destroy(&loop->mutex);
}

void td_loop_run(td_loop *loop) {
    uv_run(&loop->uv, UV_RUN_DEFAULT);
}

td_status td_loop_init_poll(td_loop *loop, uv_poll_t *poll, int socket) {
    int error = uv_poll_init(&loop->uv, poll, socket);
    return error ? td_fail(TD_RESOURCE_EXHAUSTED, "cannot watch a socket: %s", uv_strerror(error))
                 : TD_OK;
}

static bool is_held(td_loop *loop) {
    pthread_mutex_lock(&loop->mutex);
    bool held = loop->holds > 0;
    pthread_mutex_unlock(&loop->mutex);
    return held;
}

void td_loop_drain(td_loop *loop) {
    while (is_held(loop)) {
        uv_run(&loop->uv, UV_RUN_ONCE);
    }
}

void td_loop_post(td_loop *loop, td_task *task) {
    pthread_mutex_lock(&loop->mutex);
    td_list_append(&loop->mailbox, &task->link);
    uv_async_send(&loop->doorbell);
    pthread_mutex_unlock(&loop->mutex);
}

void td_loop_wake(td_loop *loop) {
    uv_async_send(&loop->doorbell);
}

void td_loop_hold(td_loop *loop) {
    pthread_mutex_lock(&loop->mutex);
    loop->holds++;
    pthread_mutex_unlock(&loop->mutex);
}

void td_loop_let_go(td_loop *loop) {
    pthread_mutex_lock(&loop->mutex);
    if (--loop->holds == 0) {
        uv_async_send(&loop->doorbell);
    }
    pthread_mutex_unlock(&loop->mutex);
}

struct td_alarm {
    uv_timer_t timer;
    void (*ring)(void *context);
};

static void ring_alarm(uv_timer_t *timer) {
    ((td_alarm *)timer)->ring(timer->data);
}

td_status td_alarm_create(td_loop *loop, int64_t time, void (*ring)(void *context), void *context,
                          td_alarm **out_alarm) {
    td_alarm *alarm = malloc(sizeof *alarm);
    if (!alarm) {
        return td_out_of_memory();
    }
    uv_timer_init(&loop->uv, &alarm->timer);
    alarm->timer.data = context;
    alarm->ring = ring;
    uv_update_time(&loop->uv);
    int64_t left = time - td_now();
    uv_timer_start(&alarm->timer, ring_alarm, left > 0 ? left / TD_MILLISECOND + 1 : 0, 0);
    *out_alarm = alarm;
    return TD_OK;
}

static void free_alarm(uv_handle_t *timer) {
    free(timer);
}

void td_alarm_destroy(td_alarm *alarm) {
    if (alarm) {
        uv_close((uv_handle_t *)&alarm->timer, free_alarm);
    }
}

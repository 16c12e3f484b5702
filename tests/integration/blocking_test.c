/* Calls that wait for a queue: their order, and what ends them. */
#include "tests/integration/child.h"
#include "tests/integration/require.h"
#include "tests/integration/tensors.h"

#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

enum { SMALL_STACK = 256 << 10 };

static td_shared *open_queue(td_session *owner, int64_t capacity) {
    td_shared *queue;
    require_ok(td_queue_open(
        owner, "queue", TD_QUEUE_OPTIONS(TD_COMPONENTS({TD_INT32}), .capacity = capacity), &queue));
    return queue;
}

static td_status put(td_shared *queue, int32_t number, double timeout) {
    return td_queue_put(queue, TD_INPUTS(td_input_scalar(TD_INT32, &number)), timeout);
}

static td_status take(td_shared *queue, double timeout, int32_t *out_number) {
    td_tensor *element;
    TD_TRY(td_queue_take(queue, timeout, 1, &element));
    td_status status = td_tensor_read(element, TD_INT32, 1, out_number);
    td_tensor_release(element);
    return status;
}

static void assert_takes(td_shared *queue, int32_t expected) {
    int32_t number;
    assert_ok(take(queue, 0, &number));
    ck_assert_int_eq(number, expected);
}

/* ---- Threads that wait ---- */

typedef struct waiter {
    pthread_t thread;
    td_shared *queue;
    int32_t number;
    td_status status;
    _Atomic pid_t id;
} waiter;

static void *take_one(void *context) {
    waiter *self = context;
    self->status = take(self->queue, 0, &self->number);
    return NULL;
}

static void *put_one(void *context) {
    waiter *self = context;
    self->id = gettid();
    self->status = put(self->queue, self->number, 0);
    return NULL;
}

/* Returns once it is in line. */
static void start_waiter(waiter *self, void *(*function)(void *)) {
    uint64_t before = stat_now("waiters");
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, IS_SANITIZED ? 4 * SMALL_STACK : SMALL_STACK);
    ck_assert_int_eq(pthread_create(&self->thread, &attributes, function, self), 0);
    pthread_attr_destroy(&attributes);
    await_stat("waiters", before + 1);
}

static td_status finish_waiter(const waiter *self) {
    pthread_join(self->thread, NULL);
    return self->status;
}

/* The file gives a count, which process_memory takes for kibibytes. */
static size_t daemon_threads(void) {
    return process_memory(the_daemon.pid, "Threads") >> 10;
}

START_TEST(a_thousand_takes_hold_no_thread_and_are_served_in_order) {
    static waiter waiters[1000];
    td_session *other = connect_again();
    td_shared *theirs = open_queue(other, 0), *ours = open_queue(session, 0);
    for (int i = 0; i < 1000; i++) {
        waiters[i].queue = theirs;
        start_waiter(&waiters[i], take_one);
    }
    ck_assert_uint_lt(daemon_threads(), stat_now("threads") + 16);
    await_process_state(the_daemon.pid, 'S');
    td_tensor *tensor = put_pattern(other, NULL, LARGE, 1);
    assert_pattern(tensor, LARGE, 1);
    td_tensor_release(tensor);

    for (int i = 0; i < 1000; i++) {
        assert_ok(put(ours, i, 0));
    }
    for (int i = 0; i < 1000; i++) {
        assert_ok(finish_waiter(&waiters[i]));
        ck_assert_int_eq(waiters[i].number, i);
    }
    td_shared_destroy(ours);
    td_shared_destroy(theirs);
    td_disconnect(other);
}

START_TEST(puts_that_wait_for_room_go_in_order) {
    waiter waiters[5];
    td_shared *queue = open_queue(session, 1);
    assert_ok(put(queue, -1, 0));
    for (int i = 0; i < 5; i++) {
        waiters[i] = (waiter){.queue = queue, i};
        start_waiter(&waiters[i], put_one);
    }
    assert_fails(put(queue, 99, 0.01), TD_DEADLINE_EXCEEDED, "");
    for (int i = -1; i < 5; i++) {
        assert_takes(queue, i);
    }
    for (int i = 0; i < 5; i++) {
        assert_ok(finish_waiter(&waiters[i]));
    }
    assert_fails(take(queue, 0.01, &(int32_t){0}), TD_DEADLINE_EXCEEDED, "");
    td_shared_destroy(queue);
}

START_TEST(a_killed_client_gives_up_its_place_and_what_it_had_gathered) {
    child process = child_fork();
    if (process.pid == 0) {
        td_tensor *batch;
        child_hear(&process);
        (void)!td_queue_take_many(open_queue(connect_again(), 2), 5, false, 0, 1, &batch);
        child_exit();
    }
    td_shared *queue = open_queue(session, 2);
    child_tell(&process);
    await_stat("waiters", 1);
    waiter behind = {.queue = queue};
    start_waiter(&behind, take_one);
    for (int i = 0; i < 4; i++) {
        assert_ok(put(queue, i, 0));
    }
    child_kill(&process);
    assert_ok(finish_waiter(&behind));
    ck_assert_int_eq(behind.number, 0);
    for (int i = 1; i < 4; i++) {
        assert_takes(queue, i);
    }
    td_shared_destroy(queue);
}

/* The daemon hears of the element before it hears of the death. */
START_TEST(a_client_that_is_dead_by_its_turn_takes_nothing) {
    child process = child_fork();
    if (process.pid == 0) {
        child_hear(&process);
        (void)!take(open_queue(connect_again(), 0), 0, &(int32_t){0});
        child_exit();
    }
    waiter putter = {.queue = open_queue(session, 0)};
    assert_ok(put(putter.queue, 0, 0)); /* so that the next needs no plan */
    assert_takes(putter.queue, 0);
    child_tell(&process);
    await_stat("waiters", 1);
    process_pause(the_daemon.pid);
    putter.number = 7;
    ck_assert_int_eq(pthread_create(&putter.thread, NULL, put_one, &putter), 0);
    while (!putter.id) {
        sched_yield();
    }
    await_process_state(putter.id, 'S');
    child_kill(&process);
    process_resume(the_daemon.pid);
    assert_ok(finish_waiter(&putter));
    await_stat("sessions", 1);
    int64_t size;
    assert_ok(td_shared_size(putter.queue, &size));
    ck_assert_int_eq(size, 1);
    td_shared_destroy(putter.queue);
}

START_TEST(a_closed_session_ends_its_waits) {
    td_session *other = connect_again();
    waiter first = {.queue = open_queue(other, 0)}, second = {.queue = open_queue(session, 0)};
    start_waiter(&first, take_one);
    start_waiter(&second, take_one);
    td_disconnect(other);
    ck_assert_int_eq(finish_waiter(&first), TD_UNAVAILABLE);
    await_stat("waiters", 1);
    assert_ok(put(second.queue, 3, 0));
    assert_ok(finish_waiter(&second));
    ck_assert_int_eq(second.number, 3);
    td_shared_destroy(first.queue);
    td_shared_destroy(second.queue);
}

START_TEST(deleting_a_long_queue_frees_it_and_ends_its_waits) {
    enum { LENGTH = 20000 };
    static const int32_t zeros[LENGTH];
    waiter stuck = {.queue = open_queue(session, LENGTH)};
    assert_ok(td_queue_put_many(stuck.queue,
                                TD_INPUTS(td_input_array(TD_INT32, TD_SHAPE(LENGTH), zeros)), 0));
    start_waiter(&stuck, put_one);
    ck_assert_uint_gt(stat_now("bytes_in_use"), sizeof zeros);
    assert_ok(td_delete(session, "queue"));
    ck_assert_int_ne(finish_waiter(&stuck), TD_OK);
    td_shared_destroy(stuck.queue);
    await_stat("bytes_in_use", 0);
}

START_TEST(the_daemon_stops_cleanly_while_clients_wait) {
    waiter stuck = {.queue = open_queue(session, 0)};
    start_waiter(&stuck, take_one);
    daemon_stop(&the_daemon);
    ck_assert_int_ne(finish_waiter(&stuck), TD_OK);
    td_shared_destroy(stuck.queue);
}

Suite *test_suite(void) {
    return SUITE_OF("blocking", daemon_setup, daemon_teardown,
                    a_thousand_takes_hold_no_thread_and_are_served_in_order,
                    puts_that_wait_for_room_go_in_order,
                    a_killed_client_gives_up_its_place_and_what_it_had_gathered,
                    a_client_that_is_dead_by_its_turn_takes_nothing,
                    a_closed_session_ends_its_waits,
                    deleting_a_long_queue_frees_it_and_ends_its_waits,
                    the_daemon_stops_cleanly_while_clients_wait);
}

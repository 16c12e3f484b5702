/* Many calls at once on one session, and how they end when it does. */
#include "tests/integration/child.h"
#include "tests/integration/tensors.h"

#include <pthread.h>

enum { THREADS = 8 };

/* Each thread gets its number. */
static void start_threads(pthread_t *threads, void *(*body)(void *)) {
    for (intptr_t i = 0; i < THREADS; i++) {
        ck_assert_int_eq(pthread_create(&threads[i], NULL, body, (void *)i), 0);
    }
}

static void join_threads(const pthread_t *threads) {
    for (int i = 0; i < THREADS; i++) {
        ck_assert_int_eq(pthread_join(threads[i], NULL), 0);
    }
}

static td_call *start_run(td_output *fetch, td_input value) {
    td_call *call;
    assert_ok(
        td_run_start(step.graph, TD_STEP(TD_FEEDS({step.x, value}), TD_FETCHES(fetch)), &call));
    return call;
}

static void assert_gives(td_call *call, size_t count, int32_t seed) {
    td_tensor *result;
    assert_ok(td_call_finish(call, &result));
    assert_pattern(result, count, seed);
    td_tensor_release(result);
}

static void *store_build_and_run(void *number) {
    const size_t counts[] = {1, SMALL, MEDIUM, 1, SMALL, MEDIUM, 5 * MEDIUM};
    for (int32_t round = 0; round < 100; round++) {
        int32_t seed = (int32_t)(intptr_t)number * 1000 + round;
        size_t count = counts[seed % 7];
        td_tensor *x = put_pattern(session, NULL, count, seed);
        td_output *sum = td_add(step.y, td_scalar(step.graph, TD_INT32, round));
        td_call *by_value = start_run(sum, td_input_tensor(x));
        td_call *by_handle = start_run(step.handle, td_input_tensor(x));
        td_tensor_release(x);
        assert_gives(by_handle, count, seed + 1);
        assert_gives(by_value, count, seed + 1 + round);
    }
    return NULL;
}

START_TEST(many_threads_share_a_session_and_a_graph) {
    pthread_t threads[THREADS];
    start_threads(threads, store_build_and_run);
    join_threads(threads);
    ck_assert(stat_now("handles") == 0 && stat_now("pins") == 0);
}
END_TEST

static void *wait_for_own_version(void *number) {
    td_bundle *bundle;
    assert_ok(td_wait_bundle(session, "model", (uintptr_t)number, 0, &bundle));
    ck_assert_uint_eq(td_bundle_version(bundle), (uintptr_t)number + 1);
    td_bundle_destroy(bundle);
    return NULL;
}

START_TEST(waiting_threads_hold_up_no_other_call) {
    pthread_t threads[THREADS];
    start_threads(threads, wait_for_own_version);
    await_stat("calls_under_way", THREADS);
    for (int32_t i = 0; i < THREADS; i++) {
        const td_member member = {"step", td_input_scalar(TD_INT32, &i)};
        assert_ok(td_publish(session, "model", 1, &member, NULL, NULL));
        ck_assert_int_eq(pthread_join(threads[i], NULL), 0);
    }
}
END_TEST

/* The replies are far more than the daemon will queue, so the sender must read them as it goes. */
START_TEST(thousands_of_runs_can_be_started_before_any_is_finished) {
    enum { RUNS = 3000, COUNT = 3000 };
    static td_call *calls[RUNS];
    int32_t elements[COUNT];
    for (int i = 0; i < RUNS; i++) {
        fill_pattern(elements, COUNT, i);
        calls[i] = start_run(step.y, td_input_array(TD_INT32, TD_SHAPE(COUNT), elements));
    }
    for (int i = RUNS - 1; i >= 0; i--) {
        assert_gives(calls[i], COUNT, i + 1);
    }
}
END_TEST

START_TEST(a_started_run_needs_none_of_its_feeds) {
    td_session *other = connect_again();
    td_tensor *own = put_pattern(session, NULL, LARGE, 1);
    td_tensor *foreign = put_pattern(other, NULL, LARGE, 2);
    td_draft *draft = draft_pattern(session, LARGE, 3);
    assert_gives(start_run(step.y, td_input_tensor(own)), LARGE, 2);
    process_pause(the_daemon.pid);
    td_call *calls[] = {start_run(step.y, td_input_tensor(own)),
                        start_run(step.y, td_input_tensor(foreign)),
                        start_run(step.y, td_input_draft(draft))};
    td_tensor_release(own);
    td_tensor_release(foreign);
    td_draft_destroy(draft);
    ck_assert(!td_call_wait(calls[0], TD_NO_WAIT) && !td_call_wait(calls[0], 0.01));
    process_resume(the_daemon.pid);
    ck_assert(td_call_wait(calls[0], TD_FOREVER) && td_call_wait(calls[0], TD_NO_WAIT));
    for (int i = 0; i < 3; i++) {
        assert_gives(calls[i], LARGE, i + 2);
    }
    await_stat("handles", 0);
    td_disconnect(other);
}
END_TEST

/* Starts a run that would take minutes. */
static td_call *start_long_run(void) {
    td_output *matrix =
        td_fill(td_ints(step.graph, TD_SHAPE(1024, 1024)), td_cast(step.x, TD_FLOAT32));
    td_output *product = matrix;
    for (int i = 0; i < 10000; i++) {
        product = td_matmul(product, matrix);
    }
    return start_run(td_get_session_handle_op(product), td_input_scalar(TD_INT32, &(int32_t){0}));
}

START_TEST(a_run_can_be_cancelled_and_a_finished_one_is_unaffected) {
    td_call *endless = start_long_run();
    ck_assert(!td_call_wait(endless, 0.01));
    td_call_cancel(endless);
    assert_fails(td_call_finish(endless, NULL), TD_CANCELLED, "");
    ck_assert_uint_eq(stat_now("handles"), 0);

    td_call *quick = start_run(step.y, td_input_scalar(TD_INT32, &(int32_t){4}));
    ck_assert(td_call_wait(quick, 60));
    td_call_cancel(quick);
    assert_gives(quick, 1, 5);
}
END_TEST

static void *wait_in_vain(void *unused) {
    (void)unused;
    td_bundle *bundle;
    assert_fails(td_wait_bundle(session, "never", 0, 0, &bundle), TD_UNAVAILABLE,
                 the_daemon.socket);
    return NULL;
}

START_TEST(every_call_fails_clearly_once_the_daemon_is_gone) {
    td_tensor *tensor = put_pattern(session, NULL, LARGE, 1);
    td_call *endless = start_long_run();
    pthread_t threads[THREADS];
    start_threads(threads, wait_in_vain);
    await_stat("calls_under_way", THREADS + 1);
    daemon_kill(&the_daemon);
    join_threads(threads);
    ck_assert(td_call_wait(endless, TD_NO_WAIT));
    assert_fails(td_call_finish(endless, NULL), TD_UNAVAILABLE, "lost the daemon");

    daemon_start(&the_daemon, NULL); /* the session must not slide over to it */
    td_view view;
    assert_fails(td_tensor_map(tensor, &view), TD_UNAVAILABLE, "lost the daemon");
    assert_fails(td_flush(session), TD_UNAVAILABLE, "lost the daemon");
    td_tensor_release(tensor);
}
END_TEST

START_TEST(a_write_to_a_dead_daemon_raises_no_signal) {
    td_tensor *tensor = put_pattern(session, NULL, LARGE, 1);
    td_view view = map_view(tensor);
    daemon_kill(&the_daemon);
    td_view_unmap(&view);
    td_tensor_release(tensor);
    assert_fails(td_flush(session), TD_UNAVAILABLE, "lost the daemon");
}
END_TEST

static void *finish_in_vain(void *call) {
    assert_fails(td_call_finish(call, NULL), TD_UNAVAILABLE, "disconnected");
    return NULL;
}

START_TEST(a_disconnect_ends_runs_and_leaves_objects_safe_to_use) {
    td_tensor *tensor = put_pattern(session, NULL, LARGE, 1);
    pthread_t thread;
    ck_assert_int_eq(pthread_create(&thread, NULL, finish_in_vain, start_long_run()), 0);
    td_disconnect(session);
    ck_assert_int_eq(pthread_join(thread, NULL), 0);
    session = connect_again();
    await_stat("calls_under_way", 0);
    await_stat("handles", 0);
    td_view view;
    assert_fails(td_tensor_map(tensor, &view), TD_UNAVAILABLE, "disconnected");
    assert_fails(td_run(step.graph, TD_STEP(TD_FETCHES(step.y)), NULL), TD_UNAVAILABLE,
                 "disconnected");
    td_tensor_release(tensor);
}
END_TEST

START_TEST(a_retained_session_outlives_its_disconnect) {
    td_session *retained = td_session_retain(connect_again());
    td_disconnect(retained);
    await_stat("sessions", 1);
    assert_fails(td_flush(retained), TD_UNAVAILABLE, "disconnected");
    td_session_release(retained);
}
END_TEST

START_TEST(sessions_have_the_same_id_only_with_the_same_daemon) {
    td_session *second = connect_again();
    ck_assert_uint_eq(td_daemon_id(second), td_daemon_id(session));
    daemon_restart(NULL);
    ck_assert_uint_ne(td_daemon_id(second), td_daemon_id(session));
    td_disconnect(second);
}
END_TEST

Suite *test_suite(void) {
    return SUITE_OF("calls", step_setup, step_teardown, many_threads_share_a_session_and_a_graph,
                    waiting_threads_hold_up_no_other_call,
                    thousands_of_runs_can_be_started_before_any_is_finished,
                    a_started_run_needs_none_of_its_feeds,
                    a_run_can_be_cancelled_and_a_finished_one_is_unaffected,
                    every_call_fails_clearly_once_the_daemon_is_gone,
                    a_write_to_a_dead_daemon_raises_no_signal,
                    a_disconnect_ends_runs_and_leaves_objects_safe_to_use,
                    a_retained_session_outlives_its_disconnect,
                    sessions_have_the_same_id_only_with_the_same_daemon);
}

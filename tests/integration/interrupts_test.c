/* An interrupt ends any wait, even for a stopped daemon, and leaves nothing behind. */
#include "tests/integration/tensors.h"

#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

/* Far more than a socket holds. */
enum { FLOOD_SIZE = 8 << 20 };

static bool always(void *context) {
    (void)context;
    return true;
}

#define assert_interrupted(call)                                                                   \
    do {                                                                                           \
        td_set_interrupt((td_interrupt){always});                                                  \
        assert_fails(call, TD_CANCELLED, "interrupted");                                           \
        td_set_interrupt((td_interrupt){0});                                                       \
    } while (0)

static void pause_daemon(void) {
    ck_assert_int_eq(kill(the_daemon.pid, SIGSTOP), 0);
    ck_assert_int_eq(waitpid(the_daemon.pid, NULL, WUNTRACED), the_daemon.pid);
}

static void resume_daemon(void) {
    ck_assert_int_eq(kill(the_daemon.pid, SIGCONT), 0);
}

static void await_nothing_held(void) {
    await_stat("calls_under_way", 0);
    await_stat("handles", 0);
    await_stat("pins", 0);
    await_stat("bytes_in_use", 0);
}

/* A string always goes through the socket. */
static td_status put_flood(const char *name) {
    char *bytes = malloc(FLOOD_SIZE);
    fill_pattern(bytes, FLOOD_SIZE / sizeof(int32_t), 7);
    td_status status = td_put(session, td_input_scalar(TD_STRING, &(td_string){bytes, FLOOD_SIZE}),
                              TD_PUT_OPTIONS(.name = name), NULL);
    free(bytes);
    return status;
}

static void assert_flood_arrived(const char *name) {
    td_tensor *tensor = hold(session, name);
    td_view view = map_view(tensor);
    const td_string *string = view.data;
    int32_t *elements = memcpy(malloc(FLOOD_SIZE), string->data, FLOOD_SIZE);
    ck_assert(string->size == FLOOD_SIZE && has_pattern(elements, FLOOD_SIZE / sizeof(int32_t), 7));
    free(elements);
    td_view_unmap(&view);
    td_tensor_release(tensor);
}

START_TEST(an_interrupted_wait_is_cancelled_in_the_daemon) {
    td_bundle *bundle;
    assert_interrupted(td_wait_bundle(session, "never", 0, 0, &bundle));
    assert_ok(td_flush(session));
    await_stat("calls_under_way", 0);
}
END_TEST

START_TEST(an_idle_session_gives_back_what_late_replies_bring) {
    td_tensor *stored = put_pattern(session, NULL, LARGE, 1), *tensor;
    td_session *idle = session, *other;
    td_view view;
    td_draft *draft;
    pause_daemon();
    assert_interrupted(td_get_session_tensor(session, td_tensor_handle(stored), &tensor));
    assert_interrupted(td_tensor_map(stored, &view));
    assert_interrupted(td_draft_create(session, TD_INT32, TD_SHAPE(LARGE), NULL, &draft));
    int32_t *zeros = calloc(LARGE, sizeof *zeros);
    assert_interrupted(
        td_get_session_handle(session, td_input_array(TD_INT32, TD_SHAPE(LARGE), zeros), &tensor));
    free(zeros);
    assert_interrupted(td_flush(session));
    assert_interrupted(td_connect(the_daemon.socket, &other));
    assert_interrupted(
        td_put(session, td_input_tensor(stored), TD_PUT_OPTIONS(.name = "last"), &tensor));
    td_tensor_release(stored);
    resume_daemon();

    session = connect_again();
    await_stat("names", 1);
    assert_ok(td_put(session, td_input_scalar(TD_INT32, &(int32_t){0}),
                     TD_PUT_OPTIONS(.name = "last", .ttl = 1e-6), NULL));
    await_nothing_held();
    await_stat("sessions", 2);
    assert_ok(td_flush(idle));
    td_disconnect(idle);
}
END_TEST

START_TEST(a_frame_that_is_interrupted_halfway_still_arrives_whole) {
    pause_daemon();
    assert_interrupted(put_flood("first"));
    assert_interrupted(put_flood("second")); /* which never begins */
    resume_daemon();
    assert_flood_arrived("first");
    ck_assert(!exists("second"));
    assert_ok(td_delete(session, "first"));
    await_nothing_held();
}
END_TEST

static void *flood(void *name) {
    assert_ok(put_flood(name));
    return NULL;
}

/* Whichever thread sends first, the other is then stuck in the middle of a frame. */
START_TEST(a_thread_with_no_interrupt_holds_up_none_that_has_one) {
    pause_daemon();
    pthread_t thread;
    ck_assert_int_eq(pthread_create(&thread, NULL, flood, "patient"), 0);
    for (int i = 0; i < 4; i++) {
        assert_interrupted(td_flush(session));
    }
    resume_daemon();
    ck_assert_int_eq(pthread_join(thread, NULL), 0);
    assert_flood_arrived("patient");
}
END_TEST

static td_status run_step(td_output *fetch, td_tensor **out_result) {
    const int32_t x = 1;
    return td_run(step.graph,
                  TD_STEP(TD_FEEDS({step.x, td_input_scalar(TD_INT32, &x)}), TD_FETCHES(fetch)),
                  out_result);
}

START_TEST(a_graph_survives_interrupts_while_it_is_built_sent_and_run) {
    td_tensor *result;
    pause_daemon();
    assert_interrupted(run_step(step.y, &result));
    assert_interrupted(run_step(step.y, &result));
    td_set_interrupt((td_interrupt){always});
    ck_assert_ptr_null(td_constant(step.graph, td_input_handle("any")));
    td_set_interrupt((td_interrupt){0});
    td_output *sum = td_add(step.y, step.y);
    resume_daemon();
    assert_ok(run_step(sum, &result));
    ck_assert_int_eq(read_int(result), 4);
    td_tensor_release(result);

    pause_daemon();
    assert_interrupted(run_step(step.handle, &result));
    td_output *unsent = td_add(sum, sum);
    assert_interrupted(run_step(unsent, &result));
    td_graph_destroy(step.graph);
    step.graph = NULL;
    resume_daemon();
    await_nothing_held();
}
END_TEST

static bool resume_and_flush(void *calls) {
    td_interrupt own = td_set_interrupt((td_interrupt){0});
    if (++*(int *)calls == 1) {
        resume_daemon();
        assert_ok(td_flush(session));
    }
    td_set_interrupt(own);
    return false;
}

START_TEST(a_check_may_use_the_session_and_let_the_call_go_on) {
    int calls = 0;
    pause_daemon();
    td_set_interrupt((td_interrupt){resume_and_flush, &calls});
    assert_ok(put_flood("resumed"));
    ck_assert_ptr_eq(td_set_interrupt((td_interrupt){0}).context, &calls);
    assert_flood_arrived("resumed");
}
END_TEST

Suite *test_suite(void) {
    return SUITE_OF("interrupts", step_setup, step_teardown,
                    an_interrupted_wait_is_cancelled_in_the_daemon,
                    an_idle_session_gives_back_what_late_replies_bring,
                    a_frame_that_is_interrupted_halfway_still_arrives_whole,
                    a_thread_with_no_interrupt_holds_up_none_that_has_one,
                    a_graph_survives_interrupts_while_it_is_built_sent_and_run,
                    a_check_may_use_the_session_and_let_the_call_go_on);
}

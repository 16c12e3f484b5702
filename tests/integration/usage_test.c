/* Memory and descriptors: their limits, and their return. */
#include "tests/integration/child.h"
#include "tests/integration/tensors.h"

#include <sys/resource.h>
#include <unistd.h>

static void await_nothing_left(void) {
    await_stat("sessions", 1);
    await_stat("handles", 0);
    await_stat("pins", 0);
    await_stat("variables", 0);
    await_stat("calls_under_way", 0);
    await_stat("bytes_in_use", 0);
}

START_TEST(a_killed_client_frees_all_that_only_it_had) {
    td_tensor *shared = put_pattern(session, NULL, LARGE, 1);
    child victim = child_fork();
    if (victim.pid == 0) {
        td_session *own = connect_again();
        map_view(hold(own, td_tensor_handle(shared)));
        td_tensor_raw_handle(put_pattern(own, NULL, SMALL, 2));
        lone_view(own, 3);
        draft_pattern(own, LARGE, 4);
        td_graph *graph;
        assert_ok(td_graph_create(own, &graph));
        td_output *assign = td_assign(td_variable(graph, "v", TD_INT32, TD_SHAPE(LARGE)),
                                      td_constant(graph, td_input_tensor(shared)));
        assert_ok(td_run(graph, TD_STEP(TD_TARGETS(assign)), NULL));
        td_bundle *never;
        assert_ok(td_wait_bundle(own, "never", 0, 0, &never));
        child_exit();
    }
    await_stat("variables", 1);
    await_stat("calls_under_way", 1);
    child_kill(&victim);
    await_stat("handles", 1);
    assert_pattern(shared, LARGE, 1);
    td_tensor_release(shared);
    await_nothing_left();
}
END_TEST

/* A frame far larger than a socket's buffer, to a stopped daemon, is certain to be cut short. */
START_TEST(a_client_killed_in_the_middle_of_a_frame_leaves_nothing) {
    child victim = child_fork();
    if (victim.pid == 0) {
        static char text[8 << 20];
        td_session *own = connect_again();
        put_pattern(own, NULL, LARGE, 1);
        child_tell(&victim);
        child_hear(&victim);
        assert_ok(td_put(own, td_input_scalar(TD_STRING, &(td_string){text, sizeof text}),
                         TD_PUT_OPTIONS(.name = "cut"), NULL));
        child_exit();
    }
    child_hear(&victim);
    process_pause(the_daemon.pid);
    size_t before = process_memory(victim.pid, "RssAnon");
    child_tell(&victim);
    while (process_memory(victim.pid, "RssAnon") < before + (4 << 20)) {
        usleep(1000); /* until it has begun to encode, after which it sleeps only on the socket */
    }
    await_process_state(victim.pid, 'S');
    child_kill(&victim);
    process_resume(the_daemon.pid);
    await_nothing_left();
    ck_assert(!exists("cut"));
}
END_TEST

START_TEST(a_client_killed_while_it_stores_tensors_leaves_nothing) {
    for (int round = 0; round < 8; round++) {
        child victim = child_fork();
        if (victim.pid == 0) {
            td_session *own = connect_again();
            for (int i = 0;; i++) {
                td_tensor_release(put_pattern(own, NULL, i % 2 ? LARGE : MEDIUM, i));
                if (i == round) {
                    child_tell(&victim);
                }
            }
        }
        child_hear(&victim);
        child_kill(&victim);
    }
    await_nothing_left();
}
END_TEST

START_TEST(freed_memory_is_reused_and_then_returned_to_the_system) {
    enum { COUNT = 4 * LARGE, SIZE = COUNT * sizeof(int32_t) };
    td_view first = lone_view(session, 0);
    const void *address = first.data;
    td_view_unmap(&first);
    await_stat("bytes_in_use", 0);
    td_view second = lone_view(session, 0);
    ck_assert_ptr_eq(second.data, address);
    td_view_unmap(&second);

    td_tensor *tensor = put_pattern(session, NULL, COUNT, 1);
    assert_pattern(tensor, COUNT, 1);
    ck_assert_uint_ge(process_memory(getpid(), "RssShmem"), SIZE);
    td_tensor_release(tensor);
    await_stat("bytes_in_use", 0);
    await_stat("bytes_cached", 0);
    while (process_memory(getpid(), "RssShmem") >= SIZE / 8) {
        usleep(1000);
    }
}
END_TEST

START_TEST(the_memory_limit_refuses_and_the_session_carries_on) {
    daemon_restart_with("--memory-limit", "5M");
    static int32_t elements[LARGE];
    td_input value = td_input_array(TD_INT32, TD_SHAPE(LARGE), elements);
    const td_member members[] = {{"a", value}, {"b", value}, {"c", value}, {"d", value}};
    td_draft *draft;
    assert_fails(td_publish(session, "model", 4, members, NULL, NULL), TD_RESOURCE_EXHAUSTED,
                 "limit");
    assert_fails(td_draft_create(session, TD_INT32, TD_SHAPE(INT64_C(1) << 40), NULL, &draft),
                 TD_RESOURCE_EXHAUSTED, "limit");
    /* Each fits only if the one before has gone by the time that it is asked for. */
    for (int i = 0; i < 50; i++) {
        td_tensor *tensor = put_pattern(session, NULL, 2 * LARGE, i);
        assert_pattern(tensor, 2 * LARGE, i);
        td_tensor_release(tensor);
    }
    await_nothing_left();
}
END_TEST

/* The daemon wakes to find both sockets ready, the session's first. */
START_TEST(an_allocation_does_not_overtake_the_unmapping_that_makes_room_for_it) {
    daemon_restart_with("--memory-limit", "3M");
    child waker = child_fork();
    if (waker.pid == 0) {
        child_hear(&waker);
        await_process_state(getppid(), 'S');
        process_resume(the_daemon.pid);
        child_exit();
    }
    td_tensor *tensor = put_pattern(session, NULL, LARGE, 1);
    td_view view = map_view(tensor);
    process_pause(the_daemon.pid);
    td_tensor_release(tensor);
    td_view_unmap(&view);
    child_tell(&waker);
    td_draft_destroy(draft_pattern(session, LARGE, 2));
    child_join(&waker);
}
END_TEST

START_TEST(a_request_that_is_refused_for_its_size_loses_no_release) {
    daemon_restart_with("--memory-limit", "128K");
    static int32_t elements[3 * MEDIUM]; /* few enough to go in the frame */
    td_tensor_release(put_pattern(session, NULL, SMALL, 1));
    assert_fails(td_put(session, td_input_array(TD_INT32, TD_SHAPE(sizeof elements / 4), elements),
                        NULL, NULL),
                 TD_RESOURCE_EXHAUSTED, "the request");
    ck_assert_uint_eq(stat_now("handles"), 0);
}
END_TEST

START_TEST(thousands_of_views_fit_under_a_small_descriptor_limit) {
    enum { TENSORS = 3000, COUNT = 4096, DESCRIPTORS = 64 };
    static td_tensor *tensors[TENSORS];
    static td_view views[TENSORS];
    ck_assert_int_eq(setrlimit(RLIMIT_NOFILE, &(struct rlimit){DESCRIPTORS, DESCRIPTORS}), 0);
    daemon_restart(NULL);
    for (int i = 0; i < TENSORS; i++) {
        tensors[i] = put_pattern(session, NULL, COUNT, i);
        views[i] = map_view(tensors[i]);
    }
    ck_assert(stat_now("handles") == TENSORS && stat_now("pins") == TENSORS);
    for (int i = 0; i < TENSORS; i++) {
        assert_view(views[i], COUNT, i);
        td_view_unmap(&views[i]);
        td_tensor_release(tensors[i]);
    }
    for (int i = 0; i < 2 * DESCRIPTORS; i++) {
        td_session *brief = connect_again();
        td_tensor *tensor = put_pattern(brief, NULL, COUNT, i);
        assert_pattern(tensor, COUNT, i);
        td_tensor_release(tensor);
        td_disconnect(brief);
    }
    await_nothing_left();
}
END_TEST

START_TEST(releases_never_wait_for_a_stopped_daemon_and_none_is_lost) {
    enum { TENSORS = 600 }; /* more packets than a socket's buffer holds */
    static td_tensor *tensors[TENSORS];
    static td_view views[TENSORS];
    td_session *owner = connect_again();
    td_tensor *original = put_pattern(owner, NULL, LARGE, 0);
    for (int i = 0; i < TENSORS; i++) {
        assert_ok(td_get_session_handle(owner, td_input_tensor(original), &tensors[i]));
        views[i] = map_view(tensors[i]);
    }
    process_pause(the_daemon.pid);
    for (int i = 0; i < TENSORS; i++) {
        td_view_unmap(&views[i]);
        td_tensor_release(tensors[i]);
    }
    td_tensor_release(original);
    process_resume(the_daemon.pid);
    await_stat("handles", 0);
    await_stat("bytes_in_use", 0);
    td_disconnect(owner);
}
END_TEST

/* A later session's records lie above the graph's, so the heap cannot simply shrink from its end.
 */
START_TEST(the_memory_of_a_dropped_graph_goes_back_to_the_system_with_no_further_call) {
    enum { NODES = 30000 };
    size_t before = process_memory(the_daemon.pid, "RssAnon");
    td_graph *graph;
    assert_ok(td_graph_create(session, &graph));
    td_output *x = td_placeholder(graph, "x", TD_INT32, 0, NULL), *last = x;
    for (int i = 0; i < NODES; i++) {
        last = td_add(last, x);
    }
    assert_ok(td_run(
        graph, TD_STEP(TD_FEEDS({x, td_input_scalar(TD_INT32, &(int32_t){1})}), TD_TARGETS(last)),
        NULL));
    td_session *later = connect_again();
    size_t growth = process_memory(the_daemon.pid, "RssAnon") - before;
    ck_assert_uint_gt(growth, (size_t)NODES * 256);
    td_graph_destroy(graph);
    assert_ok(td_flush(session));
    while (!IS_SANITIZED && process_memory(the_daemon.pid, "RssAnon") > before + growth / 3) {
        usleep(1000);
    }
    td_disconnect(later);
}
END_TEST

Suite *test_suite(void) {
    return SUITE_OF("usage", daemon_setup, daemon_teardown,
                    a_killed_client_frees_all_that_only_it_had,
                    the_memory_of_a_dropped_graph_goes_back_to_the_system_with_no_further_call,
                    a_client_killed_in_the_middle_of_a_frame_leaves_nothing,
                    a_client_killed_while_it_stores_tensors_leaves_nothing,
                    freed_memory_is_reused_and_then_returned_to_the_system,
                    the_memory_limit_refuses_and_the_session_carries_on,
                    an_allocation_does_not_overtake_the_unmapping_that_makes_room_for_it,
                    a_request_that_is_refused_for_its_size_loses_no_release,
                    thousands_of_views_fit_under_a_small_descriptor_limit,
                    releases_never_wait_for_a_stopped_daemon_and_none_is_lost);
}

/* What a view or a draft on a GPU outlives, and what it does not. */
#include "proto/base/list.h"
#include "tests/cuda/sharing.h"
#include "tests/integration/child.h"

/* Overwrites any free memory that a tensor of this size could have had. */
static void reuse_gpu_memory(size_t count) {
    td_tensor *others[3];
    assert_ok(td_flush(session));
    for (size_t i = 0; i < TD_LENGTH(others); i++) {
        others[i] = put_on(session, "GPU:0", NULL, count, -1);
    }
    for (size_t i = 0; i < TD_LENGTH(others); i++) {
        td_tensor_release(others[i]);
    }
    assert_ok(td_flush(session));
}

START_TEST(a_view_outlives_overwrite_delete_and_its_session) {
    td_session *reader = connect_again();
    td_tensor_release(put_on(session, "GPU:0", "w", LARGE, 1));
    td_view view = view_of_name(reader, "w");
    td_tensor_release(put_on(session, "GPU:0", "w", LARGE, 2));
    assert_ok(td_delete(session, "w"));
    td_disconnect(reader);
    await_stat("sessions", 1);
    reuse_gpu_memory(LARGE);
    assert_device_view(view, LARGE, 1);
    ck_assert_uint_eq(stat_now("gpu_bytes_in_use"), sizeof(int32_t[LARGE]));
    td_view_unmap(&view);
    await_stat("gpu_bytes_in_use", 0);
}
END_TEST

START_TEST(a_view_outlives_the_daemon) {
    td_tensor_release(put_on(session, "GPU:0", "w", LARGE, 1));
    td_view stopped = view_of_name(session, "w");
    daemon_restart(NULL);
    td_tensor_release(put_on(session, "GPU:0", "w", LARGE, 2));
    td_view killed = view_of_name(session, "w");
    daemon_kill(&the_daemon);
    assert_device_view(stopped, LARGE, 1);
    assert_device_view(killed, LARGE, 2);
    td_view_unmap(&stopped);
    td_view_unmap(&killed);
}
END_TEST

START_TEST(a_view_of_a_variable_does_not_see_updates) {
    td_graph *graph;
    assert_ok(td_graph_create(session, &graph));
    td_graph_set_device(graph, "GPU:0");
    td_output *w = td_shared_variable(graph, "model", "w", TD_INT32, TD_SHAPE(SMALL));
    td_tensor *start = put_on(session, "GPU:0", NULL, SMALL, 10);
    td_output *assign = td_assign(w, td_constant(graph, td_input_tensor(start)));
    td_output *add =
        td_assign_add(w, td_fill(td_ints(graph, TD_SHAPE(SMALL)), td_scalar(graph, TD_INT32, 1)));
    assert_ok(td_run(graph, TD_STEP(TD_TARGETS(assign)), NULL));
    assert_ok(td_run(graph, TD_STEP(TD_TARGETS(add)), NULL));
    td_view before = view_of_name(session, "model/w");
    assert_ok(td_flush(session));
    assert_ok(td_run(graph, TD_STEP(TD_TARGETS(add)), NULL));
    td_view after = view_of_name(session, "model/w");
    assert_device_view(before, SMALL, 11);
    assert_device_view(after, SMALL, 12);
    td_view_unmap(&before);
    td_view_unmap(&after);
    td_tensor_release(start);
    td_graph_destroy(graph);
}
END_TEST

START_TEST(unmapping_waits_for_pending_reads) {
    td_tensor_release(put_on(session, "GPU:0", "w", LARGE, 1));
    td_view view = view_of_name(session, "w");
    assert_ok(td_delete(session, "w"));
    int gpu = view.gpu;
    void *copy = client_allocate(gpu, sizeof(int32_t[LARGE]));
    assert_cuda(td_cuda.MemcpyDtoDAsync((CUdeviceptr)copy, (CUdeviceptr)view.data,
                                        sizeof(int32_t[LARGE]), NULL));
    td_view_unmap(&view);
    reuse_gpu_memory(LARGE);
    ck_assert(client_has_pattern(gpu, copy, LARGE, 1));
}
END_TEST

START_TEST(a_killed_readers_pins_are_freed) {
    td_tensor_release(put_on(session, "GPU:0", "w", LARGE, 1));
    child reader = child_fork();
    if (!reader.pid) {
        view_of_name(connect_again(), "w");
        child_await_kill(&reader);
    }
    child_hear(&reader);
    assert_ok(td_delete(session, "w"));
    ck_assert_uint_eq(stat_now("gpu_bytes_in_use"), sizeof(int32_t[LARGE]));
    child_kill(&reader);
    await_stat("pins", 0);
    await_stat("gpu_bytes_in_use", 0);
}
END_TEST

/* How far from the start of its chunk the next tensor goes, after a writer that had a draft. */
static ptrdiff_t place_after_a_writer(bool is_killed) {
    child writer = child_fork();
    if (!writer.pid) {
        child_hear(&writer);
        td_session *own = connect_again();
        td_draft *draft = gpu_draft(own, MEDIUM);
        if (!is_killed) {
            td_disconnect(own);
            td_draft_destroy(draft);
        }
        child_await_kill(&writer);
    }
    td_tensor_release(put_on(session, "GPU:0", "first", MEDIUM, 1));
    child_tell(&writer);
    child_hear(&writer);
    child_kill(&writer);
    await_stat("gpu_bytes_in_use", sizeof(int32_t[MEDIUM]));
    td_tensor_release(put_on(session, "GPU:0", "next", MEDIUM, 2));
    td_view first = view_of_name(session, "first"), next = view_of_name(session, "next");
    ptrdiff_t place = (const int32_t *)next.data - (const int32_t *)first.data;
    td_view_unmap(&first);
    td_view_unmap(&next);
    return place;
}

START_TEST(an_abandoned_draft_is_reused) {
    ck_assert_int_eq(place_after_a_writer(false), MEDIUM);
}
END_TEST

START_TEST(a_killed_writers_draft_is_not_reused_and_goes_with_its_chunk) {
    ck_assert_int_eq(place_after_a_writer(true), 2 * (ptrdiff_t)MEDIUM);
    assert_ok(td_delete(session, "first"));
    assert_ok(td_delete(session, "next"));
    await_stat("gpu_bytes_in_use", 0);
    await_stat("gpu_bytes_cached", 0);
}
END_TEST

START_TEST(a_forked_child_is_told_why_and_keeps_no_gpu_memory) {
    td_tensor_release(put_on(session, "GPU:0", "w", SMALL, 1));
    td_view view = view_of_name(session, "w"), dropped = view_of_name(session, "w");
    child forked = child_fork();
    if (!forked.pid) {
        td_view_unmap(&dropped);
        assert_fails(td_tensor_map_device(hold(connect_again(), "w"), &dropped),
                     TD_FAILED_PRECONDITION, "forked");
        child_await_kill(&forked);
    }
    child_hear(&forked);
    await_stat("pins", 2);
    assert_device_view(dropped, SMALL, 1);
    td_view_unmap(&view);
    td_view_unmap(&dropped);
    await_stat("pins", 0);
    child_kill(&forked);
}
END_TEST

Suite *test_suite(void) {
    return SUITE_OF("lifetimes", sharing_setup, daemon_teardown,
                    a_view_outlives_overwrite_delete_and_its_session, a_view_outlives_the_daemon,
                    a_view_of_a_variable_does_not_see_updates, unmapping_waits_for_pending_reads,
                    a_killed_readers_pins_are_freed, an_abandoned_draft_is_reused,
                    a_killed_writers_draft_is_not_reused_and_goes_with_its_chunk,
                    a_forked_child_is_told_why_and_keeps_no_gpu_memory);
}

/* Handles that go into runs, and come out of them. */
#include "tests/integration/child.h"
#include "tests/integration/tensors.h"

#include <sched.h>
#include <unistd.h>

static td_tensor *fetch_with(td_output *fetch, td_output *fed, td_input value) {
    td_tensor *result;
    assert_ok(td_run(step.graph, TD_STEP(TD_FEEDS({fed, value}), TD_FETCHES(fetch)), &result));
    return result;
}

START_TEST(one_run_returns_handles_and_values_together) {
    int32_t ten = 10;
    td_tensor *results[3];
    assert_ok(td_run(step.graph,
                     TD_STEP(TD_FEEDS({step.x, td_input_scalar(TD_INT32, &ten)}),
                             TD_FETCHES(step.handle, step.y, td_get_session_handle_op(step.x))),
                     results));
    ck_assert(td_tensor_handle(results[0]) && td_tensor_handle(results[2]));
    ck_assert_ptr_null(td_tensor_handle(results[1]));
    ck_assert_uint_eq(stat_now("handles"), 2);
    for (int i = 0; i < 3; i++) {
        ck_assert_int_eq(read_int(results[i]), i < 2 ? 11 : 10);
        td_tensor_release(results[i]);
    }
    ck_assert_uint_eq(stat_now("handles"), 0);
}
END_TEST

START_TEST(the_get_session_tensor_op_reads_a_handle_of_its_dtype) {
    td_tensor *stored = put_pattern(session, NULL, MEDIUM, 50), *result;
    td_string text = {td_tensor_handle(stored), strlen(td_tensor_handle(stored))};
    td_input handle = td_input_scalar(TD_STRING, &text);
    td_output *holder = td_placeholder(step.graph, NULL, TD_STRING, 0, NULL);
    td_output *value = td_get_session_tensor_op(holder, TD_INT32);
    result = fetch_with(td_add(value, td_scalar(step.graph, TD_INT32, 2)), holder, handle);
    assert_pattern(result, MEDIUM, 52);
    td_tensor_release(result);
    assert_fails(td_run(step.graph,
                        TD_STEP(TD_FEEDS({holder, handle}),
                                TD_FETCHES(td_get_session_tensor_op(holder, TD_FLOAT32))),
                        &result),
                 TD_INVALID_ARGUMENT, "float32");
    td_tensor_release(stored);
}
END_TEST

START_TEST(a_tensor_a_handle_and_a_name_are_each_fed_as_a_value) {
    td_tensor *stored = put_pattern(session, "named", LARGE, 5);
    const td_input ways[] = {td_input_tensor(stored), td_input_handle(td_tensor_handle(stored)),
                             td_input_handle("named")};
    for (int i = 0; i < 3; i++) {
        td_tensor *result = fetch_with(step.y, step.x, ways[i]);
        assert_pattern(result, LARGE, 6);
        td_tensor_release(result);
    }
    assert_pattern(stored, LARGE, 5);
    td_tensor_release(stored);
}
END_TEST

START_TEST(feeding_a_handle_adds_no_hold) {
    td_session *owner = connect_again();
    td_tensor *stored = put_pattern(owner, NULL, SMALL, 5);
    td_tensor_release(fetch_with(step.y, step.x, td_input_tensor(stored)));
    td_tensor_release(stored);
    assert_ok(td_flush(owner));
    ck_assert_uint_eq(stat_now("handles"), 0);
    td_disconnect(owner);
}
END_TEST

START_TEST(a_handle_fed_on_another_device_is_moved_there) {
    td_tensor *first = put_pattern(session, NULL, LARGE, 1), *back;
    td_graph_set_device(step.graph, "CPU:1");
    td_output *x = td_placeholder(step.graph, NULL, TD_INT32, -1, NULL);
    td_tensor *moved = fetch_with(td_get_session_handle_op(x), x, td_input_tensor(first));
    ck_assert_ptr_nonnull(strstr(td_tensor_device(first), "CPU:0"));
    ck_assert_ptr_nonnull(strstr(td_tensor_device(moved), "CPU:1"));
    ck_assert_str_eq(strrchr(td_tensor_handle(moved), ';') + 1, td_tensor_device(moved));
    assert_pattern(moved, LARGE, 1);

    td_tensor *sum = fetch_with(step.handle, step.x, td_input_tensor(moved));
    ck_assert_str_eq(td_tensor_device(sum), td_tensor_device(first));
    assert_pattern(sum, LARGE, 2);

    assert_ok(td_put(session, td_input_tensor(moved), TD_PUT_OPTIONS(.device = "CPU:0"), &back));
    ck_assert_str_eq(td_tensor_device(back), td_tensor_device(first));
    assert_pattern(back, LARGE, 1);
    td_tensor_release(first);
    td_tensor_release(moved);
    td_tensor_release(sum);
    td_tensor_release(back);
}
END_TEST

START_TEST(a_failed_run_leaves_no_new_handle) {
    td_tensor *x = put_pattern(session, NULL, LARGE, 1), *results[2] = {NULL, NULL};
    td_output *misfit = td_apply(step.graph, "Reshape", "misfit",
                                 TD_OUTPUTS(step.y, td_ints(step.graph, TD_SHAPE(7))), 0, NULL);
    td_after(misfit, TD_OUTPUTS(step.handle));
    assert_fails(
        td_run(step.graph,
               TD_STEP(TD_FEEDS({step.x, td_input_tensor(x)}), TD_FETCHES(step.handle, misfit)),
               results),
        TD_INVALID_ARGUMENT, "misfit");
    ck_assert(!results[0] && !results[1]);
    ck_assert_uint_eq(stat_now("handles"), 1);
    td_tensor_release(x);
}
END_TEST

START_TEST(results_that_nobody_takes_are_given_back) {
    td_tensor *x = put_pattern(session, NULL, MEDIUM, 1);
    const td_step *both =
        TD_STEP(TD_FEEDS({step.x, td_input_tensor(x)}), TD_FETCHES(step.handle, step.y));
    td_call *call;
    assert_ok(td_run(step.graph, both, NULL));
    assert_ok(td_run_start(step.graph, both, &call));
    assert_ok(td_call_finish(call, NULL));
    ck_assert_uint_eq(stat_now("handles"), 1);
    ck_assert_uint_eq(stat_now("pins"), 0);
    td_tensor_release(x);
}
END_TEST

START_TEST(an_update_changes_no_value_that_has_left_its_variable) {
    td_tensor *start = put_pattern(session, NULL, LARGE, 0), *escaped[2];
    td_output *variable = td_shared_variable(step.graph, "model", "w", TD_INT32, TD_SHAPE(LARGE));
    td_output *bump = td_assign_add(variable, td_fill(td_ints(step.graph, TD_SHAPE(LARGE)),
                                                      td_scalar(step.graph, TD_INT32, 1)));
    td_output *fetches[] = {variable, td_get_session_handle_op(variable)};
    td_output *initialise = td_assign(variable, td_constant(step.graph, td_input_tensor(start)));
    assert_ok(td_run(step.graph, TD_STEP(TD_TARGETS(initialise)), NULL));
    for (int i = 0; i < 2; i++) {
        assert_ok(td_run(step.graph, TD_STEP(TD_TARGETS(bump)), NULL));
        assert_ok(td_run(step.graph, TD_STEP(TD_FETCHES(fetches[i])), &escaped[i]));
    }
    assert_ok(td_run(step.graph, TD_STEP(TD_TARGETS(bump)), NULL));
    td_tensor *by_name = hold(session, "model/w");
    td_view view = map_view(by_name);
    td_tensor_release(by_name);
    assert_ok(td_run(step.graph, TD_STEP(TD_TARGETS(bump)), NULL));
    assert_pattern(start, LARGE, 0);
    assert_pattern(escaped[0], LARGE, 1);
    assert_pattern(escaped[1], LARGE, 2);
    assert_view(view, LARGE, 3);
    td_view_unmap(&view);
    td_tensor_release(start);
    td_tensor_release(escaped[0]);
    td_tensor_release(escaped[1]);
}
END_TEST

static td_status advance(td_tensor **counter, int steps) {
    for (int i = 0; i < steps; i++) {
        td_tensor *next;
        TD_TRY(
            td_run(step.graph,
                   TD_STEP(TD_FEEDS({step.x, td_input_tensor(*counter)}), TD_FETCHES(step.handle)),
                   &next));
        td_tensor_release(*counter);
        *counter = next;
    }
    return TD_OK;
}

/* Waking another core costs several times what the rest of a round trip does. */
static void share_a_core_with_the_daemon(void) {
    cpu_set_t core;
    CPU_ZERO(&core);
    CPU_SET(sched_getcpu(), &core);
    ck_assert_int_eq(sched_setaffinity(0, sizeof core, &core), 0);
    ck_assert_int_eq(sched_setaffinity(the_daemon.pid, sizeof core, &core), 0);
}

START_TEST(a_million_steps_by_handle_keep_memory_flat) {
    /* The slack is a quarter of a byte for each step. */
    enum { WARM_UP = 10000, STEPS = IS_SANITIZED ? 10000 : 1000000, SLACK = 256 << 10 };
    share_a_core_with_the_daemon();
    td_tensor *counter = put_pattern(session, NULL, 1, 0);
    assert_ok(advance(&counter, WARM_UP));
    uint64_t bytes = stat_now("bytes_in_use");
    size_t client = process_memory(getpid(), "RssAnon");
    size_t daemon = process_memory(the_daemon.pid, "VmRSS");
    assert_ok(advance(&counter, STEPS));
    if (!IS_SANITIZED) {
        ck_assert_uint_le(process_memory(getpid(), "RssAnon"), client + SLACK);
        ck_assert_uint_le(process_memory(the_daemon.pid, "VmRSS"), daemon + SLACK);
    }
    ck_assert_int_eq(read_int(counter), WARM_UP + STEPS);
    ck_assert_uint_eq(stat_now("handles"), 1);
    ck_assert_uint_eq(stat_now("bytes_in_use"), bytes);
    ck_assert_uint_eq(stat_now("plans_compiled"), 1);
    td_tensor_release(counter);
}
END_TEST

Suite *test_suite(void) {
    return SUITE_OF("handle_runs", step_setup, step_teardown,
                    one_run_returns_handles_and_values_together,
                    the_get_session_tensor_op_reads_a_handle_of_its_dtype,
                    a_tensor_a_handle_and_a_name_are_each_fed_as_a_value,
                    feeding_a_handle_adds_no_hold, a_handle_fed_on_another_device_is_moved_there,
                    a_failed_run_leaves_no_new_handle, results_that_nobody_takes_are_given_back,
                    an_update_changes_no_value_that_has_left_its_variable,
                    a_million_steps_by_handle_keep_memory_flat);
}

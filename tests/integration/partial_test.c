/* Runs that are fed and fetched in rounds. */
#include "tests/integration/tensors.h"

/* Beside the fixture's y = x + 1, z = y + w. */
static td_output *w, *z;
static td_partial_run *partial;

static td_status open_partial(td_partial_run **out_partial) {
    return td_partial_run_create(step.graph, TD_OUTPUTS(step.x, w),
                                 TD_OUTPUTS(step.y, step.handle, z), 0, NULL, out_partial);
}

static void setup(void) {
    step_setup();
    w = td_placeholder(step.graph, "w", TD_INT32, -1, NULL);
    z = td_add(step.y, w);
    assert_ok(open_partial(&partial));
}

static void teardown(void) {
    td_partial_run_destroy(partial);
    step_teardown();
}

static td_status play(td_output *feed, int32_t value, td_output *fetch, td_tensor **out_result) {
    return td_run(step.graph,
                  TD_STEP(TD_FEEDS({feed, td_input_scalar(TD_INT32, &value)}), TD_FETCHES(fetch),
                          .partial = partial),
                  out_result);
}

static void assert_round(td_output *feed, int32_t value, td_output *fetch, int32_t expected) {
    td_tensor *result;
    assert_ok(play(feed, value, fetch, &result));
    ck_assert_int_eq(read_int(result), expected);
    td_tensor_release(result);
}

/* Leaves a LARGE y in the partial run, and returns the bytes that were in use before. */
static uint64_t feed_large(void) {
    uint64_t before = stat_now("bytes_in_use");
    td_tensor *x = put_pattern(session, NULL, LARGE, 1);
    assert_ok(td_run(step.graph,
                     TD_STEP(TD_FEEDS({step.x, td_input_tensor(x)}), .partial = partial), NULL));
    td_tensor_release(x);
    ck_assert_uint_ge(stat_now("bytes_in_use"), before + LARGE * sizeof(int32_t));
    return before;
}

START_TEST(a_round_goes_on_from_the_last) {
    assert_round(step.x, 1, step.y, 2);
    assert_round(w, 10, z, 12);
}
END_TEST

START_TEST(a_refused_round_changes_nothing) {
    assert_fails(play(step.x, 7, z, NULL), TD_INVALID_ARGUMENT, "fed so far");
    assert_fails(play(step.y, 7, z, NULL), TD_INVALID_ARGUMENT, "cannot be fed");
    assert_fails(play(step.x, 7, w, NULL), TD_INVALID_ARGUMENT, "cannot be fetched");
    assert_fails(td_run(step.graph, TD_STEP(TD_TARGETS(z), .partial = partial), NULL),
                 TD_INVALID_ARGUMENT, "cannot be a target");
    assert_fails(td_run(step.graph,
                        TD_STEP(TD_FEEDS({w, td_input_scalar(TD_INT32, &(int32_t){7})},
                                         {step.x, td_input_scalar(TD_FLOAT32, &(float){7})}),
                                .partial = partial),
                        NULL),
                 TD_INVALID_ARGUMENT, "was fed float32");
    assert_round(step.x, 1, step.y, 2);
    assert_fails(play(step.x, 7, z, NULL), TD_INVALID_ARGUMENT, "already been fed");
    assert_fails(play(w, 7, step.y, NULL), TD_INVALID_ARGUMENT, "already been fetched");
    assert_round(w, 10, z, 12);
}
END_TEST

START_TEST(a_round_needs_the_partial_runs_own_graph) {
    increment other = increment_create(session);
    assert_fails(td_run(other.graph, TD_STEP(TD_FETCHES(other.y), .partial = partial), NULL),
                 TD_INVALID_ARGUMENT, "another graph");
    td_graph_destroy(other.graph);
}
END_TEST

START_TEST(a_failed_round_ends_the_run_and_frees_its_values) {
    uint64_t before = feed_large();
    assert_fails(
        td_run(step.graph,
               TD_STEP(TD_FEEDS({w, td_input_array(TD_INT32, TD_SHAPE(2), (int32_t[2]){0})}),
                       TD_FETCHES(z), .partial = partial),
               NULL),
        TD_INVALID_ARGUMENT, "node");
    ck_assert(stat_now("bytes_in_use") == before && stat_now("handles") == 0);
    assert_fails(play(w, 1, z, NULL), TD_FAILED_PRECONDITION, "an earlier round failed");
}
END_TEST

START_TEST(destroying_it_frees_its_values_but_not_the_handles_that_it_gave) {
    uint64_t before = feed_large();
    td_tensor *y;
    assert_ok(play(w, 0, step.handle, &y));
    td_partial_run_destroy(partial);
    partial = NULL;
    assert_pattern(y, LARGE, 2);
    td_tensor_release(y);
    ck_assert(stat_now("bytes_in_use") == before && stat_now("handles") == 0);
}
END_TEST

START_TEST(it_ends_with_its_graph) {
    feed_large();
    td_graph_destroy(step.graph);
    step.graph = NULL;
    ck_assert(stat_now("bytes_in_use") == 0 && stat_now("handles") == 0);
}
END_TEST

START_TEST(it_ends_with_its_session) {
    feed_large();
    td_disconnect(session);
    session = connect_again();
    await_stat("bytes_in_use", 0);
    assert_fails(play(w, 1, z, NULL), TD_UNAVAILABLE, "disconnected");
}
END_TEST

START_TEST(a_session_may_have_only_so_many) {
    enum { LIMIT = 1024 };
    static td_partial_run *others[LIMIT];
    for (int i = 1; i < LIMIT; i++) {
        assert_ok(open_partial(&others[i]));
    }
    assert_fails(open_partial(&others[0]), TD_RESOURCE_EXHAUSTED, "1024 open partial runs");
    td_partial_run_destroy(others[1]);
    assert_ok(open_partial(&others[1]));
    td_graph_destroy(step.graph);
    step = increment_create(session);
    assert_ok(td_partial_run_create(step.graph, TD_OUTPUTS(step.x), TD_OUTPUTS(step.y), 0, NULL,
                                    &others[0]));
    for (int i = 0; i < LIMIT; i++) {
        td_partial_run_destroy(others[i]);
    }
}
END_TEST

START_TEST(a_round_under_way_refuses_another_and_outlives_its_partial_run) {
    td_output *matrix =
        td_fill(td_ints(step.graph, TD_SHAPE(512, 512)), td_cast(step.x, TD_FLOAT32));
    td_output *endless = matrix;
    for (int i = 0; i < 20000; i++) {
        endless = td_matmul(endless, matrix);
    }
    td_partial_run_destroy(partial);
    assert_ok(td_partial_run_create(step.graph, TD_OUTPUTS(step.x, w), TD_OUTPUTS(endless, z), 0,
                                    NULL, &partial));
    td_call *call;
    assert_ok(td_run_start(
        step.graph,
        TD_STEP(TD_FEEDS({step.x, td_input_scalar(TD_INT32, &(int32_t){0})}), .partial = partial),
        &call));
    assert_fails(play(w, 1, z, NULL), TD_FAILED_PRECONDITION, "another round under way");
    td_partial_run_destroy(partial);
    partial = NULL;
    td_graph_destroy(step.graph);
    step.graph = NULL;
    ck_assert_uint_eq(stat_now("calls_under_way"), 1);
    td_call_cancel(call);
    assert_fails(td_call_finish(call, NULL), TD_CANCELLED, "cancelled");
    ck_assert_uint_eq(stat_now("bytes_in_use"), 0);
}
END_TEST

START_TEST(a_target_is_not_fused_away) {
    td_output *gate = td_apply(step.graph, "Identity", NULL, TD_OUTPUTS(td_matmul(w, w)), 0, NULL);
    td_partial_run *gated;
    assert_ok(td_partial_run_create(step.graph, TD_OUTPUTS(step.x, w),
                                    TD_OUTPUTS(td_add(gate, step.x)), TD_OUTPUTS(gate), &gated));
    assert_fails(td_run(step.graph, TD_STEP(TD_TARGETS(gate), .partial = gated), NULL),
                 TD_INVALID_ARGUMENT, "fed so far");
    td_partial_run_destroy(gated);
}
END_TEST

Suite *test_suite(void) {
    return SUITE_OF(
        "partial", setup, teardown, a_round_goes_on_from_the_last, a_refused_round_changes_nothing,
        a_round_needs_the_partial_runs_own_graph, a_failed_round_ends_the_run_and_frees_its_values,
        destroying_it_frees_its_values_but_not_the_handles_that_it_gave, it_ends_with_its_graph,
        it_ends_with_its_session, a_session_may_have_only_so_many,
        a_round_under_way_refuses_another_and_outlives_its_partial_run, a_target_is_not_fused_away);
}

/* What a run executes, in what order, and how it fails. */
#include "tests/integration/tensors.h"

static td_graph *graph;

static void setup(void) {
    daemon_setup();
    assert_ok(td_graph_create(session, &graph));
}

static void teardown(void) {
    td_graph_destroy(graph);
    daemon_teardown();
}

static td_output *number(int32_t value) {
    return td_scalar(graph, TD_INT32, value);
}

static td_output *placeholder(const char *name) {
    return td_placeholder(graph, name, TD_INT32, 0, NULL);
}

static td_output *filled(int64_t rows, int64_t columns, double value) {
    return td_fill(td_ints(graph, TD_SHAPE(rows, columns)), td_scalar(graph, TD_FLOAT32, value));
}

#define FEED(output, value)                                                                        \
    { output, td_input_scalar(TD_INT32, &(int32_t){value}) }

static int32_t run_int(const td_step *what) {
    td_tensor *result;
    assert_ok(td_run(graph, what, &result));
    int32_t value = read_int(result);
    td_tensor_release(result);
    return value;
}

static int32_t fetch_int(td_output *output) {
    return run_int(TD_STEP(TD_FETCHES(output)));
}

static td_status run_target(td_output *target) {
    return td_run(graph, TD_STEP(TD_TARGETS(target)), NULL);
}

static td_output *counter(const char *name, int32_t start) {
    td_output *variable = td_variable(graph, name, TD_INT32, 0, NULL);
    assert_ok(run_target(td_assign(variable, number(start))));
    return variable;
}

START_TEST(a_run_needs_only_the_feeds_and_nodes_of_its_fetches) {
    td_output *a = placeholder("a"), *b = placeholder("b"), *runs = counter("runs", 0);
    td_output *doubled = td_multiply(a, number(2)), *sum = td_add(doubled, b);
    td_assign_add(runs, number(1));
    td_apply(graph, "NoSuchOp", NULL, TD_OUTPUTS(a), 0, NULL);
    ck_assert_int_eq(run_int(TD_STEP(TD_FEEDS(FEED(a, 4)), TD_FETCHES(doubled))), 8);
    ck_assert_int_eq(run_int(TD_STEP(TD_FEEDS(FEED(doubled, 5), FEED(b, 1)), TD_FETCHES(sum))), 6);
    ck_assert_int_eq(fetch_int(runs), 0);
    assert_fails(td_run(graph, TD_STEP(TD_FEEDS(FEED(a, 4)), TD_TARGETS(sum)), NULL),
                 TD_INVALID_ARGUMENT, "placeholder \"b\"");
}

START_TEST(a_plan_is_compiled_once_and_survives_an_extension) {
    td_output *x = placeholder("x"), *y = td_add(x, number(1));
    for (int i = 0; i < 5; i++) {
        ck_assert_int_eq(run_int(TD_STEP(TD_FEEDS(FEED(x, i)), TD_FETCHES(y))), i + 1);
        td_add(y, number(i));
    }
    ck_assert_uint_eq(stat_now("plans_compiled"), 1);
}

START_TEST(a_graph_can_grow_by_a_node_for_each_run) {
    td_output *x = placeholder("x");
    for (int i = 0; i < 1500; i++) { /* more plans than are cached */
        ck_assert_int_eq(run_int(TD_STEP(TD_FEEDS(FEED(x, 1)), TD_FETCHES(td_add(x, number(i))))),
                         i + 1);
    }
}

START_TEST(a_very_deep_graph_needs_no_stack) {
    td_output *x = placeholder("x"), *y = x, *one = number(1);
    for (int i = 0; i < 100000; i++) {
        y = td_add(y, one);
    }
    ck_assert_int_eq(run_int(TD_STEP(TD_FEEDS(FEED(x, 7)), TD_FETCHES(y))), 100007);
}

START_TEST(a_read_under_a_control_dependency_sees_the_update) {
    td_output *a = counter("a", 1), *b = counter("b", 0);
    td_output *alias = td_apply(graph, "Identity", NULL, TD_OUTPUTS(a), 0, NULL);
    td_output *copy = td_after(td_assign(b, alias), TD_OUTPUTS(td_assign_add(a, number(10))));
    ck_assert_int_eq(fetch_int(copy), 11);
    ck_assert_int_eq(fetch_int(copy), 21);
}

START_TEST(reads_come_before_updates_and_a_fetch_after_them) {
    td_output *a = counter("a", 1), *b = counter("b", 2);
    td_output *swap = td_group(
        graph, TD_OUTPUTS(td_assign(a, td_add(b, number(0))), td_assign(b, td_add(a, number(0)))));
    ck_assert_int_eq(run_int(TD_STEP(TD_FETCHES(a), TD_TARGETS(swap))), 2);
    ck_assert_int_eq(fetch_int(b), 1);
}

START_TEST(updates_that_finished_before_a_failure_stay) {
    td_output *count = counter("count", 0);
    td_output *broken = td_apply(graph, "FloorDiv", "broken",
                                 TD_OUTPUTS(td_assign_add(count, number(1)), number(0)), 0, NULL);
    assert_fails(run_target(broken), TD_INVALID_ARGUMENT, "node \"broken\"");
    ck_assert_int_eq(fetch_int(count), 1);
}

START_TEST(only_variables_in_a_container_are_shared_and_outlive_their_session) {
    counter("own", 1);
    td_session *other = connect_again();
    td_graph *second;
    assert_ok(td_graph_create(other, &second));
    td_output *own = td_variable(second, "own", TD_INT32, 0, NULL);
    td_output *shared = td_shared_variable(second, "box", "count", TD_INT32, 0, NULL);
    td_tensor *result;
    assert_fails(td_run(second, TD_STEP(TD_FETCHES(own)), &result), TD_FAILED_PRECONDITION,
                 "uninitialized value \"own\"");
    assert_ok(td_run(second, TD_STEP(TD_TARGETS(td_assign(shared, td_scalar(second, TD_INT32, 5)))),
                     NULL));
    td_graph_destroy(second);
    td_disconnect(other);
    await_stat("variables", 2);

    shared = td_shared_variable(graph, "box", "count", TD_INT32, 0, NULL);
    ck_assert_int_eq(fetch_int(td_assign_add(shared, number(1))), 6);
    result = hold(session, "box/count");
    ck_assert_int_eq(fetch_int(shared), 6);
    assert_ok(td_delete(session, "box/count"));
    assert_fails(td_run(graph, TD_STEP(TD_FETCHES(shared)), NULL), TD_FAILED_PRECONDITION,
                 "box/count");
    ck_assert_int_eq(read_int(result), 6);
    td_tensor_release(result);
}

START_TEST(a_branch_that_is_not_taken_has_no_effect) {
    td_output *x = placeholder("x"), *taken = counter("taken", 0);
    td_output *is_small = td_apply(graph, "Less", NULL, TD_OUTPUTS(x, number(10)), 0, NULL);
    td_output *if_large = td_apply(graph, "Switch", NULL, TD_OUTPUTS(x, is_small), 0, NULL);
    td_output *if_small = td_add(td_output_at(if_large, 1), number(100));
    td_output *effect = td_after(td_assign_add(taken, number(1)), TD_OUTPUTS(if_small));
    td_output *result = td_apply(graph, "Merge", NULL, TD_OUTPUTS(if_large, if_small), 0, NULL);
    for (int value = 9; value <= 10; value++) {
        ck_assert_int_eq(
            run_int(TD_STEP(TD_FEEDS(FEED(x, value)), TD_FETCHES(result), TD_TARGETS(effect))),
            value < 10 ? 100 + value : value);
        ck_assert_int_eq(fetch_int(taken), 1);
    }
    assert_fails(td_run(graph, TD_STEP(TD_FEEDS(FEED(x, 10)), TD_FETCHES(if_small)), NULL),
                 TD_INVALID_ARGUMENT, "branch was not taken");
}

/* The limit has room for the accumulator, but not for the product beside it. */
START_TEST(a_product_goes_straight_into_its_accumulator) {
    td_graph_destroy(graph);
    daemon_restart_with("--memory-limit", "6M");
    assert_ok(td_graph_create(session, &graph));
    td_output *sum = td_variable(graph, "sum", TD_FLOAT32, TD_SHAPE(1024, 1024));
    assert_ok(run_target(td_assign(sum, filled(1024, 1024, 1))));
    td_output *product = td_matmul(filled(1024, 2, 2), filled(2, 1024, 3));
    td_output *update = td_assign_add(sum, product);
    assert_ok(run_target(update));
    assert_ok(run_target(update));
    ck_assert_int_eq(fetch_int(td_cast(td_mean(sum, td_ints(graph, TD_SHAPE(0, 1))), TD_INT32)),
                     25);
    assert_fails(td_run(graph, TD_STEP(TD_FETCHES(product), TD_TARGETS(update)), NULL),
                 TD_RESOURCE_EXHAUSTED, "node \"MatMul");
}

/* Minutes of work, in a few steps. */
static td_output *long_computation(void) {
    td_output *x = filled(4096, 4096, 0), *y = x;
    for (int i = 0; i < 1000; i++) {
        y = td_matmul(y, x);
    }
    return y;
}

START_TEST(a_run_stops_at_its_deadline) {
    assert_fails(td_run(graph, TD_STEP(TD_TARGETS(long_computation()), .timeout = 0.2), NULL),
                 TD_DEADLINE_EXCEEDED, "deadline");
    ck_assert_uint_lt(stat_now("bytes_in_use"), 1024);
}

START_TEST(others_are_served_while_long_runs_take_every_thread) {
    td_call *calls[8];
    td_output *endless = long_computation();
    td_output *medium = td_sum(filled(1000, 1000, 1), td_ints(graph, TD_SHAPE(0, 1)));
    for (size_t i = 0; i < 8; i++) {
        assert_ok(td_run_start(graph, TD_STEP(TD_TARGETS(endless)), &calls[i]));
    }
    td_session *other = connect_again();
    td_tensor *tensor = put_pattern(other, NULL, SMALL, 1);
    assert_pattern(tensor, SMALL, 1);
    ck_assert_int_eq(fetch_int(td_cast(medium, TD_INT32)), 1000000);
    for (size_t i = 0; i < 8; i++) {
        td_call_cancel(calls[i]);
        assert_fails(td_call_finish(calls[i], NULL), TD_CANCELLED, "cancelled");
    }
    td_tensor_release(tensor);
    td_disconnect(other);
}

START_TEST(a_faulty_node_is_named_and_fails_only_the_runs_that_need_it) {
    td_output *x = placeholder("x"), *real = td_scalar(graph, TD_FLOAT32, 1);
    td_output *unknown = td_apply(graph, "Frobnicate", "first", TD_OUTPUTS(real), 0, NULL);
    unknown = td_add(td_apply(graph, "Twiddle", NULL, TD_OUTPUTS(unknown), 0, NULL), real);
    assert_fails(run_target(unknown), TD_UNIMPLEMENTED,
                 "Frobnicate, Twiddle, first at node \"first");

    td_output *mixed = td_apply(graph, "AddV2", "mixed", TD_OUTPUTS(number(1), real), 0, NULL);
    assert_fails(run_target(td_add(mixed, mixed)), TD_INVALID_ARGUMENT,
                 "node \"mixed\" (AddV2): input \"y\" is float32, but must be int32");
    assert_fails(run_target(td_apply(graph, "AddV2", "short", TD_OUTPUTS(real), 0, NULL)),
                 TD_INVALID_ARGUMENT, "node \"short\" (AddV2): it takes 2 inputs, not 1");
    assert_fails(run_target(td_apply(graph, "MatMul", "dense",
                                     TD_OUTPUTS(filled(10, 784, 0), filled(783, 10, 0)), 0, NULL)),
                 TD_INVALID_ARGUMENT, "node \"dense\"");
    assert_fails(run_target(td_add(td_output_at(real, 3), real)), TD_INVALID_ARGUMENT,
                 "has no output 3");
    assert_fails(run_target(filled(1 << 25, 1 << 25, 0)), TD_RESOURCE_EXHAUSTED, "--memory-limit");
    td_graph_set_device(graph, "CPU:7");
    td_output *misplaced = td_add(real, real);
    td_graph_set_device(graph, NULL);
    assert_fails(run_target(misplaced), TD_INVALID_ARGUMENT, "no device matches \"CPU:7\"");

    ck_assert_int_eq(run_int(TD_STEP(TD_FEEDS(FEED(x, 3)), TD_FETCHES(x))), 3);
}

START_TEST(a_feed_must_fit_its_node) {
    td_output *x = td_placeholder(graph, "x", TD_INT32, TD_SHAPE(-1, 2));
    int32_t elements[6] = {0};
    td_input wide = td_input_array(TD_INT32, TD_SHAPE(2, 3), elements);
    td_input real = td_input_array(TD_FLOAT32, TD_SHAPE(3, 2), elements);
    td_input right = td_input_array(TD_INT32, TD_SHAPE(3, 2), elements);
    assert_fails(td_run(graph, TD_STEP(TD_FEEDS({x, wide}), TD_FETCHES(x)), NULL),
                 TD_INVALID_ARGUMENT, "\"x\" has shape [?,2], but was fed [2,3]");
    assert_fails(td_run(graph, TD_STEP(TD_FEEDS({x, real}), TD_FETCHES(x)), NULL),
                 TD_INVALID_ARGUMENT, "\"x\" is int32, but was fed float32");
    assert_fails(td_run(graph, TD_STEP(TD_FEEDS({x, right}, {x, right}), TD_FETCHES(x)), NULL),
                 TD_INVALID_ARGUMENT, "fed twice");
    assert_ok(td_run(graph, TD_STEP(TD_FEEDS({x, right}), TD_TARGETS(x)), NULL));
}

Suite *test_suite(void) {
    return SUITE_OF(
        "graphs", setup, teardown, a_run_needs_only_the_feeds_and_nodes_of_its_fetches,
        a_plan_is_compiled_once_and_survives_an_extension, a_graph_can_grow_by_a_node_for_each_run,
        a_very_deep_graph_needs_no_stack, a_read_under_a_control_dependency_sees_the_update,
        reads_come_before_updates_and_a_fetch_after_them,
        updates_that_finished_before_a_failure_stay,
        only_variables_in_a_container_are_shared_and_outlive_their_session,
        a_branch_that_is_not_taken_has_no_effect, a_product_goes_straight_into_its_accumulator,
        a_run_stops_at_its_deadline, others_are_served_while_long_runs_take_every_thread,
        a_faulty_node_is_named_and_fails_only_the_runs_that_need_it, a_feed_must_fit_its_node);
}

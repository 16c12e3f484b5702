/* The order in which runs, and the steps of a run, get their turn. */
#include "tests/integration/child.h"
#include "tests/integration/tensors.h"

enum {
    CROWD = 100,    /* more runs than the daemon will start threads for */
    LONG = 1 << 13, /* products, which take seconds */
};

static td_graph *graph;

static void setup(void) {
    daemon_setup();
    daemon_restart_with("--threads", "1");
    assert_ok(td_graph_create(session, &graph));
}

static void teardown(void) {
    td_graph_destroy(graph);
    daemon_teardown();
}

/* Each product is too long for the loop thread. The result is `products`, as a scalar. */
static td_output *repeat_products(int products) {
    enum { SIDE = 256 };
    td_output *mean =
        td_fill(td_ints(graph, TD_SHAPE(SIDE, SIDE)), td_scalar(graph, TD_FLOAT32, 1.0 / SIDE));
    td_output *x = td_multiply(mean, td_scalar(graph, TD_FLOAT32, products));
    for (int i = 0; i < products; i++) {
        x = td_matmul(x, mean);
    }
    td_output *total = td_sum(x, td_ints(graph, TD_SHAPE(0, 1)));
    return td_cast(td_divide(total, td_scalar(graph, TD_FLOAT32, SIDE)), TD_INT32);
}

static void start_crowd(td_output *fetch, td_call **calls) {
    for (int i = 0; i < CROWD; i++) {
        assert_ok(td_run_start(graph, TD_STEP(TD_FETCHES(fetch)), &calls[i]));
    }
}

/* The last first, so that most are cancelled while they wait. */
static void cancel_crowd(td_call **calls) {
    for (int i = CROWD - 1; i >= 0; i--) {
        td_call_cancel(calls[i]);
        assert_fails(td_call_finish(calls[i], NULL), TD_CANCELLED, "cancelled");
    }
}

static int32_t fetch_int(td_graph *owner, const td_step *wanted) {
    td_tensor *result;
    assert_ok(td_run(owner, wanted, &result));
    int32_t number = read_int(result);
    td_tensor_release(result);
    return number;
}

START_TEST(a_crowd_of_long_runs_holds_up_no_other_session) {
    td_output *slow = repeat_products(LONG);
    td_call *calls[CROWD];
    start_crowd(slow, calls);
    await_stat("calls_under_way", CROWD);

    td_session *other = connect_again();
    increment small = increment_create(other);
    td_input one = td_input_scalar(TD_INT32, &(int32_t){1});
    ck_assert_int_eq(fetch_int(small.graph, TD_STEP(TD_FEEDS({small.x, one}), TD_FETCHES(small.y))),
                     2);
    td_graph_destroy(small.graph);
    td_disconnect(other);

    assert_fails(td_run(graph, TD_STEP(TD_FETCHES(slow), .timeout = 0.01), NULL),
                 TD_DEADLINE_EXCEEDED, "deadline");
    cancel_crowd(calls);
}
END_TEST

START_TEST(a_short_run_with_a_large_reply_does_not_wait_behind_a_crowd) {
    static char letters[1 << 20];
    td_output *text =
        td_constant(graph, td_input_scalar(TD_STRING, &(td_string){letters, sizeof letters}));
    assert_ok(td_run(graph, TD_STEP(TD_FETCHES(text)), NULL));
    td_call *calls[CROWD];
    start_crowd(repeat_products(LONG), calls);
    assert_ok(td_run(graph, TD_STEP(TD_FETCHES(text)), NULL));
    cancel_crowd(calls);
}
END_TEST

START_TEST(every_run_of_a_crowd_gets_its_turn) {
    td_call *calls[CROWD];
    start_crowd(repeat_products(4), calls);
    for (int i = 0; i < CROWD; i++) {
        td_tensor *result;
        assert_ok(td_call_finish(calls[i], &result));
        ck_assert_int_eq(read_int(result), 4);
        td_tensor_release(result);
    }
}
END_TEST

START_TEST(the_daemon_stops_while_runs_wait_for_their_turn) {
    td_call *calls[CROWD];
    start_crowd(repeat_products(LONG), calls);
    await_stat("calls_under_way", CROWD);
    daemon_stop(&the_daemon);
    for (int i = 0; i < CROWD; i++) {
        assert_fails(td_call_finish(calls[i], NULL), TD_UNAVAILABLE, "daemon");
    }
}
END_TEST

/* A session whose runs go round a loop for as long as they were fed true. */
typedef struct spinner {
    td_session *session;
    td_graph *graph;
    td_output *goes_on, *loop;
    td_call *calls[16];
    int count;
} spinner;

/* It has its plan, since that too needs a thread. */
static spinner spinner_create(void) {
    spinner made = {connect_again()};
    assert_ok(td_graph_create(made.session, &made.graph));
    made.goes_on = td_placeholder(made.graph, "goes_on", TD_BOOL, 0, NULL);
    assert_ok(td_define_function(made.graph, "same", 1, &made.goes_on, 1, &made.goes_on, 0, NULL));
    made.loop = td_apply(made.graph, "While", NULL, TD_OUTPUTS(made.goes_on),
                         TD_ATTRIBUTES(td_attribute_function("cond", "same"),
                                       td_attribute_function("body", "same")));
    td_feed no = {made.goes_on, td_input_scalar(TD_BOOL, &(bool){false})};
    assert_ok(td_run(made.graph, TD_STEP(TD_FEEDS(no), TD_FETCHES(made.loop)), NULL));
    return made;
}

static void spinner_start(spinner *self, int count) {
    td_feed yes = {self->goes_on, td_input_scalar(TD_BOOL, &(bool){true})};
    while (self->count < count) {
        assert_ok(td_run_start(self->graph, TD_STEP(TD_FEEDS(yes), TD_FETCHES(self->loop)),
                               &self->calls[self->count++]));
    }
}

static void spinners_destroy(spinner *all, int count) {
    for (spinner *each = all; each < all + count; each++) {
        for (int i = 0; i < each->count; i++) {
            td_call_cancel(each->calls[i]);
        }
    }
    for (spinner *each = all; each < all + count; each++) {
        for (int i = 0; i < each->count; i++) {
            assert_fails(td_call_finish(each->calls[i], NULL), TD_CANCELLED, "cancelled");
        }
        td_graph_destroy(each->graph);
        td_disconnect(each->session);
    }
}

START_TEST(more_endless_runs_than_threads_hold_up_no_other_session) {
    enum { SESSIONS = 36, RUNS = 2 };
    spinner spinners[SESSIONS];
    for (int i = 0; i < SESSIONS; i++) {
        spinners[i] = spinner_create();
    }
    process_pause(the_daemon.pid); /* so that this process does not compete with them */
    for (int i = 0; i < SESSIONS; i++) {
        spinner_start(&spinners[i], RUNS);
    }
    process_resume(the_daemon.pid);
    await_stat("calls_under_way", (uint64_t)SESSIONS * RUNS);
    ck_assert_int_eq(fetch_int(graph, TD_STEP(TD_FETCHES(repeat_products(1)))), 1);
    spinners_destroy(spinners, SESSIONS);
}
END_TEST

enum { CHECKS = 6 };

/* An interrupt that notes how often the loop thread has slept, at each of its first checks. */
static bool count_sleeps(void *context) {
    size_t **next = context;
    *(*next)++ = process_number(the_daemon.pid, "voluntary_ctxt_switches");
    return **next == SIZE_MAX;
}

START_TEST(a_call_that_is_past_its_timeout_sleeps_until_its_turn) {
    static const int32_t batch[MEDIUM]; /* too long for the loop thread */
    spinner busy = spinner_create();
    td_shared *queue;
    td_input rows = td_input_array(TD_INT32, TD_SHAPE(MEDIUM), batch);
    assert_ok(
        td_queue_open(busy.session, "work", TD_QUEUE_OPTIONS(TD_COMPONENTS({TD_INT32})), &queue));
    assert_ok(td_queue_put_many(queue, TD_INPUTS(rows), 0));
    spinner_start(&busy, 9); /* all the turns that a session has */
    await_stat("calls_under_way", 9);

    size_t sleeps[CHECKS + 1] = {[CHECKS] = SIZE_MAX}, *next = sleeps;
    td_set_interrupt((td_interrupt){count_sleeps, &next});
    assert_fails(td_queue_put_many(queue, TD_INPUTS(rows), 1e-6), TD_CANCELLED, "");
    td_set_interrupt((td_interrupt){0});
    ck_assert_uint_lt(sleeps[CHECKS - 1] - sleeps[0], 15);
    td_shared_destroy(queue);
    spinners_destroy(&busy, 1);
}
END_TEST

static td_output *variable_of(int32_t number) {
    td_output *variable = td_variable(graph, NULL, TD_INT32, 0, NULL);
    td_output *assign = td_assign(variable, td_scalar(graph, TD_INT32, number));
    assert_ok(td_run(graph, TD_STEP(TD_TARGETS(assign)), NULL));
    return variable;
}

START_TEST(a_read_that_waits_for_one_update_still_comes_before_another) {
    td_output *counter = variable_of(2), *weight = variable_of(10);
    td_output *one = td_scalar(graph, TD_INT32, 1);
    td_output *scaled = td_multiply(weight, td_assign_add(counter, one));
    td_output *train = td_assign_add(weight, one);
    ck_assert_int_eq(fetch_int(graph, TD_STEP(TD_FETCHES(scaled), TD_TARGETS(train))), 30);
}
END_TEST

START_TEST(a_copy_of_a_variable_is_taken_before_its_update) {
    td_output *copy = variable_of(0), *weight = variable_of(10);
    td_output *train = td_assign_add(weight, td_scalar(graph, TD_INT32, 1));
    td_output *save = td_assign(copy, weight);
    ck_assert_int_eq(fetch_int(graph, TD_STEP(TD_FETCHES(copy), TD_TARGETS(train, save))), 10);
}
END_TEST

Suite *test_suite(void) {
    return SUITE_OF("scheduling", setup, teardown, a_crowd_of_long_runs_holds_up_no_other_session,
                    a_short_run_with_a_large_reply_does_not_wait_behind_a_crowd,
                    every_run_of_a_crowd_gets_its_turn,
                    the_daemon_stops_while_runs_wait_for_their_turn,
                    more_endless_runs_than_threads_hold_up_no_other_session,
                    a_call_that_is_past_its_timeout_sleeps_until_its_turn,
                    a_read_that_waits_for_one_update_still_comes_before_another,
                    a_copy_of_a_variable_is_taken_before_its_update);
}

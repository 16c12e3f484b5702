/* Elementwise nodes that run as one kernel. A group runs unfused the first time, and so gives the
 * result that its kernel must match. */
#include "tests/integration/daemon.h"

enum { MOST = 4096, MOST_FETCHES = 3 };

static td_graph *graph;
static td_output *x, *y;
static float numbers[MOST + 1];

static void setup(void) {
    daemon_setup();
    assert_ok(td_graph_create(session, &graph));
    td_graph_set_device(graph, "/gpu:0");
    x = td_placeholder(graph, "x", TD_FLOAT32, -1, NULL);
    y = td_placeholder(graph, "y", TD_FLOAT32, -1, NULL);
    for (int i = 0; i <= MOST; i++) {
        numbers[i] = (float)(i * 7919 % 1009) / 126 - 4;
    }
}

static void teardown(void) {
    td_graph_destroy(graph);
    daemon_teardown();
}

#define OP(op, name, ...) td_apply(graph, op, name, TD_OUTPUTS(__VA_ARGS__), 0, NULL)
#define X(...)                                                                                     \
    { x, td_input_array(TD_FLOAT32, TD_SHAPE(__VA_ARGS__), numbers) }
#define Y(...)                                                                                     \
    { y, td_input_array(TD_FLOAT32, TD_SHAPE(__VA_ARGS__), numbers + 1) }

static td_output *real(double number) {
    return td_scalar(graph, TD_FLOAT32, number);
}

typedef struct outcome {
    uint64_t launches, fused_launches;
    size_t counts[MOST_FETCHES];
    char bytes[MOST_FETCHES][MOST * sizeof(double)];
} outcome;

static const outcome *run_into(outcome *result, const td_step *step) {
    *result = (outcome){-stat_now("gpu_launches"), -stat_now("gpu_fused_launches")};
    td_tensor *tensors[MOST_FETCHES];
    assert_ok(td_run(graph, step, tensors));
    for (size_t i = 0; i < step->fetch_count; i++) {
        result->counts[i] = td_tensor_count(tensors[i]);
        ck_assert_uint_le(result->counts[i], MOST);
        assert_ok(td_tensor_read(tensors[i], td_tensor_dtype(tensors[i]), result->counts[i],
                                 result->bytes[i]));
        td_tensor_release(tensors[i]);
    }
    result->launches += stat_now("gpu_launches");
    result->fused_launches += stat_now("gpu_fused_launches");
    return result;
}

/* The result lasts until the next call. */
static const outcome *run(const td_step *step) {
    static outcome result;
    return run_into(&result, step);
}

static float float_at(const outcome *result, size_t fetch, size_t index) {
    float number;
    memcpy(&number, result->bytes[fetch] + index * sizeof number, sizeof number);
    return number;
}

static void assert_same_results(const outcome *a, const outcome *b) {
    ck_assert_mem_eq(a->counts, b->counts, sizeof a->counts);
    ck_assert_msg(memcmp(a->bytes, b->bytes, sizeof a->bytes) == 0, "the results differ");
}

/* Runs a step for the first and the second time, and returns the second outcome. */
static const outcome *assert_fuses(const td_step *step, uint64_t kernels) {
    static outcome unfused;
    ck_assert_uint_eq(run_into(&unfused, step)->fused_launches, 0);
    const outcome *fused = run(step);
    ck_assert_uint_eq(fused->fused_launches, kernels);
    assert_same_results(fused, &unfused);
    return fused;
}

START_TEST(a_chain_is_one_launch_and_one_event_and_compiles_once) {
    td_output *scaled = OP("Mul", "scale", x, real(0.3));
    td_output *z = OP("Tanh", "squash", OP("BiasAdd", "shift", scaled, y));
    ck_assert_uint_eq(assert_fuses(TD_STEP(TD_FEEDS(X(9, 8), Y(8)), TD_FETCHES(z)), 1)->launches,
                      1);

    td_trace *trace;
    run(TD_STEP(TD_FEEDS(X(3, 5), Y(5)), TD_FETCHES(z), .out_trace = &trace));
    const td_trace_event *event = td_trace_event_at(trace, 0);
    ck_assert_str_eq(event->node, "scale+shift+squash");
    ck_assert_str_eq(event->op, "_Fused");
    ck_assert(strstr(event->device, "GPU:0") && event->output_count == 1);
    ck_assert(event->outputs[0]->bytes == 60 && !td_trace_event_at(trace, 1));
    td_trace_destroy(trace);

    td_output *twin = OP("Tanh", NULL, OP("BiasAdd", NULL, td_multiply(x, real(2)), y));
    ck_assert_uint_eq(run(TD_STEP(TD_FEEDS(X(2, 7), Y(7)), TD_FETCHES(twin)))->fused_launches, 1);
    ck_assert_uint_eq(stat_now("gpu_compilations"), 1);

    assert_fails(td_run(graph, TD_STEP(TD_FEEDS(X(2, 7), Y(1)), TD_FETCHES(z)), NULL),
                 TD_INVALID_ARGUMENT, "node \"shift\" (BiasAdd): the bias for [2,7] must have");
    ck_assert_uint_eq(run(TD_STEP(TD_FEEDS(X(0, 7), Y(7)), TD_FETCHES(z)))->counts[0], 0);
}
END_TEST

START_TEST(sixteen_bit_results_are_rounded_between_steps) {
    td_output *a = td_cast(x, TD_BFLOAT16), *b = td_cast(y, TD_FLOAT16);
    td_output *leaked = td_apply(graph, "LeakyRelu", NULL, TD_OUTPUTS(td_multiply(b, b)),
                                 TD_ATTRIBUTES(td_attribute_float("alpha", 0.3001)));
    td_output *c = td_cast(td_subtract(leaked, b), TD_BFLOAT16);
    td_output *is_less = OP("Less", NULL, a, c), *sum = OP("AddN", NULL, a, c, td_multiply(a, c));
    td_output *chosen = OP("SelectV2", NULL, is_less, sum, OP("Select", NULL, is_less, c, a));
    assert_fuses(
        TD_STEP(TD_FEEDS(X(1003), Y(1003)), TD_FETCHES(is_less, chosen, td_cast(sum, TD_INT64))),
        1);
}
END_TEST

/* Exact arithmetic, so the CPU can give the expected results. */
static void build_fan(td_output **out_fetches) {
    out_fetches[0] = OP("Abs", NULL, y);
    out_fetches[1] = td_multiply(td_subtract(x, out_fetches[0]), out_fetches[0]);
    out_fetches[2] = OP("Square", NULL, out_fetches[0]);
}

START_TEST(inputs_and_outputs_broadcast) {
    static outcome expected;
    td_output *fused[3], *plain[3];
    build_fan(fused);
    td_graph_set_device(graph, "/cpu:0");
    build_fan(plain);
    const td_feed feeds[][2] = {
        {X(5), Y(5)},       {X(6, 8), Y(8)}, {X(6, 8), Y(6, 1)},          {X(7, 5), Y(5)},
        {X(7, 5), Y(7, 1)}, {X(259), Y(1)},  {X(3, 1, 4), Y(2, 1, 5, 1)}, {X(1), Y(1)}};
    run(TD_STEP(2, feeds[0], 3, fused));
    for (size_t i = 0; i < sizeof feeds / sizeof *feeds; i++) {
        run_into(&expected, TD_STEP(2, feeds[i], 3, plain));
        const outcome *actual = run(TD_STEP(2, feeds[i], 3, fused));
        ck_assert(actual->launches == 1 && actual->fused_launches == 1);
        assert_same_results(actual, &expected);
    }
}
END_TEST

START_TEST(a_feed_that_a_group_shares_is_uploaded_once) {
    td_output *z = OP("Square", NULL, OP("Neg", NULL, x));
    const td_step *step =
        TD_STEP(TD_FEEDS(X(MOST)), TD_FETCHES(z, td_sum(x, td_scalar(graph, TD_INT32, 0))));
    assert_fuses(step, 1);
    ck_assert_uint_eq(stat_now("gpu_bytes_uploaded"), 2 * sizeof(float[MOST]));
}
END_TEST

START_TEST(a_chain_that_is_too_long_is_split) {
    td_output *z = x;
    for (int i = 0; i < 27; i++) {
        z = OP(i % 2 ? "Neg" : "Softsign", NULL, z);
    }
    ck_assert_uint_eq(assert_fuses(TD_STEP(TD_FEEDS(X(70)), TD_FETCHES(z)), 2)->launches, 2);
}
END_TEST

START_TEST(an_update_ends_a_group_and_spares_its_readers) {
    td_output *w = td_variable(graph, "w", TD_FLOAT32, TD_SHAPE(70));
    td_output *update = td_assign_add(w, td_add(td_multiply(w, real(2)), real(1)));
    assert_fails(td_run(graph, TD_STEP(TD_TARGETS(update)), NULL), TD_FAILED_PRECONDITION, "(Mul)");
    run(TD_STEP(TD_TARGETS(td_assign(w, td_fill(td_ints(graph, TD_SHAPE(70)), real(0))))));
    run(TD_STEP(TD_TARGETS(update))); /* from here on it shares no buffer with the constant */
    ck_assert_float_eq(float_at(run(TD_STEP(TD_FETCHES(update))), 0, 69), 4);
    const outcome *fused = run(TD_STEP(TD_FETCHES(update)));
    ck_assert(fused->launches == 1 && fused->fused_launches == 1);
    ck_assert_float_eq(float_at(fused, 0, 69), 13);

    td_output *before = OP("Snapshot", NULL, w);
    const outcome *watched = run(TD_STEP(TD_FETCHES(before, update)));
    ck_assert(float_at(watched, 0, 69) == 13 && float_at(watched, 1, 69) == 40);
}
END_TEST

START_TEST(a_read_is_not_moved_past_a_write) {
    td_output *w = td_variable(graph, "w", TD_FLOAT32, TD_SHAPE(70));
    td_output *doubled = td_multiply(w, real(2));
    td_output *z = td_add(doubled, td_assign(w, x));
    td_output *reset = td_assign(w, td_fill(td_ints(graph, TD_SHAPE(70)), real(3)));
    for (int i = 0; i < 3; i++) {
        run(TD_STEP(TD_TARGETS(reset)));
        ck_assert_float_eq(float_at(run(TD_STEP(TD_FEEDS(X(70)), TD_FETCHES(z))), 0, 1),
                           6 + numbers[1]);
    }
}
END_TEST

START_TEST(dead_branches_and_partial_runs_are_left_to_the_members) {
    td_output *test = td_placeholder(graph, "test", TD_BOOL, 0, NULL);
    td_output *branches = OP("Switch", NULL, x, test), *negated = OP("Neg", NULL, x);
    td_output *pivot = OP("Identity", NULL, td_output_at(branches, 1));
    td_output *by_data = td_add(OP("Neg", NULL, pivot), y);
    td_output *by_control = td_after(td_add(negated, y), TD_OUTPUTS(pivot));
    for (int i = 0; i < 4; i++) {
        bool is_taken = i < 3;
        td_feed feeds[] = {X(70), Y(70), {test, td_input_scalar(TD_BOOL, &is_taken)}};
        td_output *fetches[] = {by_data, by_control};
        for (int fetch = 0; fetch < 2; fetch++) {
            const td_step *step = TD_STEP(3, feeds, 1, &fetches[fetch]);
            if (is_taken) {
                ck_assert_uint_eq(run(step)->fused_launches, i + fetch > 0);
            } else {
                assert_fails(td_run(graph, step, NULL), TD_INVALID_ARGUMENT, "was not taken");
            }
        }
    }

    td_output *early = OP("Neg", NULL, x), *late = td_add(early, y);
    td_partial_run *partial;
    assert_ok(
        td_partial_run_create(graph, TD_OUTPUTS(x, y), TD_OUTPUTS(early, late), 0, NULL, &partial));
    const outcome *round = run(TD_STEP(TD_FEEDS(X(70)), TD_FETCHES(early), .partial = partial));
    ck_assert_float_eq(float_at(round, 0, 5), -numbers[5]);
    round = run(TD_STEP(TD_FEEDS(Y(70)), TD_FETCHES(late), .partial = partial));
    ck_assert_float_eq(float_at(round, 0, 5), numbers[6] - numbers[5]);
    td_partial_run_destroy(partial);
}
END_TEST

START_TEST(shape_arithmetic_stays_on_the_host) {
    td_output *sizes = OP("Shape", NULL, x);
    td_output *z = td_multiply(td_add(sizes, sizes), sizes);
    for (int i = 0; i < 3; i++) {
        ck_assert_uint_eq(run(TD_STEP(TD_FEEDS(X(3, 4)), TD_FETCHES(z)))->launches, 0);
    }
    ck_assert_uint_eq(stat_now("gpu_bytes_uploaded") + stat_now("gpu_compilations"), 0);
}
END_TEST

START_TEST(a_vector_still_selects_rows) {
    td_output *z = OP("Select", NULL, OP("Less", NULL, y, real(0)), x, OP("Neg", NULL, x));
    for (int i = 0; i < 2; i++) {
        const outcome *result = run(TD_STEP(TD_FEEDS(X(8, 8), Y(8)), TD_FETCHES(z)));
        for (int at = 0; at < 64; at++) {
            ck_assert(float_at(result, 0, at) == (numbers[1 + at / 8] < 0 ? 1 : -1) * numbers[at]);
        }
    }
}
END_TEST

Suite *test_suite(void) {
    return SUITE_OF("fusion", setup, teardown,
                    a_chain_is_one_launch_and_one_event_and_compiles_once,
                    sixteen_bit_results_are_rounded_between_steps, inputs_and_outputs_broadcast,
                    a_feed_that_a_group_shares_is_uploaded_once, a_chain_that_is_too_long_is_split,
                    an_update_ends_a_group_and_spares_its_readers, a_read_is_not_moved_past_a_write,
                    dead_branches_and_partial_runs_are_left_to_the_members,
                    shape_arithmetic_stays_on_the_host, a_vector_still_selects_rows);
}

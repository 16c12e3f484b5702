/* Allocations and writes fail while a graph is built, differentiated, planned and run. */
#include "tests/fault/state_folder.h"
#include "tests/fault/sweep.h"
#include "tests/integration/tensors.h"
#include "tests/support/folder.h"

#include <stdio.h>

/* Every number is a small integer, so results are exact in any order. */
enum { SIDE = 72, ELEMENTS = SIDE * SIDE, ITERATIONS = 3, KEY = 7 };

/* With x and the weights all ones, each element of y = 2 (x w + 1) is this, and of its gradient
 * through the loop, which doubles it in each iteration, that. */
#define Y (2.0F * (SIDE + 1))
#define GRADIENT (2.0F * SIDE * (1 << ITERATIONS))

#define APPLY(op, ...) td_apply(graph, op, NULL, TD_OUTPUTS(__VA_ARGS__), 0, NULL)

static td_graph *graph;
static td_output *x, *start, *train, *looked_up, *stored;
static float ones[ELEMENTS];

/* How far the attempt has come. */
static enum stage { BUILDING, STARTING, TRAINING, READING, DONE } stage;
static td_tensor *results[2];
static bool is_right;

static td_output *number(float value) {
    return td_scalar(graph, TD_FLOAT32, value);
}

/* ---- Checkpoints ---- */

static td_output *text(int rank, const char *value) {
    td_string string = {value, strlen(value)};
    return td_constant(graph, td_input_array(TD_STRING, rank, (const int64_t[]){1}, &string));
}

#define CHECKPOINT text(0, "run/model"), text(1, "weights"), text(1, "")

static float uniform_value(td_tensor *tensor) {
    td_view view = map_view(tensor);
    const float *elements = view.data;
    float value = elements[0];
    ck_assert_uint_eq(view.count, ELEMENTS);
    size_t others = 0;
    for (size_t i = 0; i < ELEMENTS; i++) {
        others += elements[i] != value;
    }
    ck_assert_uint_eq(others, 0);
    td_view_unmap(&view);
    td_tensor_release(tensor);
    return value;
}

/* For the graph of the fixture's session, while the victim's is set aside. */
static td_graph *switch_graph(td_graph *other) {
    td_graph *current = graph;
    graph = other;
    return current;
}

static void save_zeros(void) {
    assert_ok(td_graph_create(session, &graph));
    td_output *zeros = td_fill(td_ints(graph, TD_SHAPE(SIDE, SIDE)), number(0));
    assert_ok(td_run(graph, TD_STEP(TD_TARGETS(APPLY("SaveV2", CHECKPOINT, zeros))), NULL));
    td_graph_destroy(switch_graph(NULL));
}

static float saved_weight(void) {
    td_graph *victims = graph;
    assert_ok(td_graph_create(session, &graph));
    td_output *restored =
        td_apply(graph, "RestoreV2", NULL, TD_OUTPUTS(CHECKPOINT),
                 TD_ATTRIBUTES(td_attribute_dtypes("dtypes", 1, &(td_spec){TD_FLOAT32})));
    td_tensor *tensor;
    assert_ok(td_run(graph, TD_STEP(TD_FETCHES(restored)), &tensor));
    td_graph_destroy(switch_graph(victims));
    return uniform_value(tensor);
}

/* ---- The graph ---- */

static td_status add_loop(td_output *input, td_output **out_result) {
    td_output *count = td_placeholder(graph, "count", TD_FLOAT32, 0, NULL);
    td_output *value = td_placeholder(graph, "value", TD_FLOAT32, -1, NULL);
    TD_TRY(td_define_function(graph, "test", TD_OUTPUTS(count, value),
                              TD_OUTPUTS(APPLY("Less", count, number(ITERATIONS))), 0, NULL));
    TD_TRY(td_define_function(graph, "body", TD_OUTPUTS(count, value),
                              TD_OUTPUTS(td_add(count, number(1)), td_add(value, value)), 0, NULL));
    td_output *loop = td_apply(graph, "While", NULL, TD_OUTPUTS(number(0), input),
                               TD_ATTRIBUTES(td_attribute_function("cond", "test"),
                                             td_attribute_function("body", "body")));
    *out_result = td_output_at(loop, 1);
    return TD_OK;
}

static td_output *through_a_queue(td_output *value) {
    td_spec element = {TD_FLOAT32};
    td_attribute types = td_attribute_dtypes("component_types", 1, &element);
    td_output *queue = td_apply(graph, "FIFOQueueV2", NULL, 0, NULL, TD_ATTRIBUTES(types));
    return td_apply_after(graph, "QueueDequeueV2", NULL, TD_OUTPUTS(queue), TD_ATTRIBUTES(types),
                          TD_OUTPUTS(APPLY("QueueEnqueueV2", queue, value)));
}

static td_output *through_a_table(td_output *value) {
    td_output *table = td_apply(graph, "MutableHashTableV2", NULL, 0, NULL,
                                TD_ATTRIBUTES(td_attribute_dtype("key_dtype", TD_INT64),
                                              td_attribute_dtype("value_dtype", TD_FLOAT32)));
    td_output *key = td_scalar(graph, TD_INT64, KEY);
    return td_after(APPLY("LookupTableFindV2", table, key, number(-1)),
                    TD_OUTPUTS(APPLY("LookupTableInsertV2", table, key, value)));
}

static td_status build(td_session *victim) {
    TD_TRY(td_graph_create(victim, &graph));
    td_output *looped, *gradient;
    td_output *weights =
        td_shared_variable(graph, "model", "weights", TD_FLOAT32, TD_SHAPE(SIDE, SIDE));
    x = td_placeholder(graph, "x", TD_FLOAT32, TD_SHAPE(SIDE, SIDE));
    start = td_assign(weights,
                      td_constant(graph, td_input_array(TD_FLOAT32, TD_SHAPE(SIDE, SIDE), ones)));
    td_output *y =
        td_multiply(td_elu(td_add(td_matmul(x, weights), number(1))), td_add(number(1), number(1)));
    TD_TRY(add_loop(y, &looped));
    TD_TRY(td_gradients(looped, TD_OUTPUTS(weights), &gradient));
    train = APPLY("SaveV2", CHECKPOINT, td_assign_add(weights, gradient));
    looked_up = through_a_table(APPLY("Max", y, td_ints(graph, TD_SHAPE(0, 1))));
    stored = td_get_session_handle_op(through_a_queue(y));
    return td_graph_status(graph);
}

/* ---- The scenario ---- */

static td_status read_results(void) {
    static float elements[ELEMENTS];
    float found;
    TD_TRY(td_tensor_read(results[0], TD_FLOAT32, ELEMENTS, elements));
    TD_TRY(td_tensor_read(results[1], TD_FLOAT32, 1, &found));
    is_right = found == Y && elements[0] == Y && elements[ELEMENTS - 1] == Y;
    return TD_OK;
}

static td_status start_and_train(void) {
    td_input batch = td_input_array(TD_FLOAT32, TD_SHAPE(SIDE, SIDE), ones);
    stage = STARTING;
    TD_TRY(td_run(graph, TD_STEP(TD_TARGETS(start)), NULL));
    stage = TRAINING;
    return td_run(graph,
                  TD_STEP(TD_FEEDS({x, batch}), TD_FETCHES(stored, looked_up), TD_TARGETS(train)),
                  results);
}

static td_status finish(void) {
    TD_TRY(stage < READING ? start_and_train() : TD_OK);
    stage = READING;
    TD_TRY(read_results());
    stage = DONE;
    return TD_OK;
}

static void prepare(void) {
    for (int i = 0; i < ELEMENTS; i++) {
        ones[i] = 1;
    }
    stage = BUILDING;
    is_right = false;
    save_zeros();
}

static td_status attempt(td_session *victim) {
    TD_TRY(build(victim));
    return finish();
}

static float current_weight(void) {
    return uniform_value(hold(session, "model/weights"));
}

static void check(const outcome *result) {
    td_session *victim = result->victim;
    if (stage == TRAINING) { /* each op took effect or did not, and the save follows the update */
        float weight = current_weight(), saved = saved_weight();
        ck_assert(weight == 1 || weight == 1 + GRADIENT);
        ck_assert(saved == 0 || (saved == weight && weight != 1));
        assert_ok(victim ? td_flush(victim) : TD_OK);
        await_stat("handles", 0);
    }
    if (victim && stage > BUILDING) { /* the fault has left no mark on the graph or its plans */
        assert_ok(finish());
    }
    if (stage == DONE) {
        ck_assert(is_right);
        ck_assert(current_weight() == 1 + GRADIENT && saved_weight() == 1 + GRADIENT);
    }
}

static void end(void) {
    for (int i = 0; i < 2; i++) {
        td_tensor_release(results[i]);
        results[i] = NULL;
    }
    td_graph_destroy(switch_graph(NULL));
}

static int refuse_draft(const char *path, const struct stat *facts, int kind) {
    (void)facts, (void)kind;
    ck_assert_msg(!strstr(path, ".tmp"), "a save left %s", path);
    return 0;
}

static void erase(void) {
    char folder[64];
    snprintf(folder, sizeof folder, "%s/run", state_folder.files);
    ck_assert_int_eq(ftw(folder, refuse_draft, 4), 0);
    ck_assert(folder_remove(folder));
    erase_name("model/weights");
}

START_TEST(a_run_fails_between_ops_and_can_be_run_again) {
    sweep(&(scenario){prepare, attempt, check, end, erase}, 6);
}
END_TEST

Suite *test_suite(void) {
    return SUITE_OF("failed runs", sweep_setup, sweep_teardown,
                    a_run_fails_between_ops_and_can_be_run_again);
}

/* A plan gives what its nodes give when they run one by one: the same results, the same values in
 * the variables, and the same failures. */
#include "handles/variable.h"
#include "proto/base/small_float.h"
#include "tests/fault/interpreter.h"
#include "tests/support/effort.h"
#include "tests/support/random_graph.h"
#include "tests/support/suite.h"

#include <math.h>
#include <stdio.h>

enum { RUNS_PER_GRAPH = 4, MOST_STATES = RANDOM_MOST_NODES + 1 };

/* A fused product is summed in another order, so only whole numbers up to these are sure to agree.
 */
enum { LARGEST_FACTOR = 1 << 8, LARGEST_TERM = 1 << 20 };

typedef struct trial {
    interpreter plain;
    sandbox_graph planned;
    random_graph source;
    unsigned *seed;
    bool is_inexact;
    /* What the variables have held in this run. One that fails may stop after any write. */
    td_value states[MOST_STATES][RANDOM_VARIABLES];
    int state_count;
} trial;

/* What the plans must be seen to do, or the graphs test nothing. */
static const char *const optimisations[] = {"folding",
                                            "_Fused",
                                            "_Factors",
                                            "_SummedFactors",
                                            "_MatMulAdd",
                                            "_MatMulAddN",
                                            "_MatMulBiasAdd",
                                            "_Clear",
                                            "_ResourceClear",
                                            "_AddFactors",
                                            "_ResourceAddFactors",
                                            "_ReadFactors",
                                            "_ResourceReadFactors",
                                            "_FactoredApplyGradientDescent",
                                            "_FactoredResourceApplyMomentum",
                                            "a write that waits"};
static long seen[TD_LENGTH(optimisations)], equal_runs, failed_runs, inexact_runs;

static void note(const char *what) {
    for (size_t i = 0; i < TD_LENGTH(optimisations); i++) {
        seen[i] += strcmp(optimisations[i], what) == 0;
    }
}

static td_status observe(td_observer *observer, const td_step *step, const td_kernel *kernel,
                         int64_t start, int64_t end) {
    (void)observer, (void)start, (void)end;
    const td_op *op = step->binding->signature->op;
    note(op->name);
    if (step->binding == &step->node->binding && step->node->input_count > 0 &&
        step->inputs[0].constant && step->node->inputs[0].node->input_count > 0) {
        note("folding");
    }
    if ((op->flags & TD_OP_WRITES_UNOPENED) &&
        ((const td_variable *)kernel->inputs[0].resource)->arrears.depth > 0) {
        note("a write that waits");
    }
    return TD_OK;
}

/* ---- Values ---- */

static double element(const td_value *value, int64_t index) {
    const void *data = td_value_data(value);
    return value->dtype == TD_FLOAT64   ? ((const double *)data)[index]
           : value->dtype == TD_FLOAT32 ? ((const float *)data)[index]
                                        : td_float16_to_float(((const uint16_t *)data)[index]);
}

/* NaNs are all alike, and so are zeros if their signs may depend on the order of a sum. */
static bool is_same(const trial *state, const td_value *a, const td_value *b) {
    if (td_value_is_empty(a) || td_value_is_empty(b)) {
        return td_value_is_empty(a) && td_value_is_empty(b);
    }
    bool is_alike = a->dtype == b->dtype && td_shape_equal(&a->shape, &b->shape);
    if (!is_alike || memcmp(td_value_data(a), td_value_data(b), td_value_size(a)) == 0) {
        return is_alike;
    }
    is_alike = td_dtype_in(a->dtype, TD_FLOATS);
    for (int64_t i = td_value_count(a); is_alike && i-- > 0;) {
        double x = element(a, i), y = element(b, i);
        is_alike = (isnan(x) && isnan(y)) ||
                   (x == y && (state->source.has_products || !signbit(x) == !signbit(y)));
    }
    return is_alike;
}

static bool is_whole_within(const td_value *input, double largest) {
    td_value value = {0};
    if (input->dtype != TD_RESOURCE) {
        value = td_value_share(input);
    } else if (td_variable_peek((td_variable *)input->resource, true, &value) != TD_OK) {
        return false;
    }
    bool is = true, is_floating = !td_value_is_empty(&value) && td_dtype_in(value.dtype, TD_FLOATS);
    for (int64_t i = is_floating ? td_value_count(&value) : 0; is && i-- > 0;) {
        double number = element(&value, i);
        is = fabs(number) <= largest && number == (int)number;
    }
    td_value_deinit(&value);
    return is;
}

/* ---- The plain run ---- */

static void record_state(trial *state) {
    td_value *values = state->states[state->state_count++];
    for (int i = 0; i < RANDOM_VARIABLES; i++) {
        td_variable *variable = (td_variable *)state->plain.nodes[i].resource;
        if (variable && td_variable_peek(variable, true, &values[i]) != TD_OK) {
            ck_abort_msg("%s", td_error_message());
        }
    }
}

static void before_node(interpreter *plain, const td_node *node, const td_value *inputs) {
    trial *state = TD_CONTAINER(plain, trial, plain);
    bool is_write = node->binding.signature->writes_variables;
    bool is_product = strstr(node->op_name, "MatMul") != NULL;
    if (is_write) {
        record_state(state);
    }
    bool may_reorder = state->source.has_products && (is_product || strstr(node->op_name, "Add"));
    for (size_t i = 0; may_reorder && i < node->input_count; i++) {
        state->is_inexact |=
            !is_whole_within(&inputs[i], is_product ? LARGEST_FACTOR : LARGEST_TERM);
    }
}

/* ---- Comparing ---- */

static void require(const trial *state, bool holds, const char *what,
                    const sandbox_request *request) {
    if (holds) {
        return;
    }
    fprintf(stderr, "%s", state->source.text.text);
    for (size_t i = 0; i < request->fetches.count + request->targets.count; i++) {
        bool is_fetch = i < request->fetches.count;
        fprintf(stderr, "%s %s\n", is_fetch ? "fetch" : "target",
                is_fetch ? request->fetches.items[i]
                         : request->targets.items[i - request->fetches.count]);
    }
    ck_abort_msg("seed %u: %s (%s)", effort_seed(), what, td_error_message());
}

/* Each must hold what it did in the plain run, at its end or, if `may_lag`, at any time. */
static void compare_variables(trial *state, const sandbox_request *cause, bool may_lag) {
    for (int i = 0; i < RANDOM_VARIABLES; i++) {
        char text[32], *name = text;
        snprintf(text, sizeof text, "value%d", i);
        td_value value;
        td_status status = sandbox_run(&state->planned, &(sandbox_request){{&name, 1}}, &value);
        bool is_known = false;
        for (int k = may_lag ? 0 : state->state_count - 1; k < state->state_count; k++) {
            is_known |= is_same(state, &value, &state->states[k][i]);
        }
        td_value_deinit(&value);
        require(state, is_known && status != TD_INVALID_ARGUMENT, "a variable differs", cause);
    }
}

/* Returns whether the two can go on. To read the variables makes the writes that wait in them. */
static bool compare_run(trial *state, sandbox_request *request, bool reads_variables) {
    td_value expected[RANDOM_MOST_NODES] = {0}, actual[RANDOM_MOST_NODES];
    unsigned failures = interpreter_run(&state->plain, request, expected);
    record_state(state);
    static td_observer observer = {observe};
    request->observer = rand_r(state->seed) % 2 ? &observer : NULL;
    td_status status = sandbox_run(&state->planned, request, actual);
    if (!state->is_inexact) {
        require(state, status == TD_OK ? !failures : failures & failure_bit(status),
                status == TD_OK ? "only the plain run fails" : "the plan fails otherwise", request);
        for (size_t i = 0; !failures && i < request->fetches.count; i++) {
            require(state, is_same(state, &actual[i], &expected[i]), request->fetches.items[i],
                    request);
        }
        if (failures || reads_variables) {
            compare_variables(state, request, failures != 0);
        }
    }
    ++*(state->is_inexact ? &inexact_runs : failures ? &failed_runs : &equal_runs);
    td_values_deinit(expected, request->fetches.count);
    td_values_deinit(actual, request->fetches.count);
    for (; state->state_count > 0; state->state_count--) {
        td_values_deinit(state->states[state->state_count - 1], RANDOM_VARIABLES);
    }
    return !failures && !state->is_inexact;
}

/* A few nodes, and mostly the last. */
static bool compare_random_run(trial *state, bool is_last) {
    char names[RANDOM_MOST_NODES][16], *fetches[RANDOM_MOST_NODES], *targets[RANDOM_MOST_NODES];
    sandbox_request request = {{fetches}, {targets}};
    for (int i = 0, count = state->source.node_count; i < count; i++) {
        bool has_output = state->source.has_output[i];
        snprintf(names[i], sizeof *names, "n%d", i);
        if (rand_r(state->seed) % 16 >= (i == count - 1 ? 14 : has_output ? 1 : 4)) {
            continue;
        }
        if (has_output && rand_r(state->seed) % 4) {
            fetches[request.fetches.count++] = names[i];
        } else {
            targets[request.targets.count++] = names[i];
        }
    }
    return compare_run(state, &request, is_last || rand_r(state->seed) % 4 == 0);
}

static void compare_graph(trial *state) {
    td_scratch scratch = {0};
    const Td__GraphDef *definition = script_parse(script_text(&state->source.text), &scratch);
    ck_assert_msg(definition, "%.999s", state->source.text.text);
    interpreter_init(&state->plain, definition);
    state->plain.before = before_node;
    assert_ok(sandbox_graph_init(&state->planned, definition));
    char *starts[RANDOM_VARIABLES] = {"start0", "start1", "start2"};
    size_t started = RANDOM_VARIABLES - (rand_r(state->seed) % 30 == 0);
    bool goes_on = compare_run(state, &(sandbox_request){.targets = {starts, started}}, false);
    for (int run = 1; goes_on && run <= RUNS_PER_GRAPH; run++) {
        goes_on = compare_random_run(state, run == RUNS_PER_GRAPH);
    }
    sandbox_graph_deinit(&state->planned);
    interpreter_deinit(&state->plain);
    td_scratch_deinit(&scratch);
}

START_TEST(plans_equal_their_nodes_run_one_by_one) {
    static trial state;
    unsigned seed = effort_seed();
    long graph_count = effort(300, 200000);
    assert_ok(sandbox_open((size_t)1 << 30));
    for (long i = 0; i < graph_count; i++) {
        state = (trial){.seed = &seed};
        random_graph_init(&state.source, &seed);
        compare_graph(&state);
    }
    ck_assert(sandbox_sweep());
    sandbox_close();
    printf("%ld graphs: %ld runs equal, %ld failed alike, %ld too inexact to compare\n",
           graph_count, equal_runs, failed_runs, inexact_runs);
    ck_assert(failed_runs > 0 && equal_runs > 10 * inexact_runs);
    for (size_t i = 0; i < TD_LENGTH(optimisations); i++) {
        ck_assert_msg(seen[i] > 0, "no plan had %s", optimisations[i]);
    }
}
END_TEST

Suite *test_suite(void) {
    return SUITE_OF("plans", NULL, NULL, plans_equal_their_nodes_run_one_by_one);
}

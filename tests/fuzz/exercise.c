#include "tests/fuzz/exercise.h"

#include "daemon/graph/gradients.h"
#include "kernels/data/drain.h"
#include "kernels/files/root.h"
#include "tests/fuzz/allocations.h"
#include "tests/fuzz/fuzzer.h"
#include "tests/support/sandbox.h"
#include "tests/support/script.h"

#include <ftw.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

enum { MEMORY_LIMIT = 8 << 20, MOST_RUNS = 16, MOST_ELEMENTS = 8, MOST_XS = 4 };

/* The limit leaves out the working memory of planning, which a node of 65,536 outputs needs. */
enum { LARGEST_ALLOCATION = 4 * MEMORY_LIMIT };

#define TIMEOUT (100 * TD_MILLISECOND)

typedef struct trial {
    td_observer observer;
    sandbox_graph graph;
    bool has_deadline;
    const td_node *running;
    td_value dataset; /* that it gave */
} trial;

static char files_root[PATH_MAX];

void exercise_setup(void) {
    snprintf(files_root, sizeof files_root, "%s/root", fuzz_folder());
    fuzz_require(mkdir(files_root, 0700) == 0);
    fuzz_require_ok(td_files_set_root(files_root));
    fuzz_require_ok(sandbox_open(MEMORY_LIMIT));
    atexit(sandbox_close);
}

/* ---- Invariants ---- */

static void check_value(const td_value *value) {
    if (td_value_is_empty(value) || value->dtype == TD_RESOURCE) {
        return;
    }
    fuzz_require(value->shape.rank >= 0 && value->shape.rank <= TD_MAX_RANK);
    fuzz_require_ok(td_shape_check(&value->shape));
    fuzz_require(td_value_size(value) <= value->buffer->size);
    fuzz_require(!sandbox_is_unwritten(value));
    const td_string *strings = td_value_data(value);
    const char *begin = td_value_data(value), *end = begin + value->buffer->size;
    for (int64_t i = value->dtype == TD_STRING ? td_value_count(value) : 0; i-- > 0;) {
        fuzz_require(strings[i].size == 0 ||
                     (strings[i].data >= begin && strings[i].data + strings[i].size <= end));
    }
}

static td_status observe(td_observer *observer, const td_step *step, const td_kernel *kernel,
                         int64_t start, int64_t end) {
    (void)start, (void)end;
    trial *state = TD_CONTAINER(observer, trial, observer);
    for (int i = 0; i < step->binding->output_count; i++) {
        const td_value *output = &kernel->outputs[i];
        check_value(output);
        fuzz_require(td_value_is_empty(output) || output->is_ref ||
                     output->dtype == td_argument_dtype(&step->binding->outputs[i]));
        if (step->node == state->running && output->dtype == TD_RESOURCE && output->resource &&
            output->resource->type == &td_dataset_type) {
            td_value_deinit(&state->dataset);
            state->dataset = td_value_share(output);
        }
    }
    return TD_OK;
}

/* ---- Runs ---- */

static td_cancel deadline_for(const trial *state) {
    return (td_cancel){.deadline = state->has_deadline ? td_now() + TIMEOUT : TD_NEVER};
}

static td_status go_through_dataset(trial *state, const td_cancel *cancel) {
    td_scope scope = sandbox_scope(&state->graph);
    td_drain drain;
    td_status status = td_drain_init(&drain, &state->dataset, &scope, cancel);
    for (int i = 0; status == TD_OK && i < MOST_ELEMENTS; i++) {
        td_buffer *element = NULL;
        status = td_drain_next(&drain, &element);
        for (int k = 0; element && k < td_element_view(element).count; k++) {
            check_value(&td_element_view(element).items[k]);
        }
        td_element_clear(&element);
    }
    td_drain_deinit(&drain);
    td_scope_deinit(&scope);
    return status;
}

static td_status run(trial *state, td_edge edge) {
    char name[TD_MAX_NODE_NAME_SIZE + 16], *fetch = name, *target = (char *)edge.node->name;
    snprintf(name, sizeof name, "%s:%d", target, edge.index);
    td_argument type = td_edge_type(edge);
    bool has_tensor = !type.is_ref && td_dtype_in(td_edge_dtype(edge), TD_STORED);
    td_cancel cancel = deadline_for(state);
    td_value result = {0};
    state->running = edge.node;
    td_status status = sandbox_run(
        &state->graph,
        &(sandbox_request){{&fetch, has_tensor}, {&target, 1}, &cancel, &state->observer}, &result);
    check_value(&result);
    td_value_deinit(&result);
    if (status == TD_OK && !td_value_is_empty(&state->dataset)) {
        status = go_through_dataset(state, &cancel);
    }
    td_value_deinit(&state->dataset);
    fuzz_require(status == TD_OK || (td_is_failure(status) && *td_error_message()));
    return status;
}

/* NULL for an outline. */
static td_node *node_at(const trial *state, size_t index) {
    const Td__NodeDef *definition = state->graph.definition->node[index];
    td_node *node;
    return td_program_find_node(state->graph.program, definition->name, &node) == TD_OK ? node
                                                                                        : NULL;
}

/* By a later node, which may be an outline. */
static bool is_needed(const Td__GraphDef *definition, size_t index) {
    const char *name = definition->node[index]->name;
    size_t size = strlen(name);
    for (size_t i = index + 1; i < definition->n_node; i++) {
        for (size_t k = 0; k < definition->node[i]->n_input; k++) {
            const char *input = definition->node[i]->input[k];
            input += *input == '^';
            if (strncmp(input, name, size) == 0 && (!input[size] || input[size] == ':')) {
                return true;
            }
        }
    }
    return false;
}

/* Keeps the first failure. Gives the last node that ran. */
static td_node *run_all(trial *state, td_error *failure) {
    td_node *last = NULL;
    for (size_t i = 0, runs = 0; runs < MOST_RUNS && i < state->graph.definition->n_node; i++) {
        td_node *node = is_needed(state->graph.definition, i) ? NULL : node_at(state, i);
        if (node && !node->closes_loop) {
            td_status status = run(state, (td_edge){last = node});
            if (status != TD_OK) {
                td_error_keep(failure, status);
            }
            runs += status == TD_DEADLINE_EXCEEDED ? MOST_RUNS / 2 : 1;
        }
    }
    return last;
}

/* ---- Gradients ---- */

static bool differentiate(trial *state, const char *prefix, td_edge y, td_edges xs,
                          td_edge *out_gradients) {
    td_extension extension;
    td_extension_begin(&extension, state->graph.program);
    td_status status = td_differentiate(&extension, prefix, y, xs, out_gradients);
    return td_extension_end(&extension, status) == TD_OK;
}

/* With respect to as many of the first floating feeds and variables as will do, and then again. */
static void run_gradients(trial *state, td_edge y) {
    td_edge xs[MOST_XS], gradients[MOST_XS], second;
    size_t count = 0;
    for (size_t i = 0; count < MOST_XS && i < state->graph.definition->n_node; i++) {
        td_edge x = {node_at(state, i)};
        if (x.node && x.node->input_count == 0 && td_dtype_in(td_edge_type(x).dtype, TD_FLOATS) &&
            (script_find_attr(state->graph.definition->node[i], SCRIPT_FEED_ATTR) ||
             td_node_has_flag(x.node, TD_OP_STATEFUL))) {
            xs[count++] = x;
        }
    }
    while (count > 0 && !differentiate(state, "first", y, (td_edges){xs, count}, gradients)) {
        count--;
    }
    for (size_t i = 0; i < count; i++) {
        if (run(state, gradients[i]) != TD_OK) {
            return;
        }
    }
    if (count > 0 && differentiate(state, "second", gradients[0], (td_edges){xs, 1}, &second)) {
        run(state, second);
    }
}

/* ---- One graph ---- */

static int remove_below_root(const char *path, const struct stat *facts, int kind,
                             struct FTW *place) {
    (void)facts, (void)kind;
    return place->level > 0 ? remove(path) : 0;
}

td_status exercise(const Td__GraphDef *definition, bool has_deadline) {
    trial state = {{observe}, .has_deadline = has_deadline};
    td_error failure = {0};
    take_largest_allocation();
    td_status status = sandbox_graph_init(&state.graph, definition);
    if (status != TD_OK) {
        td_error_keep(&failure, status);
    }
    td_node *last = status == TD_OK ? run_all(&state, &failure) : NULL;
    if (last) {
        run_gradients(&state, (td_edge){last});
    }
    sandbox_graph_deinit(&state.graph);
    fuzz_require(sandbox_sweep());
    fuzz_require(take_largest_allocation() <= LARGEST_ALLOCATION);
    nftw(files_root, remove_below_root, 16, FTW_DEPTH | FTW_PHYS); /* a path may be too long */
    status = td_error_raise(&failure);
    td_error_deinit(&failure);
    return status;
}

td_status exercise_script(td_string text, bool has_deadline) {
    td_scratch scratch = {0};
    const Td__GraphDef *graph = script_parse(text, &scratch);
    td_status status = graph ? exercise(graph, has_deadline) : td_invalid("it does not parse");
    td_scratch_deinit(&scratch);
    return status;
}

#include "tests/fault/interpreter.h"

#include "handles/variable.h"
#include "kernels/invoke.h"
#include "kernels/tensor_proto.h"
#include "tests/support/script.h"
#include "tests/support/suite.h"

#include <stdlib.h>

enum { MOST_INPUTS = 16 };

static td_node *node_named(const interpreter *state, const char *name) {
    td_node *node = NULL;
    td_status status = td_program_find_node(state->graph.program, name, &node);
    if (status != TD_OK || td_node_check(node) != TD_OK) {
        ck_abort_msg("%s", td_error_message());
    }
    return node;
}

/* Nothing walks this program, so the nodes' positions are free for use. */
static interpreted *record_of(const interpreter *state, const td_node *node) {
    return &state->nodes[node->position];
}

void interpreter_init(interpreter *state, const Td__GraphDef *definition) {
    *state = (interpreter){.nodes = calloc(definition->n_node, sizeof *state->nodes),
                           .count = definition->n_node};
    assert_ok(sandbox_graph_init(&state->graph, definition));
    for (size_t i = 0; i < state->count; i++) {
        state->nodes[i].node = node_named(state, definition->node[i]->name);
        state->nodes[i].node->position = i;
    }
}

static void forget_run(interpreter *state) {
    for (interpreted *record = state->nodes; record < state->nodes + state->count; record++) {
        td_values_deinit(record->outputs, TD_LENGTH(record->outputs));
        *record = (interpreted){record->node, record->resource};
    }
}

void interpreter_deinit(interpreter *state) {
    for (size_t i = 0; i < state->count; i++) {
        td_resource_release(state->nodes[i].resource);
    }
    free(state->nodes);
    sandbox_graph_deinit(&state->graph);
}

static void mark_needed(const interpreter *state, const td_node *node) {
    interpreted *record = record_of(state, node);
    for (size_t i = 0; !record->is_needed && i < td_node_source_count(node); i++) {
        mark_needed(state, td_node_source(node, i).node);
    }
    record->is_needed = true;
}

static void inherit(const interpreter *state, interpreted *record) {
    const td_node *node = record->node;
    size_t dead_inputs = 0;
    for (size_t i = 0; i < td_node_source_count(node); i++) {
        td_edge edge = td_node_source(node, i);
        const interpreted *source = record_of(state, edge.node);
        record->is_spoilt |= source->is_spoilt;
        if (edge.index == TD_CONTROL_INDEX) {
            record->is_dead |= source->is_dead;
        } else {
            dead_inputs += td_value_is_empty(&source->outputs[edge.index]);
        }
    }
    record->is_dead = td_node_has_flag(node, TD_OP_MERGES) ? dead_inputs == node->input_count
                                                           : record->is_dead || dead_inputs > 0;
}

static td_status run_node(interpreter *state, interpreted *record) {
    td_node *node = record->node;
    const Td__AttrValue *feed =
        script_find_attr(state->graph.definition->node[node->position], SCRIPT_FEED_ATTR);
    if (feed) {
        return td_value_import(record->outputs, node->device->host_memory, feed->tensor);
    }
    td_value inputs[MOST_INPUTS];
    for (size_t i = 0; i < node->input_count; i++) {
        td_edge edge = node->inputs[i];
        inputs[i] = td_value_share(&record_of(state, edge.node)->outputs[edge.index]);
    }
    state->before(state, node, inputs);
    td_scope scope = sandbox_scope(&state->graph);
    td_kernel kernel = {.node = node->name,
                        .device = node->device,
                        .inputs = inputs,
                        .outputs = record->outputs,
                        .scope = &scope,
                        .resource = &record->resource};
    td_status status = td_invoke(&kernel, &node->binding, NULL);
    td_values_deinit(inputs, node->input_count);
    td_scope_deinit(&scope);
    return status;
}

static unsigned fetch(const interpreter *state, const char *name, td_value *out_result) {
    *out_result = td_value_share(record_of(state, node_named(state, name))->outputs);
    return failure_bit(td_value_is_empty(out_result) ? TD_INVALID_ARGUMENT
                                                     : td_value_dereference(out_result, true));
}

unsigned interpreter_run(interpreter *state, const sandbox_request *request,
                         td_value *out_results) {
    const td_names ends[] = {request->fetches, request->targets};
    for (const td_names *names = ends; names < ends + TD_LENGTH(ends); names++) {
        for (size_t i = 0; i < names->count; i++) {
            mark_needed(state, node_named(state, names->items[i]));
        }
    }
    unsigned failures = 0, fetch_failures = 0;
    for (interpreted *record = state->nodes; record < state->nodes + state->count; record++) {
        inherit(state, record);
        if (record->is_needed && !record->is_dead && !record->is_spoilt) {
            td_status status = run_node(state, record);
            record->is_spoilt = status != TD_OK;
            failures |= failure_bit(status);
        }
    }
    for (size_t i = 0; !failures && i < request->fetches.count; i++) {
        fetch_failures |= fetch(state, request->fetches.items[i], &out_results[i]);
    }
    forget_run(state);
    return failures | fetch_failures;
}

#include "client/lib/graph.h"

#include "client/lib/attribute.h"
#include "client/lib/interrupt.h"
#include "client/lib/tensor.h"
#include "client/lib/upload.h"
#include "proto/message.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

td_status td_graph_create(td_session *session, td_graph **out_graph) {
    td_graph *graph = malloc(sizeof *graph);
    if (!graph) {
        return td_out_of_memory();
    }
    /* The lock refuses an interrupt check that uses the graph while its own thread is sending it.
     */
    *graph = (td_graph){td_session_retain(session), ++session->last_graph,
                        PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP};
    td_list_init(&graph->unsent);
    *out_graph = graph;
    return TD_OK;
}

void td_graph_destroy(td_graph *graph) {
    /* It can be locked only in a child, forked while another thread was changing it. */
    if (!graph || pthread_mutex_trylock(&graph->lock) != 0) {
        return;
    }
    pthread_mutex_unlock(&graph->lock);
    if (td_graph_end_chunk(graph) || graph->is_in_daemon) {
        Td__DropGraph drop = TD__DROP_GRAPH__INIT;
        drop.graph = graph->number;
        td_session_notify(graph->session, TD_REQUEST(DROP_GRAPH, .drop_graph = &drop));
    }
    TD_LIST_EACH (link, &graph->unsent) {
        td_tensor_release(TD_CONTAINER(link, td_node, link)->constant);
    }
    td_graph_forget_names(graph);
    td_scratch_deinit(&graph->definitions);
    td_scratch_deinit(&graph->kept);
    td_error_deinit(&graph->failure);
    td_session_release(graph->session);
    pthread_mutex_destroy(&graph->lock);
    free(graph->device);
    free(graph);
}

td_status td_graph_lock(td_graph *graph) {
    if (!graph) {
        return td_invalid("the graph is NULL");
    }
    if (graph->session->connection.is_inherited) {
        return td_connection_check(&graph->session->connection);
    }
    TD_TRY(td_annotate(td_interrupt_lock(&graph->lock), "locking the graph"));
    td_status status = td_annotate(td_error_raise(&graph->failure), "building the graph");
    if (status != TD_OK) {
        pthread_mutex_unlock(&graph->lock);
    }
    return status;
}

void td_graph_unlock(td_graph *graph) {
    pthread_mutex_unlock(&graph->lock);
}

td_status td_graph_status(td_graph *graph) {
    TD_TRY(td_graph_lock(graph));
    td_graph_unlock(graph);
    return TD_OK;
}

/* Ends a builder that holds the lock. */
static td_output *conclude(td_graph *graph, td_status status, td_output *output) {
    td_error_keep(&graph->failure, status);
    td_graph_unlock(graph);
    return status == TD_OK ? output : NULL;
}

td_output *td_graph_fail(td_graph *graph, td_status status) {
    return td_graph_lock(graph) == TD_OK ? conclude(graph, status, NULL) : NULL;
}

td_status td_graph_check_output(const td_graph *graph, const td_output *output, const char *role,
                                size_t position) {
    if (!output) {
        return td_invalid("%s %zu is NULL", role, position);
    }
    if (output->node->graph != graph) {
        return td_invalid("%s \"%s\" belongs to another graph", role, output->name);
    }
    return TD_OK;
}

td_status td_graph_name_outputs(const td_graph *graph, size_t count, td_output *const *outputs,
                                const char *role, td_scratch *scratch, char ***out_names) {
    char **names = td_scratch_array(scratch, count, sizeof *names);
    if (!names) {
        return td_out_of_memory();
    }
    for (size_t i = 0; i < count; i++) {
        TD_TRY(td_graph_check_output(graph, outputs[i], role, i));
        names[i] = (char *)outputs[i]->name;
    }
    *out_names = names;
    return TD_OK;
}

td_graph *td_graph_of(size_t count, td_output *const *outputs) {
    for (size_t i = 0; i < count; i++) {
        if (outputs[i]) {
            return outputs[i]->node->graph;
        }
    }
    return NULL;
}

void td_graph_set_device(td_graph *graph, const char *device) {
    td_interrupt interrupt = td_set_interrupt((td_interrupt){0}); /* it could not report one */
    td_status status = td_graph_lock(graph);
    td_set_interrupt(interrupt);
    if (status == TD_OK) {
        free(graph->device);
        graph->device = device ? strdup(device) : NULL;
        conclude(graph, device && !graph->device ? td_out_of_memory() : TD_OK, NULL);
    }
}

/* ---- Nodes ---- */

static td_status define_attributes(td_scratch *scratch, size_t count,
                                   const td_attribute *attributes, Td__NodeDef *definition) {
    definition->n_attr = count;
    definition->attr = td_message_create_array(&td__attr_entry__descriptor, count, scratch);
    if (!definition->attr) {
        return td_out_of_memory();
    }
    for (size_t i = 0; i < count; i++) {
        TD_TRY(td_attribute_encode(&attributes[i], scratch, definition->attr[i]));
    }
    return TD_OK;
}

static td_status define(td_graph *graph, const td_node_plan *plan, Td__NodeDef **out_definition) {
    td_scratch *scratch = &graph->definitions;
    Td__NodeDef *definition = td_message_create(&td__node_def__descriptor, scratch);
    if (!definition) {
        return td_out_of_memory();
    }
    definition->op = td_scratch_string(scratch, plan->op);
    definition->device = td_scratch_string(scratch, graph->device ? graph->device : "");
    if (!definition->op || !definition->device) {
        return td_out_of_memory();
    }
    *out_definition = definition;
    definition->n_input = plan->input_count;
    TD_TRY(td_graph_name_outputs(graph, plan->input_count, plan->inputs, "input", scratch,
                                 &definition->input));
    return define_attributes(scratch, plan->attribute_count, plan->attributes, definition);
}

static td_status add_planned(td_graph *graph, const td_node_plan *plan, td_output **out_output) {
    Td__NodeDef *definition;
    td_node *node;
    TD_TRY(td_text_require(plan->op, "op"));
    TD_TRY(td_annotate(define(graph, plan, &definition), "node \"%s\"",
                       plan->name ? plan->name : plan->op));
    TD_TRY(td_node_add(graph, plan->name, plan->stem ? plan->stem : plan->op, plan->stem != NULL,
                       &node));
    definition->name = (char *)node->first.name;
    node->definition = definition;
    node->placeholder_dtype = td_declared_dtype(definition);
    td_list_append(&graph->unsent, &node->link);
    *out_output = &node->first;
    return TD_OK;
}

td_output *td_graph_add(td_graph *graph, const td_node_plan *plan) {
    if (td_graph_lock(graph) != TD_OK) {
        return NULL;
    }
    td_output *output = NULL;
    td_status status = add_planned(graph, plan, &output);
    return conclude(graph, status, output);
}

td_output *td_apply(td_graph *graph, const char *op, const char *name, size_t input_count,
                    td_output *const *inputs, size_t attribute_count,
                    const td_attribute *attributes) {
    return td_graph_add(
        graph, &(td_node_plan){op, name, input_count, inputs, attribute_count, attributes});
}

/* Fixes the value that an input has now. A small array waits here; anything else is kept in the
 * daemon under a handle of its own, which costs no more copies than sending it later would. */
static td_status capture(td_session *session, td_input value, td_tensor **out_tensor) {
    if (value.kind == TD_INPUT_ARRAY) {
        td_layout layout;
        TD_TRY(td_input_layout(value, &layout));
        if (layout.size <= TD_LARGEST_SPAN) {
            return td_tensor_copy_array(&layout, value.source, out_tensor);
        }
    }
    return td_get_session_handle(session, value, out_tensor);
}

td_output *td_constant(td_graph *graph, td_input value) {
    td_tensor *tensor = NULL;
    td_status status = graph ? td_annotate(capture(graph->session, value, &tensor), "constant")
                             : TD_INVALID_ARGUMENT;
    /* An interrupt does not spoil the graph. */
    if (status == TD_CANCELLED || td_graph_lock(graph) != TD_OK) {
        td_tensor_release(tensor);
        return NULL;
    }
    td_node *node;
    if (status == TD_OK) {
        status = td_node_add(graph, NULL, "Const", false, &node);
    }
    if (status != TD_OK) {
        td_tensor_release(tensor);
        return conclude(graph, status, NULL);
    }
    node->constant = tensor;
    td_list_append(&graph->unsent, &node->link);
    return conclude(graph, TD_OK, &node->first);
}

td_output *td_output_at(td_output *output, int index) {
    if (!output || td_graph_lock(output->node->graph) != TD_OK) {
        return NULL;
    }
    td_output *other = NULL;
    td_status status = td_node_output(output->node, index, &other);
    return conclude(output->node->graph, status, other);
}

const char *td_output_name(const td_output *output) {
    return output ? output->name : NULL;
}

/* ---- Control dependencies ---- */

static td_status add_dependencies(td_node *node, size_t count, td_output *const *dependencies) {
    td_scratch *scratch = &node->graph->definitions;
    Td__NodeDef *definition = node->definition;
    if (!definition) {
        return td_fail(TD_FAILED_PRECONDITION,
                       node->constant ? "a constant cannot wait for other nodes"
                                      : "it has reached the daemon, and cannot change");
    }
    char **inputs = td_scratch_array(scratch, definition->n_input + count, sizeof *inputs);
    if (!inputs) {
        return td_out_of_memory();
    }
    definition->input = memcpy(inputs, definition->input, definition->n_input * sizeof *inputs);
    for (size_t i = 0; i < count; i++) {
        TD_TRY(td_graph_check_output(node->graph, dependencies[i], "dependency", i));
        const td_node *earlier = dependencies[i]->node;
        size_t size = strlen(earlier->first.name) + sizeof "^";
        char *input = td_scratch_allocate(scratch, size);
        if (!input) {
            return td_out_of_memory();
        }
        snprintf(input, size, "^%s", earlier->first.name);
        inputs[definition->n_input++] = input;
        if (earlier->position > node->reach) {
            node->reach = earlier->position;
        }
    }
    return TD_OK;
}

td_output *td_after(td_output *node, size_t count, td_output *const *dependencies) {
    if (!node || td_graph_lock(node->node->graph) != TD_OK) {
        return NULL;
    }
    td_status status = td_annotate(add_dependencies(node->node, count, dependencies), "node \"%s\"",
                                   node->node->first.name);
    return conclude(node->node->graph, status, node);
}

td_output *td_apply_after(td_graph *graph, const char *op, const char *name, size_t input_count,
                          td_output *const *inputs, size_t attribute_count,
                          const td_attribute *attributes, size_t dependency_count,
                          td_output *const *dependencies) {
    if (td_graph_lock(graph) != TD_OK) {
        return NULL;
    }
    td_output *output = NULL;
    td_status status = add_planned(
        graph, &(td_node_plan){op, name, input_count, inputs, attribute_count, attributes},
        &output);
    if (status == TD_OK && dependency_count > 0) {
        status = td_annotate(add_dependencies(output->node, dependency_count, dependencies),
                             "node \"%s\"", output->name);
    }
    return conclude(graph, status, output);
}

td_output *td_group(td_graph *graph, size_t count, td_output *const *nodes) {
    return td_apply_after(graph, "NoOp", NULL, 0, NULL, 0, NULL, count, nodes);
}

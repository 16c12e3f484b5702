#include "daemon/graph/import.h"

#include "daemon/graph/attr_import.h"
#include "daemon/graph/walk.h"
#include "proto/base/error.h"

static bool is_control(const char *input) {
    return input[0] == '^';
}

static td_status declare(td_extension *extension, const Td__NodeDef *definition) {
    size_t control_count = 0;
    for (size_t i = 0; i < definition->n_input; i++) {
        control_count += is_control(definition->input[i]);
    }
    td_node *node;
    return td_extension_add(extension, definition->name, definition->op,
                            definition->n_input - control_count, control_count, &node);
}

static td_status connect_inputs(td_program *program, td_node *node, const Td__NodeDef *definition) {
    td_edge *input = node->inputs;
    td_node **control = node->controls;
    for (size_t i = 0; i < definition->n_input; i++) {
        const char *name = definition->input[i];
        td_status status = is_control(name) ? td_program_find_node(program, name + 1, control++)
                                            : td_program_find_edge(program, name, input++);
        if (status != TD_OK) {
            return td_invalid("node \"%s\": %s", node->name, td_error_message());
        }
    }
    return TD_OK;
}

static td_status define(td_extension *extension, td_node *node, const Td__NodeDef *definition) {
    td_program *program = extension->program;
    td_status placement = td_devices_find(&program->runtime->devices, definition->device,
                                          &program->view, &node->device);
    TD_TRY(program->places_softly ? TD_OK : placement);
    td_scratch temporary = {0};
    td_attrs attrs;
    td_status status = td_attrs_import(extension, node, definition, &temporary, &attrs);
    if (status == TD_OK) {
        status = td_extension_bind(extension, node, attrs);
    }
    td_scratch_deinit(&temporary);
    return status;
}

static td_status keep_failure(td_extension *extension, td_node *node, td_status status) {
    if (status == TD_RESOURCE_EXHAUSTED) { /* that may pass, so the client must be able to retry */
        return td_annotate(status, "node \"%s\"", node->name);
    }
    /* If an input failed first, that is the cause: this node could not infer its types. */
    for (size_t i = 0; !node->is_op_unknown && i < node->input_count; i++) {
        const td_node *source = node->inputs[i].node;
        if (source->failure != TD_OK) {
            node->failure = source->failure;
            node->failure_message = source->failure_message;
            return TD_OK;
        }
    }
    td_error_prefix("node \"%s\" (%s)", node->name, node->op_name);
    node->failure = status;
    node->failure_message = td_scratch_string(&extension->scratch, td_error_message());
    return node->failure_message ? TD_OK : td_out_of_memory();
}

static bool is_undefined(void *context, td_edge edge) {
    (void)context;
    return !edge.node->binding.signature && edge.node->failure == TD_OK;
}

/* Defines each node after its inputs, whose types it needs. */
static td_status define_all(td_extension *extension, td_node *const *nodes,
                            const Td__GraphDef *graph, td_walk *walk, td_scratch *temporary) {
    const Td__NodeDef **definitions =
        td_scratch_array(temporary, graph->n_node, sizeof *definitions);
    if (!definitions) {
        return td_out_of_memory();
    }
    for (size_t i = 0; i < graph->n_node; i++) {
        TD_TRY(td_walk_from(walk, nodes[i]));
        definitions[nodes[i]->position] = graph->node[i];
    }
    for (size_t i = 0; i < walk->count; i++) {
        td_status status = define(extension, walk->order[i], definitions[i]);
        if (status != TD_OK) {
            TD_TRY(keep_failure(extension, walk->order[i], status));
        }
        TD_TRY(td_extension_check_size(extension));
    }
    return TD_OK;
}

td_status td_import(td_extension *extension, const Td__GraphDef *graph) {
    if (!graph || graph->n_node == 0) {
        return TD_OK;
    }
    size_t first = extension->count;
    for (size_t i = 0; i < graph->n_node; i++) {
        TD_TRY(declare(extension, graph->node[i]));
    }
    td_node *const *nodes = extension->nodes + first;
    for (size_t i = 0; i < graph->n_node; i++) {
        TD_TRY(connect_inputs(extension->program, nodes[i], graph->node[i]));
    }
    td_walk walk;
    td_scratch temporary = {0};
    td_walk_init(&walk, extension->program, is_undefined, NULL);
    td_status status = define_all(extension, nodes, graph, &walk, &temporary);
    td_walk_deinit(&walk);
    td_scratch_deinit(&temporary);
    return status;
}

#include "daemon/graph/import.h"

#include "daemon/graph/attr_import.h"
#include "daemon/graph/function_import.h"
#include "daemon/graph/library.h"
#include "daemon/graph/walk.h"
#include "proto/base/error.h"

#include <stdio.h>
#include <string.h>

/* What a node becomes if its op is the name of a function. */
#define CALL_OP "StatefulPartitionedCall"

static td_definition *function_named(const td_program *program, const char *op) {
    return td_registry_find(&program->runtime->registry, op)
               ? NULL
               : td_library_find(program->library, op);
}

/* -1 if there is none. A function's results have names of their own. */
static int find_output(const td_node *node, td_string name) {
    const td_binding *binding = &node->binding;
    if (td_node_flow(node) == TD_FLOW_CALL) {
        td_names results = td_definition_of(binding->attrs[0].function)->result_names;
        for (size_t i = 0; node->is_named_call && i < results.count; i++) {
            if (strncmp(results.items[i], name.data, name.size) == 0 &&
                !results.items[i][name.size]) {
                return (int)i;
            }
        }
    }
    return binding->signature ? td_binding_find_output(binding, name) : 0;
}

/* Until the source is defined, the index is only the place in its list. */
td_status td_import_find_edge(td_program *program, const char *name, td_edge *out_edge) {
    const char *first = strchr(name, ':'), *last = strrchr(name, ':');
    if (!program->is_body || first == last || first - name > TD_MAX_NODE_NAME_SIZE) {
        return td_program_find_edge(program, name, out_edge);
    }
    char plain[TD_MAX_NODE_NAME_SIZE + 16];
    snprintf(plain, sizeof plain, "%.*s%.12s", (int)(first - name), name, last);
    TD_TRY(td_program_find_edge(program, plain, out_edge));
    int start = find_output(out_edge->node, (td_string){first + 1, last - first - 1});
    if (start < 0) {
        return td_invalid("\"%s\" names no output of %s", name, out_edge->node->op_name);
    }
    out_edge->index += start;
    return TD_OK;
}

static bool is_control(const char *input) {
    return input[0] == '^';
}

static td_status declare(td_extension *extension, const Td__NodeDef *definition) {
    size_t control_count = 0;
    for (size_t i = 0; i < definition->n_input; i++) {
        control_count += is_control(definition->input[i]);
    }
    td_node *node;
    bool is_call = function_named(extension->program, definition->op) != NULL;
    TD_TRY(td_extension_add(extension, definition->name, is_call ? CALL_OP : definition->op,
                            definition->n_input - control_count, control_count, &node));
    node->is_named_call = is_call;
    return TD_OK;
}

static td_status connect_inputs(td_program *program, td_node *node, const Td__NodeDef *definition) {
    td_edge *input = node->inputs;
    td_node **control = node->controls;
    for (size_t i = 0; i < definition->n_input; i++) {
        const char *name = definition->input[i];
        td_status status = is_control(name) ? td_program_find_node(program, name + 1, control++)
                                            : td_import_find_edge(program, name, input++);
        if (status != TD_OK) {
            return td_invalid("node \"%s\": %s", node->name, td_error_message());
        }
    }
    return TD_OK;
}

static td_status bind_call(td_extension *extension, td_node *node, td_function *function) {
    td_attr *dtypes = td_scratch_array(&extension->scratch, function->result_count, sizeof *dtypes);
    if (!dtypes) {
        return td_out_of_memory();
    }
    for (size_t i = 0; i < function->result_count; i++) {
        dtypes[i] = (td_attr)TD_TYPE_ATTR(function->result_dtypes[i]);
    }
    return td_extension_bind(
        extension, node,
        TD_ATTRS({"f", {TD_ATTR_FUNCTION, .function = function}},
                 {"Tout", {TD_ATTR_TYPE, true, .list = {dtypes, function->result_count}}}));
}

static td_status define(td_extension *extension, td_node *node, const Td__NodeDef *definition) {
    td_program *program = extension->program;
    if (program->is_body) { /* now the outputs of its sources can be found by name */
        TD_TRY(connect_inputs(program, node, definition));
    }
    td_status placement = td_devices_find(&program->runtime->devices, definition->device,
                                          &program->view, &node->device);
    TD_TRY(program->places_softly ? TD_OK : placement);
    if (node->is_named_call) {
        return bind_call(extension, node, &function_named(program, definition->op)->function);
    }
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
                            Td__NodeDef *const *messages, size_t count, td_walk *walk,
                            td_scratch *temporary) {
    const Td__NodeDef **definitions = td_scratch_array(temporary, count, sizeof *definitions);
    if (!definitions) {
        return td_out_of_memory();
    }
    for (size_t i = 0; i < count; i++) {
        TD_TRY(td_walk_from(walk, nodes[i]));
        definitions[nodes[i]->position] = messages[i];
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

td_status td_import_nodes(td_extension *extension, Td__NodeDef *const *definitions, size_t count) {
    if (count == 0) {
        return TD_OK;
    }
    size_t first = extension->count;
    for (size_t i = 0; i < count; i++) {
        TD_TRY(declare(extension, definitions[i]));
    }
    td_node *const *nodes = extension->nodes + first;
    for (size_t i = 0; i < count; i++) {
        TD_TRY(connect_inputs(extension->program, nodes[i], definitions[i]));
    }
    td_walk walk;
    td_scratch temporary = {0};
    td_walk_init(&walk, extension->program, is_undefined, NULL);
    td_status status = define_all(extension, nodes, definitions, count, &walk, &temporary);
    td_walk_deinit(&walk);
    td_scratch_deinit(&temporary);
    return status;
}

td_status td_import(td_extension *extension, const Td__GraphDef *graph) {
    if (!graph) {
        return TD_OK;
    }
    TD_TRY(td_functions_import(extension, graph->library));
    return td_import_nodes(extension, graph->node, graph->n_node);
}

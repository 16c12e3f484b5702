#include "daemon/graph/extension.h"

#include "daemon/graph/library.h"
#include "daemon/graph/plan_cache.h"
#include "proto/base/grow.h"
#include "proto/base/text.h"

#define ALPHANUMERIC "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"

void td_extension_begin(td_extension *extension, td_program *program) {
    pthread_mutex_lock(&program->mutex);
    *extension =
        (td_extension){program, .old_function_count = td_map_count(&program->library->definitions)};
}

td_status td_extension_end(td_extension *extension, td_status status) {
    td_program *program = extension->program;
    if (status == TD_OK) {
        td_constant **tail = &extension->constants;
        while (*tail) {
            tail = &(*tail)->next;
        }
        *tail = program->constants;
        program->constants = extension->constants;
        td_scratch_adopt(&program->scratch, &extension->scratch);
    } else {
        for (size_t i = 0; i < extension->count; i++) {
            td_map_remove(&program->nodes, &extension->nodes[i]->by_name);
        }
        td_library_truncate(program->library, extension->old_function_count);
        td_constants_deinit(extension->constants);
        td_scratch_deinit(&extension->scratch);
    }
    td_graph_charge_set(&program->charge, td_program_size(program));
    free(extension->nodes);
    pthread_mutex_unlock(&program->mutex);
    return status;
}

static td_status check_name(const td_program *program, const char *name, size_t size) {
    if (size > TD_MAX_NODE_NAME_SIZE) {
        return td_invalid("node name \"%.40s...\" is over the limit of %d bytes", name,
                          TD_MAX_NODE_NAME_SIZE);
    }
    if (strspn(name, ALPHANUMERIC ".") == 0 || strspn(name, ALPHANUMERIC "._-/>") != size) {
        return td_invalid("node name \"%s\" must start with a letter, a digit or '.', and hold "
                          "only those and \"_-/>\"",
                          name);
    }
    if (td_map_find(&program->nodes, name, size)) {
        return td_invalid("the graph already has a node \"%s\"", name);
    }
    return TD_OK;
}

td_status td_extension_check_size(const td_extension *extension) {
    td_program *program = extension->program;
    const td_library *library = program->library;
    if (td_map_count(&program->nodes) + library->node_count > TD_MAX_NODES ||
        program->scratch.total + extension->scratch.total + library->size > TD_MAX_GRAPH_SIZE) {
        return td_fail(TD_RESOURCE_EXHAUSTED, "the graph is over its limit of %d nodes or %s",
                       TD_MAX_NODES, td_size_text(TD_MAX_GRAPH_SIZE).text);
    }
    return td_plan_cache_make_room(program, &program->charge,
                                   td_program_size(program) + extension->scratch.total);
}

td_status td_extension_add(td_extension *extension, const char *name, const char *op,
                           size_t input_count, size_t control_count, td_node **out_node) {
    td_program *program = extension->program;
    td_scratch *scratch = &extension->scratch;
    size_t name_size = strlen(name);
    TD_TRY(check_name(program, name, name_size));
    TD_TRY(td_grow(&extension->nodes, &extension->capacity, extension->count + 1));
    td_node *node = td_scratch_allocate(scratch, sizeof *node);
    if (!node) {
        return td_out_of_memory();
    }
    *node = (td_node){.name = td_scratch_string(scratch, name),
                      .op_name = td_scratch_string(scratch, op),
                      .inputs = td_scratch_array(scratch, input_count, sizeof *node->inputs),
                      .controls = td_scratch_array(scratch, control_count, sizeof *node->controls),
                      .input_count = input_count,
                      .control_count = control_count,
                      .device = &program->runtime->devices.all[0],
                      .closes_loop =
                          strcmp(op, "NextIteration") == 0 || strcmp(op, "RefNextIteration") == 0,
                      .is_op_unknown = !td_registry_find(&program->runtime->registry, op)};
    if (!node->name || !node->op_name || !node->inputs || !node->controls) {
        return td_out_of_memory();
    }
    node->state_name = node->name;
    TD_TRY(td_map_insert(&program->nodes, &node->by_name, node->name, name_size));
    extension->nodes[extension->count++] = node;
    *out_node = node;
    return td_extension_check_size(extension);
}

/* An op works on a variable where the variable is. A function's argument does not tell. */
static void follow_variable(td_node *node) {
    for (size_t i = 0; i < node->input_count; i++) {
        const td_node *source = node->inputs[i].node;
        if (node->binding.inputs[i].use != TD_USE_VALUE || td_node_flow(node) == TD_FLOW_ENTER) {
            node->device =
                td_node_has_flag(source, TD_OP_MUST_BE_FED) ? node->device : source->device;
            return;
        }
    }
}

static td_status name_state(td_extension *extension, td_node *node) {
    const char *function = extension->program->function_name;
    if (!function || !td_node_has_flag(node, TD_OP_STATEFUL)) {
        return TD_OK;
    }
    char *name = td_scratch_allocate(&extension->scratch,
                                     strlen(node->name) + strlen(function) + sizeof "@");
    if (!name) {
        return td_out_of_memory();
    }
    stpcpy(stpcpy(stpcpy(name, node->name), "@"), function);
    node->state_name = name;
    return TD_OK;
}

td_status td_extension_bind(td_extension *extension, td_node *node, td_attrs attrs) {
    const td_signature *signature =
        td_registry_find(&extension->program->runtime->registry, node->op_name);
    if (!signature) {
        return td_fail(TD_UNIMPLEMENTED, "there is no such op");
    }
    td_argument *sources = calloc(node->input_count + 1, sizeof *sources);
    td_status status = sources ? TD_OK : td_out_of_memory();
    for (size_t i = 0; status == TD_OK && i < node->input_count; i++) {
        status = td_edge_check(node->inputs[i]);
        sources[i] = td_edge_type(node->inputs[i]);
    }
    if (status == TD_OK) {
        status = td_bind(signature, attrs, sources, node->input_count, &extension->scratch,
                         &node->binding);
    }
    free(sources);
    TD_TRY(status);
    follow_variable(node);
    return name_state(extension, node);
}

td_status td_extension_add_constant(td_extension *extension, const char *name,
                                    const td_value *value, td_node **out_node) {
    td_value shared = td_value_share(value);
    TD_TRY(td_constant_add(&extension->constants, &extension->scratch, &shared));
    TD_TRY(td_extension_add(extension, name, "Const", 0, 0, out_node));
    return td_extension_bind(
        extension, *out_node,
        TD_ATTRS({"value", {TD_ATTR_TENSOR, .tensor = &extension->constants->value}},
                 {"dtype", TD_TYPE_ATTR(value->dtype)}));
}

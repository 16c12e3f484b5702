#include "daemon/graph/program.h"

#include "daemon/graph/library.h"
#include "daemon/graph/plan_cache.h"
#include "handles/allowance.h"
#include "proto/base/error.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* What its library and its empty tables take. */
enum { PROGRAM_OVERHEAD = 2048 };

size_t td_program_size(const td_program *program) {
    return sizeof *program + PROGRAM_OVERHEAD + program->scratch.total;
}

static td_status create(td_runtime *runtime, td_process owner, td_account *account,
                        td_program **out_program) {
    td_program *program = malloc(sizeof *program);
    if (!program) {
        return td_out_of_memory();
    }
    *program = (td_program){.references = 1,
                            .runtime = runtime,
                            .private_names.owner = owner,
                            .rules = {TD_SHARE_NAMED, TD_NOT_FOUND},
                            .view = TD_EVERY_DEVICE,
                            .mutex = PTHREAD_MUTEX_INITIALIZER};
    td_list_init(&program->plans_by_use);
    td_graph_charge_init(&program->charge, &runtime->devices.all[0].memory, account);
    td_status status = td_graph_charge_raise(&program->charge, td_program_size(program));
    if (status != TD_OK) {
        td_graph_charge_deinit(&program->charge);
        free(program);
        return status;
    }
    *out_program = program;
    return TD_OK;
}

td_status td_program_create(td_runtime *runtime, td_process owner, td_program **out_program) {
    td_library *library = td_library_create();
    td_status status =
        library ? create(runtime, owner, td_account_current(), out_program) : td_out_of_memory();
    if (status == TD_OK) {
        (*out_program)->library = library;
    } else {
        td_library_release(library);
    }
    return status;
}

td_status td_program_create_body(const td_program *owner, td_program **out_body) {
    TD_TRY(create(owner->runtime, owner->private_names.owner, owner->charge.account, out_body));
    (*out_body)->library = owner->library;
    (*out_body)->is_body = true;
    (*out_body)->is_read_only = owner->is_read_only;
    (*out_body)->view = owner->view;
    (*out_body)->places_softly = owner->places_softly;
    return TD_OK;
}

td_program *td_program_retain(td_program *program) {
    program->references++;
    return program;
}

void td_program_release(td_program *program) {
    if (!program || --program->references > 0) {
        return;
    }
    td_plan_cache_clear(program);
    td_map_clear(&program->nodes);
    if (!program->is_body) {
        td_namespace_deinit(&program->private_names, program->runtime->store);
        td_scratch_adopt(&program->library->nodes, &program->scratch);
        program->library->constants = program->constants;
        program->library->charge = program->charge;
        td_library_release(program->library);
    } else {
        td_constants_deinit(program->constants);
        td_graph_charge_deinit(&program->charge);
    }
    td_allowance_release(program->rules.allowance);
    td_scratch_deinit(&program->scratch);
    pthread_mutex_destroy(&program->mutex);
    free(program);
}

static td_status find(td_program *program, const char *name, size_t size, td_node **out_node) {
    td_map_entry *entry = td_map_find(&program->nodes, name, size);
    if (!entry) {
        return td_fail(TD_NOT_FOUND, "the graph has no node \"%.*s\"", (int)size, name);
    }
    *out_node = TD_CONTAINER(entry, td_node, by_name);
    return TD_OK;
}

td_status td_program_find_node(td_program *program, const char *name, td_node **out_node) {
    return find(program, name, strlen(name), out_node);
}

td_status td_program_find_edge(td_program *program, const char *name, td_edge *out_edge) {
    size_t size = strcspn(name, ":");
    const char *digits = name + size + (name[size] == ':');
    size_t digit_count = strspn(digits, "0123456789");
    if (name[size] == ':' && (digit_count == 0 || digit_count > 9 || digits[digit_count])) {
        return td_invalid("\"%s\" is not of the form NODE or NODE:INDEX", name);
    }
    out_edge->index = (int)strtol(digits, NULL, 10);
    return find(program, name, size, &out_edge->node);
}

char *td_edge_name(td_edge edge, td_scratch *scratch) {
    char name[TD_MAX_NODE_NAME_SIZE + sizeof ":2147483647"];
    snprintf(name, sizeof name, "%s:%d", edge.node->name, edge.index);
    return td_scratch_string(scratch, name);
}

td_status td_constant_add(td_constant **list, td_scratch *scratch, td_value *value) {
    td_constant *constant = td_scratch_allocate(scratch, sizeof *constant);
    if (!constant) {
        td_value_deinit(value);
        return td_out_of_memory();
    }
    td_buffer_freeze(value->buffer);
    *constant = (td_constant){*list, td_value_take(value)};
    *list = constant;
    return TD_OK;
}

void td_constants_deinit(td_constant *list) {
    for (; list; list = list->next) {
        td_value_deinit(&list->value);
    }
}

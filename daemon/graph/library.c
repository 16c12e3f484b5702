#include "daemon/graph/library.h"

#include "daemon/graph/blocking_call.h"
#include "daemon/graph/plan_cache.h"

#include <stdlib.h>
#include <string.h>

td_library *td_library_create(void) {
    td_library *library = calloc(1, sizeof *library);
    if (library) {
        library->references = 1;
    }
    return library;
}

static void destroy(td_definition *definition) {
    td_program *body = definition->body;
    td_map_remove(&definition->library->definitions, &definition->by_name);
    td_plan_release(definition->plan);
    td_error_deinit(&definition->failure);
    td_program_release(body);
}

void td_definition_finish(td_definition *definition) {
    definition->library->node_count += td_map_count(&definition->body->nodes);
    definition->library->size += sizeof *definition->body + definition->body->scratch.total;
    if (definition->outline) {
        const td_plan *plan = definition->plan;
        definition->library->size += plan->scratch.total;
    }
}

void td_library_truncate(td_library *library, size_t count) {
    if (td_map_count(&library->definitions) == count) {
        return;
    }
    library->node_count = library->size = 0;
    size_t index = 0;
    for (td_map_entry *entry = td_map_first(&library->definitions), *next; entry; entry = next) {
        next = td_map_next(entry);
        (index++ < count ? td_definition_finish
                         : destroy)(TD_CONTAINER(entry, td_definition, by_name));
    }
}

void td_library_release(td_library *library) {
    if (library && --library->references == 0) {
        td_library_truncate(library, 0);
        td_constants_deinit(library->constants);
        td_scratch_deinit(&library->nodes);
        td_graph_charge_deinit(&library->charge);
        free(library);
    }
}

td_definition *td_library_find(const td_library *library, const char *name) {
    td_map_entry *entry = td_map_find(&library->definitions, name, strlen(name));
    return entry ? TD_CONTAINER(entry, td_definition, by_name) : NULL;
}

static void retain_function(td_function *function) {
    td_definition_of(function)->library->references++;
}

static void release_function(td_function *function) {
    td_library_release(td_definition_of(function)->library);
}

static td_status declare(td_program *body, const char *name, td_definition **out_definition) {
    static const td_function_interface interface = {retain_function, release_function,
                                                    td_blocking_call};
    td_definition *definition = td_scratch_allocate(&body->scratch, sizeof *definition);
    const char *kept = td_scratch_string(&body->scratch, name);
    if (!definition || !kept) {
        return td_out_of_memory();
    }
    *definition = (td_definition){{&interface, kept}, body->library, .body = body};
    body->function_name = kept;
    *out_definition = definition;
    return td_map_insert(&body->library->definitions, &definition->by_name, kept, strlen(kept));
}

td_status td_library_add(td_program *program, const char *name, td_definition **out_definition) {
    if (strlen(name) > TD_MAX_NODE_NAME_SIZE) {
        return td_invalid("function name \"%.40s...\" is over the limit of %d bytes", name,
                          TD_MAX_NODE_NAME_SIZE);
    }
    if (td_library_find(program->library, name)) {
        return td_invalid("the graph already has a function \"%s\"", name);
    }
    if (td_map_count(&program->library->definitions) >= TD_MAX_FUNCTIONS) {
        return td_fail(TD_RESOURCE_EXHAUSTED, "the graph is over its limit of %d functions",
                       TD_MAX_FUNCTIONS);
    }
    td_program *body;
    TD_TRY(td_program_create_body(program, &body));
    td_status status = declare(body, name, out_definition);
    if (status != TD_OK) {
        td_program_release(body);
    }
    return status;
}

td_status td_definition_plan(td_definition *definition, bool may_block, td_plan **out_plan) {
    *out_plan = definition->plan;
    if (*out_plan) {
        return TD_OK;
    }
    TD_TRY(td_error_raise(&definition->failure));
    td_plan *plan;
    TD_TRY(td_plan_cache_get(definition->body, &definition->ends, may_block, &plan));
    if (atomic_compare_exchange_strong(&definition->plan, out_plan, plan)) {
        *out_plan = plan;
    } else {
        td_plan_release(plan);
    }
    return TD_OK;
}

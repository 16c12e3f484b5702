#include "daemon/graph/outline.h"

#include "daemon/graph/library.h"
#include "daemon/graph/plan_cache.h"

static td_status keep_edges(td_edges *edges, td_scratch *scratch) {
    edges->items =
        (td_edge *)td_scratch_copy(scratch, edges->items, edges->count * sizeof *edges->items);
    return edges->items ? TD_OK : td_out_of_memory();
}

static td_status keep_values(td_edges *edges, td_scratch *scratch, const td_dtype **out_dtypes) {
    if (edges->count > TD_MAX_ARGUMENTS) {
        return td_invalid("it has more than the limit of %d arguments or results",
                          TD_MAX_ARGUMENTS);
    }
    td_dtype *dtypes = td_scratch_array(scratch, edges->count, sizeof *dtypes);
    if (!dtypes) {
        return td_out_of_memory();
    }
    for (size_t i = 0; i < edges->count; i++) {
        TD_TRY(td_node_check(edges->items[i].node));
        TD_TRY(td_edge_check(edges->items[i]));
        dtypes[i] = td_edge_dtype(edges->items[i]);
    }
    *out_dtypes = dtypes;
    return keep_edges(edges, scratch);
}

static td_status fill(td_program *program, td_definition *definition, const td_ends *ends) {
    td_function *function = &definition->function;
    td_scratch *scratch = &definition->body->scratch;
    td_ends *outline = (td_ends *)td_scratch_copy(scratch, ends, sizeof *ends);
    if (!outline) {
        return td_out_of_memory();
    }
    TD_TRY(keep_values(&outline->feeds, scratch, &function->argument_dtypes));
    TD_TRY(keep_values(&outline->fetches, scratch, &function->result_dtypes));
    TD_TRY(keep_edges(&outline->targets, scratch));
    function->argument_count = outline->feeds.count;
    function->result_count = outline->fetches.count;
    td_plan *plan;
    TD_TRY(td_plan_compile_ends(program, outline, &plan));
    definition->plan = plan;
    definition->outline = outline;
    definition->writes_nothing = true;
    for (size_t i = 0; i < plan->step_count; i++) {
        definition->writes_nothing &= !td_step_may_write(plan->steps[i]);
    }
    return td_plan_charge(program, plan);
}

td_status td_outline_define(td_extension *extension, const char *name, const td_ends *ends,
                            td_function **out_function) {
    td_definition *definition;
    TD_TRY(td_library_add(extension->program, name, &definition));
    TD_TRY(td_annotate(fill(extension->program, definition, ends), "function \"%s\"", name));
    td_definition_finish(definition);
    *out_function = &definition->function;
    return td_extension_check_size(extension);
}

const td_ends *td_outline_of(const td_function *function) {
    return td_definition_of((td_function *)function)->outline;
}

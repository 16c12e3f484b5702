/* The calls that build graphs. */
#include "daemon/graph/gradients.h"
#include "daemon/graph/import.h"
#include "daemon/graph/outline.h"
#include "daemon/service/commands.h"
#include "daemon/service/transfer.h"

static td_status find_edges(td_extension *extension, char *const *names, size_t count,
                            bool are_targets, td_edges *out_edges) {
    td_edge *edges = td_scratch_array(&extension->scratch, count, sizeof *edges);
    if (!edges) {
        return td_out_of_memory();
    }
    for (size_t i = 0; i < count; i++) {
        TD_TRY(td_program_find_edge(extension->program, names[i], &edges[i]));
        edges[i].index = are_targets ? TD_CONTROL_INDEX : edges[i].index;
    }
    *out_edges = (td_edges){edges, count};
    return TD_OK;
}

static td_status add_function(td_extension *extension, const Td__Function *message) {
    td_ends ends;
    td_function *function;
    TD_TRY(find_edges(extension, message->arguments, message->n_arguments, false, &ends.feeds));
    TD_TRY(find_edges(extension, message->results, message->n_results, false, &ends.fetches));
    TD_TRY(find_edges(extension, message->targets, message->n_targets, true, &ends.targets));
    return td_outline_define(extension, message->name, &ends, &function);
}

static td_status add_nodes(td_extension *extension, const Td__Extend *extend,
                           const td_value *constants) {
    for (size_t i = 0; i < extend->n_constants; i++) {
        td_node *node;
        TD_TRY(
            td_extension_add_constant(extension, extend->constants[i]->name, &constants[i], &node));
    }
    TD_TRY(td_import(extension, extend->nodes));
    return extend->function ? add_function(extension, extend->function) : TD_OK;
}

td_status td_command_extend(td_request *request) {
    const Td__Extend *extend = request->message->extend;
    td_program *program;
    TD_TRY(td_job_leave_loop(&request->job));
    TD_TRY(td_client_find_graph(request->client, extend->graph, true, &program));
    TD_TRY(td_request_read_inputs(request, extend->constants, extend->n_constants,
                                  td_service_host_memory(request->job.service)));
    td_extension extension;
    td_extension_begin(&extension, program);
    return td_extension_end(&extension, add_nodes(&extension, extend, request->inputs));
}

static td_status add_gradients(td_request *request, td_extension *extension) {
    const Td__Gradients *gradients = request->message->gradients;
    size_t count = gradients->n_xs;
    Td__Outputs *result = td_request_result(request, TD__REPLY__RESULT_OUTPUTS);
    char **names = td_scratch_array(&request->scratch, count, sizeof *names);
    td_edge *xs = td_scratch_array(&request->scratch, count, sizeof *xs), y;
    td_edge *edges = td_scratch_array(&request->scratch, count, sizeof *edges);
    if (!result || !names || !xs || !edges) {
        return td_out_of_memory();
    }
    TD_TRY(td_program_find_edge(extension->program, gradients->y, &y));
    for (size_t i = 0; i < count; i++) {
        TD_TRY(td_program_find_edge(extension->program, gradients->xs[i], &xs[i]));
    }
    TD_TRY(td_differentiate(extension, gradients->prefix, y, (td_edges){xs, count}, edges));
    for (size_t i = 0; i < count; i++) {
        names[i] = td_edge_name(edges[i], &request->scratch);
        if (!names[i]) {
            return td_out_of_memory();
        }
    }
    result->names = names;
    result->n_names = count;
    return TD_OK;
}

td_status td_command_gradients(td_request *request) {
    td_program *program;
    TD_TRY(td_job_leave_loop(&request->job));
    TD_TRY(
        td_client_find_graph(request->client, request->message->gradients->graph, false, &program));
    td_extension extension;
    td_extension_begin(&extension, program);
    return td_extension_end(&extension, add_gradients(request, &extension));
}

td_status td_command_drop_graph(td_request *request) {
    TD_TRY(td_job_leave_loop(&request->job));
    td_client_drop_graph(request->client, request->message->drop_graph->graph);
    return TD_OK;
}

/* The calls that grow the daemon's copy of a graph: Extend and Gradients. */
#include "client/lib/arguments.h"
#include "client/lib/graph.h"
#include "client/lib/tensor.h"
#include "client/lib/upload.h"

#include <stdlib.h>
#include <string.h>

/* A chunk ends at the first place past this where it can. It is far under the limit on a message,
 * and keeps the daemon from spending long on one request. */
enum { CHUNK_SIZE = 1 << 20, CONSTANT_OVERHEAD = 64 };

/* An Extend for the first `count` unsent nodes. */
struct td_chunk {
    td_upload upload;
    size_t count;
};

static td_node *node_of(td_list *link) {
    return TD_CONTAINER(link, td_node, link);
}

static size_t cost_of(const td_node *node) {
    if (node->definition) {
        return td__node_def__get_packed_size(node->definition);
    }
    return CONSTANT_OVERHEAD + (node->constant->handle ? 0 : node->constant->layout.size);
}

/* How many of the first unsent nodes go together. None may wait for a node of a later chunk. */
static size_t measure_chunk(td_graph *graph) {
    size_t count = 0, size = 0, reach = 0;
    TD_LIST_EACH (link, &graph->unsent) {
        const td_node *node = node_of(link);
        if (size >= CHUNK_SIZE && node->position > reach) {
            break;
        }
        count++;
        size += cost_of(node);
        reach = node->reach > reach ? node->reach : reach;
    }
    return count;
}

static td_status send_chunk(td_graph *graph, td_upload *upload, size_t count) {
    Td__GraphDef nodes = TD__GRAPH_DEF__INIT;
    Td__Extend extend = TD__EXTEND__INIT;
    extend.graph = graph->number;
    extend.nodes = &nodes;
    extend.constants = td_scratch_array(&upload->exchange.scratch, count, sizeof *extend.constants);
    nodes.node = td_scratch_array(&upload->exchange.scratch, count, sizeof *nodes.node);
    if (!extend.constants || !nodes.node) {
        return td_out_of_memory();
    }
    td_list *link = graph->unsent.next;
    for (size_t i = 0; i < count; i++, link = link->next) {
        const td_node *node = node_of(link);
        if (node->definition) {
            nodes.node[nodes.n_node++] = node->definition;
        } else {
            TD_TRY(td_upload_add_named(upload, node->first.name, td_input_tensor(node->constant),
                                       &extend.constants[extend.n_constants++]));
        }
    }
    return td_upload_send(upload, TD_REQUEST(EXTEND, .extend = &extend));
}

bool td_graph_end_chunk(td_graph *graph) {
    struct td_chunk *chunk = graph->chunk;
    if (chunk) {
        td_upload_deinit(&chunk->upload);
        graph->chunk = NULL;
        free(chunk);
        return true;
    }
    return false;
}

/* Only its reply says whether the daemon has a chunk's nodes, so one that is interrupted stays with
 * the graph, and the next call goes on waiting for it. */
static td_status extend_once(td_graph *graph, size_t *out_count) {
    td_status status = TD_OK;
    if (!graph->chunk) {
        graph->chunk = malloc(sizeof *graph->chunk);
        if (!graph->chunk) {
            return td_out_of_memory();
        }
        graph->chunk->count = measure_chunk(graph);
        td_upload_init(&graph->chunk->upload, graph->session);
        status = send_chunk(graph, &graph->chunk->upload, graph->chunk->count);
    }
    td_exchange *exchange = &graph->chunk->upload.exchange;
    if (status == TD_OK) {
        status = td_exchange_receive(exchange, TD_NO_RESULT);
    }
    *out_count = graph->chunk->count;
    if (!exchange->is_awaited || !exchange->is_interrupted) {
        td_graph_end_chunk(graph);
    }
    return status;
}

/* A chunk that is refused stays unsent, so a failure that passes, such as a lack of memory, does
 * not spoil the graph. */
td_status td_graph_send(td_graph *graph) {
    while (!graph->is_in_daemon || !td_list_is_empty(&graph->unsent)) {
        size_t count = 0;
        TD_TRY(extend_once(graph, &count));
        graph->is_in_daemon = true;
        for (size_t i = 0; i < count; i++) {
            td_node *node = node_of(td_list_pop(&graph->unsent));
            td_tensor_release(node->constant);
            node->constant = NULL;
            node->definition = NULL;
        }
    }
    td_scratch_deinit(&graph->definitions);
    return TD_OK;
}

td_status td_graph_flush(td_graph *graph) {
    TD_TRY(td_graph_lock(graph));
    td_status status = td_graph_send(graph);
    td_graph_unlock(graph);
    return status;
}

static td_status send_function(td_graph *graph, Td__Function *function) {
    Td__Extend extend = TD__EXTEND__INIT;
    extend.graph = graph->number;
    extend.function = function;
    TD_TRY(td_graph_send(graph));
    return td_session_call(graph->session, TD_REQUEST(EXTEND, .extend = &extend));
}

td_status td_define_function(td_graph *graph, const char *name, size_t argument_count,
                             td_output *const *arguments, size_t result_count,
                             td_output *const *results, size_t target_count,
                             td_output *const *targets) {
    Td__Function function = TD__FUNCTION__INIT;
    function.name = (char *)name;
    function.n_arguments = argument_count;
    function.n_results = result_count;
    function.n_targets = target_count;
    TD_TRY(td_text_require(name, "name of a function"));
    TD_TRY(td_graph_lock(graph));
    td_scratch scratch = {0};
    td_status status = td_graph_name_outputs(graph, argument_count, arguments, "argument", &scratch,
                                             &function.arguments);
    if (status == TD_OK) {
        status = td_graph_name_outputs(graph, result_count, results, "result", &scratch,
                                       &function.results);
    }
    if (status == TD_OK) {
        status = td_graph_name_outputs(graph, target_count, targets, "target", &scratch,
                                       &function.targets);
    }
    if (status == TD_OK) {
        status = send_function(graph, &function);
    }
    td_scratch_deinit(&scratch);
    td_graph_unlock(graph);
    return status;
}

static td_status add_gradients(td_graph *graph, td_exchange *exchange, td_output *y, size_t count,
                               td_output *const *xs, td_output **out_gradients) {
    Td__Gradients message = TD__GRADIENTS__INIT;
    const char *prefix;
    TD_TRY(td_graph_name_outputs(graph, count, xs, "x", &exchange->scratch, &message.xs));
    TD_TRY(td_graph_send(graph));
    TD_TRY(td_graph_reserve_scope(graph, &prefix));
    message.graph = graph->number;
    message.y = (char *)y->name;
    message.n_xs = count;
    message.prefix = (char *)prefix;
    TD_TRY(td_exchange_call(exchange, TD_REQUEST(GRADIENTS, .gradients = &message),
                            TD__REPLY__RESULT_OUTPUTS));
    const Td__Outputs *outputs = exchange->reply->outputs;
    if (outputs->n_names != count) {
        return td_fail(TD_INTERNAL, "the daemon sent %zu gradients, not %zu", outputs->n_names,
                       count);
    }
    td_output **gradients = td_scratch_array(&exchange->scratch, count, sizeof *gradients);
    if (!gradients) {
        return td_out_of_memory();
    }
    for (size_t i = 0; i < count; i++) {
        TD_TRY(td_graph_adopt_output(graph, outputs->names[i], &gradients[i]));
    }
    if (count) {
        memcpy(out_gradients, gradients, count * sizeof *gradients);
    }
    return TD_OK;
}

/* The graph's own failure says why, if there is a graph to ask. */
static td_status explain_missing_y(td_graph *graph) {
    if (graph) {
        TD_TRY(td_graph_status(graph));
    }
    return td_invalid("y is NULL");
}

td_status td_gradients(td_output *y, size_t count, td_output *const *xs,
                       td_output **out_gradients) {
    if (!y) {
        return explain_missing_y(td_graph_of(count, xs));
    }
    td_graph *graph = y->node->graph;
    TD_TRY(td_graph_lock(graph));
    td_exchange exchange;
    td_exchange_init(&exchange, graph->session);
    td_status status = add_gradients(graph, &exchange, y, count, xs, out_gradients);
    td_exchange_deinit(&exchange);
    td_graph_unlock(graph);
    return status;
}

/* Graphs that were built elsewhere, and come as a serialised GraphDef. */
#include "client/lib/arguments.h"
#include "client/lib/exchange.h"
#include "client/lib/graph.h"
#include "proto/message.h"

#include <string.h>

td_dtype td_declared_dtype(const Td__NodeDef *definition) {
    bool is_placeholder = strncmp(definition->op, "Placeholder", strlen("Placeholder")) == 0;
    for (size_t i = 0; is_placeholder && i < definition->n_attr; i++) {
        const Td__AttrValue *value = definition->attr[i]->value;
        if (strcmp(definition->attr[i]->key, "dtype") == 0 && value &&
            value->value_case == TD__ATTR_VALUE__VALUE_TYPE && td_dtype_size(value->type)) {
            return value->type;
        }
    }
    return TD_NO_DTYPE;
}

td_dtype td_placeholder_dtype(const td_output *output) {
    return output ? output->node->placeholder_dtype : TD_NO_DTYPE;
}

static td_status import_nodes(td_graph *graph, Td__GraphDef *nodes) {
    for (size_t i = 0; i < nodes->n_node; i++) {
        td_node *node;
        TD_TRY(td_node_add(graph, nodes->node[i]->name, NULL, false, &node));
        node->placeholder_dtype = td_declared_dtype(nodes->node[i]);
    }
    Td__Extend extend = TD__EXTEND__INIT;
    extend.graph = graph->number;
    extend.nodes = nodes;
    return td_session_call(graph->session, TD_REQUEST(EXTEND, .extend = &extend));
}

td_status td_graph_import(td_graph *graph, const void *bytes, size_t size) {
    if (size && !bytes) {
        return td_invalid("the GraphDef is NULL");
    }
    TD_TRY(td_graph_lock(graph));
    td_scratch scratch = {0};
    Td__GraphDef *nodes;
    td_status status =
        td_annotate(td_message_unpack(&td__graph_def__descriptor, bytes, size, &scratch, &nodes),
                    "reading the GraphDef");
    if (status == TD_OK) {
        status = td_graph_send(graph);
    }
    if (status == TD_OK) {
        /* After a failure, this side has names that the daemon lacks. */
        status = import_nodes(graph, nodes);
        td_error_keep(&graph->failure, status);
    }
    td_scratch_deinit(&scratch);
    td_graph_unlock(graph);
    return status;
}

td_status td_graph_find(td_graph *graph, const char *name, td_output **out_output) {
    TD_TRY(td_text_require(name, "name of an output"));
    TD_TRY(td_graph_lock(graph));
    td_status status = td_graph_find_output(graph, name, out_output);
    td_graph_unlock(graph);
    return status;
}

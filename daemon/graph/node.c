#include "daemon/graph/node.h"

#include "proto/base/error.h"

td_status td_node_check(const td_node *node) {
    return node->failure == TD_OK ? TD_OK : td_fail(node->failure, "%s", node->failure_message);
}

td_status td_edge_check(td_edge edge) {
    const td_node *node = edge.node;
    if (node->binding.signature && edge.index >= node->binding.output_count) {
        return td_invalid("node \"%s\" has no output %d: %s has %d", node->name, edge.index,
                          node->op_name, node->binding.output_count);
    }
    return TD_OK;
}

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

struct td_function *td_node_function(const td_node *node, size_t index) {
    for (int i = 0; i < node->binding.signature->attr_count; i++) {
        const td_attr *attr = &node->binding.attrs[i];
        if (index < td_attr_function_count(attr)) {
            return attr->is_list ? attr->list.items[index].function : attr->function;
        }
        index -= td_attr_function_count(attr);
    }
    return NULL;
}

size_t td_node_function_count(const td_node *node) {
    size_t count = 0;
    for (int i = 0; i < node->binding.signature->attr_count; i++) {
        count += td_attr_function_count(&node->binding.attrs[i]);
    }
    return count;
}

/* A node of a graph. It never changes once its extension is committed, walks' marks aside. */
#pragma once

#include "kernels/binding.h"
#include "kernels/gradient.h"
#include "proto/base/map.h"

typedef struct td_node {
    td_map_entry by_name;
    const char *name, *op_name;
    /* What it calls the state that it makes. Two functions may have nodes of one name, so in a
     * FunctionDef this is "node@function". */
    const char *state_name;
    td_edge *inputs;
    struct td_node **controls;
    size_t input_count, control_count;
    td_device *device;

    /* A graph holds many nodes that never run, so one that cannot is kept with its failure, for the
     * runs that need it. It then has no binding. */
    td_binding binding;
    td_status failure;
    const char *failure_message;
    bool is_op_unknown;
    bool is_named_call; /* it gave the name of a function as its op */
    bool closes_loop; /* its output feeds an earlier node of a TensorFlow loop: that is no cycle */
    /* If it is a gradient's twin of another node: it has that one's inputs and outputs, and then
     * more. A plan that needs both runs only the twin. */
    struct td_node *stands_for;

    _Atomic uint64_t counter; /* see td_kernel */

    /* The current walk's. */
    uint64_t mark;
    size_t position;
} td_node;

static inline bool td_node_has_flag(const td_node *node, td_op_flags flag) {
    return node->binding.signature && (node->binding.signature->op->flags & flag);
}

static inline td_flow td_node_flow(const td_node *node) {
    return node->binding.signature ? node->binding.signature->op->flow : TD_FLOW_NONE;
}

/* Zeroed is empty. */
typedef struct td_edge_list {
    td_edge *items;
    size_t count, capacity;
} td_edge_list;

enum { TD_CONTROL_INDEX = -1 }; /* the index of an edge that is a control dependency */

/* What it depends on: its controls, then its inputs. */
static inline size_t td_node_source_count(const td_node *node) {
    return node->control_count + node->input_count;
}

static inline td_edge td_node_source(const td_node *node, size_t index) {
    return index < node->control_count ? (td_edge){node->controls[index], TD_CONTROL_INDEX}
                                       : node->inputs[index - node->control_count];
}

/* With no dtype if the node has failed. */
static inline td_argument td_edge_type(td_edge edge) {
    const td_binding *binding = &edge.node->binding;
    return edge.index < binding->output_count ? binding->outputs[edge.index] : (td_argument){0};
}

static inline td_dtype td_edge_dtype(td_edge edge) {
    td_argument type = td_edge_type(edge);
    return td_argument_dtype(&type);
}

/* Its failure, or TD_OK. */
TD_CHECKED td_status td_node_check(const td_node *node);

/* Fails if the node has no such output. */
TD_CHECKED td_status td_edge_check(td_edge edge);

static inline size_t td_attr_function_count(const td_attr *attr) {
    return attr->kind != TD_ATTR_FUNCTION ? 0 : attr->is_list ? attr->list.count : 1;
}

/* The functions in a node's attributes, in the order of their declaration. NULL past the last. */
struct td_function *td_node_function(const td_node *node, size_t index);
size_t td_node_function_count(const td_node *node);

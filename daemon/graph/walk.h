/* Puts nodes in an order where each follows what it depends on. It takes time only for the nodes
 * that it reaches, and no stack however deep the graph. It needs the program's lock throughout. */
#pragma once

#include "daemon/graph/program.h"

typedef bool td_edge_filter(void *context, td_edge edge);

typedef struct td_walk {
    /* Each node's `position` is its index here. */
    td_node **order;
    size_t count;

    td_edge_filter *follows;
    /* NULL, or gives the node whose sources count as those of `node`. */
    const td_node *(*view)(void *context, const td_node *node);
    void *context;
    uint64_t open_mark; /* and one more once a node is in the order */
    struct td_visit *stack;
    td_node **loop_ends; /* met, and still to be walked from */
    size_t loop_end_count;
    size_t order_capacity, stack_capacity, loop_end_capacity;
} td_walk;

/* Ends the meaning of every earlier walk's marks. */
void td_walk_init(td_walk *walk, td_program *program, td_edge_filter *follows, void *context);
void td_walk_deinit(td_walk *walk);

/* Adds `root` and all that it depends on through edges that pass the filter. Fails on a cycle.
 * A node that closes a loop comes after the node that it feeds. */
TD_CHECKED td_status td_walk_from(td_walk *walk, td_node *root);

static inline bool td_walk_reached(const td_walk *walk, const td_node *node) {
    return node->mark == walk->open_mark + 1;
}

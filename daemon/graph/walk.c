#include "daemon/graph/walk.h"

#include "proto/base/grow.h"

struct td_visit {
    td_node *node;
    const td_node *view;
    size_t next; /* among its sources */
};

void td_walk_init(td_walk *walk, td_program *program, td_edge_filter *follows, void *context) {
    *walk = (td_walk){.follows = follows, .context = context, .open_mark = program->last_mark + 1};
    program->last_mark += 2;
}

void td_walk_deinit(td_walk *walk) {
    free(walk->order);
    free(walk->stack);
    free(walk->loop_ends);
}

static td_status enter(td_walk *walk, td_node *node, size_t *depth) {
    if (node->mark == walk->open_mark) {
        return td_invalid("the graph has a cycle: node \"%s\" depends on itself, through \"%s\"",
                          node->name, walk->stack[*depth - 1].node->name);
    }
    if (!td_walk_reached(walk, node)) {
        TD_TRY(td_grow(&walk->stack, &walk->stack_capacity, *depth + 1));
        walk->stack[(*depth)++] =
            (struct td_visit){node, walk->view ? walk->view(walk->context, node) : node};
        node->mark = walk->open_mark;
    }
    return TD_OK;
}

static td_status follow(td_walk *walk, td_node *node, size_t *depth) {
    if (!node->closes_loop) {
        return enter(walk, node, depth);
    }
    TD_TRY(td_grow(&walk->loop_ends, &walk->loop_end_capacity, walk->loop_end_count + 1));
    walk->loop_ends[walk->loop_end_count++] = node;
    return TD_OK;
}

static td_status descend(td_walk *walk, td_node *root) {
    size_t depth = 0;
    TD_TRY(enter(walk, root, &depth));
    while (depth > 0) {
        td_node *node = walk->stack[depth - 1].node;
        size_t next = walk->stack[depth - 1].next++;
        const td_node *view = walk->stack[depth - 1].view;
        if (next < td_node_source_count(view)) {
            td_edge edge = td_node_source(view, next);
            if (walk->follows(walk->context, edge)) {
                TD_TRY(follow(walk, edge.node, &depth));
            }
            continue;
        }
        TD_TRY(td_grow(&walk->order, &walk->order_capacity, walk->count + 1));
        node->mark++;
        node->position = walk->count;
        walk->order[walk->count++] = node;
        depth--;
    }
    return TD_OK;
}

td_status td_walk_from(td_walk *walk, td_node *root) {
    TD_TRY(descend(walk, root));
    while (walk->loop_end_count > 0) {
        TD_TRY(descend(walk, walk->loop_ends[--walk->loop_end_count]));
    }
    return TD_OK;
}

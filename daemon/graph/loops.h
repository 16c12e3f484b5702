/* Finds the loops that TensorFlow writes with Enter, Merge, Switch, NextIteration and Exit nodes.
 *
 * Each gets a plan of its own, for one iteration. That is fed what enters and what the last
 * iteration handed on, and its fetches are what it hands on and what exits. Values that are absent
 * in an iteration are dead, so Merge and Switch need no special handling. To the plan around it,
 * the whole loop is one step, between its Enter nodes and its Exit nodes. */
#pragma once

#include "daemon/graph/prune.h"

/* One loop, while it is planned. */
typedef struct td_loop_draft {
    td_graph_loop *loop;          /* in the scratch of the run's plan */
    struct td_loop_draft *parent; /* NULL if no loop is around it */
    struct td_loop_draft *older;  /* in the list of all */
    td_edge_list enters, nexts, exits;
    td_ends ends;
    td_map_entry by_name;
} td_loop_draft;

/* Zeroed is empty. */
struct td_loops {
    td_loop_draft *newest; /* so that each comes before its parent */
    td_map by_name, crossings;
    td_scratch scratch;
};

/* Finds those among the nodes that a run needs, and checks that they are well formed. */
TD_CHECKED td_status td_loops_find(td_loops *loops, const td_pruning *pruning, const td_ends *ends,
                                   td_plan *plan);
void td_loops_deinit(td_loops *loops);

/* The node whose inputs count for `node` in the plan of `region`, which is NULL outside all loops.
 * That is the node itself, except at a loop's border. */
const td_node *td_loops_view(const td_loops *loops, const td_loop_draft *region,
                             const td_node *node);

/* A graph's insides. The daemon keeps the nodes: this side keeps their names, and the definitions
 * of those that it has not sent yet. */
#pragma once

#include "client/lib/session.h"
#include "proto/base/map.h"
#include "proto/base/scratch.h"

#include <tensord/graph.h>

/* Never changes. */
struct td_output {
    struct td_node *node;
    const char *name;
    int index;
};

typedef struct td_node {
    td_map_entry entry;
    td_graph *graph;
    td_output first; /* its name is the node's */
    /* Until the node is sent, it has one of these two. */
    Td__NodeDef *definition;
    td_tensor *constant;
    td_list link;    /* among the unsent */
    size_t position; /* in the order of building */
    size_t reach;    /* the latest position among itself and what it waits for */
    td_dtype placeholder_dtype;
} td_node;

struct td_graph {
    td_session *session;
    uint32_t number;
    pthread_mutex_t lock; /* guards the rest, and is held while nodes are sent */
    td_error failure;     /* the first builder's that failed */
    bool is_in_daemon;
    char *device; /* or NULL */
    td_map nodes;
    td_map later_outputs; /* that have been asked for, by name */
    td_map scopes;        /* what comes before the first slash, in each name that has one */
    size_t last_suffix, last_gradients;
    td_scratch kept; /* lasts as long as the graph */
    td_list unsent;
    td_scratch definitions; /* of the unsent */
    _Atomic uint32_t last_partial_run;
    bool timeouts_are_for_waits; /* as a td_shared's are; set before the first run */
    struct td_chunk *chunk;      /* of the unsent, if one is on its way */
};

/* Fails, and leaves it unlocked, if the graph has failed or belongs to the parent process, or if
 * the wait is interrupted. */
TD_CHECKED td_status td_graph_lock(td_graph *graph);
void td_graph_unlock(td_graph *graph);

/* Keeps a builder's failure, and returns NULL. Takes the lock. */
td_output *td_graph_fail(td_graph *graph, td_status status);

/* Refuses NULL, and an output of another graph. Needs no lock. */
TD_CHECKED td_status td_graph_check_output(const td_graph *graph, const td_output *output,
                                           const char *role, size_t position);

/* Checks each output so, and gives their names as a repeated field wants them. */
TD_CHECKED td_status td_graph_name_outputs(const td_graph *graph, size_t count,
                                           td_output *const *outputs, const char *role,
                                           td_scratch *scratch, char ***out_names);

/* The graph of the first output that is not NULL, if there is one. */
td_graph *td_graph_of(size_t count, td_output *const *outputs);

/* td_apply's arguments, and one more. */
typedef struct td_node_plan {
    const char *op;
    const char *name;
    size_t input_count;
    td_output *const *inputs;
    size_t attribute_count;
    const td_attribute *attributes;
    const char *stem; /* with no name, one to use if it is free, and to number if it is not */
} td_node_plan;

/* A builder. Takes the lock. */
td_output *td_graph_add(td_graph *graph, const td_node_plan *plan);

/* td_graph_send. Takes the lock. */
TD_CHECKED td_status td_graph_flush(td_graph *graph);

/* Of a placeholder, and otherwise TD_NO_DTYPE. */
td_dtype td_declared_dtype(const Td__NodeDef *definition);

/* ---- With the lock held ---- */

/* Sends the nodes that the daemon does not have yet. */
TD_CHECKED td_status td_graph_send(td_graph *graph);
/* Lets go of the chunk that is on its way, and says whether there was one. */
bool td_graph_end_chunk(td_graph *graph);

/* Adds a node that is not among the unsent. A NULL `name` makes one from `stem`: the stem itself
 * if `stem_may_stand` and it is free, and otherwise the stem and a number. */
TD_CHECKED td_status td_node_add(td_graph *graph, const char *name, const char *stem,
                                 bool stem_may_stand, td_node **out_node);
TD_CHECKED td_status td_node_output(td_node *node, int index, td_output **out_output);

TD_CHECKED td_status td_graph_find_output(td_graph *graph, const char *name,
                                          td_output **out_output);

/* The output that the daemon calls "node" or "node:1", which is added if it is new here. */
TD_CHECKED td_status td_graph_adopt_output(td_graph *graph, const char *name,
                                           td_output **out_output);

/* A prefix that no name has, and that no later name may have. */
TD_CHECKED td_status td_graph_reserve_scope(td_graph *graph, const char **out_scope);

/* Frees the maps of names. */
void td_graph_forget_names(td_graph *graph);

/* The daemon's graphs and kernels in this process, with no sockets or sessions. Every buffer is a
 * block of the heap, so a sanitizer sees both its ends. One thread. */
#pragma once

#include "daemon/graph/execution.h"
#include "proto/graph.pb-c.h"

/* A node with this op is no node, but a native client's function with that name. Its first inputs,
 * as many as its attribute `arguments` says, are the arguments, and the rest the results. */
#define SANDBOX_OUTLINE_OP "Outline"

/* Whether eight bytes of it are still as they were allocated, and so were never written. */
bool sandbox_is_unwritten(const td_value *value);

TD_CHECKED td_status sandbox_open(size_t memory_limit);
void sandbox_close(void);
td_runtime *sandbox_runtime(void);

/* Deletes all that is shared. False if any memory or name is left, once background work has ended.
 */
bool sandbox_sweep(void);

/* Zeroed is none. */
typedef struct sandbox_graph {
    const Td__GraphDef *definition; /* borrowed */
    td_program *program;
    td_holder holder;
} sandbox_graph;

/* Deinitialise it on failure too. */
TD_CHECKED td_status sandbox_graph_init(sandbox_graph *graph, const Td__GraphDef *definition);
void sandbox_graph_deinit(sandbox_graph *graph);

typedef struct sandbox_request {
    td_names fetches, targets;
    const td_cancel *cancel; /* may be NULL */
    td_observer *observer;   /* may be NULL */
} sandbox_request;

/* Runs as the daemon does: within the loop thread's budget at first, and then with none. It feeds
 * each node that has a SCRIPT_FEED_ATTR. `out_results` may be NULL. */
TD_CHECKED td_status sandbox_run(sandbox_graph *graph, const sandbox_request *request,
                                 td_value *out_results);

/* The scope of a run of the graph, for calling kernels directly. The caller deinitialises it. */
td_scope sandbox_scope(sandbox_graph *graph);

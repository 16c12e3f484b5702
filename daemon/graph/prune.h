/* The first pass of planning: which nodes a plan needs, and whether they can run. */
#pragma once

#include "daemon/graph/plan.h"
#include "daemon/graph/walk.h"

TD_CHECKED td_status td_ends_find(td_program *program, const td_plan_request *request,
                                  td_scratch *scratch, td_ends *out_ends);

typedef struct td_loops td_loops;

typedef struct td_pruning {
    /* Set by the caller, which zeroes the rest: see loops.h. With no loops found yet, the walk goes
     * through them. */
    const td_loops *loops;
    const struct td_loop_draft *region;

    td_walk walk; /* the nodes */
    td_map feeds;
    td_scratch scratch;
} td_pruning;

/* Deinitialise the pruning even on failure. */
TD_CHECKED td_status td_prune(td_pruning *pruning, td_program *program, const td_ends *ends);
void td_pruning_deinit(td_pruning *pruning);

/* Whether the edge is fed, and by which feed. */
bool td_pruning_find_feed(const td_pruning *pruning, td_edge edge, uint32_t *out_feed);
/* Whether to need the edge is to need its node. */
bool td_pruning_computes(const td_pruning *pruning, td_edge edge);

/* The first pass of planning: which nodes a run needs, and whether they can run. */
#pragma once

#include "daemon/graph/plan.h"
#include "daemon/graph/walk.h"

typedef struct td_pruning {
    td_walk walk; /* the nodes */
    td_map feeds;
    td_scratch scratch;
} td_pruning;

/* Fills in the edges of the plan's feeds and fetches. Deinitialise the pruning even on failure. */
TD_CHECKED td_status td_prune(td_pruning *pruning, td_program *program,
                              const td_plan_request *request, td_plan *plan);
void td_pruning_deinit(td_pruning *pruning);

/* Whether the edge is fed, and by which feed. */
bool td_pruning_find_feed(const td_pruning *pruning, td_edge edge, uint32_t *out_feed);

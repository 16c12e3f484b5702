/* Each program's plans, by their feeds, fetches and targets. Extending a graph never changes what
 * its old nodes mean, so a plan stays right for good. Any thread. */
#pragma once

#include "daemon/graph/plan.h"

/* Gives the caller a reference. Compiling, or waiting for the program's lock, needs `may_block`. */
TD_CHECKED td_status td_plan_cache_get(td_program *program, const td_plan_request *request,
                                       bool may_block, td_plan **out_plan);

/* These need the program's lock. Each drops its oldest cached plans, if that makes the room. */
TD_CHECKED td_status td_plan_cache_make_room(td_program *program, td_graph_charge *charge,
                                             size_t size);
TD_CHECKED td_status td_plan_charge(td_program *program, td_plan *plan);

/* For a program that is being destroyed. */
void td_plan_cache_clear(td_program *program);

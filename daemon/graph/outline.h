/* Functions that are parts of their graph, as native clients and gradients define them. Such a
 * function is a plan over the graph's own nodes: its arguments are the feeds, and its results the
 * fetches. So a body can hold whatever a graph can, and its gradient is just more nodes. */
#pragma once

#include "daemon/graph/extension.h"
#include "daemon/graph/plan.h"
#include "kernels/function.h"

/* Copies `ends`. Fails if a run with them could not be planned. */
TD_CHECKED td_status td_outline_define(td_extension *extension, const char *name,
                                       const td_ends *ends, td_function **out_function);

/* NULL for a function that came as a FunctionDef. */
const td_ends *td_outline_of(const td_function *function);

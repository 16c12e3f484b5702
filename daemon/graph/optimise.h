/* The passes that rewrite a plan while it is compiled. */
#pragma once

#include "daemon/graph/plan.h"

/* Runs a step now if it needs only constants and is cheap, and points `out_outputs` at the results.
 * False leaves it to the run, which also reports any failure. */
bool td_fold_constants(td_plan *plan, const td_step *step, td_operand *out_outputs);

/* Fuses steps (fuse.h), and puts them in their final order: variables are read before they are
 * written, wherever dependencies allow. */
TD_CHECKED td_status td_optimise(td_plan *plan, const td_registry *registry);

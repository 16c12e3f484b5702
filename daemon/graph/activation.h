/* Runs the steps of one plan: a run's own, a function's, or those of one iteration of a loop. */
#pragma once

#include "daemon/graph/execution.h"

/* With every slot empty, and all of the plan to do. The plan must outlive it. */
TD_CHECKED td_status td_activation_init(td_activation *activation, td_plan *plan);
/* Accepts one that is zeroed, and leaves it so. */
void td_activation_deinit(td_activation *activation);
/* Makes one that has finished, and whose results have been taken, ready to run again. */
void td_activation_rewind(td_activation *activation);

/* Runs the agenda's steps, or stops as td_execution_continue does. */
TD_CHECKED td_status td_activation_continue(td_execution *execution, td_activation *activation,
                                            double *budget);

/* After that: a fetch, by its position in the plan. It is empty if it is dead, and may be a ref.
 * The caller may take it, but must not then ask again. */
td_value *td_activation_result(td_activation *activation, size_t position);

/* Where a fetch of the agenda is among the plan's. */
static inline size_t td_agenda_position(const td_agenda *agenda, size_t fetch) {
    return agenda->fetches ? agenda->fetches[fetch] : fetch;
}

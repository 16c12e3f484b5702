/* Takes the steps that change what a snapshot holds through its gate: see handles/snapshot/gate.h.
 * With no gate, none of this does anything. */
#pragma once

#include "daemon/graph/execution.h"

/* Before a step that does not call, whose inputs are gathered. If the run is turned away it returns
 * TD_DEFERRED, which leaves calls at any depth ready to go on. */
TD_CHECKED td_status td_change_begin(td_execution *execution, const td_step *step,
                                     const td_value *inputs);
/* Likewise, for the kernel that stands in for a group. */
TD_CHECKED td_status td_change_begin_group(td_execution *execution, const struct td_group *group);

static inline void td_change_end(td_execution *execution, td_status status) {
    if (execution->gate && execution->pass.is_changing) {
        td_gate_end_change(&execution->pass, status == TD_OK);
    }
}

/* When a run stops with `status`: it leaves the gate, unless it is sure to go on soon. Returns the
 * status, or TD_PARKED if it was turned away. */
TD_CHECKED td_status td_change_pause(td_execution *execution, td_status status);
/* Before it goes on. */
static inline void td_change_resume(td_execution *execution) {
    if (execution->gate) {
        td_gate_stop_waiting(execution->gate, &execution->pass);
    }
}

/* When it is given up. */
static inline void td_change_leave(td_execution *execution) {
    if (execution->gate) {
        td_gate_leave(execution->gate, &execution->pass);
    }
}

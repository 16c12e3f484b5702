#include "daemon/graph/change.h"

#include "daemon/graph/group.h"
#include "handles/snapshot/snapshot.h"

/* Of the ops on a resource other than a variable, those that change it either may wait or give
 * nothing back. The rest only look, or take a resource that no snapshot holds. */
static bool is_change(const td_step *step, const td_value *inputs) {
    const td_binding *binding = step->binding;
    if (binding->signature->writes_variables) {
        return true;
    }
    if (binding->output_count > 0 && !(binding->signature->op->flags & TD_OP_MAY_WAIT)) {
        return false;
    }
    for (int i = 0; i < binding->input_count; i++) {
        if (inputs[i].dtype == TD_RESOURCE && inputs[i].resource &&
            td_snapshot_holds(inputs[i].resource)) {
            return true;
        }
    }
    return false;
}

static td_status ask(td_execution *execution) {
    return td_gate_begin_change(execution->gate, &execution->pass, execution->scope.wakeup)
               ? TD_OK
               : TD_DEFERRED;
}

td_status td_change_begin(td_execution *execution, const td_step *step, const td_value *inputs) {
    return execution->gate && is_change(step, inputs) ? ask(execution) : TD_OK;
}

td_status td_change_begin_group(td_execution *execution, const td_group *group) {
    const td_binding *last = group->fusion.bindings[group->fusion.recipe.step_count - 1];
    return execution->gate && last->signature->writes_variables ? ask(execution) : TD_OK;
}

td_status td_change_pause(td_execution *execution, td_status status) {
    td_pass *pass = &execution->pass;
    if (!execution->gate) {
        return status;
    }
    if (status == TD_DEFERRED) {
        return pass->is_turned_away ? TD_PARKED : status;
    }
    if (status != TD_PARKED || !pass->has_changed ||
        !td_frame_is_held_up(execution->top.frame, execution->top.plan)) {
        td_gate_leave(execution->gate, pass);
    }
    return status;
}

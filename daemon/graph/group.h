/* Groups: neighbouring steps of a plan that one kernel can stand in for. See kernels/fusion.h.
 *
 * The members stay in the plan, one after another, and run as usual whenever the kernel does not.
 */
#pragma once

#include "daemon/graph/plan.h"
#include "kernels/fusion.h"

typedef struct td_group_output {
    uint32_t slot, uses; /* by the members */
    bool exists;         /* an update may have none */
} td_group_output;

typedef struct td_group {
    td_step whole; /* what an observer sees in place of the members */
    td_fusion fusion;
    td_operand inputs[TD_FUSED_INPUTS];
    uint32_t uses[TD_FUSED_INPUTS]; /* of each input, by the members */
    td_group_output outputs[TD_FUSED_STEPS];
    int output_count;
    bool has_controls;
} td_group;

/* The last pass over a plan. It moves members later, never past a write to a variable, and sets the
 * `group` of each first one. */
TD_CHECKED td_status td_group_steps(td_plan *plan);

/* One run of a plan.
 *
 * All its state is here and none is on a stack, so it can stop between steps and go on later, on
 * another thread. One thread uses it at a time. */
#pragma once

#include "daemon/graph/frame.h"
#include "handles/scope.h"
#include "proto/base/cancel.h"

/* Zeroed is one that has not begun, which may be deinitialised. */
typedef struct td_execution {
    td_program *program;
    td_plan *plan;
    td_frame *frame;
    td_scope scope;
    const td_cancel *cancel;
    size_t next_step;
    bool has_inputs; /* the next step's are in the frame already */
} td_execution;

/* Finds or compiles the plan. `holder` and `cancel` must outlive the execution. */
TD_CHECKED td_status td_execution_init(td_execution *execution, td_program *program,
                                       const td_plan_request *request, td_holder *holder,
                                       const td_cancel *cancel, bool may_block);
/* Handles that the run made end here, unless they have been held since. */
void td_execution_deinit(td_execution *execution);

/* Takes the value, on failure too. Every feed must be given before the run goes on. */
TD_CHECKED td_status td_execution_feed(td_execution *execution, size_t feed, td_value *value);

/* Runs to the end or, with TD_DEFERRED, to where it would pass the budget: see td_invoke. */
TD_CHECKED td_status td_execution_continue(td_execution *execution, double *budget);

/* After it has run to the end. The value is the execution's. */
const td_value *td_execution_result(const td_execution *execution, size_t fetch);
/* If that result is a handle that the run made, holds it for the session, so that it outlives the
 * run. Otherwise leaves `out_found` alone. */
TD_CHECKED td_status td_execution_hold_handle(const td_execution *execution, size_t fetch,
                                              td_found *out_found);

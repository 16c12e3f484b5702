/* One run of a plan.
 *
 * All its state is here and none is on a stack, so it can stop between steps and go on later, on
 * another thread. One thread uses it at a time. */
#pragma once

#include "daemon/graph/frame.h"
#include "handles/scope.h"
#include "kernels/kernel.h"
#include "proto/base/cancel.h"

/* What is to be done: all of the plan, or one round of a partial run. */
typedef struct td_agenda {
    td_step *const *steps;
    size_t step_count;
    const size_t *fetches; /* positions among the plan's; NULL for all of them */
    size_t fetch_count;
    size_t next_step, next_fetch;
    /* A round with more to come ends once it has its fetches and these, though steps still wait. */
    bool may_leave_steps;
    const td_step *const *targets;
    size_t target_count;
} td_agenda;

/* Sees each step that ran, with its times by td_now. The kernel has its outputs, and is the one
 * source for the device that it ran on. */
typedef struct td_observer {
    td_status (*observe)(struct td_observer *observer, const td_step *step, const td_kernel *kernel,
                         int64_t start, int64_t end);
} td_observer;

/* Zeroed is one that has not begun, which may be deinitialised. */
typedef struct td_execution {
    td_program *program;
    td_plan *plan;
    td_frame *frame;
    td_scope scope;
    const td_cancel *cancel;
    td_agenda agenda;
    td_observer *observer; /* NULL, or set by the caller */
    uint64_t busy_devices; /* a bit for each GPU, by its place, that it has not waited for */
    size_t left_count;     /* of the steps that the last round left, in the frame's `postponed` */
    bool is_parked;        /* between two passes over the agenda */
} td_execution;

/* Finds or compiles the plan. `holder` and `cancel` must outlive the execution. */
TD_CHECKED td_status td_execution_init(td_execution *execution, td_program *program,
                                       const td_plan_request *request, td_holder *holder,
                                       const td_cancel *cancel, bool may_block);
/* Handles that the run made end here, unless they have been held since. */
void td_execution_deinit(td_execution *execution);

/* Takes the value, on failure too. The agenda's feeds must be given before it is begun. */
TD_CHECKED td_status td_execution_feed(td_execution *execution, size_t feed, td_value *value);

/* Runs to the end or, with TD_DEFERRED, to where it would pass the budget: see td_invoke.
 *
 * A step that waits is put off, with all that depends on it, and the rest goes on. When only such
 * steps are left it returns TD_PARKED, and the scope's `wakeup` says when to continue. */
TD_CHECKED td_status td_execution_continue(td_execution *execution, double *budget);

static inline bool td_execution_has_steps(const td_execution *execution) {
    return execution->agenda.next_step < execution->agenda.step_count;
}

/* After it has run to the end; `fetch` counts the agenda's. The value is the execution's. */
const td_value *td_execution_result(const td_execution *execution, size_t fetch);
/* If that result is a handle that the run made, holds it for the session, so that it outlives the
 * run. Otherwise leaves `out_found` alone. */
TD_CHECKED td_status td_execution_hold_handle(const td_execution *execution, size_t fetch,
                                              td_found *out_found);

/* One run of a plan.
 *
 * All its state is here and none is on a stack, so it can stop between steps and go on later, on
 * another thread. One thread uses it at a time. */
#pragma once

#include "daemon/graph/frame.h"
#include "handles/scope.h"
#include "handles/snapshot/gate.h"
#include "kernels/kernel.h"
#include "proto/base/cancel.h"
#include "proto/base/error.h"

enum { TD_MAX_CALL_DEPTH = 500 }; /* of functions and loops within each other */

/* Sees each step that ran, with its times by td_now. The kernel has its outputs, and is the one
 * source for the device that it ran on. A call or a loop is one step, whatever it ran. */
typedef struct td_observer {
    td_status (*observe)(struct td_observer *observer, const td_step *step, const td_kernel *kernel,
                         int64_t start, int64_t end);
} td_observer;

/* A run with no budget pauses between two steps, once it is past `end` and others want its thread.
 * Zeroed never ends. */
typedef struct td_slice {
    const atomic_bool *is_wanted;
    int64_t end;
} td_slice;

/* Zeroed is one that has not begun, which may be deinitialised. */
typedef struct td_execution {
    td_program *program;
    td_activation top; /* the run's own plan, to which it has a reference */
    td_scope scope;
    const td_cancel *cancel;
    td_observer *observer; /* NULL, or set by the caller */
    td_slice slice;        /* likewise */
    uint64_t busy_devices; /* a bit for each GPU, by its place, that it has not waited for */
    td_gate *gate;         /* see change.h */
    td_pass pass;
} td_execution;

/* Finds or compiles the plan. `holder` and `cancel` must outlive the execution. */
TD_CHECKED td_status td_execution_init(td_execution *execution, td_program *program,
                                       const td_plan_request *request, td_holder *holder,
                                       const td_cancel *cancel, bool may_block);
/* Handles that the run made end here, unless they have been held since. */
void td_execution_deinit(td_execution *execution);

/* Takes the value, on failure too. The agenda's feeds must be given before it is begun. */
TD_CHECKED td_status td_execution_feed(td_execution *execution, size_t feed, td_value *value);

/* Runs to the end or, with TD_DEFERRED, to where it would pass the budget (see td_invoke) or
 * its slice.
 *
 * A step that waits is put off, with all that depends on it, and the rest goes on. When only such
 * steps are left it returns TD_PARKED, and the scope's `wakeup` says when to continue. */
TD_CHECKED td_status td_execution_continue(td_execution *execution, double *budget);

static inline bool td_execution_has_steps(const td_execution *execution) {
    return execution->top.agenda.next_step < execution->top.agenda.step_count;
}

/* After it has run to the end; `fetch` counts the agenda's. The value is the execution's. */
const td_value *td_execution_result(const td_execution *execution, size_t fetch);
/* If that result is a handle that the run made, holds it for the session, so that it outlives the
 * run. Otherwise leaves `out_found` alone. */
TD_CHECKED td_status td_execution_hold_handle(const td_execution *execution, size_t fetch,
                                              td_found *out_found);

/* ---- For the code that runs steps ---- */

static inline td_device *td_execution_devices(const td_execution *execution) {
    return execution->program->runtime->devices.all;
}

/* Before each step or call, with its cost in nanoseconds. TD_DEFERRED if the run must pause. */
TD_CHECKED static inline td_status td_execution_spend(const td_execution *execution, double *budget,
                                                      double cost) {
    const td_slice *slice = &execution->slice;
    bool must_pause = budget ? (*budget -= cost) < 0
                             : slice->is_wanted && *slice->is_wanted && td_now() > slice->end;
    return must_pause ? TD_DEFERRED : TD_OK;
}

static inline void td_execution_mark_busy(td_execution *execution, const td_device *device) {
    if (device->host) {
        execution->busy_devices |= UINT64_C(1) << (device - td_execution_devices(execution));
    }
}

/* A run ends when its work does, so that a GPU's failure is reported to the run that met it. */
TD_CHECKED td_status td_execution_finish_devices(td_execution *execution);

static inline bool td_execution_is_observed(const td_execution *execution) {
    return execution->observer && execution->scope.call_depth == 0;
}

/* Shows a step to the observer, if the execution is observed. */
TD_CHECKED td_status td_execution_observe(const td_execution *execution, const td_step *step,
                                          const td_kernel *kernel, int64_t start);

/* Executes one op: everything between having its inputs and having its outputs. Any thread. */
#pragma once

#include "kernels/binding.h"
#include "kernels/kernel.h"

/* Takes from a budget, as described below, or returns TD_DEFERRED if there is not so much. */
TD_CHECKED static inline td_status td_budget_spend(double *budget, double nanoseconds) {
    if (budget) {
        if (nanoseconds > *budget) {
            return TD_DEFERRED;
        }
        *budget -= nanoseconds;
    }
    return TD_OK;
}

/* Reads and checks out variables, brings inputs to the device, applies the shape rule, allocates,
 * and runs the kernel.
 *
 * The caller sets the kernel's `node`, `device`, `cancel`, its fields for stateful ops, and
 * `inputs` and `outputs`, with room for the binding's. It deinitialises the inputs afterwards. An
 * input that it does not share may be overwritten. After a failure the outputs are empty. `device`
 * is left as where the op ran: see placement.h. Work on a GPU may still be pending.
 *
 * `budget`, unless NULL, is the nanoseconds that this thread may still spend. An op that would pass
 * it, or would wait, returns TD_DEFERRED: call again with the inputs as they were left. Do
 * the same after TD_PARKED, once the kernel's `waiter` has been woken. */
TD_CHECKED td_status td_invoke(td_kernel *kernel, const td_binding *binding, double *budget);

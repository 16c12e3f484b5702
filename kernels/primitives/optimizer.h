/* Steps a variable and its slots in place, in one pass. */
#pragma once

#include "kernels/formulas/optimizer_list.h"
#include "kernels/primitives/dispatch.h"

/* All but the indices have one floating dtype. The indices are in host memory, and a setting or a
 * gradient may be. */
typedef struct td_optimizer_step {
    td_optimizer optimizer;
    int variable_count, setting_count;
    const td_value *variables; /* of one shape */
    const td_value *settings[TD_MAX_OPTIMIZER_SETTINGS];
    const td_value *gradient;
    /* For each row of the gradient, a row of the variables; NULL if it has their shape. A row that
     * is named several times takes each step in turn. */
    const td_value *indices;
} td_optimizer_step;

TD_CHECKED td_status td_cpu_optimizer(const td_optimizer_step *step, td_kernel *kernel);
TD_CHECKED td_status td_cuda_optimizer(const td_optimizer_step *step, td_kernel *kernel);

/* Fails, with nothing written, if an index is out of range. */
TD_CHECKED static inline td_status td_optimizer_run(const td_optimizer_step *step,
                                                    td_kernel *kernel) {
    return TD_DISPATCH(kernel, optimizer, step, kernel);
}

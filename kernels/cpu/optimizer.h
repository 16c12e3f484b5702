/* Steps a variable and its slots in place, in one pass. Call it from a kernel. */
#pragma once

#include "kernels/cpu/optimizer_loops.h"
#include "kernels/kernel.h"

/* All but the indices have one floating dtype. */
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

/* Fails, with nothing written, if an index is out of range. */
TD_CHECKED td_status td_optimizer_run(const td_optimizer_step *step, const td_kernel *kernel);

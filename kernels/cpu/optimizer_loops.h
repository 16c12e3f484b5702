/* A vector loop for each step of kernels/formulas/optimizers.h. Any thread. */
#pragma once

#include "kernels/cpu/isa.h"
#include "kernels/formulas/optimizer_list.h"
#include "proto/base/dtype.h"

/* No two arrays overlap. `settings` has TD_MAX_OPTIMIZER_SETTINGS elements. */
typedef void td_optimizer_loop(void *const *variables, const void *settings, const void *gradient,
                               int64_t count);

typedef struct td_optimizer_loops {
    td_optimizer_loop *float32[TD_OPTIMIZER_COUNT], *float64[TD_OPTIMIZER_COUNT];
} td_optimizer_loops;

TD_ISA_DECLARE(const td_optimizer_loops, td_optimizer_loops);

/* Turns steps of a recipe into a chain, and runs it. Any thread. */
#pragma once

#include "kernels/fusion.h"

typedef uint32_t td_step_set;

static inline td_step_set td_step_bit(int step) {
    return (td_step_set)1 << step;
}

/* TD_FUSED_STEPS, if there is none. */
static inline int td_first_step(td_step_set steps) {
    return __builtin_ctz(steps | td_step_bit(TD_FUSED_STEPS));
}

/* NOLINTBEGIN(bugprone-macro-parentheses): it declares `step` */
#define TD_EACH_STEP(step, steps)                                                                  \
    for (int step = td_first_step(steps); (step) < TD_FUSED_STEPS;                                 \
         (step) = td_first_step((steps) & -td_step_bit((step) + 1)))
/* NOLINTEND(bugprone-macro-parentheses) */

/* By the recipe's numbering of operands. */
typedef struct td_recipe_values {
    const td_value *all[TD_FUSED_VALUES];
    td_step_set readers[TD_FUSED_VALUES];
} td_recipe_values;

/* The steps have one shape, with elements, and what else they take has been computed. It stores the
 * result of each that has a buffer. It fails only if the kernel is cancelled. */
TD_CHECKED td_status td_recipe_run(const td_recipe *recipe, td_step_set steps,
                                   const td_recipe_values *values, const td_kernel *kernel);

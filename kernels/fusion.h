/* Running several elementwise ops in one pass over memory. A GPU compiles a kernel for them, and a
 * CPU takes a cache-sized block at a time through their vector loops.
 *
 * Fusion only ever stands in for ops that would all succeed. Whenever it declines, the caller runs
 * them one by one: so errors, dead branches and shape arithmetic need no second implementation. The
 * results are the same either way, bit for bit. Any thread. */
#pragma once

#include "kernels/binding.h"
#include "kernels/formulas/list.h"
#include "kernels/primitives/dispatch.h"

/* These bound a kernel's registers, and the time that it takes to compile. */
enum { TD_FUSED_INPUTS = 16, TD_FUSED_STEPS = 24, TD_FUSED_OPERANDS = 9 };
enum { TD_FUSED_VALUES = TD_FUSED_INPUTS + TD_FUSED_STEPS };

typedef enum td_rule_kind {
    TD_RULE_FORMULA,       /* of the op's inputs */
    TD_RULE_WITH_CONSTANT, /* a formula of those, and then the constant */
    TD_RULE_SUM,
    TD_RULE_CAST,
    TD_RULE_SELECT,
    TD_RULE_SELECT_ROWS, /* a condition of lower rank matches the first axis, not the last */
} td_rule_kind;

/* What an op does for each element. One that updates a variable stores that in its input 0. */
typedef struct td_element_rule {
    td_rule_kind kind;
    td_formula formula;
    float constant;
} td_element_rule;

typedef struct td_recipe_step {
    td_element_rule rule;
    uint8_t dtype;     /* of its result */
    uint8_t is_output; /* its result is stored */
    uint8_t operand_count;
    uint8_t operands[TD_FUSED_OPERANDS]; /* an input, or TD_FUSED_INPUTS + an earlier step */
} td_recipe_step;

/* All that decides a kernel's source, whatever the shapes. It has no padding, and what is unused is
 * zero, so recipes compare as bytes. */
typedef struct td_recipe {
    int input_count, step_count;
    uint8_t input_dtypes[TD_FUSED_INPUTS];
    td_recipe_step steps[TD_FUSED_STEPS];
} td_recipe;

/* What a CPU knows of a fusion before it sees any value: see cpu/shortcut.h. */
typedef struct td_shortcut {
    bool exists;
    bool broadcasts[TD_FUSED_STEPS];
    uint8_t last_readers[TD_FUSED_INPUTS];
    void (*loops[TD_FUSED_STEPS])(void *const *results, const void *const *operands, int64_t count);
} td_shortcut;

/* Only the last op may update a variable, and only on a GPU. No other op takes that input. */
typedef struct td_fusion {
    td_recipe recipe;
    const td_binding *bindings[TD_FUSED_STEPS];
    td_shortcut shortcut;
} td_fusion;

/* Finds the shortcut, from the recipe and the bindings. */
void td_fusion_prepare(td_fusion *fusion);

TD_CHECKED td_status td_cpu_fuse(const td_fusion *fusion, td_kernel *kernel, double *budget,
                                 bool *out_has_run);
TD_CHECKED td_status td_cuda_fuse(const td_fusion *fusion, td_kernel *kernel, double *budget,
                                  bool *out_has_run);

/* The kernel has a `device`, the recipe's `inputs`, and empty `outputs`, one for each step that is
 * an output; one whose op has no output stays empty. An input that is not shared may be
 * overwritten. If it declines, the inputs still stand for the same values.
 *
 * It fails only if it is cancelled, or with TD_DEFERRED: see td_invoke for the `budget`. */
TD_CHECKED static inline td_status td_fusion_run(const td_fusion *fusion, td_kernel *kernel,
                                                 double *budget, bool *out_has_run) {
    return TD_DISPATCH(kernel, fuse, fusion, kernel, budget, out_has_run);
}

#include "kernels/cpu/shortcut.h"

#include "kernels/cpu/chain.h"
#include "kernels/invoke.h"
#include "kernels/ops/elementwise.h"

enum {
    MOST_ELEMENTS = 128, /* every value then has a stage of its own, all within the L1 cache */
    STEP_COST = 10,      /* in nanoseconds, and one more for each element */
};

typedef uint64_t value_set; /* by the recipe's numbering of operands */

static bool has(value_set values, int value) {
    return values >> value & 1;
}

void td_fusion_prepare(td_fusion *fusion) {
    const td_recipe *recipe = &fusion->recipe;
    td_shortcut *shortcut = &fusion->shortcut;
    shortcut->exists = true;
    for (int i = 0; shortcut->exists && i < recipe->step_count; i++) {
        const td_recipe_step *step = &recipe->steps[i];
        const td_op *op = fusion->bindings[i]->signature->op;
        td_dtype dtype = fusion->bindings[i]->inputs[0].dtype;
        shortcut->exists =
            step->rule.kind == TD_RULE_FORMULA && td_compute_dtype(dtype) == dtype &&
            !td_formula_is_serial(step->rule.formula) &&
            (op->shape == td_shape_broadcast_inputs || op->shape == td_shape_same_inputs);
        shortcut->loops[i] = td_loops_for(dtype)->formulas[step->rule.formula];
        shortcut->broadcasts[i] = op->shape == td_shape_broadcast_inputs;
        for (int operand = 0; operand < step->operand_count; operand++) {
            if (step->operands[operand] < TD_FUSED_INPUTS) {
                shortcut->last_readers[step->operands[operand]] = i;
            }
        }
    }
}

/* The one shape, and the inputs that have it. NULL unless the rest are scalars. */
static const td_shape *find_shape(const td_kernel *kernel, value_set *out_whole) {
    const td_shape *shape = NULL;
    *out_whole = 0;
    for (int i = 0; i < kernel->input_count; i++) {
        const td_shape *own = &kernel->inputs[i].shape;
        if (own->rank > 0) {
            if (shape && !td_shape_equal(shape, own)) {
                return NULL;
            }
            shape = own;
            *out_whole |= (value_set)1 << i;
        }
    }
    *out_whole = shape ? *out_whole : ~(value_set)0;
    return shape ? shape : &kernel->inputs[0].shape;
}

/* Whether every step accepts its operands' shapes, and every output has the one shape. */
static bool steps_agree(const td_fusion *fusion, value_set whole) {
    for (int i = 0; i < fusion->recipe.step_count; i++) {
        const td_recipe_step *step = &fusion->recipe.steps[i];
        int count = 0;
        for (int operand = 0; operand < step->operand_count; operand++) {
            count += has(whole, step->operands[operand]);
        }
        if (count == 0 ? step->is_output
                       : count < step->operand_count && !fusion->shortcut.broadcasts[i]) {
            return false;
        }
        whole |= (value_set)(count > 0) << (TD_FUSED_INPUTS + i);
    }
    return true;
}

/* Taking a buffer shares it, so no second output can. */
static td_status allocate(const td_fusion *fusion, td_kernel *kernel, int step,
                          const td_shape *shape, td_value *output) {
    td_memory *memory = &kernel->device->memory;
    td_dtype dtype = fusion->recipe.steps[step].dtype;
    for (int i = 0; i < kernel->input_count; i++) {
        const td_value *input = &kernel->inputs[i];
        if (fusion->shortcut.last_readers[i] <= step && input->dtype == dtype &&
            input->shape.rank == shape->rank && input->buffer->memory == memory &&
            td_buffer_is_exclusive(input->buffer)) {
            *output = *input;
            td_buffer_retain(output->buffer);
            return TD_OK;
        }
    }
    return td_value_init(output, memory, dtype, shape);
}

static bool allocate_outputs(const td_fusion *fusion, td_kernel *kernel, const td_shape *shape) {
    td_value *output = kernel->outputs;
    for (int i = 0; i < fusion->recipe.step_count; i++) {
        if (fusion->recipe.steps[i].is_output &&
            allocate(fusion, kernel, i, shape, output++) != TD_OK) {
            td_values_deinit(kernel->outputs, kernel->output_count);
            return false;
        }
    }
    return true;
}

static void compute(const td_fusion *fusion, const td_kernel *kernel, value_set whole,
                    int64_t count) {
    _Alignas(64) char stages[TD_FUSED_VALUES][MOST_ELEMENTS * sizeof(double) + TD_FILL_STEP];
    void *blocks[TD_FUSED_VALUES];
    for (int i = 0; i < kernel->input_count; i++) {
        const td_value *input = &kernel->inputs[i];
        blocks[i] = td_value_data(input);
        if (count > 1 && !has(whole, i)) {
            td_loops_for_size(td_dtype_size(input->dtype))->fill(stages[i], blocks[i], count);
            blocks[i] = stages[i];
        }
    }
    const td_value *output = kernel->outputs;
    for (int i = 0; i < fusion->recipe.step_count; i++) {
        const td_recipe_step *step = &fusion->recipe.steps[i];
        const void *operands[] = {blocks[step->operands[0]], blocks[step->operands[1]],
                                  blocks[step->operands[2]]};
        void **result = &blocks[TD_FUSED_INPUTS + i];
        *result = step->is_output ? td_value_data(output++) : stages[TD_FUSED_INPUTS + i];
        fusion->shortcut.loops[i](result, operands, count);
    }
}

td_status td_shortcut_run(const td_fusion *fusion, td_kernel *kernel, double *budget,
                          bool *out_has_run) {
    value_set whole;
    const td_shape *shape = fusion->shortcut.exists ? find_shape(kernel, &whole) : NULL;
    int64_t count = shape ? td_shape_count(shape) : 0;
    if (count == 0 || count > MOST_ELEMENTS || !steps_agree(fusion, whole)) {
        return TD_OK;
    }
    TD_TRY(td_budget_spend(budget, (double)(fusion->recipe.step_count * (STEP_COST + count))));
    *out_has_run = allocate_outputs(fusion, kernel, shape);
    if (*out_has_run) {
        compute(fusion, kernel, whole, count);
    }
    return TD_OK;
}

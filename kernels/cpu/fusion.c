/* Runs a fusion as chains of the loops that its ops would use, one chain for each shape among its
 * steps: so a part that only concerns scalars or a row is not repeated for every element.
 *
 * All that can go wrong is found before anything is written. It is never reported: the ops meet it
 * again when they run one by one, under their own names. */
#include "kernels/fusion.h"

#include "handles/variable.h"
#include "kernels/cpu/recipe.h"
#include "kernels/cpu/shortcut.h"
#include "kernels/invoke.h"

/* In nanoseconds: what a step takes apart from its elements. */
enum { STEP_COST = 40 };

typedef struct attempt {
    const td_fusion *fusion;
    td_kernel *kernel;
    td_recipe_values values;
    td_value results[TD_FUSED_STEPS]; /* one that stays within its chain has no buffer */
    int64_t counts[TD_FUSED_VALUES];
    td_step_set chains[TD_FUSED_STEPS]; /* in the order in which they run */
    int step_count, chain_count;
    double cost;
} attempt;

static bool read_inputs(const td_recipe *recipe, td_kernel *kernel, bool may_block) {
    for (int i = 0; i < recipe->input_count; i++) {
        td_value *input = &kernel->inputs[i];
        if (td_value_is_empty(input) ||
            (input->is_ref && td_value_dereference(input, may_block) != TD_OK) ||
            input->dtype != recipe->input_dtypes[i] || !td_value_is_on_host(input)) {
            return false;
        }
    }
    return true;
}

/* Applies the op's own shape rule and cost function, through `member`. */
static bool measure_step(attempt *run, int index, td_kernel *member) {
    const td_recipe_step *step = &run->fusion->recipe.steps[index];
    const td_binding *binding = run->fusion->bindings[index];
    for (int i = 0; i < step->operand_count; i++) {
        member->inputs[i] = *run->values.all[step->operands[i]];
        run->values.readers[step->operands[i]] |= td_step_bit(index);
    }
    td_value *result = &run->results[index];
    result->dtype = step->dtype;
    result->is_ref = false;
    result->buffer = NULL;
    member->op = binding->signature->op;
    member->attrs = binding->attrs;
    member->input_count = step->operand_count;
    member->outputs = result;
    if (member->op->shape(member) != TD_OK) {
        return false;
    }
    int64_t count = run->counts[TD_FUSED_INPUTS + index] = td_value_count(result);
    run->values.all[TD_FUSED_INPUTS + index] = result;
    run->values.readers[TD_FUSED_INPUTS + index] = 0;
    run->cost += STEP_COST + (member->op->cost ? member->op->cost(member)
                                               : (double)count * (step->operand_count + 1));
    /* Neither an empty result is computed by element, nor an equality of unlike shapes. */
    bool is_by_element = true;
    for (int i = 0; i < step->operand_count; i++) {
        int64_t own = run->counts[step->operands[i]];
        is_by_element &= own > 0 && own <= count;
    }
    return is_by_element;
}

static bool measure_steps(attempt *run) {
    td_value inputs[TD_FUSED_OPERANDS];
    td_kernel member = *run->kernel;
    member.inputs = inputs;
    member.output_count = 1;
    for (int i = 0; i < run->kernel->input_count; i++) {
        run->values.all[i] = &run->kernel->inputs[i];
        run->values.readers[i] = 0;
        run->counts[i] = td_value_count(&run->kernel->inputs[i]);
    }
    run->cost = 0;
    for (run->step_count = 0; run->step_count < run->fusion->recipe.step_count; run->step_count++) {
        if (!measure_step(run, run->step_count, &member)) {
            return false;
        }
    }
    return true;
}

/* Broadcasting only adds elements or axes, so no step depends on one that is larger. */
static bool is_smaller(const attempt *run, int step, int other) {
    int64_t excess = run->counts[TD_FUSED_INPUTS + step] - run->counts[TD_FUSED_INPUTS + other];
    return excess ? excess < 0 : run->results[step].shape.rank < run->results[other].shape.rank;
}

static void sort_into_chains(attempt *run) {
    run->chain_count = 0;
    for (td_step_set left = td_step_bit(run->step_count) - 1; left;) {
        int least = td_first_step(left);
        TD_EACH_STEP (step, left) {
            least = is_smaller(run, step, least) ? step : least;
        }
        td_step_set chain = 0;
        TD_EACH_STEP (step, left) {
            if (step == least ||
                td_shape_equal(&run->results[step].shape, &run->results[least].shape)) {
                chain |= td_step_bit(step);
            }
        }
        run->chains[run->chain_count++] = chain;
        left &= ~chain;
    }
}

/* `done` has the step, and those that run before it. Taking a buffer shares it, so no second result
 * can. */
static td_status allocate(attempt *run, int step, td_step_set done) {
    td_memory *memory = &run->kernel->device->memory;
    td_value *result = &run->results[step];
    for (int i = 0; i < run->fusion->recipe.input_count; i++) {
        const td_value *input = &run->kernel->inputs[i];
        if (!(run->values.readers[i] & ~done) && input->dtype == result->dtype &&
            run->counts[i] == run->counts[TD_FUSED_INPUTS + step] &&
            input->buffer->memory == memory && td_buffer_is_exclusive(input->buffer)) {
            result->buffer = td_buffer_retain(input->buffer);
            return TD_OK;
        }
    }
    return td_value_init(result, memory, result->dtype, &result->shape);
}

static td_status allocate_results(attempt *run) {
    td_step_set done = 0;
    for (int i = 0; i < run->chain_count; i++) {
        TD_EACH_STEP (step, run->chains[i]) {
            done |= td_step_bit(step);
            if (run->fusion->recipe.steps[step].is_output ||
                (run->values.readers[TD_FUSED_INPUTS + step] & ~run->chains[i])) {
                TD_TRY(allocate(run, step, done));
            }
        }
    }
    return TD_OK;
}

static td_status run_chains(attempt *run) {
    const td_recipe *recipe = &run->fusion->recipe;
    for (int i = 0; i < run->chain_count; i++) {
        TD_TRY(td_recipe_run(recipe, run->chains[i], &run->values, run->kernel));
    }
    td_value *output = run->kernel->outputs;
    for (int i = 0; i < run->step_count; i++) {
        if (recipe->steps[i].is_output) {
            *output++ = td_value_take(&run->results[i]);
        }
    }
    return TD_OK;
}

td_status td_cpu_fuse(const td_fusion *fusion, td_kernel *kernel, double *budget,
                      bool *out_has_run) {
    *out_has_run = false;
    if (!read_inputs(&fusion->recipe, kernel, !budget)) {
        return TD_OK;
    }
    TD_TRY(td_shortcut_run(fusion, kernel, budget, out_has_run));
    attempt run; /* large, and set as it is needed */
    run.fusion = fusion;
    run.kernel = kernel;
    if (*out_has_run || !measure_steps(&run)) {
        return TD_OK;
    }
    TD_TRY(td_budget_spend(budget, run.cost));
    sort_into_chains(&run);
    td_status status = TD_OK;
    if (allocate_results(&run) == TD_OK) {
        status = run_chains(&run);
        *out_has_run = status == TD_OK;
    }
    for (int i = 0; i < run.step_count; i++) {
        if (run.results[i].buffer) {
            td_value_deinit(&run.results[i]);
        }
    }
    return status;
}

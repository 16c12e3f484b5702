/* Constant folding. */
#include "daemon/graph/optimise.h"

#include "kernels/invoke.h"

/* In nanoseconds, and so roughly in elements. A larger result would sit in the plan between runs,
 * and a variable that was assigned it would have to copy it again for its first update. */
enum { FOLD_BUDGET = 4096 };

static bool is_foldable(const td_step *step) {
    bool foldable = td_signature_is_pure(step->binding->signature) && step->control_count == 0;
    for (int i = 0; foldable && i < step->binding->input_count; i++) {
        foldable = step->inputs[i].constant != NULL;
    }
    return foldable;
}

static bool keep_outputs(td_plan *plan, td_kernel *kernel, td_operand *out_outputs) {
    for (int i = 0; i < kernel->output_count; i++) {
        if (td_value_is_empty(&kernel->outputs[i]) || /* a dead branch */
            td_constant_add(&plan->constants, &plan->scratch, &kernel->outputs[i]) != TD_OK) {
            return false;
        }
        out_outputs[i] = (td_operand){&plan->constants->value};
    }
    return true;
}

bool td_fold_constants(td_plan *plan, const td_step *step, td_operand *out_outputs) {
    const td_binding *binding = step->binding;
    size_t count = (size_t)binding->input_count + binding->output_count;
    td_value *values = is_foldable(step) ? calloc(count + 1, sizeof *values) : NULL;
    if (!values) {
        return false;
    }
    for (int i = 0; i < binding->input_count; i++) {
        values[i] = td_value_share(step->inputs[i].constant);
    }
    td_device *device = step->node->device;
    td_kernel kernel = {.node = step->name,
                        .device = device->host ? device->host : device,
                        .inputs = values,
                        .outputs = values + binding->input_count};
    double budget = FOLD_BUDGET;
    bool is_folded =
        td_invoke(&kernel, binding, &budget) == TD_OK && keep_outputs(plan, &kernel, out_outputs);
    td_values_deinit(values, count);
    free(values);
    return is_folded;
}

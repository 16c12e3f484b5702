#include "kernels/placement.h"

/* In elements: room for the largest list of paddings or the like, and far less than a launch is
 * worth. */
enum { SMALL = 64 };

static bool has_dtype(const td_argument *arguments, int count, td_dtype_set dtypes) {
    for (int i = 0; i < count; i++) {
        if (!arguments[i].is_host && td_dtype_in(arguments[i].dtype, dtypes)) {
            return true;
        }
    }
    return false;
}

bool td_suits_device(const td_binding *binding, const td_device *device) {
    const td_op *op = binding->signature->op;
    if (!op->run[TD_BACKEND_CPU]) {
        return true; /* its shape rule does it all */
    }
    td_dtype_set unsuited = op->cpu_only | TD_DTYPE_BIT(TD_STRING);
    return op->run[device->backend] &&
           !has_dtype(binding->inputs, binding->input_count, unsuited) &&
           !has_dtype(binding->outputs, binding->output_count, unsuited);
}

bool td_is_small_on_host(const td_value *value) {
    return td_dtype_in(value->dtype, TD_INTEGERS | TD_DTYPE_BIT(TD_BOOL)) &&
           td_value_is_on_host(value) && td_value_count(value) <= SMALL;
}

bool td_is_shape_arithmetic(const td_binding *binding, const td_kernel *kernel) {
    bool is_arithmetic = td_signature_is_pure(binding->signature);
    for (int i = 0; is_arithmetic && i < kernel->input_count; i++) {
        const td_argument *argument = &binding->inputs[i];
        is_arithmetic = argument->is_host || argument->is_shape_only ||
                        td_value_is_empty(&kernel->inputs[i]) ||
                        td_is_small_on_host(&kernel->inputs[i]);
    }
    return is_arithmetic;
}

bool td_has_small_outputs(const td_kernel *kernel) {
    for (int i = 0; i < kernel->output_count; i++) {
        if (td_value_count(&kernel->outputs[i]) > SMALL) {
            return false;
        }
    }
    return true;
}

bool td_stays_on_host(const td_binding *binding, const td_kernel *kernel, int input) {
    const td_value *value = &kernel->inputs[input];
    if (!kernel->device->host || binding->inputs[input].use != TD_USE_VALUE ||
        !td_value_is_on_host(value)) {
        return false;
    }
    /* An op that only hands a buffer on leaves the choice to whatever reads it: it may be indices.
     */
    return (!kernel->op->run[TD_BACKEND_CPU] && td_signature_is_pure(binding->signature)) ||
           ((kernel->op->flags & TD_OP_TAKES_HOST_SCALARS) && td_value_count(value) == 1);
}

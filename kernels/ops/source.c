/* Where values enter a graph, and the ops that hand one on unchanged. */
#include "kernels/gradient.h"
#include "kernels/kernel.h"
#include "kernels/ops/families.h"

static td_status constant_shape(td_kernel *kernel) {
    const td_value *value = kernel->attrs[0].tensor;
    if (value->dtype != kernel->outputs[0].dtype) {
        return td_invalid("its value is %s, but its dtype is %s", td_dtype_name(value->dtype),
                          td_dtype_name(kernel->outputs[0].dtype));
    }
    td_kernel_forward(kernel, 0, value, NULL);
    return TD_OK;
}

static td_status identities_shape(td_kernel *kernel) {
    for (int index = 0; index < kernel->output_count; index++) {
        td_kernel_forward(kernel, index, &kernel->inputs[index], NULL);
    }
    return TD_OK;
}

static void identities_gradient(td_gradient *gradient) {
    for (int index = 0; index < gradient->output_count; index++) {
        gradient->results[index] = gradient->upstream[index];
    }
}

static const td_op ops[] = {
    {"Const", "A fixed value.", .outputs = "output: dtype", .attrs = "value: tensor, dtype: any",
     .shape = constant_shape},
    {"Placeholder", "A value that a run must feed if it needs it.", .outputs = "output: dtype",
     .attrs = "dtype: type, shape: shape = unknown", .flags = TD_OP_MUST_BE_FED},
    {"PlaceholderWithDefault", "Its input, unless a run feeds it. `shape` is not enforced.",
     "input: dtype", "output: dtype", "dtype: type, shape: shape", .shape = td_shape_identity,
     .gradient = td_gradient_identity},
    {"Identity", "Its input. A ref variable is handed on unread.", "input: T", "output: T",
     "T: type", TD_OP_FORWARDS_REF, td_shape_identity, .gradient = td_gradient_identity},
    {"IdentityN", "Its inputs, which may differ in dtype.", "input: T", "output: T",
     "T: list of type", .shape = identities_shape, .gradient = identities_gradient},
    {"Snapshot", "Its input. A ref variable is read, and later updates do not change the result.",
     "input: T", "output: T", "T: type", .shape = td_shape_identity,
     .gradient = td_gradient_identity},
    {"PreventGradient", "Its input. To ask for a gradient through it is an error.", "input: T",
     "output: T", "T: type", .shape = td_shape_identity},
    {"StopGradient", "Its input, which gradients treat as a constant.", "input: T", "output: T",
     "T: type", TD_OP_STOPS_GRADIENT, td_shape_identity},
};

TD_OP_FAMILY(source, "Sources", ops);

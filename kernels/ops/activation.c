/* Activation functions, and the ops that compute their gradients. */
#include "kernels/gradient.h"
#include "kernels/ops/elementwise.h"
#include "kernels/ops/families.h"

static void elu_gradient(td_gradient *gradient) {
    gradient->results[0] =
        td_emit(gradient, "EluGrad", gradient->upstream[0], gradient->outputs[0]);
}

static void elu_grad_gradient(td_gradient *gradient) {
    td_edge upstream = gradient->upstream[0], activations = gradient->inputs[1];
    td_edge zero = td_emit_scalar(gradient, 0, upstream);
    td_edge is_curved = td_emit(gradient, "Less", activations, zero);
    td_edge product = td_emit(gradient, "Mul", upstream, gradient->inputs[0]);
    gradient->results[0] = td_emit(gradient, "EluGrad", upstream, activations);
    gradient->results[1] = td_emit(gradient, "SelectV2", is_curved, product, zero);
}

static const td_op ops[] = {
    {"Elu", "exp(x) - 1 where x is negative, and otherwise x.", "features: T", "activations: T",
     "T: floating", TD_ELEMENTWISE(elu, 0), .gradient = elu_gradient},
    {"EluGrad", "The gradient of Elu, from its outputs.", "gradients: T, outputs: T",
     "backprops: T", "T: floating", TD_OP_IN_PLACE, td_shape_same_inputs,
     .run = {td_elementwise_run}, .gradient = elu_grad_gradient,
     .data = TD_FORMULA_DATA(elu_gradient)},
};

TD_OP_FAMILY(activation, "Activations", ops);

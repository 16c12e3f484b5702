/* Activation functions, and the ops that compute their gradients. */
#include "kernels/gradient.h"
#include "kernels/ops/elementwise.h"
#include "kernels/ops/families.h"
#include "kernels/primitives/map.h"

enum { ALPHA };

/* Alpha is the formula's last operand. */
static td_status leaky_run(td_kernel *kernel) {
    td_array output = td_array_computed(&kernel->outputs[0]);
    td_mapping map = {td_kernel_formula(kernel), kernel->input_count + 1, .result = output};
    for (int i = 0; i < kernel->input_count; i++) {
        map.operands[i] = td_array_computed(&kernel->inputs[i]);
    }
    float alpha = kernel->attrs[ALPHA].real;
    map.operands[kernel->input_count] = td_array_scalar(&alpha, TD_FLOAT32, output.computed);
    return td_mapping_run(&map, kernel);
}

static bool leaky_rule(const td_binding *binding, td_element_rule *out_rule) {
    *out_rule =
        (td_element_rule){TD_RULE_WITH_CONSTANT, *(const td_formula *)binding->signature->op->data,
                          binding->attrs[ALPHA].real};
    return true;
}

/* `known` is the activation's input or its output, whichever `op` takes. */
static void backward(td_gradient *gradient, const char *op, td_edge known) {
    gradient->results[0] = td_emit(gradient, op, gradient->upstream[0], known);
}

static void relu_gradient(td_gradient *gradient) {
    backward(gradient, "ReluGrad", gradient->outputs[0]);
}

static void relu6_gradient(td_gradient *gradient) {
    backward(gradient, "Relu6Grad", gradient->outputs[0]);
}

static void elu_gradient(td_gradient *gradient) {
    backward(gradient, "EluGrad", gradient->outputs[0]);
}

static void selu_gradient(td_gradient *gradient) {
    backward(gradient, "SeluGrad", gradient->outputs[0]);
}

static void softplus_gradient(td_gradient *gradient) {
    backward(gradient, "SoftplusGrad", gradient->inputs[0]);
}

static void softsign_gradient(td_gradient *gradient) {
    backward(gradient, "SoftsignGrad", gradient->inputs[0]);
}

/* For LeakyRelu and LeakyReluGrad, of which the features are the last input. */
static void leaky_gradient(td_gradient *gradient) {
    td_edge features = gradient->inputs[gradient->input_count - 1];
    if (gradient->input_count == 2) {
        gradient->results[1] = td_emit(gradient, "ZerosLike", features);
    }
    gradient->results[0] =
        td_emit_with(gradient, "LeakyReluGrad", TD_EDGES(gradient->upstream[0], features),
                     TD_ATTRS({"alpha", gradient->attrs[ALPHA]}));
}

static void relu_grad_gradient(td_gradient *gradient) {
    backward(gradient, gradient->op->name, gradient->inputs[1]);
    gradient->results[1] = td_emit(gradient, "ZerosLike", gradient->inputs[1]);
}

static void elu_grad_gradient(td_gradient *gradient) {
    td_edge upstream = gradient->upstream[0], activations = gradient->inputs[1];
    td_edge zero = td_emit_scalar(gradient, 0, upstream);
    td_edge is_curved = td_emit(gradient, "Less", activations, zero);
    td_edge product = td_emit(gradient, "Mul", upstream, gradient->inputs[0]);
    backward(gradient, gradient->op->name, activations);
    gradient->results[1] = td_emit(gradient, "SelectV2", is_curved, product, zero);
}

static void softplus_grad_gradient(td_gradient *gradient) {
    td_edge features = gradient->inputs[1];
    td_edge product = td_emit(gradient, "Mul", gradient->upstream[0], gradient->inputs[0]);
    backward(gradient, "SoftplusGrad", features);
    gradient->results[1] =
        td_emit(gradient, "SigmoidGrad", td_emit(gradient, "Sigmoid", features), product);
}

static void softsign_grad_gradient(td_gradient *gradient) {
    td_edge features = gradient->inputs[1], one = td_emit_scalar(gradient, 1, features);
    td_edge divisor = td_emit(gradient, "AddV2", td_emit(gradient, "Abs", features), one);
    td_edge rate = td_emit(gradient, "RealDiv", td_emit(gradient, "Sign", features), divisor);
    td_edge product = td_emit(gradient, "Mul", gradient->upstream[0], gradient->outputs[0]);
    backward(gradient, "SoftsignGrad", features);
    gradient->results[1] = td_emit(gradient, "Mul", product, td_emit_scaled(gradient, -2, rate));
}

#define FORWARD(dtypes, formula)                                                                   \
    "features: T", "activations: T", "T: " dtypes, TD_ELEMENTWISE(formula, 0)
#define BACKWARD(known, dtypes, formula)                                                           \
    "gradients: T, " known ": T", "backprops: T", "T: " dtypes, TD_BACKWARD(formula)
#define LEAKY(formula)                                                                             \
    "alpha: float = 0.2, T: floating = float32", TD_ELEMENTWISE_FLAGS, td_shape_same_inputs,       \
        .run = TD_ANY_DEVICE(leaky_run), .gradient = leaky_gradient,                               \
        .data = TD_FORMULA_DATA(formula), .rule = leaky_rule

static const td_op ops[] = {
    {"Relu", "0 where x is negative, and otherwise x.", FORWARD("real", relu),
     .gradient = relu_gradient},
    {"ReluGrad", "The gradient of Relu.", BACKWARD("features", "real", relu_gradient),
     .gradient = relu_grad_gradient},
    {"Relu6", "x, kept between 0 and 6.", FORWARD("real", relu6), .gradient = relu6_gradient},
    {"Relu6Grad", "The gradient of Relu6.", BACKWARD("features", "real", relu6_gradient),
     .gradient = relu_grad_gradient},
    {"LeakyRelu", "alpha * x where x is negative, and otherwise x.", "features: T",
     "activations: T", LEAKY(leaky_relu)},
    {"LeakyReluGrad", "The gradient of LeakyRelu.", "gradients: T, features: T", "backprops: T",
     LEAKY(leaky_relu_gradient)},
    {"Elu", "exp(x) - 1 where x is negative, and otherwise x.", FORWARD("floating", elu),
     .gradient = elu_gradient},
    {"EluGrad", "The gradient of Elu, from its outputs.",
     BACKWARD("outputs", "floating", elu_gradient), .gradient = elu_grad_gradient},
    {"Selu", "Elu, scaled so that it keeps a mean of 0 and a variance of 1.",
     FORWARD("floating", selu), .gradient = selu_gradient},
    {"SeluGrad", "The gradient of Selu, from its outputs.",
     BACKWARD("outputs", "floating", selu_gradient), .gradient = elu_grad_gradient},
    {"Softplus", "log(1 + exp(x)).", FORWARD("floating", softplus), .gradient = softplus_gradient},
    {"SoftplusGrad", "The gradient of Softplus.",
     BACKWARD("features", "floating", softplus_gradient), .gradient = softplus_grad_gradient},
    {"Softsign", "x / (1 + abs(x)).", FORWARD("floating", softsign), .gradient = softsign_gradient},
    {"SoftsignGrad", "The gradient of Softsign.",
     BACKWARD("features", "floating", softsign_gradient), .gradient = softsign_grad_gradient},
};

TD_OP_FAMILY(activation, "Activations", ops);

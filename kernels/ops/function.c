/* Functions of one tensor, element by element. */
#include "kernels/gradient.h"
#include "kernels/ops/elementwise.h"
#include "kernels/ops/families.h"
#include "kernels/primitives/map.h"

#include <math.h>

enum { MESSAGE };

/* The input is forwarded by the kernel, since no kernel runs after a shape rule that does so. */
static td_status check_shape(td_kernel *kernel) {
    kernel->outputs[0].shape.rank = TD_UNKNOWN_SIZE;
    return TD_OK;
}

static td_status check_run(td_kernel *kernel) {
    const td_value *input = &kernel->inputs[0];
    bool has_fault, has_nan, has_infinity;
    TD_TRY(td_find(kernel, input, TD_FORMULA_is_finite, false, &has_fault));
    if (!has_fault) {
        return td_shape_identity(kernel);
    }
    TD_TRY(td_find(kernel, input, TD_FORMULA_is_not_a_number, true, &has_nan));
    TD_TRY(td_find(kernel, input, TD_FORMULA_is_infinite, true, &has_infinity));
    return td_invalid("%.512s : Tensor had %s values", kernel->attrs[MESSAGE].text.data,
                      !has_nan       ? "Inf"
                      : has_infinity ? "Inf and NaN"
                                     : "NaN");
}

static td_status round_shape(td_kernel *kernel) {
    return td_dtype_in(kernel->inputs[0].dtype, TD_INTEGERS) ? td_shape_identity(kernel)
                                                             : td_shape_like_input(kernel);
}

static void chain(td_gradient *gradient, td_edge derivative) {
    gradient->results[0] = td_emit(gradient, "Mul", gradient->upstream[0], derivative);
}

static void negate_gradient(td_gradient *gradient) {
    gradient->results[0] = td_emit(gradient, "Neg", gradient->upstream[0]);
}

static void absolute_gradient(td_gradient *gradient) {
    chain(gradient, td_emit(gradient, "Sign", gradient->inputs[0]));
}

static void square_gradient(td_gradient *gradient) {
    chain(gradient, td_emit_scaled(gradient, 2, gradient->inputs[0]));
}

static void from_result(td_gradient *gradient, const char *op) {
    gradient->results[0] = td_emit(gradient, op, gradient->outputs[0], gradient->upstream[0]);
}

static void sqrt_gradient(td_gradient *gradient) {
    from_result(gradient, "SqrtGrad");
}

static void rsqrt_gradient(td_gradient *gradient) {
    from_result(gradient, "RsqrtGrad");
}

static void reciprocal_gradient(td_gradient *gradient) {
    from_result(gradient, "ReciprocalGrad");
}

static void tanh_gradient(td_gradient *gradient) {
    from_result(gradient, "TanhGrad");
}

static void sigmoid_gradient(td_gradient *gradient) {
    from_result(gradient, "SigmoidGrad");
}

static void exp_gradient(td_gradient *gradient) {
    chain(gradient, gradient->outputs[0]);
}

static void log_gradient(td_gradient *gradient) {
    gradient->results[0] = td_emit(gradient, "RealDiv", gradient->upstream[0], gradient->inputs[0]);
}

static void expm1_gradient(td_gradient *gradient) {
    chain(gradient, td_emit(gradient, "Exp", gradient->inputs[0]));
}

static void log1p_gradient(td_gradient *gradient) {
    td_edge x = gradient->inputs[0],
            sum = td_emit(gradient, "AddV2", x, td_emit_scalar(gradient, 1, x));
    gradient->results[0] = td_emit(gradient, "RealDiv", gradient->upstream[0], sum);
}

static void sin_gradient(td_gradient *gradient) {
    chain(gradient, td_emit(gradient, "Cos", gradient->inputs[0]));
}

static void cos_gradient(td_gradient *gradient) {
    chain(gradient, td_emit(gradient, "Neg", td_emit(gradient, "Sin", gradient->inputs[0])));
}

static void erf_gradient(td_gradient *gradient) {
    td_edge exponent = td_emit(gradient, "Neg", td_emit(gradient, "Square", gradient->inputs[0]));
    chain(gradient, td_emit_scaled(gradient, M_2_SQRTPI, td_emit(gradient, "Exp", exponent)));
}

static void check_gradient(td_gradient *gradient) {
    gradient->results[0] = td_emit_with(gradient, "CheckNumerics", TD_EDGES(gradient->upstream[0]),
                                        TD_ATTRS({"message", gradient->attrs[MESSAGE]}));
}

/* For an op that is dy times a function of y, given the derivative of that function. */
static void chain_backward(td_gradient *gradient, td_edge derivative) {
    chain(gradient, td_emit(gradient, "Mul", gradient->inputs[1], derivative));
    gradient->results[1] =
        td_emit(gradient, gradient->op->name, gradient->inputs[0], gradient->upstream[0]);
}

static void sqrt_grad_gradient(td_gradient *gradient) {
    td_edge inverse =
        td_emit(gradient, "Reciprocal", td_emit(gradient, "Square", gradient->inputs[0]));
    chain_backward(gradient, td_emit_scaled(gradient, -0.5, inverse));
}

static void rsqrt_grad_gradient(td_gradient *gradient) {
    chain_backward(
        gradient, td_emit_scaled(gradient, -1.5, td_emit(gradient, "Square", gradient->inputs[0])));
}

/* The function is a constant less the square of y. */
static void parabola_gradient(td_gradient *gradient) {
    chain_backward(gradient, td_emit_scaled(gradient, -2, gradient->inputs[0]));
}

static void sigmoid_grad_gradient(td_gradient *gradient) {
    td_edge twice = td_emit_scaled(gradient, 2, gradient->inputs[0]);
    chain_backward(gradient, td_emit(gradient, "Sub", td_emit_scalar(gradient, 1, twice), twice));
}

#define SMOOTH(formula, function)                                                                  \
    TD_UNARY("floating"), TD_ELEMENTWISE(formula, 0), .gradient = (function)
#define STEPPED(dtypes, formula) TD_UNARY(dtypes), TD_ELEMENTWISE(formula, TD_OP_STOPS_GRADIENT)
#define TEST(formula)                                                                              \
    "x: T", "y: bool", "T: floating", TD_ELEMENTWISE(formula, TD_OP_STOPS_GRADIENT)
#define BACKWARD(formula, function)                                                                \
    "y: T, dy: T", "z: T", "T: floating", TD_BACKWARD(formula), .gradient = (function)

static const td_op ops[] = {
    {"Neg", "-x.", TD_UNARY("real"), TD_ELEMENTWISE(negate, 0), .gradient = negate_gradient},
    {"Abs", "The absolute value.", TD_UNARY("real"), TD_ELEMENTWISE(absolute, 0),
     .gradient = absolute_gradient},
    {"Sign", "-1, 0 or 1; NaN stays NaN.", STEPPED("real", sign)},
    {"Floor", "Rounds down.", STEPPED("floating", floor)},
    {"Ceil", "Rounds up.", STEPPED("floating", ceil)},
    {"Round", "The nearest whole number, and of two the even one.", TD_UNARY("real"),
     TD_ELEMENTWISE_FLAGS | TD_OP_STOPS_GRADIENT, round_shape,
     .run = TD_ANY_DEVICE(td_elementwise_run), .data = TD_FORMULA_DATA(round),
     .rule = td_rule_float_formula},
    {"Rint", "The same as Round.", STEPPED("floating", round)},
    {"Square", "x * x.", TD_UNARY("real"), TD_ELEMENTWISE(square, 0), .gradient = square_gradient},
    {"Sqrt", "The square root.", SMOOTH(sqrt, sqrt_gradient)},
    {"Rsqrt", "1 over the square root.", SMOOTH(rsqrt, rsqrt_gradient)},
    {"Reciprocal", "1 / x.", SMOOTH(reciprocal, reciprocal_gradient)},
    {"Inv", "The same as Reciprocal.", SMOOTH(reciprocal, reciprocal_gradient)},
    {"Exp", "e to the power x.", SMOOTH(exp, exp_gradient)},
    {"Expm1", "exp(x) - 1, accurate near 0.", SMOOTH(expm1, expm1_gradient)},
    {"Log", "The natural logarithm.", SMOOTH(log, log_gradient)},
    {"Log1p", "log(1 + x), accurate near 0.", SMOOTH(log1p, log1p_gradient)},
    {"Sin", "The sine.", SMOOTH(sin, sin_gradient)},
    {"Cos", "The cosine.", SMOOTH(cos, cos_gradient)},
    {"Erf", "The error function.", SMOOTH(erf, erf_gradient)},
    {"Tanh", "The hyperbolic tangent.", SMOOTH(tanh, tanh_gradient)},
    {"Sigmoid", "1 / (1 + exp(-x)).", SMOOTH(sigmoid, sigmoid_gradient)},
    {"IsNan", "Whether x is NaN.", TEST(is_not_a_number)},
    {"IsInf", "Whether x is infinite.", TEST(is_infinite)},
    {"IsFinite", "Whether x is neither NaN nor infinite.", TEST(is_finite)},
    {"CheckNumerics", "Its input, or an error with the message if any element is not finite.",
     "tensor: T", "output: T", "message: string, T: floating", .shape = check_shape,
     .run = TD_ANY_DEVICE(check_run), .gradient = check_gradient},
    {"SqrtGrad", "The gradient of Sqrt, from its result.",
     BACKWARD(sqrt_gradient, sqrt_grad_gradient)},
    {"RsqrtGrad", "The gradient of Rsqrt, from its result.",
     BACKWARD(rsqrt_gradient, rsqrt_grad_gradient)},
    {"ReciprocalGrad", "The gradient of Reciprocal, from its result.",
     BACKWARD(reciprocal_gradient, parabola_gradient)},
    {"InvGrad", "The same as ReciprocalGrad.", BACKWARD(reciprocal_gradient, parabola_gradient)},
    {"TanhGrad", "The gradient of Tanh, from its result.",
     BACKWARD(tanh_gradient, parabola_gradient)},
    {"SigmoidGrad", "The gradient of Sigmoid, from its result.",
     BACKWARD(sigmoid_gradient, sigmoid_grad_gradient)},
};

TD_OP_FAMILY(function, "Elementwise functions", ops);

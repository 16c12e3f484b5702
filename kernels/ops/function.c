/* Functions of one tensor, element by element. */
#include "kernels/gradient.h"
#include "kernels/ops/elementwise.h"
#include "kernels/ops/families.h"

static td_edge times(td_gradient *gradient, double factor, td_edge edge) {
    return td_emit(gradient, "Mul", edge, td_emit_scalar(gradient, factor, edge));
}

static void chain(td_gradient *gradient, td_edge derivative) {
    gradient->results[0] = td_emit(gradient, "Mul", gradient->upstream[0], derivative);
}

static void negate_gradient(td_gradient *gradient) {
    gradient->results[0] = td_emit(gradient, "Neg", gradient->upstream[0]);
}

static void square_gradient(td_gradient *gradient) {
    chain(gradient, times(gradient, 2, gradient->inputs[0]));
}

static void sqrt_gradient(td_gradient *gradient) {
    td_edge half = times(gradient, 0.5, gradient->upstream[0]);
    gradient->results[0] = td_emit(gradient, "RealDiv", half, gradient->outputs[0]);
}

static void rsqrt_gradient(td_gradient *gradient) {
    td_edge y = gradient->outputs[0];
    td_edge square = td_emit(gradient, "Square", y);
    chain(gradient, td_emit(gradient, "Mul", times(gradient, -0.5, y), square));
}

static void reciprocal_gradient(td_gradient *gradient) {
    td_edge square = td_emit(gradient, "Square", gradient->outputs[0]);
    chain(gradient, td_emit(gradient, "Neg", square));
}

static void exp_gradient(td_gradient *gradient) {
    chain(gradient, gradient->outputs[0]);
}

static void log_gradient(td_gradient *gradient) {
    gradient->results[0] = td_emit(gradient, "RealDiv", gradient->upstream[0], gradient->inputs[0]);
}

static const td_op ops[] = {
    {"Neg", "-x.", TD_UNARY("real"), TD_ELEMENTWISE(negate, 0), .gradient = negate_gradient},
    {"Square", "x * x.", TD_UNARY("real"), TD_ELEMENTWISE(square, 0), .gradient = square_gradient},
    {"Sqrt", "The square root.", TD_UNARY("floating"), TD_ELEMENTWISE(sqrt, 0),
     .gradient = sqrt_gradient},
    {"Rsqrt", "1 over the square root.", TD_UNARY("floating"), TD_ELEMENTWISE(rsqrt, 0),
     .gradient = rsqrt_gradient},
    {"Reciprocal", "1 / x.", TD_UNARY("floating"), TD_ELEMENTWISE(reciprocal, 0),
     .gradient = reciprocal_gradient},
    {"Exp", "e to the power x.", TD_UNARY("floating"), TD_ELEMENTWISE(exp, 0),
     .gradient = exp_gradient},
    {"Log", "The natural logarithm.", TD_UNARY("floating"), TD_ELEMENTWISE(log, 0),
     .gradient = log_gradient},
};

TD_OP_FAMILY(function, "Elementwise functions", ops);

/* What the declarations of elementwise ops share. */
#pragma once

#include "kernels/fusion.h"
#include "kernels/gradient.h"
#include "kernels/kernel.h"

/* A shape rule: the output has the broadcast of all the inputs' shapes. */
TD_CHECKED td_status td_shape_broadcast_inputs(td_kernel *kernel);

/* A shape rule: the inputs and the output all have one shape. */
TD_CHECKED td_status td_shape_same_inputs(td_kernel *kernel);

/* Fails if the divisors are integers and one is zero. */
TD_CHECKED td_status td_check_divisors(td_kernel *kernel, const td_value *divisors);

/* The `data` of an op that a formula of kernels/formulas/list.h defines. */
#define TD_FORMULA_DATA(name) (&(const td_formula){TD_FORMULA_##name})

static inline td_formula td_kernel_formula(const td_kernel *kernel) {
    return *(const td_formula *)kernel->op->data;
}

/* A kernel: the op's formula, of its inputs in order. */
TD_CHECKED td_status td_elementwise_run(td_kernel *kernel);

/* Rules: the op's formula, for any dtype, or for floats alone. */
bool td_rule_formula(const td_binding *binding, td_element_rule *out_rule);
bool td_rule_float_formula(const td_binding *binding, td_element_rule *out_rule);

/* A cost function, for a formula with no vector form. */
double td_cost_serial(const td_kernel *kernel);

/* And one for the op's formula, whichever kind it is. */
double td_cost_formula(const td_kernel *kernel);

/* What one core reads and writes in a nanosecond, in loops that do little else. */
enum { TD_STREAMED_BYTES_PER_NANOSECOND = 24 };

/* `edge` times a constant. */
td_edge td_emit_scaled(td_gradient *gradient, double factor, td_edge edge);

#define TD_ELEMENTWISE_FLAGS (TD_OP_IN_PLACE | TD_OP_TAKES_HOST_SCALARS)

/* The rest of the declaration of an op that broadcasts its inputs and applies a formula. */
#define TD_ELEMENTWISE(formula, more_flags)                                                        \
    .flags = TD_ELEMENTWISE_FLAGS | (more_flags), .shape = td_shape_broadcast_inputs,              \
    .run = TD_ANY_DEVICE(td_elementwise_run), .data = TD_FORMULA_DATA(formula),                    \
    .cost = td_cost_formula, .rule = td_rule_formula

/* Likewise, for one that computes a gradient from two inputs of one shape. */
#define TD_BACKWARD(formula)                                                                       \
    .flags = TD_ELEMENTWISE_FLAGS, .shape = td_shape_same_inputs,                                  \
    .run = TD_ANY_DEVICE(td_elementwise_run), .data = TD_FORMULA_DATA(formula),                    \
    .rule = td_rule_formula

#define TD_UNARY(dtypes) .inputs = "x: T", .outputs = "y: T", .attrs = "T: " dtypes
#define TD_BINARY(dtypes) .inputs = "x: T, y: T", .outputs = "z: T", .attrs = "T: " dtypes

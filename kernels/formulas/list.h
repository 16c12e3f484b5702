/* Every elementwise formula, written once for all dtypes and back ends.
 *
 * An entry is X(name, operand count, result type, expression). The operands are x, y, z and w, of
 * type T. each_type.h explains the capitals; what is too long for a line is a function in
 * arithmetic.h or exponential.h. A formula gives some answer for any operands: none may trap. */
#pragma once

#define TD_SELU_SLOPE 1.0507009873554805
#define TD_SELU_DEPTH 1.7580993408473768

/* clang-format off */
#define TD_REAL_FORMULAS(X)                                                                        \
    X(add, 2, T, WRAP(x) + WRAP(y))                                                                \
    X(subtract, 2, T, WRAP(x) - WRAP(y))                                                           \
    X(multiply, 2, T, WRAP(x) * WRAP(y))                                                           \
    X(maximum, 2, T, ((x < y) | TYPED(td_is_nan)(y)) ? y : x)                                      \
    X(minimum, 2, T, ((y < x) | TYPED(td_is_nan)(y)) ? y : x)                                      \
    X(negate, 1, T, -WRAP(x))                                                                      \
    X(square, 1, T, WRAP(x) * WRAP(x))                                                             \
    X(less, 2, uint8_t, x < y)                                                                     \
    X(less_equal, 2, uint8_t, x <= y)                                                              \
    X(greater, 2, uint8_t, x > y)                                                                  \
    X(greater_equal, 2, uint8_t, x >= y)                                                           \
    X(equal, 2, uint8_t, x == y)                                                                   \
    X(not_equal, 2, uint8_t, x != y)

/* For integers, these are seldom used or have no vector form. */
#define TD_MAINLY_FLOAT_FORMULAS(X)                                                                \
    X(divide, 2, T, TYPED(td_quotient)(x, y))                                                      \
    X(floor_divide, 2, T, TYPED(td_floor_quotient)(x, y))                                          \
    X(truncate_divide, 2, T, TYPED(td_truncated_quotient)(x, y))                                   \
    X(squared_difference, 2, T, TYPED(td_square)(TYPED(td_subtract)(x, y)))                        \
    X(is_zero, 1, uint8_t, x == 0)                                                                 \
    X(is_negative, 1, uint8_t, TYPED(td_less)(x, 0))                                               \
    X(absolute, 1, T, TYPED(td_magnitude)(x))                                                      \
    X(sign, 1, T, x > 0 ? 1 : TYPED(td_less)(x, 0) ? (T)-1 : TYPED(td_is_nan)(x) ? x : 0)          \
    /* It reverses the order of numbers, with no overflow. */                                      \
    X(mirror, 1, T, -WRAP(x) - !T_IS_FLOAT)                                                        \
    X(clip, 3, T, (z < x ? z : x) < y ? y : z < x ? z : x)                                         \
    X(relu, 1, T, x <= 0 ? 0 : x)                                                                  \
    X(relu6, 1, T, x <= 0 ? 0 : x > 6 ? 6 : x)                                                     \
    X(relu_gradient, 2, T, x * (y > 0 ? (T)1 : 0))                                                 \
    X(relu6_gradient, 2, T, x * (((y > 0) & (y < 6)) ? (T)1 : 0))

#define TD_FLOAT_FORMULAS(X)                                                                       \
    X(identity, 1, T, x)                                                                           \
    X(sqrt, 1, T, MATH(sqrt)(x))                                                                   \
    X(rsqrt, 1, T, 1 / MATH(sqrt)(x))                                                              \
    X(reciprocal, 1, T, 1 / x)                                                                     \
    X(exp, 1, T, TYPED(td_exponential)(x))                                                         \
    X(log, 1, T, TYPED(td_logarithm)(x))                                                           \
    X(expm1, 1, T, TYPED(td_exponential_minus_one)(x))                                             \
    X(log1p, 1, T, TYPED(td_logarithm_of_one_plus)(x))                                             \
    X(floor, 1, T, MATH(floor)(x))                                                                 \
    X(ceil, 1, T, MATH(ceil)(x))                                                                   \
    X(round, 1, T, MATH(rint)(x))                                                                  \
    X(is_not_a_number, 1, uint8_t, TYPED(td_is_nan)(x))                                            \
    X(is_infinite, 1, uint8_t, MATH(fabs)(x) == T_HIGHEST)                                         \
    X(is_finite, 1, uint8_t, MATH(fabs)(x) < T_HIGHEST)                                            \
    X(divide_no_nan, 2, T, y == 0 ? 0 : x / y)                                                     \
    X(multiply_no_nan, 2, T, y == 0 ? 0 : x * y)                                                   \
    X(x_over_y, 2, T, x == 0 ? 0 : x / y)                                                          \
    X(x_log_y, 2, T, x == 0 ? 0 : x * TYPED(td_logarithm)(y))                                      \
    X(x_log1p_y, 2, T, x == 0 ? 0 : x * TYPED(td_logarithm_of_one_plus)(y))                        \
    /* Gradients, from a function's result and then the gradient of that. */                       \
    X(sqrt_gradient, 2, T, y == 0 ? 0 : (T)0.5 * y / x)                                            \
    X(rsqrt_gradient, 2, T, y == 0 ? 0 : (T)-0.5 * (x * x) * (x * y))                              \
    X(reciprocal_gradient, 2, T, y == 0 ? 0 : -y * x * x)                                          \
    X(tanh_gradient, 2, T, y * (1 - x * x))                                                        \
    X(sigmoid_gradient, 2, T, y * x * (1 - x))                                                     \
    /* Activations. The gradients here take the upstream gradient first. */                        \
    X(tanh, 1, T, TYPED(td_hyperbolic_tangent)(x))                                                 \
    X(sigmoid, 1, T, TYPED(td_logistic)(x))                                                        \
    X(leaky_relu, 2, T, x > 0 ? x : x * y)                                                         \
    X(leaky_relu_gradient, 3, T, y > 0 ? x : x * z)                                                \
    X(softplus, 1, T, TYPED(td_soft_ramp)(x))                                                      \
    X(softplus_gradient, 2, T, x * TYPED(td_logistic)(y))                                          \
    X(softsign, 1, T, x / (1 + MATH(fabs)(x)))                                                     \
    X(softsign_gradient, 2, T, x / TYPED(td_square)(1 + MATH(fabs)(y)))                            \
    X(selu, 1, T, x < 0 ? (T)TD_SELU_DEPTH * TYPED(td_expm1)(x) : (T)TD_SELU_SLOPE * x)            \
    X(selu_gradient, 2, T, x * (y < 0 ? y + (T)TD_SELU_DEPTH : (T)TD_SELU_SLOPE))                  \
    X(elu, 1, T, x < 0 ? TYPED(td_excess_of_negative)(x) : x)                                      \
    X(elu_gradient, 2, T, y < 0 ? x * (y + 1) : x)                                                 \
    /* Steps of softmax and cross-entropy. */                                                      \
    X(exp_of_difference, 2, T, TYPED(td_exponential)(x - y))                                       \
    X(subtract_both, 3, T, x - y - z)                                                              \
    X(scale_difference, 3, T, (x - y) * z)                                                         \
    X(divide_subtract, 3, T, x / y - z)                                                            \
    X(add_scaled_log, 3, T, x + y * TYPED(td_logarithm)(z))

/* These two lists have no vector form: they loop, or call the C library. */
#define TD_SERIAL_REAL_FORMULAS(X)                                                                 \
    X(modulo, 2, T, TYPED(td_remainder)(x, y))                                                     \
    X(floor_modulo, 2, T, TYPED(td_floor_remainder)(x, y))                                         \
    X(power, 2, T, TYPED(td_raised)(x, y))

#define TD_SERIAL_FLOAT_FORMULAS(X)                                                                \
    X(sin, 1, T, MATH(sin)(x))                                                                     \
    X(cos, 1, T, MATH(cos)(x))                                                                     \
    X(erf, 1, T, MATH(erf)(x))

#define TD_FORMULA_CONSTANT(name, ...) TD_FORMULA_##name,
typedef enum td_formula {
    TD_REAL_FORMULAS(TD_FORMULA_CONSTANT)
    TD_MAINLY_FLOAT_FORMULAS(TD_FORMULA_CONSTANT)
    TD_FLOAT_FORMULAS(TD_FORMULA_CONSTANT)
    TD_SERIAL_REAL_FORMULAS(TD_FORMULA_CONSTANT)
    TD_SERIAL_FLOAT_FORMULAS(TD_FORMULA_CONSTANT)
    TD_FORMULA_COUNT
} td_formula;
#undef TD_FORMULA_CONSTANT

/* Conversions from T, as X(name, dtype, result type, expression). */
#define TD_CAST_FORMULAS(X)                                                                        \
    X(as_bool, TD_BOOL, uint8_t, x != 0)                                                           \
    X(as_int8, TD_INT8, int8_t, TYPED(td_whole32)(x))                                              \
    X(as_int16, TD_INT16, int16_t, TYPED(td_whole32)(x))                                           \
    X(as_int32, TD_INT32, int32_t, TYPED(td_whole32)(x))                                           \
    X(as_int64, TD_INT64, int64_t, TYPED(td_whole64)(x))                                           \
    X(as_uint8, TD_UINT8, uint8_t, TYPED(td_whole32)(x))                                           \
    X(as_uint16, TD_UINT16, uint16_t, TYPED(td_whole32)(x))                                        \
    X(as_uint32, TD_UINT32, uint32_t, TYPED(td_whole64)(x))                                        \
    X(as_uint64, TD_UINT64, uint64_t, TYPED(td_whole_unsigned)(x))                                 \
    X(as_float32, TD_FLOAT32, float, x)                                                            \
    X(as_float64, TD_FLOAT64, double, x)
/* clang-format on */

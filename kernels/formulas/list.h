/* Every elementwise formula, written once for all dtypes and back ends.
 *
 * An entry is X(name, operand count, result type, expression). The operands are x, y, z and w, of
 * type T. each_type.h explains the capitals; what is too long for a line is a function in
 * arithmetic.h or exponential.h. A formula gives some answer for any operands: none may trap. */
#pragma once

/* clang-format off */
#define TD_REAL_FORMULAS(X)                                                                        \
    X(add, 2, T, WRAP(x) + WRAP(y))                                                                \
    X(subtract, 2, T, WRAP(x) - WRAP(y))                                                           \
    X(multiply, 2, T, WRAP(x) * WRAP(y))                                                           \
    X(divide, 2, T, TYPED(td_quotient)(x, y))                                                      \
    X(floor_divide, 2, T, TYPED(td_floor_quotient)(x, y))                                          \
    X(floor_modulo, 2, T, TYPED(td_floor_remainder)(x, y))                                         \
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

#define TD_FLOAT_FORMULAS(X)                                                                       \
    X(identity, 1, T, x)                                                                           \
    X(sqrt, 1, T, MATH(sqrt)(x))                                                                   \
    X(rsqrt, 1, T, 1 / MATH(sqrt)(x))                                                              \
    X(reciprocal, 1, T, 1 / x)                                                                     \
    X(exp, 1, T, TYPED(td_exponential)(x))                                                         \
    X(log, 1, T, TYPED(td_logarithm)(x))                                                           \
    X(elu, 1, T, x < 0 ? TYPED(td_exponential_minus_one)(x) : x)                                   \
    X(elu_gradient, 2, T, y < 0 ? x * (y + 1) : x)                                                 \
    /* Steps of softmax and cross-entropy. */                                                      \
    X(exp_of_difference, 2, T, TYPED(td_exponential)(x - y))                                       \
    X(subtract_both, 3, T, x - y - z)                                                              \
    X(scale_difference, 3, T, (x - y) * z)                                                         \
    X(divide_subtract, 3, T, x / y - z)                                                            \
    X(add_scaled_log, 3, T, x + y * TYPED(td_logarithm)(z))                                        \
    /* Steps of optimizers. The operands come in the order of the op's inputs. */                  \
    X(descend, 3, T, x - y * z)                                                                    \
    X(add_square, 2, T, x + y * y)                                                                 \
    X(adagrad_descend, 4, T, x - z * w / MATH(sqrt)(y))

#define TD_FORMULA_CONSTANT(name, ...) TD_FORMULA_##name,
typedef enum td_formula {
    TD_REAL_FORMULAS(TD_FORMULA_CONSTANT)
    TD_FLOAT_FORMULAS(TD_FORMULA_CONSTANT)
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

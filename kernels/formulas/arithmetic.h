/* A template for each_type.h: the longer formulas, and then a function for each in list.h. */

#if T_IS_FLOAT

#include "kernels/formulas/exponential.h"

TD_INLINE bool TYPED(td_is_nan)(T x) {
    return x != x;
}

TD_INLINE T TYPED(td_quotient)(T x, T y) {
    return x / y;
}

TD_INLINE T TYPED(td_floor_quotient)(T x, T y) {
    return MATH(floor)(x / y);
}

TD_INLINE T TYPED(td_truncated_quotient)(T x, T y) {
    return MATH(trunc)(x / y);
}

TD_INLINE T TYPED(td_remainder)(T x, T y) {
    return MATH(fmod)(x, y);
}

TD_INLINE T TYPED(td_floor_remainder)(T x, T y) {
    T remainder = TYPED(td_remainder)(x, y);
    return remainder != 0 && (remainder < 0) != (y < 0) ? remainder + y : remainder;
}

TD_INLINE T TYPED(td_magnitude)(T x) {
    return MATH(fabs)(x);
}

TD_INLINE T TYPED(td_raised)(T x, T y) {
    return MATH(pow)(x, y);
}

/* The quotient makes up for what rounding the sum lost. */
TD_INLINE T TYPED(td_logarithm_of_one_plus)(T x) {
    T sum = 1 + x;
    return ((sum == 1) | (sum == T_HIGHEST)) ? x : TYPED(td_logarithm)(sum) * (x / (sum - 1));
}

TD_INLINE T TYPED(td_hyperbolic_tangent)(T x) {
    /* From 20 up, the answer rounds to 1. */
    T size = MATH(fabs)(x);
    T excess = TYPED(td_moderate_excess)(2 * (size > 20 ? 20 : size));
    return MATH(copysign)(excess / (excess + 2), x);
}

TD_INLINE T TYPED(td_logistic)(T x) {
    T odds = TYPED(td_capped_exponential)(-MATH(fabs)(x));
    return (x < 0 ? odds : 1) / (1 + odds);
}

/* log(1 + e^x) = max(x, 0) + log(1 + odds). That sum is at most 2, so one halving brings it near 1.
 */
TD_INLINE T TYPED(td_soft_ramp)(T x) {
    T odds = TYPED(td_capped_exponential)(-MATH(fabs)(x));
    bool is_halved = odds > (T)0.4142;
    T rest = TYPED(td_logarithm_near_one)(is_halved ? (odds - 1) / 2 : odds);
    return (x > 0 ? x : 0) + (rest + (is_halved ? (T)0.6931471805599453 : 0));
}

/* C leaves NaN and numbers out of range undefined. Here they give the least integer, on every
 * processor, which is what TensorFlow gets from x86. */
TD_INLINE int32_t TYPED(td_whole32)(T x) {
    return (int32_t)(MATH(fabs)(x) < (T)0x1p31 ? x : (T)-0x1p31);
}

TD_INLINE int64_t TYPED(td_whole64)(T x) {
    return (int64_t)(MATH(fabs)(x) < (T)0x1p63 ? x : (T)-0x1p63);
}

TD_INLINE uint64_t TYPED(td_whole_unsigned)(T x) {
    return x >= (T)0x1p63 && x < (T)0x1p64 ? (uint64_t)x : (uint64_t)TYPED(td_whole64)(x);
}

#else

TD_INLINE bool TYPED(td_is_nan)(T x) {
    (void)x;
    return false;
}

/* Division traps on a divisor of 0, and on the least integer over -1. Ops refuse the former before
 * they get here; the latter wraps. */
TD_INLINE T TYPED(td_quotient)(T x, T y) {
    if (T_IS_SIGNED && y == (T)-1) {
        return (T)-WRAP(x);
    }
    return y == 0 ? 0 : (T)(x / y);
}

TD_INLINE T TYPED(td_truncated_quotient)(T x, T y) {
    return TYPED(td_quotient)(x, y);
}

TD_INLINE T TYPED(td_remainder)(T x, T y) {
    return (T)(WRAP(x) - WRAP(TYPED(td_quotient)(x, y)) * WRAP(y));
}

/* Whether the quotient is negative and not whole, so that rounding it towards zero raised it. */
TD_INLINE bool TYPED(td_quotient_was_raised)(T x, T y) {
    T remainder = TYPED(td_remainder)(x, y);
    return T_IS_SIGNED && remainder != 0 && (remainder > 0) != (y > 0);
}

TD_INLINE T TYPED(td_floor_quotient)(T x, T y) {
    return (T)(TYPED(td_quotient)(x, y) - TYPED(td_quotient_was_raised)(x, y));
}

TD_INLINE T TYPED(td_floor_remainder)(T x, T y) {
    return (T)(TYPED(td_remainder)(x, y) + (TYPED(td_quotient_was_raised)(x, y) ? y : 0));
}

TD_INLINE T TYPED(td_magnitude)(T x) {
    return (T)(T_IS_SIGNED && x <= 0 ? -WRAP(x) : WRAP(x));
}

/* Ops refuse a negative exponent before they get here. */
TD_INLINE T TYPED(td_raised)(T x, T y) {
    T result = 1;
    for (; y > 0; y /= 2, x = (T)(WRAP(x) * WRAP(x))) {
        result = y % 2 ? (T)(WRAP(result) * WRAP(x)) : result;
    }
    return result;
}

TD_INLINE int32_t TYPED(td_whole32)(T x) {
    return (int32_t)x;
}

TD_INLINE int64_t TYPED(td_whole64)(T x) {
    return (int64_t)x;
}

TD_INLINE uint64_t TYPED(td_whole_unsigned)(T x) {
    return (uint64_t)x;
}

#endif

TD_CAST_FORMULAS(TD_DEFINE_CAST)
TD_REAL_FORMULAS(TD_DEFINE_FORMULA)
TD_MAINLY_FLOAT_FORMULAS(TD_DEFINE_FORMULA)
TD_SERIAL_REAL_FORMULAS(TD_DEFINE_FORMULA)
#if T_IS_FLOAT
TD_FLOAT_FORMULAS(TD_DEFINE_FORMULA)
TD_SERIAL_FLOAT_FORMULAS(TD_DEFINE_FORMULA)
#endif

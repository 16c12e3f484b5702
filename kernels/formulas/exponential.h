/* A template for a floating T: exp, expm1 and log, within 2 ulp. They have no branch, table or
 * call, so they vectorise inside whatever formula uses them. */

#if T_WIDTH == 32
#define BITS uint32_t
#define FRACTION_WIDTH 23
#define BIAS 127
#define EXP_UNDERFLOW (-104)
#define EXP_OVERFLOW 89
/* The first part is so short that its product with any exponent is exact. */
#define LN2_HIGH 0x1.62e4p-1F
#define LN2_LOW 0x1.7f7d1cp-20F
#else
#define BITS uint64_t
#define FRACTION_WIDTH 52
#define BIAS 1023
#define EXP_UNDERFLOW (-746)
#define EXP_OVERFLOW 710
#define LN2_HIGH 0x1.62e42feep-1
#define LN2_LOW 0x1.a39ef35793c76p-33
#endif

/* From here to twice this, the last bit of a T weighs 1. */
#define WHOLE ((T)((BITS)1 << FRACTION_WIDTH))

TD_INLINE BITS TYPED(td_bits)(T x) {
    BITS bits;
    memcpy(&bits, &x, sizeof bits);
    return bits;
}

TD_INLINE T TYPED(td_from_bits)(BITS bits) {
    T x;
    memcpy(&x, &bits, sizeof x);
    return x;
}

/* For an x well inside (-WHOLE / 2, WHOLE / 2). */
TD_INLINE T TYPED(td_nearest_whole)(T x) {
    return x + (T)1.5 * WHOLE - (T)1.5 * WHOLE;
}

/* For a whole n that is the exponent of a normal number. */
TD_INLINE T TYPED(td_power_of_two)(T n) {
    return TYPED(td_from_bits)(TYPED(td_bits)(n + (WHOLE + BIAS)) << FRACTION_WIDTH);
}

/* e^x = 2^power * (1 + excess), where excess lies in (-0.3, 0.42). */
typedef struct {
    T power, excess;
} TYPED(td_split_exponential);

/* For NaN, or an x from EXP_UNDERFLOW to EXP_OVERFLOW. Each bound that a caller need not impose
 * saves it several instructions. */
TD_INLINE TYPED(td_split_exponential) TYPED(td_exponential_parts)(T x) {
    T power = TYPED(td_nearest_whole)(x * (T)1.4426950408889634);
    T r = x - power * LN2_HIGH - power * LN2_LOW;

    /* Taylor's series, in pairs of terms so that fewer steps wait on each other. */
    T r2 = r * r;
    T series = (T)(1.0 / 720) + r * (T)(1.0 / 5040);
#if T_WIDTH == 64
    T tail = 1.0 / 479001600 + r * (1.0 / 6227020800);
    tail = 1.0 / 3628800 + r * (1.0 / 39916800) + r2 * tail;
    tail = 1.0 / 40320 + r * (1.0 / 362880) + r2 * tail;
    series += r2 * tail;
#endif
    series = (T)(1.0 / 24) + r * (T)(1.0 / 120) + r2 * series;
    series = (T)(1.0 / 2) + r * (T)(1.0 / 6) + r2 * series;
    TYPED(td_split_exponential) parts = {power, r + r2 * series};
    return parts;
}

/* For an x of at most EXP_OVERFLOW. */
TD_INLINE T TYPED(td_capped_exponential)(T x) {
    TYPED(td_split_exponential)
    parts = TYPED(td_exponential_parts)(x < EXP_UNDERFLOW ? EXP_UNDERFLOW : x);
    /* Two factors reach the subnormals and infinity, which one cannot. */
    T half = TYPED(td_nearest_whole)(parts.power * (T)0.5);
    return (1 + parts.excess) * TYPED(td_power_of_two)(half) *
           TYPED(td_power_of_two)(parts.power - half);
}

TD_INLINE T TYPED(td_exponential)(T x) {
    return TYPED(td_capped_exponential)(x > EXP_OVERFLOW ? EXP_OVERFLOW : x);
}

/* e^x - 1 for an x from -40 to 40, but -0 gives 0. */
TD_INLINE T TYPED(td_moderate_excess)(T x) {
    TYPED(td_split_exponential) parts = TYPED(td_exponential_parts)(x);
    T scale = TYPED(td_power_of_two)(parts.power);
    return scale * parts.excess + (scale - 1);
}

/* From -40 down, the answer rounds to -1. */
TD_INLINE T TYPED(td_excess_of_negative)(T x) {
    return TYPED(td_moderate_excess)(x < -40 ? -40 : x);
}

TD_INLINE T TYPED(td_exponential_minus_one)(T x) {
    x = x < -40 ? -40 : x;
    TYPED(td_split_exponential)
    parts = TYPED(td_exponential_parts)(x > EXP_OVERFLOW ? EXP_OVERFLOW : x);
    T half_scale = TYPED(td_power_of_two)(parts.power - 1);
    T scaled = 2 * (half_scale * parts.excess + (half_scale - (T)0.5));
    return parts.power == 0 ? parts.excess : scaled;
}

/* log(1 + f) for 1 + f in [sqrt(1/2), sqrt(2)], from the series of 2 atanh(f / (2 + f)). */
TD_INLINE T TYPED(td_logarithm_near_one)(T f) {
    T s = f / (2 + f), s2 = s * s, s4 = s2 * s2;
    T series = (T)(2.0 / 7) + s2 * (T)(2.0 / 9);
#if T_WIDTH == 64
    T tail = 2.0 / 19 + s2 * (2.0 / 21);
    tail = 2.0 / 15 + s2 * (2.0 / 17) + s4 * tail;
    tail = 2.0 / 11 + s2 * (2.0 / 13) + s4 * tail;
    series += s4 * tail;
#endif
    series = (T)(2.0 / 3) + s2 * (T)(2.0 / 5) + s4 * series;
    return f - s * (f - s2 * series);
}

TD_INLINE T TYPED(td_logarithm)(T x) {
    bool is_subnormal = x < TYPED(td_power_of_two)(1 - BIAS);
    T normal = x * (is_subnormal ? WHOLE : 1);

    /* normal = 2^power * fraction, with the fraction from sqrt(1/2) up. */
    BITS least_fraction = TYPED(td_bits)((T)0.7071067811865476);
    BITS bits = TYPED(td_bits)(normal) + (TYPED(td_bits)(1) - least_fraction);
    T fraction = TYPED(td_from_bits)((bits & (((BITS)1 << FRACTION_WIDTH) - 1)) + least_fraction);
    T power = TYPED(td_from_bits)(TYPED(td_bits)(WHOLE) | bits >> FRACTION_WIDTH) -
              (is_subnormal ? WHOLE + BIAS + FRACTION_WIDTH : WHOLE + BIAS);

    T result = power * LN2_HIGH + (TYPED(td_logarithm_near_one)(fraction - 1) + power * LN2_LOW);
    T special = x == 0 ? T_LOWEST : x > 0 ? T_HIGHEST : (T)NAN;
    return ((x > 0) & (x < T_HIGHEST)) ? result : special;
}

#undef BITS
#undef FRACTION_WIDTH
#undef BIAS
#undef EXP_UNDERFLOW
#undef EXP_OVERFLOW
#undef LN2_HIGH
#undef LN2_LOW
#undef WHOLE

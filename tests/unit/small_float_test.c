#include "proto/base/small_float.h"
#include "tests/support/suite.h"

#include <math.h>
#include <stdbool.h>

#define ADAPT(name)                                                                                \
    static float widen_##name(unsigned bits) {                                                     \
        return td_##name##_to_float(bits);                                                         \
    }                                                                                              \
    static unsigned narrow_##name(float value) {                                                   \
        return td_float_to_##name(value);                                                          \
    }
ADAPT(float16)
ADAPT(bfloat16)
ADAPT(float8_e5m2)
ADAPT(float8_e4m3fn)

enum { FORMAT_COUNT = 4 };

static const struct format {
    float (*widen)(unsigned bits);
    unsigned (*narrow)(float value);
    unsigned sign, greatest; /* as bits */
    int fraction_width, bias;
    bool has_infinity;
} formats[FORMAT_COUNT] = {
    {widen_float16, narrow_float16, 0x8000, 0x7bff, 10, 15, true},
    {widen_bfloat16, narrow_bfloat16, 0x8000, 0x7f7f, 7, 127, true},
    {widen_float8_e5m2, narrow_float8_e5m2, 0x80, 0x7b, 2, 15, true},
    {widen_float8_e4m3fn, narrow_float8_e4m3fn, 0x80, 0x7e, 3, 7, false},
};

/* By the format's definition, as if it had no infinity or NaN. */
static double value_of(const struct format *format, unsigned magnitude) {
    unsigned one = 1U << format->fraction_width;
    int exponent = (int)(magnitude / one);
    return ldexp(magnitude % one + (exponent ? one : 0),
                 (exponent ? exponent : 1) - format->bias - format->fraction_width);
}

static void assert_narrows(const struct format *format, float value, unsigned bits) {
    if (format->narrow(value) != bits || format->narrow(-value) != (bits | format->sign)) {
        ck_abort_msg("%a became %#x, not %#x", value, format->narrow(value), bits);
    }
}

START_TEST(every_finite_value_widens_exactly_and_narrows_back) {
    for (const struct format *format = formats; format < formats + FORMAT_COUNT; format++) {
        for (unsigned bits = 0; bits <= format->greatest; bits++) {
            float value = (float)value_of(format, bits);
            if (td_float_bits(format->widen(bits)) != td_float_bits(value) ||
                td_float_bits(format->widen(bits | format->sign)) != td_float_bits(-value)) {
                ck_abort_msg("%#x became %a, not %a", bits, format->widen(bits), value);
            }
            assert_narrows(format, value, bits);
        }
    }
}
END_TEST

START_TEST(narrowing_rounds_to_nearest_and_ties_to_even) {
    for (const struct format *format = formats; format < formats + FORMAT_COUNT; format++) {
        for (unsigned bits = 0; bits <= format->greatest; bits++) {
            float tie = (float)((value_of(format, bits) + value_of(format, bits + 1)) / 2);
            assert_narrows(format, nextafterf(tie, 0), bits);
            assert_narrows(format, tie, bits + bits % 2);
            assert_narrows(format, nextafterf(tie, INFINITY), bits + 1);
        }
    }
}
END_TEST

START_TEST(infinity_and_nan_keep_their_meaning) {
    for (const struct format *format = formats; format < formats + FORMAT_COUNT; format++) {
        assert_narrows(format, INFINITY, format->greatest + 1);
        assert_narrows(format, 0x1.fffffep127F, format->greatest + 1);
        assert_narrows(format, 0x1p-149F, 0);
        for (unsigned bits = format->greatest + 1; bits < format->sign; bits++) {
            bool is_infinity = format->has_infinity && bits == format->greatest + 1;
            ck_assert(is_infinity ? format->widen(bits) == INFINITY : isnan(format->widen(bits)));
        }
        const uint32_t nans[] = {0x7f800001, 0x7fc00000, 0x7fffffff, 0xffffffff};
        for (size_t i = 0; i < sizeof nans / sizeof *nans; i++) {
            ck_assert(isnan(format->widen(format->narrow(td_float_from_bits(nans[i])))));
        }
    }
}
END_TEST

Suite *test_suite(void) {
    return SUITE_OF("small_float", NULL, NULL, every_finite_value_widens_exactly_and_narrows_back,
                    narrowing_rounds_to_nearest_and_ties_to_even,
                    infinity_and_nan_keep_their_meaning);
}

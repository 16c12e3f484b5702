#include "client/cli/element.h"

#include "client/cli/json.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { STRING_BYTES_SHOWN = 200 };

/* Below this, a whole number is clearer in full than in its fewest digits: 448, not 4.5e+02. */
static const double plain_whole_limit = 1e7;

typedef struct float_format {
    int exponent_bits, fraction_bits;
    bool lacks_infinity; /* the top exponent holds numbers, and one NaN */
} float_format;

typedef struct number {
    char text[40];
} number;

/* The format of a floating dtype, or of each part of a complex one. Other dtypes have no bits. */
static float_format format_of(td_dtype dtype) {
    switch (dtype) {
    case TD_FLOAT8_E4M3FN:
        return (float_format){4, 3, true};
    case TD_FLOAT8_E5M2:
        return (float_format){5, 2};
    case TD_FLOAT16:
        return (float_format){5, 10};
    case TD_BFLOAT16:
        return (float_format){8, 7};
    case TD_FLOAT32:
    case TD_COMPLEX64:
        return (float_format){8, 23};
    case TD_FLOAT64:
    case TD_COMPLEX128:
        return (float_format){11, 52};
    default:
        return (float_format){0};
    }
}

static bool is_complex(td_dtype dtype) {
    return dtype == TD_COMPLEX64 || dtype == TD_COMPLEX128;
}

static int least_exponent(float_format format) {
    return 2 - (int)exp2(format.exponent_bits - 1);
}

/* The bits of the view's item with this index, when items have `size` bytes. */
static uint64_t bits_at(const td_view *view, size_t index, size_t size) {
    _Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the low bytes come first");
    uint64_t bits = 0;
    memcpy(&bits, (const char *)view->data + index * size, size);
    return bits;
}

/* A complex element counts as two floats. */
static double float_at(const td_view *view, size_t index) {
    float_format format = format_of(view->dtype);
    int magnitude_bits = format.exponent_bits + format.fraction_bits;
    uint64_t bits = bits_at(view, index, (magnitude_bits + 1) / 8);
    uint64_t one = UINT64_C(1) << format.fraction_bits, fraction = bits & (one - 1);
    int top = (1 << format.exponent_bits) - 1, exponent = (int)(bits >> format.fraction_bits) & top;
    double sign = bits >> magnitude_bits ? -1 : 1;
    if (exponent == top && (!format.lacks_infinity || fraction == one - 1)) {
        return fraction ? NAN : sign * INFINITY;
    }
    int scale = least_exponent(format) - format.fraction_bits;
    return sign * (exponent ? ldexp((double)(one + fraction), scale + exponent - 1)
                            : ldexp((double)fraction, scale));
}

static double rounded_to(float_format format, double value) {
    int exponent = (int)fmax(logb(value), least_exponent(format)) - format.fraction_bits;
    return ldexp(rint(ldexp(value, -exponent)), exponent);
}

/* Few digits, but enough to tell a finite value from its neighbours in its own dtype. */
static number finite_number(float_format format, double value) {
    number result;
    if (value == rint(value) && fabs(value) < plain_whole_limit) {
        snprintf(result.text, sizeof result.text, "%.1f", value);
        return result;
    }
    /* The search starts at the digits that the format always keeps; %g drops any spare zeros. */
    for (int digits = (int)fmax(1, format.fraction_bits * log10(2));; digits++) {
        snprintf(result.text, sizeof result.text, "%.*g", digits, value);
        double read = strtod(result.text, NULL);
        if (digits >= DBL_DECIMAL_DIG || (isfinite(read) && rounded_to(format, read) == value)) {
            return result;
        }
    }
}

static number float_number(const td_view *view, size_t index, bool json) {
    static const number special[2][3] = {{{"nan"}, {"inf"}, {"-inf"}},
                                         {{"\"NaN\""}, {"\"Infinity\""}, {"\"-Infinity\""}}};
    double value = float_at(view, index);
    if (isfinite(value)) {
        return finite_number(format_of(view->dtype), value);
    }
    return special[json][isnan(value) ? 0 : value > 0 ? 1 : 2];
}

/* An element of a real dtype, or a bool. */
static number real_number(const td_view *view, size_t index, bool json) {
    static const number truth[2][2] = {{{"False"}, {"True"}}, {{"false"}, {"true"}}};
    if (format_of(view->dtype).exponent_bits) {
        return float_number(view, index, json);
    }
    size_t size = td_dtype_size(view->dtype);
    uint64_t bits = bits_at(view, index, size), sign_bit = UINT64_C(1) << (8 * size - 1);
    number result;
    switch (view->dtype) {
    case TD_BOOL:
        return truth[json][bits != 0];
    case TD_INT8:
    case TD_INT16:
    case TD_INT32:
    case TD_INT64:
        snprintf(result.text, sizeof result.text, "%" PRId64,
                 (int64_t)((bits ^ sign_bit) - sign_bit));
        return result;
    default:
        snprintf(result.text, sizeof result.text, "%" PRIu64, bits);
        return result;
    }
}

static char *string_text(td_string string, bool whole) {
    if (whole || string.size <= STRING_BYTES_SHOWN) {
        return escaped(string.data, string.size, true);
    }
    char *start = escaped(string.data, STRING_BYTES_SHOWN, true);
    char *text = formatted("%s...(%zu bytes)", start, string.size);
    free(start);
    return text;
}

char *element_text(const td_view *view, size_t index, bool whole) {
    if (view->dtype == TD_STRING) {
        return string_text(((const td_string *)view->data)[index], whole);
    }
    if (is_complex(view->dtype)) {
        number imaginary = float_number(view, 2 * index + 1, false);
        return formatted("%s%s%sj", float_number(view, 2 * index, false).text,
                         imaginary.text[0] == '-' ? "" : "+", imaginary.text);
    }
    return formatted("%s", real_number(view, index, false).text);
}

void print_element_json(const td_view *view, size_t index) {
    if (view->dtype == TD_STRING) {
        td_string string = ((const td_string *)view->data)[index];
        write_json(stdout, bytes_json(string.data, string.size), 0);
    } else if (is_complex(view->dtype)) {
        printf("{\"real\": %s, \"imag\": %s}", float_number(view, 2 * index, true).text,
               float_number(view, 2 * index + 1, true).text);
    } else {
        fputs(real_number(view, index, true).text, stdout);
    }
}

char *float_text(td_dtype dtype, double value) {
    float_format format = format_of(dtype);
    /* The magnitude of a complex number has more digits than its parts. */
    bool needs_rounding = is_complex(dtype) && isnormal(value);
    return formatted(
        "%s", finite_number(format, needs_rounding ? rounded_to(format, value) : value).text);
}

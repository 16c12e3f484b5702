#include "tests/ops/numbers.h"

#include "kernels/cpu/map.h"
#include "proto/base/small_float.h"

#include <stdlib.h>

const int64_t lengths[] = {0,  1,  3,  7,    8,    17,   31,
                           32, 64, 67, 1023, 1024, 1025, 2 * TD_MAP_GRAIN + 5};

td_dtype first_dtype_from(td_dtype start, td_dtype_set set) {
    for (td_dtype dtype = start; (int)dtype < TD_DTYPE_LIMIT; dtype++) {
        if (td_dtype_in(dtype, set)) {
            return dtype;
        }
    }
    return TD_NO_DTYPE;
}

/* X(dtype, type, stride, from an element to a number, and back) */
#define NUMERIC_DTYPES(X)                                                                          \
    X(TD_BOOL, uint8_t, 1, (bool), (bool))                                                         \
    X(TD_INT8, int8_t, 1, (number), wrap)                                                          \
    X(TD_INT16, int16_t, 1, (number), wrap)                                                        \
    X(TD_INT32, int32_t, 1, (number), wrap)                                                        \
    X(TD_INT64, int64_t, 1, (number), wrap)                                                        \
    X(TD_UINT8, uint8_t, 1, (number), wrap)                                                        \
    X(TD_UINT16, uint16_t, 1, (number), wrap)                                                      \
    X(TD_UINT32, uint32_t, 1, (number), wrap)                                                      \
    X(TD_UINT64, uint64_t, 1, (number), wrap)                                                      \
    X(TD_FLOAT32, float, 1, (number), (float))                                                     \
    X(TD_FLOAT64, double, 1, (number), (double))                                                   \
    X(TD_COMPLEX64, float, 2, (number), (float))                                                   \
    X(TD_COMPLEX128, double, 2, (number), (double))                                                \
    X(TD_FLOAT16, uint16_t, 1, td_float16_to_float, td_float_to_float16)                           \
    X(TD_BFLOAT16, uint16_t, 1, td_bfloat16_to_float, td_float_to_bfloat16)                        \
    X(TD_FLOAT8_E5M2, uint8_t, 1, td_float8_e5m2_to_float, td_float_to_float8_e5m2)                \
    X(TD_FLOAT8_E4M3FN, uint8_t, 1, td_float8_e4m3fn_to_float, td_float_to_float8_e4m3fn)

static uint64_t wrap(number x) {
    number magnitude = fabsl(x);
    uint64_t bits = (uint64_t)(magnitude < 0x1p64L ? magnitude : fmodl(magnitude, 0x1p64L));
    return x < 0 ? -bits : bits;
}

static number load(td_dtype dtype, const void *data, int64_t index) {
#define LOAD(name, type, stride, widen, narrow)                                                    \
    case name:                                                                                     \
        return widen(((const type *)data)[index * (stride)]);
    switch (dtype) {
        NUMERIC_DTYPES(LOAD)
    default:
        abort();
    }
}

static void store(td_dtype dtype, void *data, int64_t index, number x) {
#define STORE(name, type, stride, widen, narrow)                                                   \
    case name:                                                                                     \
        ((type *)data)[index * (stride)] = (type)narrow(x);                                        \
        return;
    switch (dtype) {
        NUMERIC_DTYPES(STORE)
    default:
        abort();
    }
}

number number_at(const td_value *value, int64_t index) {
    return load(value->dtype, td_value_data(value), index);
}

number broadcast_at(const td_value *value, const td_shape *shape, int64_t index) {
    int64_t offset = 0, stride = 1;
    for (int back = 1; back <= value->shape.rank; back++) {
        int64_t size = value->shape.dims[value->shape.rank - back];
        int64_t full_size = shape->dims[shape->rank - back];
        offset += size == 1 ? 0 : index % full_size * stride;
        index /= full_size;
        stride *= size;
    }
    return number_at(value, offset);
}

number as_stored(td_dtype dtype, number x) {
    void *element = &(union {
        double wide[2];
        float single;
        uint64_t u64;
        uint32_t u32;
        uint16_t u16;
    }){{0}};
    store(dtype, element, 0, x);
    return load(dtype, element, 0);
}

static td_value *zeros(td_dtype dtype, td_shape shape) {
    void *elements = calloc(td_shape_count(&shape) + 1, td_dtype_size(dtype));
    ck_assert_ptr_nonnull(elements);
    td_value *value = tensor_from(dtype, shape, elements);
    free(elements);
    return value;
}

td_value *numbers_from(td_dtype dtype, td_shape shape, const number *elements) {
    td_value *value = zeros(dtype, shape);
    for (int64_t i = 0; i < td_shape_count(&shape); i++) {
        store(dtype, td_value_data(value), i, elements[i]);
    }
    return value;
}

td_value *sample(td_dtype dtype, td_shape shape, number low, number high) {
    static unsigned short state[3] = {1, 2, 3};
    td_value *value = zeros(dtype, shape);
    bool is_whole = epsilon_of(dtype) == 0;
    for (int64_t i = 0, count = td_shape_count(&shape); i < count; i++) {
        number x = low + (high - low) * erand48(state);
        store(dtype, td_value_data(value), i, is_whole ? floor((double)x) : x);
    }
    return value;
}

number epsilon_of(td_dtype dtype) {
    static const number epsilons[TD_DTYPE_LIMIT] = {
        [TD_FLOAT64] = 0x1p-52,      [TD_COMPLEX128] = 0x1p-52, [TD_FLOAT32] = 0x1p-23,
        [TD_COMPLEX64] = 0x1p-23,    [TD_FLOAT16] = 0x1p-10,    [TD_BFLOAT16] = 0x1p-7,
        [TD_FLOAT8_E4M3FN] = 0x1p-3, [TD_FLOAT8_E5M2] = 0x1p-2};
    return epsilons[dtype];
}

/* Check logs every assertion that passes, which is too slow for one on each element. */
void assert_near(const char *what, const td_value *actual, int64_t index, number expected,
                 number tolerance) {
    number got = number_at(actual, index);
    bool is_near = isfinite(expected) ? fabsl(got - expected) <= tolerance
                                      : got == expected || (isnan(got) && isnan(expected));
    if (!is_near) {
        ck_abort_msg("%s, %s %s: element %lld is %.20Lg, not %.20Lg", what,
                     td_dtype_name(actual->dtype), td_shape_text(&actual->shape).text,
                     (long long)index, got, expected);
    }
}

void assert_shape(const td_value *value, td_shape expected) {
    ck_assert_msg(td_shape_equal(&value->shape, &expected), "the shape is %s, not %s",
                  td_shape_text(&value->shape).text, td_shape_text(&expected).text);
}

void assert_numbers(const td_value *actual, const td_value *expected) {
    ck_assert_int_eq(actual->dtype, expected->dtype);
    assert_shape(actual, expected->shape);
    for (int64_t i = 0; i < td_value_count(expected); i++) {
        assert_near("result", actual, i, number_at(expected, i), 0);
    }
}

/* Cast's conversions, for dtypes that are known only at run time. */
#pragma once

#include "kernels/cuda/elements.cuh"
#include "kernels/formulas/formulas.h"

#include <tensord/dtype.h>

/* X(dtype, stored type, the dtype that a cast to it goes through) */
#define TD_EACH_STORED(X)                                                                          \
    X(TD_FLOAT32, float, TD_FLOAT32)                                                               \
    X(TD_FLOAT64, double, TD_FLOAT64)                                                              \
    X(TD_FLOAT16, td_float16, TD_FLOAT32)                                                          \
    X(TD_BFLOAT16, td_bfloat16, TD_FLOAT32)                                                        \
    X(TD_FLOAT8_E5M2, td_float8_e5m2, TD_FLOAT32)                                                  \
    X(TD_FLOAT8_E4M3FN, td_float8_e4m3fn, TD_FLOAT32)                                              \
    X(TD_BOOL, td_bool, TD_BOOL)                                                                   \
    X(TD_INT8, int8_t, TD_INT8)                                                                    \
    X(TD_INT16, int16_t, TD_INT16)                                                                 \
    X(TD_INT32, int32_t, TD_INT32)                                                                 \
    X(TD_INT64, int64_t, TD_INT64)                                                                 \
    X(TD_UINT8, uint8_t, TD_UINT8)                                                                 \
    X(TD_UINT16, uint16_t, TD_UINT16)                                                              \
    X(TD_UINT32, uint32_t, TD_UINT32)                                                              \
    X(TD_UINT64, uint64_t, TD_UINT64)

template <int Dtype> struct td_dtype_tag {};

/* td_cast_to(x, tag) is the td_as_NAME formula for the type of x and that dtype. */
#define TD_CAST_OVERLOAD(name, dtype, type, ...)                                                   \
    TD_DEVICE type td_cast_to(T x, td_dtype_tag<dtype>) {                                          \
        return TYPED(td_##name)(x);                                                                \
    }
#define TD_TEMPLATE "kernels/cuda/typed_casts.cuh"
#include "kernels/formulas/each_type.h"

template <typename Stored> struct td_cast_target;
#define TD_CAST_TARGET(dtype, stored, through)                                                     \
    template <> struct td_cast_target<stored> : td_dtype_tag<through> {};
TD_EACH_STORED(TD_CAST_TARGET)

template <typename To, typename From> TD_DEVICE To td_cast(From x) {
    return td_narrow<To>(td_cast_to(td_widen(x), td_cast_target<To>()));
}

/* Calls `function` with a null pointer to the dtype's stored type. */
template <typename Function> TD_DEVICE void td_with_stored(int dtype, Function function) {
#define TD_STORED_CASE(dtype, stored, ...)                                                         \
    case dtype:                                                                                    \
        function((stored *)nullptr);                                                               \
        break;
    switch (dtype) { TD_EACH_STORED(TD_STORED_CASE) }
}

template <typename Stored> TD_DEVICE Stored *td_typed(const void *data, Stored *) {
    return (Stored *)data;
}

template <typename Stored, typename From> TD_DEVICE void td_store_cast(Stored *place, From x) {
    *place = td_cast<Stored>(x);
}

template <typename To> TD_DEVICE To td_load_as(const void *data, int dtype, int64_t index) {
    To x = 0;
    td_with_stored(dtype, [&](auto *type) { x = td_cast<To>(td_typed(data, type)[index]); });
    return x;
}

template <typename From> TD_DEVICE void td_store_as(void *data, int dtype, int64_t index, From x) {
    td_with_stored(dtype, [&](auto *type) { td_store_cast(td_typed(data, type) + index, x); });
}

/* Conversions between float and the bits of the narrower floating types. Any thread.
 *
 * Widening is exact. Narrowing rounds to the nearest value, and to the even one on a tie; what is
 * too large becomes infinity, or NaN in float8_e4m3fn, which has no infinity. Signs are kept.
 * Every choice is between values already computed, so loops over these functions vectorise. */
#pragma once

/* GPU kernels use these too. NVRTC has no C library: its caller declares what is needed. */
#ifndef __CUDACC_RTC__
#include <stdint.h>
#include <string.h>
#endif

#ifdef __CUDACC__
#define TD_SMALL_INLINE static __host__ __device__ __forceinline__
#else
#define TD_SMALL_INLINE static inline
#endif

TD_SMALL_INLINE uint32_t td_float_bits(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

TD_SMALL_INLINE float td_float_from_bits(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

#define TD_FLOAT_SIGN_BIT 0x80000000U
#define TD_FLOAT_INFINITY_BITS 0x7f800000U

typedef struct td_small_format {
    uint32_t width, fraction_width, bias;
    uint32_t first_special; /* the least magnitude that is not finite */
    uint32_t nan;
} td_small_format;

TD_SMALL_INLINE float td_small_float_widen(uint32_t bits, td_small_format format) {
    uint32_t sign = (bits << (32 - format.width)) & TD_FLOAT_SIGN_BIT;
    uint32_t magnitude = bits & ((1U << (format.width - 1)) - 1);
    uint32_t aligned = magnitude << (23 - format.fraction_width);
    float unit = td_float_from_bits((128 - format.bias - format.fraction_width) << 23);
    uint32_t subnormal = td_float_bits((float)(int32_t)magnitude * unit);
    uint32_t normal = aligned + ((127 - format.bias) << 23);
    uint32_t wide = magnitude >> format.fraction_width ? normal : subnormal;
    wide = magnitude >= format.first_special ? aligned | TD_FLOAT_INFINITY_BITS : wide;
    return td_float_from_bits(sign | wide);
}

/* Drops the low bits of a number, rounding to nearest even. */
TD_SMALL_INLINE uint32_t td_round_bits(uint32_t bits, uint32_t dropped) {
    return (bits + (1U << (dropped - 1)) - 1 + ((bits >> dropped) & 1)) >> dropped;
}

TD_SMALL_INLINE uint32_t td_small_float_narrow(float value, td_small_format format) {
    uint32_t sign = (td_float_bits(value) & TD_FLOAT_SIGN_BIT) >> (32 - format.width);
    uint32_t magnitude = td_float_bits(value) & ~TD_FLOAT_SIGN_BIT;
    uint32_t dropped = 23 - format.fraction_width;
    uint32_t least_normal = (128 - format.bias) << 23;
    /* The last bit of `anchor` weighs as much as a subnormal's, so the addition does the rounding.
     */
    uint32_t anchor = least_normal + (dropped << 23);
    uint32_t subnormal =
        td_float_bits(td_float_from_bits(magnitude) + td_float_from_bits(anchor)) - anchor;
    uint32_t normal = td_round_bits(magnitude - ((127 - format.bias) << 23), dropped);
    uint32_t narrow = magnitude < least_normal ? subnormal : normal;
    narrow = narrow < format.first_special ? narrow : format.first_special;
    return sign | (magnitude > TD_FLOAT_INFINITY_BITS ? format.nan : narrow);
}

#define TD_SMALL_FLOAT(name, type, ...)                                                            \
    TD_SMALL_INLINE float td_##name##_to_float(type bits) {                                        \
        const td_small_format format = {__VA_ARGS__};                                              \
        return td_small_float_widen(bits, format);                                                 \
    }                                                                                              \
    TD_SMALL_INLINE type td_float_to_##name(float value) {                                         \
        const td_small_format format = {__VA_ARGS__};                                              \
        return (type)td_small_float_narrow(value, format);                                         \
    }

/* td_float16_to_float, td_float_to_float16, and so on. */
TD_SMALL_FLOAT(float16, uint16_t, 16, 10, 15, 0x7c00, 0x7e00)
TD_SMALL_FLOAT(float8_e5m2, uint8_t, 8, 2, 15, 0x7c, 0x7e)
TD_SMALL_FLOAT(float8_e4m3fn, uint8_t, 8, 3, 7, 0x7f, 0x7f)
#undef TD_SMALL_FLOAT

/* A bfloat16 is the top half of a float. */
TD_SMALL_INLINE float td_bfloat16_to_float(uint16_t bits) {
    return td_float_from_bits((uint32_t)bits << 16);
}

TD_SMALL_INLINE uint16_t td_float_to_bfloat16(float value) {
    uint32_t bits = td_float_bits(value);
    uint32_t nan = (bits >> 16) | 0x40;
    uint32_t rounded = td_round_bits(bits, 16);
    return (uint16_t)((bits & ~TD_FLOAT_SIGN_BIT) > TD_FLOAT_INFINITY_BITS ? nan : rounded);
}

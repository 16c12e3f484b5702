/* How kernels read and write elements: conversion between a stored type and the one that arithmetic
 * is done in, packs of up to 16 bytes, and division of indices. For nvcc, NVRTC and the host alike.
 *
 * Conversions round as the CPU's do. Only the sign and payload of a NaN may differ. */
#pragma once

#include "kernels/cuda/divisor.h"
#include "kernels/cuda/kernel.cuh"
#include "proto/base/small_float.h"

/* ---- Stored types ---- */

/* Those that C++ lacks. The others are float, double, int8_t and so on. */
struct td_float16 {
    uint16_t bits;
};
struct td_bfloat16 {
    uint16_t bits;
};
struct td_float8_e5m2 {
    uint8_t bits;
};
struct td_float8_e4m3fn {
    uint8_t bits;
};
struct td_bool {
    uint8_t bits; /* any value but 0 is true */
};

template <typename Stored> struct td_element {
    typedef Stored computed;
    TD_DEVICE Stored widen(Stored x) {
        return x;
    }
    TD_DEVICE Stored narrow(Stored x) {
        return x;
    }
};

#define TD_ELEMENT(stored, type, widened, narrowed)                                                \
    template <> struct td_element<stored> {                                                        \
        typedef type computed;                                                                     \
        TD_DEVICE type widen(stored x) {                                                           \
            return widened;                                                                        \
        }                                                                                          \
        TD_DEVICE stored narrow(type x) {                                                          \
            return {narrowed};                                                                     \
        }                                                                                          \
    }

/* One instruction each, where the GPU has it. cuda_fp16.h would say the same, but is slow to
 * compile and is not part of NVRTC. */
TD_DEVICE float td_widen_float16(uint16_t bits) {
#ifdef __CUDA_ARCH__
    float wide;
    asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(bits));
    return wide;
#else
    return td_float16_to_float(bits);
#endif
}

TD_DEVICE uint16_t td_narrow_float16(float wide) {
#ifdef __CUDA_ARCH__
    uint16_t bits;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(wide));
    return bits;
#else
    return td_float_to_float16(wide);
#endif
}

TD_DEVICE uint16_t td_narrow_bfloat16(float wide) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
    uint16_t bits;
    asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(wide));
    return bits;
#else
    return td_float_to_bfloat16(wide);
#endif
}

TD_ELEMENT(td_float16, float, td_widen_float16(x.bits), td_narrow_float16(x));
TD_ELEMENT(td_bfloat16, float, td_bfloat16_to_float(x.bits), td_narrow_bfloat16(x));
TD_ELEMENT(td_float8_e5m2, float, td_float8_e5m2_to_float(x.bits), td_float_to_float8_e5m2(x));
TD_ELEMENT(td_float8_e4m3fn, float, td_float8_e4m3fn_to_float(x.bits),
           td_float_to_float8_e4m3fn(x));
TD_ELEMENT(td_bool, uint8_t, x.bits != 0, x != 0);
#undef TD_ELEMENT

/* td_compute_dtype, for types. */
template <typename Stored> using td_computed = typename td_element<Stored>::computed;

template <typename Stored> TD_DEVICE td_computed<Stored> td_widen(Stored x) {
    return td_element<Stored>::widen(x);
}

template <typename Stored> TD_DEVICE Stored td_narrow(td_computed<Stored> x) {
    return td_element<Stored>::narrow(x);
}

template <typename Stored> TD_DEVICE td_computed<Stored> td_load(const void *data, int64_t index) {
    return td_widen(((const Stored *)data)[index]);
}

template <typename Stored>
TD_DEVICE void td_store(void *data, int64_t index, td_computed<Stored> x) {
    ((Stored *)data)[index] = td_narrow<Stored>(x);
}

/* ---- Packs ---- */

/* A type of `Size` bytes that moves in one instruction, if its address is a multiple of that. */
template <int Size> struct td_word_of;
#define TD_WORD(size, word)                                                                        \
    template <> struct td_word_of<size> { typedef word type; }
TD_WORD(1, uint8_t);
TD_WORD(2, uint16_t);
TD_WORD(4, uint32_t);
TD_WORD(8, uint2);
TD_WORD(16, uint4);
#undef TD_WORD
template <int Size> using td_word = typename td_word_of<Size>::type;

template <typename To, typename From> TD_DEVICE To td_bit_cast(From from) {
    static_assert(sizeof(To) == sizeof(From), "a bit cast keeps the size");
    To to;
    memcpy(&to, &from, sizeof to);
    return to;
}

/* Neighbouring elements. Index `at` only in unrolled loops, or it leaves the registers. */
template <typename Element, int Count = 16 / sizeof(Element)> struct td_pack {
    static constexpr int count = Count;
    Element at[Count];
};

/* `first` is aligned to the size of the pack. */
template <typename Element, int Count = 16 / sizeof(Element)>
TD_DEVICE td_pack<Element, Count> td_load_pack(const Element *first) {
    return td_bit_cast<td_pack<Element, Count>>(*(const td_word<Count * sizeof(Element)> *)first);
}

template <typename Element, int Count>
TD_DEVICE void td_store_pack(Element *first, td_pack<Element, Count> pack) {
    typedef td_word<Count * sizeof(Element)> word;
    *(word *)first = td_bit_cast<word>(pack);
}

/* ---- Indices ---- */

/* For a number under 2^31. */
TD_DEVICE uint32_t td_divide32(uint32_t number, const td_divisor &divisor) {
    return (__umulhi(number, divisor.multiplier) + number) >> divisor.shift;
}

/* For any number that is not negative. From 2^31 up it takes some tens of instructions. */
TD_DEVICE int64_t td_divide(int64_t number, const td_divisor &divisor) {
    return number >> 31 ? (int64_t)((uint64_t)number / (uint64_t)divisor.value)
                        : td_divide32((uint32_t)number, divisor);
}

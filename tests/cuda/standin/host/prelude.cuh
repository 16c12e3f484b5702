/* What nvcc gives a kernel, for a host compiler. See driver/grid.h for how its threads run. */
#pragma once

extern "C" {
#include "tests/cuda/standin/host/runtime.h"
}

#include <math.h>
#include <string.h>
#include <vector_functions.h>

/* ---- Declarations ---- */

#undef __shared__
#undef __forceinline__
#define __shared__ static
#define __forceinline__ inline
#ifndef __noinline__
#define __noinline__
#endif

#define TD_CUDA_KERNEL(name, structure) STANDIN_KERNEL(name, structure)
#define STANDIN_KERNEL(name, structure)                                                            \
    static void standin_thread_##name(const structure &arguments);                                 \
    extern "C" __attribute__((visibility("default")))                                              \
    const standin_kernel standin_kernel_##name = {                                                 \
        #name, [](const void *given) { standin_thread_##name(*(const structure *)given); },        \
        sizeof(structure)};                                                                        \
    static void standin_thread_##name([[maybe_unused]] const structure &arguments)

#define threadIdx (standin_here.thread)
#define blockIdx (standin_here.block)
#define gridDim (standin_here.grid)

/* ---- Bits ---- */

template <typename To, typename From> static inline To standin_bits_as(From from) {
    To to{};
    memcpy((void *)&to, &from, sizeof to < sizeof from ? sizeof to : sizeof from);
    return to;
}

#define __float_as_uint standin_bits_as<unsigned, float>
#define __float_as_int standin_bits_as<int, float>
#define __uint_as_float standin_bits_as<float, unsigned>
#define __int_as_float standin_bits_as<float, int>
#define __double_as_longlong standin_bits_as<long long, double>
#define __longlong_as_double standin_bits_as<double, long long>

#define __popc __builtin_popcount
#define __popcll __builtin_popcountll
#define __ffs __builtin_ffs
#define __ffsll __builtin_ffsll

static inline int __clz(int x) {
    return x ? __builtin_clz(x) : 32;
}

static inline int __clzll(long long x) {
    return x ? __builtin_clzll(x) : 64;
}

static inline unsigned __umulhi(unsigned a, unsigned b) {
    return (uint64_t)a * b >> 32;
}

static inline unsigned long long __umul64hi(unsigned long long a, unsigned long long b) {
    return (unsigned __int128)a * b >> 64;
}

/* ---- Arithmetic ---- */

/* As with fmin and fmax, a NaN loses. */
template <typename A, typename B> static inline auto min(A a, B b) -> decltype(a + b) {
    decltype(a + b) x = a, y = b;
    return y < x || x != x ? y : x;
}

template <typename A, typename B> static inline auto max(A a, B b) -> decltype(a + b) {
    decltype(a + b) x = a, y = b;
    return y > x || x != x ? y : x;
}

#define rsqrtf(x) (1 / sqrtf(x))
#define rsqrt(x) (1 / sqrt(x))
#define __expf expf
#define __logf logf

/* ---- Memory: only one thread runs at a time ---- */

template <typename T> static inline T __ldg(const T *address) {
    return *address;
}

static inline void __threadfence() {}

#define STANDIN_ATOMIC(name, result)                                                               \
    template <typename T> static inline T name(T *address, decltype(T() | T()) value) {            \
        T old = *address;                                                                          \
        *address = (T)(result);                                                                    \
        return old;                                                                                \
    }
STANDIN_ATOMIC(atomicAdd, (uint64_t)old + value)
STANDIN_ATOMIC(atomicSub, (uint64_t)old - value)
STANDIN_ATOMIC(atomicInc, old >= value ? 0 : old + 1)
STANDIN_ATOMIC(atomicExch, value)
STANDIN_ATOMIC(atomicMin, min(old, value))
STANDIN_ATOMIC(atomicMax, max(old, value))
STANDIN_ATOMIC(atomicAnd, (old & value))
STANDIN_ATOMIC(atomicOr, old | value)
STANDIN_ATOMIC(atomicXor, old ^ value)

template <typename T>
static inline T atomicCAS(T *address, decltype(T() | T()) expected, decltype(T() | T()) value) {
    return atomicExch(address, *address == expected ? value : *address);
}

/* ---- Barriers and warps ---- */

#define STANDIN_LINE int line = __builtin_LINE()

static inline void __syncthreads(STANDIN_LINE) {
    standin_wait_for_block(line);
}

/* Lanes may meet at different calls of this one. */
static inline void __syncwarp(unsigned mask = ~0U) {
    standin_exchange_in_warp(mask, 0, 0);
}

/* `source` is the lane to read. It is worked out from `lane`, and the `first` of its `width`. */
#define STANDIN_SHUFFLE(name, source)                                                              \
    template <typename T>                                                                          \
    static inline auto name(unsigned mask, T value, unsigned n, unsigned width = TD_CUDA_WARP,     \
                            STANDIN_LINE) {                                                        \
        static_assert(sizeof value <= sizeof(uint64_t));                                           \
        unsigned lane = threadIdx.x % TD_CUDA_WARP, first = lane & -width;                         \
        uint64_t bits = standin_bits_as<uint64_t>(+value);                                         \
        return standin_bits_as<decltype(+value)>(                                                  \
            standin_exchange_in_warp(mask, bits, line)->values[source]);                           \
    }
STANDIN_SHUFFLE(__shfl_sync, first + n % width)
STANDIN_SHUFFLE(__shfl_up_sync, lane >= first + n ? lane - n : lane)
STANDIN_SHUFFLE(__shfl_down_sync, lane + n < first + width ? lane + n : lane)
STANDIN_SHUFFLE(__shfl_xor_sync, (lane ^ n) < first + width ? lane ^ n : lane)

static inline unsigned __ballot_sync(unsigned mask, int predicate, STANDIN_LINE) {
    const standin_exchange *votes = standin_exchange_in_warp(mask, predicate != 0, line);
    unsigned ballot = 0;
    for (int lane = 0; lane < TD_CUDA_WARP; lane++) {
        ballot |= (unsigned)(votes->values[lane] == 1) << lane;
    }
    return ballot;
}

static inline int __any_sync(unsigned mask, int predicate, STANDIN_LINE) {
    return __ballot_sync(mask, predicate, line) != 0;
}

static inline int __all_sync(unsigned mask, int predicate, STANDIN_LINE) {
    return __ballot_sync(mask, !predicate, line) == 0;
}

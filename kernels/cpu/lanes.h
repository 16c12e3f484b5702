/* Loops over the channels of a pixel, for templates that define NUMBER. */
#pragma once

#include "kernels/cpu/isa.h"

/* The most channels that are taken at once. */
#define LANES ((int)(TD_VECTOR_BYTES * 2 / sizeof(NUMBER)))

/* Calls function(lanes, first channel, ...) for two vectors at a time, then for one, a short one,
 * and single channels. Each count is a constant, so that running results stay in registers. */
#define BY_VECTORS(channels, function, ...)                                                        \
    do {                                                                                           \
        int64_t first = 0;                                                                         \
        for (; first + LANES <= (channels); first += LANES) {                                      \
            function(LANES, first, __VA_ARGS__);                                                   \
        }                                                                                          \
        if (first + LANES / 2 <= (channels)) {                                                     \
            function(LANES / 2, first, __VA_ARGS__);                                               \
            first += LANES / 2;                                                                    \
        }                                                                                          \
        for (; LANES > 8 && first + 4 <= (channels); first += 4) {                                 \
            function(4, first, __VA_ARGS__);                                                       \
        }                                                                                          \
        for (; first < (channels); first++) {                                                      \
            function(1, first, __VA_ARGS__);                                                       \
        }                                                                                          \
    } while (0)

/* For such a function. Left to itself, GCC would unroll the loop whole before it looks for vectors,
 * and then find none. */
#define EACH_LANE _Pragma("GCC unroll 2") for (int lane = 0; lane < lanes; lane++)

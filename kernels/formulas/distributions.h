/* From Philox's words to numbers, as TensorFlow does it. A block makes 16 bytes of numbers,
 * counting those of a 16-bit dtype as floats.
 *
 * The normal distributions call the maths library, as TensorFlow does. Another form of its
 * functions, a vector one or a GPU's, may differ in the last bits, and so once in millions of
 * numbers in which are drawn again. */
#pragma once

#include "kernels/formulas/libc.h"
#include "kernels/formulas/philox.h"
#include "proto/base/small_float.h"

#include <tensord/dtype.h>

typedef enum td_distribution {
    /* For any of TD_FLOATS. */
    TD_UNIFORM,          /* in [0, 1) */
    TD_NORMAL,           /* with mean 0 and variance 1 */
    TD_TRUNCATED_NORMAL, /* the same, drawn again unless it is in (-2, 2) */
    /* For integers of 32 and 64 bits. */
    TD_ANY_BITS,
    TD_BOUNDED,
} td_distribution;

/* An endless sequence of numbers. It has no padding. */
typedef struct td_random {
    td_distribution distribution;
    td_dtype dtype;
    td_philox_stream stream;
    uint64_t least, range; /* for TD_BOUNDED; the range is not 0, and fits the dtype's width */
} td_random;

enum {
    TD_TRUNCATION = 2,
    TD_TRUNCATED_BLOCKS = 64, /* the part of the stream that is set aside for a truncated number */
};

/* How far apart in the stream the blocks are that each start `per_block` numbers. */
TD_INLINE uint64_t td_block_stride(td_distribution distribution, int per_block) {
    return distribution == TD_TRUNCATED_NORMAL ? (uint64_t)per_block * TD_TRUNCATED_BLOCKS : 1;
}

TD_INLINE int td_fraction_width(td_dtype dtype) {
    return dtype == TD_FLOAT32 ? 23 : dtype == TD_FLOAT16 ? 10 : 7;
}

/* The low bits of a word are the fraction of a number in [1, 2), from which 1 is taken. */
TD_INLINE float td_uniform_float(uint32_t word, int fraction_width) {
    return td_float_from_bits(td_float_bits(1) | word << (32 - fraction_width) >> 9) - 1;
}

TD_INLINE double td_uniform_double(uint32_t high, uint32_t low) {
    uint64_t bits = (uint64_t)(0x3ff00000 | (high & 0xfffff)) << 32 | low;
    double number;
    memcpy(&number, &bits, sizeof number);
    return number - 1;
}

TD_INLINE uint32_t td_bounded_word(uint32_t bits, uint64_t least, uint64_t range) {
    return (uint32_t)least + bits % (uint32_t)range;
}

TD_INLINE uint64_t td_bounded_long(uint64_t bits, uint64_t least, uint64_t range) {
    return least + bits % range;
}

/* The Box-Muller transform. A pair of floats takes two words, and a pair of doubles four. */
TD_INLINE void td_normal_floats(float *pair, uint32_t first, uint32_t second) {
    float size = td_uniform_float(first, 23), sine, cosine;
    float radius = sqrtf(-2 * logf(size < 1e-7F ? 1e-7F : size));
    sincosf((float)(2 * M_PI * td_uniform_float(second, 23)), &sine, &cosine);
    pair[0] = sine * radius;
    pair[1] = cosine * radius;
}

TD_INLINE void td_normal_doubles(double *pair, td_philox_block block) {
    double size = td_uniform_double(block.a, block.b), sine, cosine;
    double radius = sqrt(-2 * log(size < 1e-7 ? 1e-7 : size));
    sincos(2 * M_PI * td_uniform_double(block.c, block.d), &sine, &cosine);
    pair[0] = sine * radius;
    pair[1] = cosine * radius;
}

/* Each makes one block's worth of numbers, of either normal distribution. It starts with `block`,
 * which is at `index` of the stream, and goes on if it must. A number that is kept is shifted in at
 * the end, since a GPU's registers cannot be indexed. */
TD_INLINE void td_draw_floats(float kept[4], const td_random *random, td_philox_block block,
                              uint64_t index) {
    float bound = random->distribution == TD_TRUNCATED_NORMAL ? (float)TD_TRUNCATION : INFINITY;
    kept[1] = kept[2] = kept[3] = 0;
    for (int count = 0, half = 0; count < 4; half++) {
        if (half > 0 && half % 2 == 0) {
            block = td_philox(random->stream, ++index);
        }
        float pair[2];
        td_normal_floats(pair, half % 2 ? block.c : block.a, half % 2 ? block.d : block.b);
        for (int i = 0; i < 2; i++) {
            if (count < 4 && fabsf(pair[i]) < bound) {
                kept[0] = kept[1];
                kept[1] = kept[2];
                kept[2] = kept[3];
                kept[3] = pair[i];
                count++;
            }
        }
    }
}

TD_INLINE void td_draw_doubles(double kept[2], const td_random *random, td_philox_block block,
                               uint64_t index) {
    float bound = random->distribution == TD_TRUNCATED_NORMAL ? (float)TD_TRUNCATION : INFINITY;
    kept[1] = 0;
    for (int count = 0, tries = 0; count < 2; tries++) {
        double pair[2];
        td_normal_doubles(pair, tries ? td_philox(random->stream, ++index) : block);
        for (int i = 0; i < 2; i++) {
            if (count < 2 && fabs(pair[i]) < bound) {
                kept[0] = kept[1];
                kept[1] = pair[i];
                count++;
            }
        }
    }
}

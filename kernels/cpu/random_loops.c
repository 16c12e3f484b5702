/* Compiled once for each instruction set.
 *
 * The normal distributions call the C library, as TensorFlow does. Vector forms of its functions
 * would differ in the last bit, and so now and then in which numbers are drawn again. */
#include "kernels/cpu/random_loops.h"

#include "kernels/cpu/convert.h"
#include "proto/base/small_float.h"

#include <math.h>

enum {
    CHUNK_WORDS = 1024,
    TRUNCATION = 2,
    TRUNCATED_BLOCKS = 64, /* the part of the stream that is set aside for a truncated number */
};

/* Whole blocks' worth of numbers. Those of a 16-bit dtype are floats here. */
typedef union chunk {
    uint32_t words[CHUNK_WORDS];
    uint64_t longs[CHUNK_WORDS / 2];
    float floats[CHUNK_WORDS];
    double doubles[CHUNK_WORDS / 2];
} chunk;

static void generate(chunk *numbers, td_philox_stream stream, uint64_t first, uint64_t stride,
                     int64_t blocks) {
    for (int64_t i = 0; i < blocks; i++, first += stride) {
        td_philox_block block = td_philox(stream, first);
        numbers->words[i * TD_PHILOX_WORDS] = block.a;
        numbers->words[i * TD_PHILOX_WORDS + 1] = block.b;
        numbers->words[i * TD_PHILOX_WORDS + 2] = block.c;
        numbers->words[i * TD_PHILOX_WORDS + 3] = block.d;
    }
}

/* The low bits of a word are the fraction of a number in [1, 2), from which 1 is taken. */
static inline float uniform_float(uint32_t word, int fraction_width) {
    return td_float_from_bits(td_float_bits(1) | word << (32 - fraction_width) >> 9) - 1;
}

static inline double uniform_double(uint32_t high, uint32_t low) {
    uint64_t bits = (uint64_t)(0x3ff00000 | (high & 0xfffff)) << 32 | low;
    double number;
    memcpy(&number, &bits, sizeof number);
    return number - 1;
}

static void make_uniform(chunk *numbers, td_dtype dtype, int64_t count) {
    if (dtype == TD_FLOAT64) {
        for (int64_t i = 0; i < count; i++) {
            uint64_t words = numbers->longs[i];
            numbers->doubles[i] = uniform_double((uint32_t)words, (uint32_t)(words >> 32));
        }
        return;
    }
    int fraction_width = dtype == TD_FLOAT32 ? 23 : dtype == TD_FLOAT16 ? 10 : 7;
    for (int64_t i = 0; i < count; i++) {
        numbers->floats[i] = uniform_float(numbers->words[i], fraction_width);
    }
}

static void make_bounded(chunk *numbers, const td_random *random, int64_t count) {
    uint64_t least = random->least, range = random->range;
    bool is_long = td_dtype_size(random->dtype) == sizeof(uint64_t);
    for (int64_t i = 0; i < count; i++) {
        if (is_long) {
            numbers->longs[i] = least + numbers->longs[i] % range;
        } else {
            numbers->words[i] = (uint32_t)least + numbers->words[i] % (uint32_t)range;
        }
    }
}

/* The Box-Muller transform. A pair of floats takes two words, and a pair of doubles four. */
static void normal_floats(float *pair, uint32_t first, uint32_t second) {
    float size = uniform_float(first, 23), sine, cosine;
    float radius = sqrtf(-2 * logf(size < 1e-7F ? 1e-7F : size));
    sincosf((float)(2 * M_PI * uniform_float(second, 23)), &sine, &cosine);
    pair[0] = sine * radius;
    pair[1] = cosine * radius;
}

static void normal_doubles(double *pair, td_philox_block block) {
    double size = uniform_double(block.a, block.b), sine, cosine;
    double radius = sqrt(-2 * log(size < 1e-7 ? 1e-7 : size));
    sincos(2 * M_PI * uniform_double(block.c, block.d), &sine, &cosine);
    pair[0] = sine * radius;
    pair[1] = cosine * radius;
}

/* Each fills one block's worth of a chunk with numbers whose size is below `bound`. It starts with
 * the words that are there, which are block `next` - 1 of the stream, and goes on if it must. */
static void draw_floats(chunk *numbers, int64_t at, float bound, td_philox_stream stream,
                        uint64_t next) {
    td_philox_block block;
    memcpy(&block, &numbers->words[at * TD_PHILOX_WORDS], sizeof block);
    float kept[TD_PHILOX_WORDS + 1];
    for (int count = 0, half = 0; count < TD_PHILOX_WORDS; half++) {
        if (half > 0 && half % 2 == 0) {
            block = td_philox(stream, next++);
        }
        float pair[2];
        normal_floats(pair, half % 2 ? block.c : block.a, half % 2 ? block.d : block.b);
        for (int i = 0; i < 2; i++) {
            kept[count] = pair[i];
            count += fabsf(pair[i]) < bound;
        }
    }
    memcpy(&numbers->floats[at * TD_PHILOX_WORDS], kept, sizeof block);
}

static void draw_doubles(chunk *numbers, int64_t at, double bound, td_philox_stream stream,
                         uint64_t next) {
    td_philox_block block;
    memcpy(&block, &numbers->words[at * TD_PHILOX_WORDS], sizeof block);
    double kept[3];
    for (int count = 0, tries = 0; count < 2; tries++) {
        double pair[2];
        normal_doubles(pair, tries ? td_philox(stream, next++) : block);
        for (int i = 0; i < 2; i++) {
            kept[count] = pair[i];
            count += fabs(pair[i]) < bound;
        }
    }
    memcpy(&numbers->doubles[at * 2], kept, sizeof block);
}

/* `first` is a multiple of `per_block`. */
static void make_chunk(chunk *numbers, const td_random *random, int64_t per_block, int64_t first,
                       int64_t count) {
    bool is_truncated = random->distribution == TD_TRUNCATED_NORMAL;
    uint64_t stride = is_truncated ? per_block * TRUNCATED_BLOCKS : 1;
    uint64_t start = first / per_block * stride;
    int64_t blocks = (count + per_block - 1) / per_block;
    generate(numbers, random->stream, start, stride, blocks);
    if (random->distribution == TD_UNIFORM) {
        make_uniform(numbers, random->dtype, count);
    } else if (random->distribution == TD_BOUNDED) {
        make_bounded(numbers, random, count);
    } else if (random->distribution != TD_ANY_BITS) {
        float bound = is_truncated ? TRUNCATION : INFINITY;
        for (int64_t i = 0; i < blocks; i++) {
            if (random->dtype == TD_FLOAT64) {
                draw_doubles(numbers, i, bound, random->stream, start + i * stride + 1);
            } else {
                draw_floats(numbers, i, bound, random->stream, start + i * stride + 1);
            }
        }
    }
}

void TD_ISA_NAME(td_fill_random)(void *numbers, const td_random *random, int64_t first,
                                 int64_t count) {
    size_t size = td_dtype_size(random->dtype);
    td_dtype made = size < sizeof(float) ? TD_FLOAT32 : random->dtype;
    int64_t per_block = size == sizeof(uint64_t) ? TD_PHILOX_WORDS / 2 : TD_PHILOX_WORDS;
    int64_t per_chunk = CHUNK_WORDS / TD_PHILOX_WORDS * per_block;
    _Alignas(64) chunk fresh = {0};
    for (int64_t done = 0; done < count; done += per_chunk) {
        int64_t length = count - done < per_chunk ? count - done : per_chunk;
        make_chunk(&fresh, random, per_block, first + done, length);
        td_convert((char *)numbers + done * size, random->dtype, &fresh, made, length);
    }
}

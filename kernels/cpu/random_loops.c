/* Compiled once for each instruction set. */
#include "kernels/cpu/random_loops.h"

#include "kernels/cpu/convert.h"

enum { CHUNK_WORDS = 1024 };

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

static void make_uniform(chunk *numbers, td_dtype dtype, int64_t count) {
    if (dtype == TD_FLOAT64) {
        for (int64_t i = 0; i < count; i++) {
            uint64_t words = numbers->longs[i];
            numbers->doubles[i] = td_uniform_double((uint32_t)words, (uint32_t)(words >> 32));
        }
        return;
    }
    int fraction_width = td_fraction_width(dtype);
    for (int64_t i = 0; i < count; i++) {
        numbers->floats[i] = td_uniform_float(numbers->words[i], fraction_width);
    }
}

static void make_bounded(chunk *numbers, const td_random *random, int64_t count) {
    uint64_t least = random->least, range = random->range;
    bool is_long = td_dtype_size(random->dtype) == sizeof(uint64_t);
    for (int64_t i = 0; i < count; i++) {
        if (is_long) {
            numbers->longs[i] = td_bounded_long(numbers->longs[i], least, range);
        } else {
            numbers->words[i] = td_bounded_word(numbers->words[i], least, range);
        }
    }
}

/* `index` is where the block at `at` of the chunk is in the stream. */
static void make_normal(chunk *numbers, const td_random *random, int64_t at, uint64_t index) {
    td_philox_block block;
    memcpy(&block, &numbers->words[at * TD_PHILOX_WORDS], sizeof block);
    if (random->dtype == TD_FLOAT64) {
        double kept[2];
        td_draw_doubles(kept, random, block, index);
        memcpy(&numbers->doubles[at * 2], kept, sizeof kept);
    } else {
        float kept[4];
        td_draw_floats(kept, random, block, index);
        memcpy(&numbers->floats[at * 4], kept, sizeof kept);
    }
}

/* `first` is a multiple of `per_block`. */
static void make_chunk(chunk *numbers, const td_random *random, int64_t per_block, int64_t first,
                       int64_t count) {
    uint64_t stride = td_block_stride(random->distribution, (int)per_block);
    uint64_t start = first / per_block * stride;
    int64_t blocks = (count + per_block - 1) / per_block;
    generate(numbers, random->stream, start, stride, blocks);
    if (random->distribution == TD_UNIFORM) {
        make_uniform(numbers, random->dtype, count);
    } else if (random->distribution == TD_BOUNDED) {
        make_bounded(numbers, random, count);
    } else if (random->distribution != TD_ANY_BITS) {
        for (int64_t i = 0; i < blocks; i++) {
            make_normal(numbers, random, i, start + i * stride);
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

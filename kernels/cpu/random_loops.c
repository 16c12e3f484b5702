/* Compiled once for each instruction set. */
#include "kernels/cpu/random_loops.h"

#include "kernels/cpu/convert.h"
#include "proto/base/small_float.h"

enum { CHUNK_WORDS = 1024 };

static void generate(uint32_t *words, td_philox_stream stream, int64_t first_word, int64_t count) {
    for (int64_t i = 0; i < (count + TD_PHILOX_WORDS - 1) / TD_PHILOX_WORDS; i++) {
        td_philox_block block = td_philox(stream, first_word / TD_PHILOX_WORDS + i);
        words[i * TD_PHILOX_WORDS] = block.a;
        words[i * TD_PHILOX_WORDS + 1] = block.b;
        words[i * TD_PHILOX_WORDS + 2] = block.c;
        words[i * TD_PHILOX_WORDS + 3] = block.d;
    }
}

/* The low bits of a word are the fraction of a number in [1, 2), from which 1 is taken. */
static void make_floats(float *numbers, const uint32_t *words, int fraction_width, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        uint32_t fraction = words[i] << (32 - fraction_width) >> 9;
        numbers[i] = td_float_from_bits(td_float_bits(1) | fraction) - 1;
    }
}

static void make_doubles(double *numbers, const uint32_t *words, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        uint64_t bits = (uint64_t)(0x3ff00000 | (words[2 * i] & 0xfffff)) << 32 | words[2 * i + 1];
        double number;
        memcpy(&number, &bits, sizeof number);
        numbers[i] = number - 1;
    }
}

void TD_ISA_NAME(td_fill_uniform)(void *tensor, td_dtype dtype, td_philox_stream stream,
                                  int64_t begin, int64_t end) {
    int64_t words_each = dtype == TD_FLOAT64 ? 2 : 1, chunk = CHUNK_WORDS / words_each;
    uint32_t words[CHUNK_WORDS] = {0};
    for (; begin < end; begin += chunk) {
        int64_t count = end - begin < chunk ? end - begin : chunk;
        generate(words, stream, begin * words_each, count * words_each);
        if (dtype == TD_FLOAT64) {
            make_doubles((double *)tensor + begin, words, count);
        } else if (dtype == TD_FLOAT32) {
            make_floats((float *)tensor + begin, words, 23, count);
        } else {
            float numbers[CHUNK_WORDS];
            make_floats(numbers, words, dtype == TD_FLOAT16 ? 10 : 7, count);
            td_convert((uint16_t *)tensor + begin, dtype, numbers, TD_FLOAT32, count);
        }
    }
}

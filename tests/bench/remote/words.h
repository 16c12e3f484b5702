/* The tensor that remote.py describes. */
#pragma once

#include <err.h>
#include <stdint.h>
#include <stdlib.h>

static inline int64_t *words_create(size_t count) {
    int64_t *words = calloc(count, sizeof *words);
    if (!words) {
        errx(EXIT_FAILURE, "out of memory");
    }
    for (size_t i = 0; i < count; i++) {
        words[i] = (int64_t)i;
    }
    return words;
}

/* A word of each page. */
enum { WORDS_STRIDE = 512 };

static inline double words_checksum(const int64_t *words, size_t count) {
    double sum = 0;
    for (size_t i = 0; i < count; i += WORDS_STRIDE) {
        sum += (double)words[i];
    }
    return sum * WORDS_STRIDE / (double)count / (double)count;
}

/* So that a transfer which moves nothing is caught. */
static inline void words_spoil(int64_t *words, size_t count) {
    for (size_t i = 0; i < count; i += WORDS_STRIDE) {
        words[i] = 0;
    }
}

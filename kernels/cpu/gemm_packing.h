/* Making panels, for gemm_panels.c alone. */
#pragma once

#include "kernels/cpu/gemm_panels.h"

#include <string.h>

#ifdef __AVX2__
#include <immintrin.h>
#endif

typedef float vector __attribute__((vector_size(TD_VECTOR_BYTES), aligned(4), may_alias));

enum {
    LANES = TD_VECTOR_BYTES / sizeof(float),
    VECTORS = 2, /* across a panel: see TD_GEMM_STRIP_ROWS */
    WIDTH = VECTORS * LANES,
};

#define INLINE static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 16")

INLINE float *at(td_matrix matrix, int64_t row, int64_t column) {
    return (float *)matrix.data + row * matrix.row_step + column * matrix.column_step;
}

/* ---- Transposing ----
 *
 * Shuffles are cheap only within each group of four elements. So the loads put the groups in their
 * places, and what is left is to transpose squares of four. */

#define PICK(base, a, b, c, d) (base) + (a), (base) + (b), (base) + (c), (base) + (d)
#if TD_VECTOR_BYTES == 16
#define EACH_GROUP(...) PICK(0, __VA_ARGS__)
#elif TD_VECTOR_BYTES == 32
#define EACH_GROUP(...) PICK(0, __VA_ARGS__), PICK(4, __VA_ARGS__)
#else
#define EACH_GROUP(...)                                                                            \
    PICK(0, __VA_ARGS__), PICK(4, __VA_ARGS__), PICK(8, __VA_ARGS__), PICK(12, __VA_ARGS__)
#endif

#ifdef __clang__
#define SHUFFLE(x, y, ...) __builtin_shufflevector(x, y, EACH_GROUP(__VA_ARGS__))
#else
typedef int32_t order __attribute__((vector_size(TD_VECTOR_BYTES)));
#define SHUFFLE(x, y, ...) __builtin_shuffle(x, y, (order){EACH_GROUP(__VA_ARGS__)})
#endif

/* Groups of four that lie `step` apart. */
INLINE void load_groups(vector *to, const float *from, int64_t step) {
#if TD_VECTOR_BYTES == 64 && defined(__AVX512DQ__)
    __m512 low = _mm512_castps256_ps512(_mm256_loadu2_m128(from + step, from));
    *to = _mm512_insertf32x8(low, _mm256_loadu2_m128(from + 3 * step, from + 2 * step), 1);
#elif TD_VECTOR_BYTES == 32 && defined(__AVX2__)
    *to = _mm256_loadu2_m128(from + step, from);
#else
    for (int group = 0; group < LANES / 4; group++) {
        memcpy((float *)to + 4 * group, from + group * step, 4 * sizeof(float));
    }
#endif
}

/* From four elements of each of LANES runs, to a vector in each of four rows of a panel. */
INLINE void transpose_four(vector *to, const float *from, int64_t run_step) {
    vector runs[4];
    UNROLLED for (int i = 0; i < 4; i++) {
        load_groups(&runs[i], from + i * run_step, 4 * run_step);
    }
    vector low01 = SHUFFLE(runs[0], runs[1], 0, LANES, 1, LANES + 1);
    vector low23 = SHUFFLE(runs[2], runs[3], 0, LANES, 1, LANES + 1);
    vector high01 = SHUFFLE(runs[0], runs[1], 2, LANES + 2, 3, LANES + 3);
    vector high23 = SHUFFLE(runs[2], runs[3], 2, LANES + 2, 3, LANES + 3);
    to[0] = SHUFFLE(low01, low23, 0, 1, LANES, LANES + 1);
    to[VECTORS] = SHUFFLE(low01, low23, 2, 3, LANES + 2, LANES + 3);
    to[2 * VECTORS] = SHUFFLE(high01, high23, 0, 1, LANES, LANES + 1);
    to[3 * VECTORS] = SHUFFLE(high01, high23, 2, 3, LANES + 2, LANES + 3);
}

/* ---- Panels ---- */

/* Up to a panel's width, in two moves that may overlap. A call of memcpy would take longer. */
INLINE void copy_short(float *restrict to, const float *restrict from, int64_t count) {
    UNROLLED for (int size = LANES; size > 0; size /= 2) {
        if (count >= size) {
            memcpy(to, from, size * sizeof *to);
            memcpy(to + count - size, from + count - size, size * sizeof *to);
            return;
        }
    }
}

static void pack_transposed(vector *panel, const float *b, int64_t column_step, int64_t depth,
                            int64_t width) {
    int64_t whole_depth = depth - depth % 4, whole_width = width - width % LANES;
    for (int64_t column = 0; column < whole_width; column += LANES) {
        const float *runs = b + column * column_step;
        for (int64_t step = 0; step < whole_depth; step += 4) {
            transpose_four(panel + step * VECTORS + column / LANES, runs + step, column_step);
        }
    }
    for (int64_t step = width > whole_width ? 0 : whole_depth; step < depth; step++) {
        for (int64_t column = step < whole_depth ? whole_width : 0; column < width; column++) {
            ((float *)panel)[step * WIDTH + column] = b[column * column_step + step];
        }
    }
}

/* From the first `width` columns of `b`, one of whose steps is 1. The rest of the panel is zero. */
INLINE void pack_panel(vector *panel, const float *b, int64_t row_step, int64_t column_step,
                       int64_t depth, int64_t width) {
    if (width < WIDTH) {
        memset(panel, 0, depth * WIDTH * sizeof(float));
    }
    if (column_step != 1) {
        pack_transposed(panel, b, column_step, depth, width);
        return;
    }
    for (int64_t step = 0; step < depth; step++) {
        const float *row = b + step * row_step;
        if (width < WIDTH) {
            copy_short((float *)&panel[step * VECTORS], row, width);
        } else {
            panel[step * VECTORS] = ((const vector *)row)[0];
            panel[step * VECTORS + 1] = ((const vector *)row)[1];
        }
    }
}

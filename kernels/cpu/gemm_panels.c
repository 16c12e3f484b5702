/* Compiled once for each instruction set. */
#include "kernels/cpu/gemm_panels.h"

#include <string.h>

typedef float vector __attribute__((vector_size(TD_VECTOR_BYTES), aligned(4), may_alias));

enum {
    LANES = TD_VECTOR_BYTES / sizeof(float),
    LINE = 64 / sizeof(float),
    VECTORS = 2, /* across a panel: see TD_GEMM_STRIP_ROWS */
    WIDTH = VECTORS * LANES,
    DEPTH = (16 << 10) / sizeof(float) / WIDTH, /* so that a panel takes half of the first cache */
    /* Slow enough not to hold up the loads of `a`, and done with the next panel in a few strips. */
    STEPS_PER_FETCH = 2,
};

#define INLINE static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 16")

typedef struct panel {
    _Alignas(64) vector rows[DEPTH][VECTORS];
} panel;

/* Where a panel lies in `b`. */
typedef struct place {
    int64_t step, column;
    int64_t depth, width; /* the depth is 0 after the last */
} place;

static float *at(td_matrix matrix, int64_t row, int64_t column) {
    return (float *)matrix.data + row * matrix.row_step + column * matrix.column_step;
}

/* ---- Packing ---- */

#define ZIP_2(i) (i), LANES + (i), (i) + 1, LANES + (i) + 1
#if TD_VECTOR_BYTES == 16
#define ZIP_ORDER(i) ZIP_2(i)
#elif TD_VECTOR_BYTES == 32
#define ZIP_ORDER(i) ZIP_2(i), ZIP_2((i) + 2)
#else
#define ZIP_ORDER(i) ZIP_2(i), ZIP_2((i) + 2), ZIP_2((i) + 4), ZIP_2((i) + 6)
#endif

/* Alternates the elements of two vectors, from element `first` of each. */
#ifdef __clang__
#define ZIP(a, b, first) __builtin_shufflevector(a, b, ZIP_ORDER(first))
#else
typedef int32_t order __attribute__((vector_size(TD_VECTOR_BYTES)));
#define ZIP(a, b, first) __builtin_shuffle(a, b, (order){ZIP_ORDER(first)})
#endif

/* Each round rotates an element's position by one bit, until row and column have swapped. */
INLINE void transpose_square(vector *to, const float *from, int64_t from_step) {
    vector rows[LANES], zipped[LANES];
    UNROLLED for (int i = 0; i < LANES; i++) {
        rows[i] = *(const vector *)(from + i * from_step);
    }
    UNROLLED for (int round = 0; round < __builtin_ctz(LANES); round++) {
        UNROLLED for (int i = 0; i < LANES / 2; i++) {
            zipped[2 * i] = ZIP(rows[i], rows[LANES / 2 + i], 0);
            zipped[2 * i + 1] = ZIP(rows[i], rows[LANES / 2 + i], LANES / 2);
        }
        UNROLLED for (int i = 0; i < LANES; i++) {
            rows[i] = zipped[i];
        }
    }
    UNROLLED for (int i = 0; i < LANES; i++) {
        to[i * VECTORS] = rows[i];
    }
}

static void pack_elements(panel *to, td_matrix b, place from, int64_t step, int64_t column) {
    for (; step < from.depth; step++) {
        for (int64_t i = column; i < from.width; i++) {
            ((float *)to->rows[step])[i] = *at(b, from.step + step, from.column + i);
        }
    }
}

/* Columns past the edge of `b` are zero. */
static void pack(panel *to, td_matrix b, place from) {
    if (from.width < WIDTH) {
        memset(to, 0, from.depth * sizeof *to->rows);
    }
    const float *corner = at(b, from.step, from.column);
    int64_t width = from.width - from.width % LANES;
    if (b.column_step == 1) {
        for (int64_t step = 0; step < from.depth; step++) {
            UNROLLED for (int i = 0; i < VECTORS; i++) {
                if (i * LANES < width) {
                    to->rows[step][i] = ((const vector *)(corner + step * b.row_step))[i];
                }
            }
        }
    } else {
        int64_t depth = from.depth - from.depth % LANES;
        for (int64_t column = 0; column < width; column += LANES) {
            for (int64_t step = 0; step < depth; step += LANES) {
                transpose_square(&to->rows[step][column / LANES],
                                 corner + column * b.column_step + step, b.column_step);
            }
        }
        pack_elements(to, b, from, depth, 0);
    }
    if (width < from.width) {
        pack_elements(to, b, from, 0, width);
    }
}

/* ---- Multiplying ---- */

/* Goes through the cache lines of a panel's source, which is `runs` runs of `length` elements. */
typedef struct fetcher {
    const float *run;
    int64_t runs, run_step, length, offset;
} fetcher;

static fetcher fetcher_for(td_matrix b, place next) {
    const float *corner = next.depth ? at(b, next.step, next.column) : NULL;
    return b.column_step == 1
               ? (fetcher){corner, next.depth, b.row_step, next.width}
               : (fetcher){corner, next.depth ? next.width : 0, b.column_step, next.depth};
}

INLINE void fetch_line(fetcher *next) {
    if (next->runs > 0) {
        __builtin_prefetch(next->run + next->offset, 0, 2);
        next->offset += LINE;
        if (next->offset >= next->length) {
            next->offset = 0;
            next->run += --next->runs ? next->run_step : 0;
        }
    }
}

/* Some rows of `a` times a panel. */
typedef struct strip {
    const float *a;
    float *c;
    int64_t a_step, c_step, depth, width;
    bool accumulate;
} strip;

/* Not inlined: only the last panel of a row can be narrow. */
static __attribute__((noinline)) void store_narrow(const strip *part, int row, const float *sums) {
    float *c = part->c + row * part->c_step;
    for (int64_t i = 0; i < part->width; i++) {
        c[i] = part->accumulate ? c[i] + sums[i] : sums[i];
    }
}

INLINE void multiply_rows(int rows, const strip *part, const panel *b, fetcher *shared_next) {
    fetcher next = *shared_next;
    vector sums[TD_GEMM_STRIP_ROWS][VECTORS];
    UNROLLED for (int row = 0; row < rows; row++) {
        UNROLLED for (int i = 0; i < VECTORS; i++) {
            sums[row][i] = (vector){0};
            __builtin_prefetch(part->c + row * part->c_step + i * LANES, 1);
        }
    }
    for (int64_t step = 0; step < part->depth; step++) {
        if (step % STEPS_PER_FETCH == 0) {
            fetch_line(&next);
        }
        UNROLLED for (int row = 0; row < rows; row++) {
            float a = part->a[row * part->a_step + step];
            UNROLLED for (int i = 0; i < VECTORS; i++) {
                sums[row][i] += a * b->rows[step][i];
            }
        }
    }
    *shared_next = next;
    UNROLLED for (int row = 0; row < rows; row++) {
        vector *c = (vector *)(part->c + row * part->c_step), narrow[VECTORS];
        UNROLLED for (int i = 0; i < VECTORS; i++) {
            if (part->width < WIDTH) {
                narrow[i] = sums[row][i];
            } else if (part->accumulate) {
                c[i] += sums[row][i];
            } else {
                c[i] = sums[row][i];
            }
        }
        if (part->width < WIDTH) {
            store_narrow(part, row, (const float *)narrow);
        }
    }
}

/* Passes the number of rows as a constant, so that the sums can live in registers. */
static __attribute__((noinline)) void multiply_strip(int64_t rows, const strip *restrict part,
                                                     const panel *b, fetcher *next) {
    UNROLLED for (int count = TD_GEMM_STRIP_ROWS; count > 0; count--) {
        if (rows == count) {
            multiply_rows(count, part, b, next);
        }
    }
}

/* Panels go across `b` and then down, so that one narrow band of `a` serves a whole row of them. */
static place place_at(const td_gemm_block *block, int64_t step, int64_t column) {
    if (column >= block->columns) {
        step = td_least(step + DEPTH, block->depth);
        column = 0;
    }
    return (place){step, column, td_least(block->depth - step, DEPTH),
                   td_least(block->columns - column, WIDTH)};
}

void TD_ISA_NAME(td_gemm_by_panels)(const td_gemm_block *block) {
    panel packed;
    for (place here = place_at(block, 0, 0), there; here.depth > 0; here = there) {
        pack(&packed, block->b, here);
        there = place_at(block, here.step, here.column + WIDTH);
        fetcher next = fetcher_for(block->b, there);
        strip part = {.a_step = block->a.row_step,
                      .c_step = block->c.row_step,
                      .depth = here.depth,
                      .width = here.width,
                      .accumulate = block->accumulate || here.step > 0};
        for (int64_t row = 0, rows; row < block->rows; row += rows) {
            rows = td_next_part(block->rows - row, TD_GEMM_STRIP_ROWS);
            part.a = at(block->a, row, here.step);
            part.c = at(block->c, row, here.column);
            multiply_strip(rows, &part, &packed, &next);
        }
    }
}

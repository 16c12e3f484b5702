/* Compiled once for each instruction set.
 *
 * A core that shares its front end with another thread is bound by the count of instructions, not
 * by its multipliers. So the loops here do as little as they can beside loading and multiplying. */
#include "kernels/cpu/gemm_packing.h"

enum {
    ROWS = TD_GEMM_STRIP_ROWS,
    LINE = 64 / sizeof(float),
    /* Rows of `b` that are taken at a time. A panel of the deepest takes half the first cache. */
    PACKED_BAND = (16 << 10) / sizeof(float) / WIDTH,
    /* Two strips read `b` in place, which spares the stores but takes twice the room. */
    UNPACKED_BAND = PACKED_BAND / 2,
    /* One strip waits for memory, and the hardware prefetches only so many rows. */
    SINGLE_BAND = 32,
    /* In elements: rows that are a multiple of this apart crowd into a few sets of the cache. */
    CROWDING_STEP = 128,
    /* A strip this deep lasts long enough to fetch its own `c`, and has so much `a` that the next
     * strip's is worth fetching. A shallower one fetches `c` this many bytes ahead. */
    DEEP = 64,
    C_LEAD = 256,
};

/* What a strip does with the `b` that it is given. */
typedef enum source {
    FROM_PANEL,
    FROM_MATRIX,  /* reads it in place */
    MAKING_PANEL, /* and stores it for the strips that follow */
} source;

/* What the strips of a block have in common. Steps lead from row to row. What varies goes in
 * arguments: a structure that is written and then copied stalls the core for longer than a shallow
 * strip takes. */
typedef struct layout {
    int64_t a_step, b_step, c_step;
    int64_t depth, columns;
    bool accumulate;
    vector *panel;
    const td_companions *companions;
} layout;

INLINE void prefetch(uintptr_t address) {
    __builtin_prefetch((const void *)address);
}

INLINE void prefetch_row(uintptr_t address) {
    UNROLLED for (int line = 0; line < WIDTH; line += LINE) {
        prefetch(address + line * sizeof(float));
    }
}

INLINE void multiply_step(int rows, source from, vector sums[][VECTORS], const float *const *a,
                          int64_t step, const float *b, vector **panel) {
    vector left = ((const vector *)b)[0], right = ((const vector *)b)[1];
    if (from == MAKING_PANEL) {
        *(*panel)++ = left;
        *(*panel)++ = right;
    }
    UNROLLED for (int row = 0; row < rows; row++) {
        sums[row][0] += a[row][step] * left;
        sums[row][1] += a[row][step] * right;
    }
}

/* Adding to `c` at the end, not starting from it, keeps the rounding error of a deep sum small. */
INLINE void store_sums(int rows, const layout *given, vector sums[][VECTORS], float *c) {
    int64_t c_step = given->c_step;
    if (given->accumulate) {
        const float *old = c;
        UNROLLED for (int row = 0; row < rows; row++, old += c_step) {
            TD_OPAQUE(old);
            sums[row][0] += ((const vector *)old)[0];
            sums[row][1] += ((const vector *)old)[1];
        }
    }
    UNROLLED for (int row = 0; row < rows; row++, c += c_step) {
        TD_OPAQUE(c);
        ((vector *)c)[0] = sums[row][0];
        ((vector *)c)[1] = sums[row][1];
    }
}

/* Some rows of `a`, which are contiguous, times a panel's worth of `b`. It fetches a row of a later
 * panel every `fetch_period` steps, or never for 0. The address is an integer as it may be past
 * `b`. */
INLINE void multiply_strip(int rows, source from, int fetch_period, const layout *given,
                           const float *a, const float *b, float *c, uintptr_t ahead) {
    vector sums[ROWS][VECTORS], *panel = given->panel;
    int64_t b_step = given->b_step, step = -given->depth;
    const float *ends[ROWS];
    UNROLLED for (int row = 0; row < rows; row++) {
        ends[row] = row == 0 ? a - step : ends[row - 1] + given->a_step;
        TD_OPAQUE(ends[row]);
        sums[row][0] = sums[row][1] = (vector){0};
    }
    for (; step <= -4; step += 4) {
        TD_OPAQUE(step);
        UNROLLED for (int i = 0; i < 4; i++, b += from == FROM_PANEL ? WIDTH : b_step) {
            if (from != FROM_PANEL) {
                TD_OPAQUE(b);
            }
            if (fetch_period > 0 && i % fetch_period == 0) {
                prefetch_row(ahead);
                ahead += b_step * sizeof(float);
                TD_OPAQUE(ahead);
            }
            multiply_step(rows, from, sums, ends, step + i, b, &panel);
        }
    }
    for (; step < 0; step++, b += from == FROM_PANEL ? WIDTH : b_step) {
        TD_OPAQUE(step);
        multiply_step(rows, from, sums, ends, step, b, &panel);
    }
    store_sums(rows, given, sums, c);
}

/* There is a function for each height, so that the sums can live in registers. */
typedef void strip_function(const layout *given, const float *a, const float *b, float *c,
                            uintptr_t ahead);

#define DEFINE_HEIGHT(name, function, rows, ...)                                                   \
    static void name##_##rows(const layout *given, const float *a, const float *b, float *c,       \
                              uintptr_t ahead) {                                                   \
        function(rows, __VA_ARGS__, a, b, c, ahead);                                               \
    }
#define DEFINE_HEIGHTS(name, function, ...)                                                        \
    DEFINE_HEIGHT(name, function, 1, __VA_ARGS__)                                                  \
    DEFINE_HEIGHT(name, function, 2, __VA_ARGS__)                                                  \
    DEFINE_HEIGHT(name, function, 3, __VA_ARGS__)                                                  \
    DEFINE_HEIGHT(name, function, 4, __VA_ARGS__)                                                  \
    DEFINE_HEIGHT(name, function, 5, __VA_ARGS__)                                                  \
    DEFINE_HEIGHT(name, function, 6, __VA_ARGS__)                                                  \
    static strip_function *const name[] = {NULL,     name##_1, name##_2, name##_3,                 \
                                           name##_4, name##_5, name##_6};

DEFINE_HEIGHTS(by_panel, multiply_strip, FROM_PANEL, 0, given)
DEFINE_HEIGHTS(by_panel_fetching_half, multiply_strip, FROM_PANEL, 2, given)
DEFINE_HEIGHTS(by_panel_fetching_quarter, multiply_strip, FROM_PANEL, 4, given)
DEFINE_HEIGHTS(making_panel_fetching_half, multiply_strip, MAKING_PANEL, 2, given)
DEFINE_HEIGHTS(making_panel_fetching_quarter, multiply_strip, MAKING_PANEL, 4, given)
DEFINE_HEIGHTS(in_place_fetching_half, multiply_strip, FROM_MATRIX, 2, given)

/* For the last columns of `c`, which are too few for a panel. */
static void multiply_narrow(int64_t rows, const layout *given, const float *a, const float *panel,
                            float *c) {
    vector sums[ROWS][VECTORS];
    int64_t width = given->columns % WIDTH;
    layout padded = {given->a_step, 0, WIDTH, given->depth};
    by_panel[rows](&padded, a, panel, (float *)sums, 0);
    for (int64_t row = 0; row < rows; row++, c += given->c_step) {
        const float *restrict from = (const float *)sums[row];
        if (!given->accumulate) {
            copy_short(c, from, width);
        }
        for (int64_t i = 0; given->accumulate && i < width; i++) {
            c[i] += from[i];
        }
    }
}

/* ---- Streaming `b` ---- */

/* Rows are cut evenly, since a low strip has too few sums to keep the multipliers busy. */
typedef struct strips {
    int64_t count, height, taller; /* the first `taller` have one more row */
    bool share_panel;              /* or else each reads a plain `b` in place */
} strips;

/* A whole panel whose rows are contiguous in `b`. The first two or four strips fetch the next:
 * the more slowly, the less a `b` that comes from memory holds them up. */
INLINE void multiply_plain(strips cut, const layout *given, const float *a, const float *b,
                           float *c, uintptr_t ahead) {
    bool packs = cut.share_panel, is_slow = cut.count >= 4;
    int64_t share = is_slow ? given->depth / 4 : given->depth / 2, fetchers = is_slow ? 4 : 2;
    strip_function *const *first =
        is_slow ? making_panel_fetching_quarter : making_panel_fetching_half;
    strip_function *const *later = is_slow ? by_panel_fetching_quarter : by_panel_fetching_half;
    for (int64_t i = 0; i < cut.count; i++) {
        int64_t rows = cut.height + (i < cut.taller);
        strip_function *const *way = !packs         ? in_place_fetching_half
                                     : i == 0       ? first
                                     : i < fetchers ? later
                                                    : by_panel;
        way[rows](given, a, packs && i > 0 ? (const float *)given->panel : b, c, ahead);
        ahead += share * given->b_step * sizeof(float);
        a += rows * given->a_step;
        c += rows * given->c_step;
    }
}

/* A panel that has been packed. Between strips it fetches `runs` of a transposed `b`. */
INLINE void multiply_packed(strips cut, const layout *given, const float *a, float *c,
                            bool is_whole, uintptr_t ahead, int runs) {
    int share = (WIDTH - 1) / (int)cut.count + 1;
    for (int64_t i = 0; i < cut.count; i++) {
        for (int run = 0; run < share && runs > 0; run++, runs--) {
            _Pragma("GCC unroll 4") for (int64_t line = 0; line < given->depth; line += LINE) {
                prefetch(ahead + line * sizeof(float));
            }
            ahead += given->b_step * sizeof(float);
        }
        int64_t rows = cut.height + (i < cut.taller);
        if (is_whole) {
            by_panel[rows](given, a, (const float *)given->panel, c, 0);
        } else {
            multiply_narrow(rows, given, a, (const float *)given->panel, c);
        }
        a += rows * given->a_step;
        c += rows * given->c_step;
    }
}

/* Panels go across `b` and then down, so that one narrow band of `a` serves a whole row of them. */
static void stream_b(const td_gemm_block *block) {
    _Alignas(64) vector panel[PACKED_BAND * VECTORS];
    int64_t count = td_parts_of(block->rows, ROWS), columns = block->columns;
    int64_t row_step = block->b.row_step, column_step = block->b.column_step;
    bool is_plain = column_step == 1;
    strips cut = {count, block->rows / count, block->rows % count,
                  !is_plain || count > 2 || (count == 2 && row_step % CROWDING_STEP == 0)};
    layout given = {block->a.row_step, is_plain ? row_step : column_step,
                    block->c.row_step, .columns = columns,
                    block->accumulate, panel};
    int64_t band = cut.share_panel ? PACKED_BAND : count == 2 ? UNPACKED_BAND : SINGLE_BAND;
    int64_t span = td_parts_of(columns, WIDTH) * WIDTH;
    for (int64_t step = 0; step < block->depth; step += given.depth, given.accumulate = true) {
        given.depth = td_next_part(block->depth - step, band);
        const float *a = at(block->a, 0, step);
        for (int64_t column = 0; column < columns; column += WIDTH) {
            const float *b = at(block->b, step, column);
            float *c = (float *)block->c.data + column;
            int64_t wrap =
                column + WIDTH < columns ? 0 : given.depth * row_step - span * column_step;
            uintptr_t ahead = (uintptr_t)b + (WIDTH * column_step + wrap) * sizeof(float);
            int64_t width = td_least(columns - column, WIDTH);
            if (is_plain && width == WIDTH) {
                multiply_plain(cut, &given, a, b, c, ahead);
            } else {
                pack_panel(panel, b, row_step, column_step, given.depth, width);
                multiply_packed(cut, &given, a, c, width == WIDTH, ahead, is_plain ? 0 : WIDTH);
            }
        }
    }
}

/* ---- Streaming rows ---- */

static void pack(void *panels, const td_gemm_block *block) {
    enum { STREAMS = 8 }; /* rows that are read side by side: the hardware follows that many */
    td_matrix b = block->b;
    int64_t depth = block->depth, band = b.column_step == 1 ? STREAMS : depth;
    for (int64_t top = 0; top < depth; top += band) {
        for (int64_t column = 0; column < block->columns; column += WIDTH) {
            pack_panel((vector *)((float *)panels + column * depth + top * WIDTH),
                       at(b, top, column), b.row_step, b.column_step, td_least(depth - top, band),
                       td_least(block->columns - column, WIDTH));
        }
    }
}

INLINE void prefetch_rows(int rows, uintptr_t address, uintptr_t row_bytes) {
    UNROLLED for (int row = 0; row < rows; row++, address += row_bytes) {
        TD_OPAQUE(address);
        prefetch_row(address);
    }
}

/* One strip times all the whole panels. It fetches `c` a little before it needs it, and the strip's
 * rows of each companion, which start `offset` bytes into that. */
INLINE void multiply_across(int rows, const layout *given, const float *a, const float *panels,
                            float *c, uintptr_t offset) {
    const td_companions *others = given->companions;
    uintptr_t lead = given->depth < DEEP ? C_LEAD : 0;
    for (int64_t left = given->columns / WIDTH; left > 0; left--, c += WIDTH) {
        prefetch_rows(rows, (uintptr_t)c + lead, given->c_step * sizeof(float));
        for (int i = 0; i < others->count; i++) {
            prefetch_rows(rows, others->corners[i] + offset, others->row_bytes);
        }
        multiply_strip(rows, FROM_PANEL, false, given, a, panels, c, 0);
        panels += given->depth * WIDTH;
        offset += WIDTH * sizeof(float);
    }
}

DEFINE_HEIGHTS(across, multiply_across, given)

enum { PITCH = TD_PANEL_MAX_DEPTH + LINE }; /* so that the rows fall in different sets of a cache */

INLINE void copy_strip(float copy[][PITCH], int64_t rows, const float *a, int64_t a_step,
                       int64_t depth) {
    for (int64_t step = 0; step < depth; step++, a += a_step) {
        prefetch((uintptr_t)a + (LINE + ROWS) * sizeof(float));
        UNROLLED for (int row = 0; row < ROWS; row++) {
            if (row < rows) {
                copy[row][step] = a[row];
            }
        }
    }
}

static void stream_rows(const td_gemm_block *block, const td_companions *companions) {
    float copy[ROWS][PITCH];
    bool copies = block->a.column_step != 1;
    int64_t whole = block->columns - block->columns % WIDTH;
    const float *panels = (const float *)block->b.data;
    layout given = {copies ? PITCH : block->a.row_step,
                    0,
                    block->c.row_step,
                    block->depth,
                    block->columns,
                    block->accumulate};
    uintptr_t a_bytes = block->a.row_step * sizeof(float);
    td_companions next_strip = {1, {(uintptr_t)block->a.data + ROWS * a_bytes}, a_bytes};
    bool fetches_a = !copies && block->depth >= DEEP && companions->count == 0;
    given.companions = fetches_a ? &next_strip : companions;
    for (int64_t top = 0, rows; top < block->rows; top += rows) {
        rows = td_next_part(block->rows - top, ROWS);
        const float *a = at(block->a, top, 0);
        float *c = at(block->c, top, 0);
        if (copies) {
            copy_strip(copy, rows, a, block->a.column_step, block->depth);
            a = copy[0];
        }
        across[rows](&given, a, panels, c, top * given.companions->row_bytes);
        if (whole < block->columns) {
            multiply_narrow(rows, &given, a, panels + whole * block->depth, c + whole);
        }
    }
}

const td_gemm_panels TD_ISA_NAME(td_gemm_panels) = {WIDTH, stream_b, pack, stream_rows};

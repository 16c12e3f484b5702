/* The two products of gemm_loops.h, over any vector width. gemm_loops.c includes this once for
 * each NUMBER, with NAME to give its functions a suffix, and STRIP_ROWS. */
#ifdef NUMBER

typedef NUMBER NAME(vector)
    __attribute__((vector_size(TD_VECTOR_BYTES), aligned(sizeof(NUMBER)), may_alias));
typedef NUMBER NAME(short_vector) __attribute__((vector_size(16)));

#define VECTOR NAME(vector)
#define LANES ((int64_t)(TD_VECTOR_BYTES / sizeof(NUMBER)))
#define AT(matrix, row, column)                                                                    \
    ((NUMBER *)(matrix).data + (row) * (matrix).row_step + (column) * (matrix).column_step)

/* Passes the number of rows as a constant, so that the strip's sums can live in registers. */
#define ROWS_CASE(count, function, ...)                                                            \
    case count:                                                                                    \
        if ((count) <= STRIP_ROWS) {                                                               \
            function(count, __VA_ARGS__);                                                          \
        }                                                                                          \
        break;
#define WITH_CONSTANT_ROWS(rows, ...)                                                              \
    switch (rows) {                                                                                \
        ROWS_CASE(1, __VA_ARGS__)                                                                  \
        ROWS_CASE(2, __VA_ARGS__)                                                                  \
        ROWS_CASE(3, __VA_ARGS__)                                                                  \
        ROWS_CASE(4, __VA_ARGS__)                                                                  \
        ROWS_CASE(5, __VA_ARGS__)                                                                  \
        ROWS_CASE(6, __VA_ARGS__)                                                                  \
    }

/* The strip's columns are a multiple of two vectors. */
INLINE void NAME(outer_rows)(int rows, td_gemm_block strip, lookahead next) {
    for (int64_t column = 0; column < strip.columns; column += 2 * LANES) {
        prefetch_rows(next, column * sizeof(NUMBER), strip.columns * sizeof(NUMBER));
        VECTOR sums[TD_GEMM_STRIP_ROWS][2];
        UNROLLED for (int row = 0; row < rows; row++) {
            sums[row][0] = sums[row][1] = (VECTOR){0};
        }
        for (int64_t step = 0; step < strip.depth; step++) {
            const VECTOR *b =
                (const VECTOR *)((NUMBER *)strip.b.data + step * strip.b.row_step + column);
            VECTOR left = b[0], right = b[1];
            UNROLLED for (int row = 0; row < rows; row++) {
                NUMBER a = *AT(strip.a, row, step);
                sums[row][0] += a * left;
                sums[row][1] += a * right;
            }
        }
        NUMBER *c = (NUMBER *)strip.c.data + column;
        if (strip.accumulate) {
            UNROLLED for (int row = 0; row < rows; row++) {
                sums[row][0] += ((VECTOR *)(c + row * strip.c.row_step))[0];
                sums[row][1] += ((VECTOR *)(c + row * strip.c.row_step))[1];
            }
        }
        UNROLLED for (int row = 0; row < rows; row++) {
            ((VECTOR *)(c + row * strip.c.row_step))[0] = sums[row][0];
            ((VECTOR *)(c + row * strip.c.row_step))[1] = sums[row][1];
        }
    }
}

__attribute__((noinline)) static void NAME(outer_strip)(const td_gemm_block *strip,
                                                        const lookahead *next) {
    WITH_CONSTANT_ROWS(strip->rows, NAME(outer_rows), *strip, *next)
}

/* The columns that fill whole vectors. A pass takes only a few rows of `b`, from end to end, so
 * that `b` is read in the order it lies in and stays in the first cache for all the strips. */
static void NAME(outer_body)(const td_gemm_block *block, int64_t columns) {
    bool streams_b = block->rows < block->depth;
    int64_t max_depth = streams_b ? STREAM_DEPTH : MAX_OUTER_DEPTH;
    int64_t share = td_parts_of(max_depth, td_parts_of(block->rows, STRIP_ROWS));
    td_gemm_block strip = *block;
    strip.columns = columns;
    for (int64_t step = 0; step < block->depth; step += strip.depth, strip.accumulate = true) {
        strip.depth = td_next_part(block->depth - step, max_depth);
        strip.b.data = (char *)AT(block->b, step, 0);
        /* Each strip fetches its share of the next pass's `b`, or else the next strip's `c`. */
        lookahead next = {.row_bytes = (streams_b ? strip.b : strip.c).row_step * sizeof(NUMBER)};
        next.address = (uintptr_t)strip.b.data + strip.depth * next.row_bytes;
        for (int64_t row = 0; row < block->rows; row += strip.rows) {
            strip.rows = td_next_part(block->rows - row, STRIP_ROWS);
            strip.a.data = (char *)AT(block->a, row, step);
            strip.c.data = (char *)AT(block->c, row, 0);
            if (streams_b) {
                next.address += next.rows * next.row_bytes;
                next.rows = share;
            } else {
                next.address = (uintptr_t)strip.c.data + strip.rows * next.row_bytes;
                next.rows = STRIP_ROWS;
            }
            NAME(outer_strip)(&strip, &next);
        }
    }
}

/* The columns from `first` on, which are fewer than two vectors, by way of padded copies. */
static void NAME(outer_edge)(const td_gemm_block *block, int64_t first) {
    int64_t columns = block->columns - first;
    NUMBER b[MAX_OUTER_DEPTH][2 * LANES], sums[STRIP_ROWS][2 * LANES];
    memset(b, 0, td_least(block->depth, MAX_OUTER_DEPTH) * sizeof *b);
    td_gemm_block strip = {
        block->a, {(char *)b, 2 * LANES, 1}, {(char *)sums, 2 * LANES, 1}, .columns = 2 * LANES};
    for (int64_t step = 0; step < block->depth; step += strip.depth) {
        strip.depth = td_least(block->depth - step, MAX_OUTER_DEPTH);
        for (int64_t i = 0; i < strip.depth; i++) {
            memcpy(b[i], AT(block->b, step + i, first), columns * sizeof(NUMBER));
        }
        bool accumulate = block->accumulate || step > 0;
        for (int64_t row = 0; row < block->rows; row += strip.rows) {
            strip.rows = td_next_part(block->rows - row, STRIP_ROWS);
            strip.a.data = (char *)AT(block->a, row, step);
            NAME(outer_strip)(&strip, &(lookahead){0});
            for (int64_t i = 0; i < strip.rows; i++) {
                NUMBER *c = AT(block->c, row + i, first);
                for (int64_t column = 0; column < columns; column++) {
                    c[column] = accumulate ? c[column] + sums[i][column] : sums[i][column];
                }
            }
        }
    }
}

static void NAME(outer)(const td_gemm_block *block) {
    int64_t whole = block->columns - block->columns % (2 * LANES);
    if (whole > 0) {
        NAME(outer_body)(block, whole);
    }
    if (whole < block->columns) {
        NAME(outer_edge)(block, whole);
    }
}

INLINE NUMBER NAME(total)(const VECTOR *vector) {
    union {
        VECTOR whole;
        NAME(short_vector) parts[TD_VECTOR_BYTES / 16];
    } split = {*vector};
    NAME(short_vector) sum = split.parts[0];
    UNROLLED for (int part = 1; part < TD_VECTOR_BYTES / 16; part++) {
        sum += split.parts[part];
    }
    enum { HALF = 8 / sizeof(NUMBER) };
    NUMBER low = sum[0] + sum[HALF];
    return HALF == 1 ? low : low + (sum[HALF - 1] + sum[2 * HALF - 1]);
}

INLINE void NAME(inner_step)(int rows, VECTOR sums[][2], const NUMBER *const *a, const NUMBER *b,
                             const NUMBER *b_next, int64_t step) {
    VECTOR left = *(const VECTOR *)(b + step), right = *(const VECTOR *)(b_next + step);
    UNROLLED for (int row = 0; row < rows; row++) {
        VECTOR factor = *(const VECTOR *)(a[row] + step);
        KEEP_IN_REGISTER(factor);
        sums[row][0] += factor * left;
        sums[row][1] += factor * right;
    }
}

/* The strip's depth is a multiple of a vector. */
INLINE void NAME(inner_rows)(int rows, td_gemm_block strip, uintptr_t distance) {
    for (int64_t column = 0; column < strip.columns; column += 2) {
        bool is_pair = column + 1 < strip.columns;
        const NUMBER *b = AT(strip.b, strip.depth, column);
        const NUMBER *b_next = AT(strip.b, strip.depth, column + is_pair);
        uintptr_t ahead = (uintptr_t)b + distance;
        VECTOR sums[TD_GEMM_STRIP_ROWS][2];
        UNROLLED for (int row = 0; row < rows; row++) {
            sums[row][0] = sums[row][1] = (VECTOR){0};
        }
        const NUMBER *a[TD_GEMM_STRIP_ROWS];
        UNROLLED for (int row = 0; row < rows; row++) {
            a[row] = AT(strip.a, row, strip.depth);
        }
        /* Counting up to zero, with one index for every operand, takes the fewest instructions. */
        int64_t step = -strip.depth;
        for (; step <= -4 * LANES; step += 4 * LANES) {
            TD_OPAQUE(step);
            UNROLLED for (int64_t i = 0; i < 4 * LANES; i += LANES) {
                if (i * sizeof(NUMBER) % TD_CACHE_LINE == 0) {
                    prefetch(ahead + (step + i) * sizeof(NUMBER));
                }
                NAME(inner_step)(rows, sums, a, b, b_next, step + i);
            }
        }
        for (; step < 0; step += LANES) {
            TD_OPAQUE(step);
            NAME(inner_step)(rows, sums, a, b, b_next, step);
        }
        UNROLLED for (int row = 0; row < rows; row++) {
            NUMBER *c = (NUMBER *)strip.c.data + row * strip.c.row_step + column;
            c[0] = (strip.accumulate ? c[0] : 0) + NAME(total)(&sums[row][0]);
            if (is_pair) {
                c[1] = (strip.accumulate ? c[1] : 0) + NAME(total)(&sums[row][1]);
            }
        }
    }
}

/* `distance` leads, in bytes, from each pair of columns to one to prefetch. */
__attribute__((noinline)) static void NAME(inner_strip)(const td_gemm_block *strip,
                                                        uintptr_t distance) {
    WITH_CONSTANT_ROWS(strip->rows, NAME(inner_rows), *strip, distance)
}

/* The steps that fill whole vectors. Strips take turns to prefetch the even and the odd columns of
 * the next group, which keeps the traffic to memory steady. */
static void NAME(inner_body)(const td_gemm_block *block, int64_t depth) {
    uintptr_t column_bytes = block->b.column_step * sizeof(NUMBER);
    td_gemm_block strip = *block;
    for (int64_t step = 0; step < depth; step += strip.depth, strip.accumulate = true) {
        strip.depth = td_next_part((depth - step) / LANES, INNER_BYTES / TD_VECTOR_BYTES) * LANES;
        for (int64_t column = 0; column < block->columns; column += INNER_COLUMNS) {
            strip.columns = td_least(block->columns - column, INNER_COLUMNS);
            strip.b.data = (char *)AT(block->b, step, column);
            for (int64_t row = 0, turn = 0; row < block->rows; row += strip.rows, turn++) {
                strip.rows = td_next_part(block->rows - row, STRIP_ROWS);
                strip.a.data = (char *)AT(block->a, row, step);
                strip.c.data = (char *)AT(block->c, row, column);
                NAME(inner_strip)(&strip, (INNER_COLUMNS + turn % 2) * column_bytes);
            }
        }
    }
}

static void NAME(inner)(const td_gemm_block *block) {
    int64_t whole = block->depth - block->depth % LANES;
    NAME(inner_body)(block, whole);
    if (whole == block->depth) {
        return;
    }
    for (int64_t column = 0; column < block->columns; column++) {
        for (int64_t row = 0; row < block->rows; row++) {
            NUMBER *c = AT(block->c, row, column), sum = block->accumulate || whole > 0 ? *c : 0;
            for (int64_t step = whole; step < block->depth; step++) {
                sum += *AT(block->a, row, step) * *AT(block->b, step, column);
            }
            *c = sum;
        }
    }
}

#undef WITH_CONSTANT_ROWS
#undef ROWS_CASE
#undef AT
#undef LANES
#undef VECTOR
#undef STRIP_ROWS
#undef NAME
#undef NUMBER
#endif

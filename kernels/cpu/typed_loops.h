/* A template for arithmetic_loops.c: the loops of one type, and their table. */

TD_REAL_FORMULAS(DEFINE_BLOCK)
FOLDS(DEFINE_FOLD)

#if T_IS_FLOAT
TD_MAINLY_FLOAT_FORMULAS(DEFINE_BLOCK)
TD_FLOAT_FORMULAS(DEFINE_BLOCK)
PORTABLE_FLOAT_FORMULAS(DECLARE_PORTABLE)
#else
PORTABLE_INTEGER_FORMULAS(DECLARE_PORTABLE)
#endif

/* Passes over NaN. A compiler may not reorder a floating maximum, so the lanes are spelt out. */
static T TYPED(greatest)(const T *row, int32_t length) {
    enum { LANES = 32 };
    T best = T_LOWEST;
    int32_t done = 0;
    if (T_IS_FLOAT && length >= 2 * LANES) {
        T lanes[LANES];
        for (int lane = 0; lane < LANES; lane++) {
            lanes[lane] = T_LOWEST;
        }
        for (; done + LANES <= length; done += LANES) {
            for (int lane = 0; lane < LANES; lane++) {
                lanes[lane] = row[done + lane] > lanes[lane] ? row[done + lane] : lanes[lane];
            }
        }
        for (int lane = 0; lane < LANES; lane++) {
            best = lanes[lane] > best ? lanes[lane] : best;
        }
    }
    for (; done < length; done++) {
        best = row[done] > best ? row[done] : best;
    }
    return best;
}

static void TYPED(locate_in_rows)(void *bests, int32_t *positions, const void *rows,
                                  int64_t row_count, int32_t length) {
    const T *row = rows;
    for (int64_t index = 0; index < row_count; index++, row += length) {
        T best = TYPED(greatest)(row, length);
        int32_t first = length;
        for (int32_t i = 0; i < length; i++) {
            int32_t candidate = row[i] == best ? i : length;
            first = candidate < first ? candidate : first;
        }
        ((T *)bests)[index] = best;
        positions[index] = best == T_LOWEST ? 0 : first;
    }
}

static void TYPED(locate_in_columns)(void *bests, int32_t *positions, const void *row,
                                     int64_t width, int32_t position) {
    T *best = bests;
    const T *x = row;
    TD_INDEPENDENT
    for (int64_t i = 0; i < width; i++) {
        T candidate = x[i], held = best[i];
        int32_t held_position = positions[i];
        positions[i] = candidate > held ? position : held_position;
        best[i] = candidate > held ? candidate : held;
    }
}

static const td_typed_loops TYPED(loops) = {
#if T_IS_FLOAT
    .formulas = {TD_REAL_FORMULAS(BLOCK_ENTRY) TD_MAINLY_FLOAT_FORMULAS(BLOCK_ENTRY)
                     TD_FLOAT_FORMULAS(BLOCK_ENTRY) PORTABLE_FLOAT_FORMULAS(PORTABLE_ENTRY)},
#else
    .formulas = {TD_REAL_FORMULAS(BLOCK_ENTRY) PORTABLE_INTEGER_FORMULAS(PORTABLE_ENTRY)},
#endif
    .folds = {FOLDS(FOLD_ENTRY)},
    .locate_in_rows = TYPED(locate_in_rows),
    .locate_in_columns = TYPED(locate_in_columns),
};

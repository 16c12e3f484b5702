/* The loops of window_loops.h. window_loops.c includes this once for each NUMBER, with NAME to give
 * its functions a suffix. */
#ifdef NUMBER

#define AT(matrix, row, column)                                                                    \
    ((NUMBER *)(matrix).data + (row) * (matrix).row_step + (column) * (matrix).column_step)

TD_INLINE void NAME(move_lanes)(int lanes, NUMBER *restrict to, const NUMBER *restrict from,
                                bool adds) {
    if (adds) {
        EACH_LANE {
            to[lane] += from[lane];
        }
    } else {
        memcpy(to, from, lanes * sizeof *to);
    }
}

TD_INLINE void NAME(move_columns)(int lanes, int64_t first, NUMBER *to, int64_t to_step,
                                  const NUMBER *from, int64_t from_step, int64_t rows, bool adds) {
    for (int64_t row = 0; row < rows; row++) {
        NAME(move_lanes)(lanes, to + row * to_step + first, from + row * from_step + first, adds);
    }
}

TD_INLINE void NAME(move)(NUMBER *to, int64_t to_step, const NUMBER *from, int64_t from_step,
                          int64_t rows, int64_t columns, bool adds) {
    if (columns == 1 && to_step == 1 && from_step == 1) {
        BY_VECTORS(rows, NAME(move_columns), to, 0, from, 0, 1, adds);
    } else {
        BY_VECTORS(columns, NAME(move_columns), to, to_step, from, from_step, rows, adds);
    }
}

static void NAME(copy)(void *to, int64_t to_step, const void *from, int64_t from_step, int64_t rows,
                       int64_t columns) {
    NAME(move)(to, to_step, from, from_step, rows, columns, false);
}

static void NAME(add)(void *to, int64_t to_step, const void *from, int64_t from_step, int64_t rows,
                      int64_t columns) {
    NAME(move)(to, to_step, from, from_step, rows, columns, true);
}

TD_INLINE void NAME(add_lane_products)(int lanes, NUMBER *restrict to, const NUMBER *restrict a,
                                       const NUMBER *restrict b) {
    EACH_LANE {
        to[lane] += a[lane] * b[lane];
    }
}

TD_INLINE void NAME(add_column_products)(int lanes, int64_t first, td_matrix to, td_matrix a,
                                         td_matrix b, int64_t rows) {
    if (to.row_step != 0) {
        for (int64_t row = 0; row < rows; row++) {
            NAME(add_lane_products)
            (lanes, AT(to, row, first), AT(a, row, first), AT(b, row, first));
        }
        return;
    }
    NUMBER sums[LANES] = {0};
    for (int64_t row = 0; row < rows; row++) {
        NAME(add_lane_products)(lanes, sums, AT(a, row, first), AT(b, row, first));
    }
    NAME(move_lanes)(lanes, AT(to, 0, first), sums, true);
}

static void NAME(add_products)(const td_matrix *to, const td_matrix *a, const td_matrix *b,
                               int64_t rows, int64_t columns) {
    if (to->column_step == 1 && a->column_step == 1 && b->column_step == 1) {
        BY_VECTORS(columns, NAME(add_column_products), *to, *a, *b, rows);
        return;
    }
    for (int64_t row = 0; row < rows; row++) {
        for (int64_t column = 0; column < columns; column++) {
            *AT(*to, row, column) += *AT(*a, row, column) * *AT(*b, row, column);
        }
    }
}

/* MEAN, MAXIMUM or LOCATE. */
TD_INLINE void NAME(reduce_window)(int lanes, int64_t first, td_pooling_kind kind,
                                   const td_pooling *pooling, const pooled_pixel *pixel) {
    const td_windows *windows = &pooling->windows;
    int64_t channels = windows->channels, width = windows->columns.input;
    const NUMBER *image =
        (const NUMBER *)pooling->source + pixel->image * windows->rows.input * width * channels;
    NUMBER totals[LANES];
    int32_t choices[LANES];
    EACH_LANE {
        totals[lane] = kind == TD_POOLING_MEAN ? 0 : -INFINITY;
        choices[lane] = (int32_t)(pixel->rows.begin * width + pixel->columns.begin);
    }
    for (int64_t row = pixel->rows.begin; row < pixel->rows.end; row++) {
        for (int64_t column = pixel->columns.begin; column < pixel->columns.end; column++) {
            int64_t place = row * width + column;
            const NUMBER *taps = image + place * channels + first;
            EACH_LANE {
                NUMBER tap = taps[lane], total = totals[lane];
                bool wins = !(tap <= total) & !isnan(total);
                totals[lane] = kind == TD_POOLING_MEAN ? total + tap : wins ? tap : total;
                choices[lane] = wins ? (int32_t)place : choices[lane];
            }
        }
    }
    if (kind == TD_POOLING_MEAN) {
        NUMBER count = (NUMBER)taps_of(pixel);
        EACH_LANE {
            totals[lane] /= count;
        }
    }
    int64_t offset = pixel->index * channels + first;
    if (kind == TD_POOLING_LOCATE) {
        memcpy(pooling->choices + offset, choices, lanes * sizeof *choices);
    } else {
        memcpy((NUMBER *)pooling->result + offset, totals, lanes * sizeof *totals);
    }
}

/* SHARE or RETURN. */
TD_INLINE void NAME(collect_windows)(int lanes, int64_t first, td_pooling_kind kind,
                                     const td_pooling *pooling, const pooled_pixel *pixel) {
    const td_windows *windows = &pooling->windows;
    int32_t place = (int32_t)(pixel->row * windows->columns.input + pixel->column);
    NUMBER totals[LANES];
    EACH_LANE {
        totals[lane] = 0;
    }
    for (int64_t row = pixel->rows.begin; row < pixel->rows.end; row++) {
        int64_t start = (pixel->image * windows->rows.output + row) * windows->columns.output;
        for (int64_t column = pixel->columns.begin; column < pixel->columns.end; column++) {
            int64_t offset = (start + column) * windows->channels + first;
            const NUMBER *terms = (const NUMBER *)pooling->source + offset;
            if (kind == TD_POOLING_SHARE) {
                NUMBER share = 1 / (NUMBER)(td_window_length(&windows->rows, row) *
                                            td_window_length(&windows->columns, column));
                EACH_LANE {
                    totals[lane] += terms[lane] * share;
                }
            } else {
                EACH_LANE {
                    NUMBER term = terms[lane];
                    totals[lane] += pooling->choices[offset + lane] == place ? term : 0;
                }
            }
        }
    }
    memcpy((NUMBER *)pooling->result + pixel->index * windows->channels + first, totals,
           lanes * sizeof *totals);
}

/* The same, from one window to pixels that no other covers. */
TD_INLINE void NAME(spread_window)(int lanes, int64_t first, td_pooling_kind kind,
                                   const td_pooling *pooling, const pooled_pixel *pixel) {
    const td_windows *windows = &pooling->windows;
    int64_t channels = windows->channels, width = windows->columns.input;
    int64_t offset = pixel->index * channels + first;
    NUMBER *image =
        (NUMBER *)pooling->result + pixel->image * windows->rows.input * width * channels;
    NUMBER share = 1 / (NUMBER)taps_of(pixel);
    for (int64_t row = pixel->rows.begin; row < pixel->rows.end; row++) {
        for (int64_t column = pixel->columns.begin; column < pixel->columns.end; column++) {
            int64_t place = row * width + column;
            NUMBER terms[LANES];
            EACH_LANE {
                NUMBER term = ((const NUMBER *)pooling->source)[offset + lane];
                terms[lane] = kind == TD_POOLING_SHARE                            ? term * share
                              : pooling->choices[offset + lane] == (int32_t)place ? term
                                                                                  : 0;
            }
            memcpy(image + place * channels + first, terms, lanes * sizeof *terms);
        }
    }
}

TD_INLINE void NAME(pick)(const td_pooling *pooling, const pooled_pixel *pixel) {
    const td_windows *windows = &pooling->windows;
    int64_t channels = windows->channels, offset = pixel->index * channels;
    int64_t start = pixel->image * windows->rows.input * windows->columns.input;
    const NUMBER *source = pooling->source;
    for (int64_t channel = 0; channel < channels; channel++) {
        ((NUMBER *)pooling->result)[offset + channel] =
            source[(start + pooling->choices[offset + channel]) * channels + channel];
    }
}

TD_INLINE void NAME(pool_as)(td_pooling_kind kind, bool spreads, td_pooling pooling, int64_t begin,
                             int64_t end) {
    const td_window_axis *rows = &pooling.windows.rows, *columns = &pooling.windows.columns;
    bool is_backward = kind >= TD_POOLING_SHARE && !spreads;
    int64_t height = is_backward ? rows->input : rows->output;
    int64_t width = is_backward ? columns->input : columns->output;
    pooled_pixel pixel = {begin, begin / width / height, begin / width % height, begin % width};
    while (pixel.index < end) {
        pixel.rows =
            is_backward ? td_windows_over(rows, pixel.row) : td_window_extent(rows, pixel.row);
        for (; pixel.column < width && pixel.index < end; pixel.column++, pixel.index++) {
            pixel.columns = is_backward ? td_windows_over(columns, pixel.column)
                                        : td_window_extent(columns, pixel.column);
            if (is_backward) {
                BY_VECTORS(pooling.windows.channels, NAME(collect_windows), kind, &pooling, &pixel);
            } else if (spreads) {
                BY_VECTORS(pooling.windows.channels, NAME(spread_window), kind, &pooling, &pixel);
            } else if (kind == TD_POOLING_PICK) {
                NAME(pick)(&pooling, &pixel);
            } else {
                BY_VECTORS(pooling.windows.channels, NAME(reduce_window), kind, &pooling, &pixel);
            }
        }
        pixel.column = 0;
        if (++pixel.row == height) {
            pixel.row = 0;
            pixel.image++;
        }
    }
}

static void NAME(pool)(void *context, int64_t begin, int64_t end) {
    const td_pooling *pooling = context;
#define KIND(kind)                                                                                 \
    case kind:                                                                                     \
        NAME(pool_as)(kind, false, *pooling, begin, end);                                          \
        break;
    switch (pooling->kind) {
        KIND(TD_POOLING_MEAN)
        KIND(TD_POOLING_MAXIMUM)
        KIND(TD_POOLING_LOCATE)
        KIND(TD_POOLING_PICK)
        KIND(TD_POOLING_SHARE)
        KIND(TD_POOLING_RETURN)
    }
}

static void NAME(spread)(void *context, int64_t begin, int64_t end) {
    const td_pooling *pooling = context;
    if (pooling->kind == TD_POOLING_SHARE) {
        NAME(pool_as)(TD_POOLING_SHARE, true, *pooling, begin, end);
    } else {
        NAME(pool_as)(TD_POOLING_RETURN, true, *pooling, begin, end);
    }
}

#undef KIND
#undef AT
#undef NAME
#undef NUMBER
#endif

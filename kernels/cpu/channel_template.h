/* The loops of channels.h. channel_loops.c includes this once for each NUMBER, with NAME to give
 * its functions a suffix. */
#ifdef NUMBER

#define NUMBERS(array) ((const NUMBER *)(array))

TD_INLINE void NAME(sum_block)(int lanes, int64_t first, const td_channel_blocks *blocks,
                               int64_t block, bool has_y) {
    const td_channels *matrix = &blocks->matrix;
    NUMBER sums[LANES], products[LANES];
    EACH_LANE {
        sums[lane] = products[lane] = 0;
    }
    int64_t top = block * TD_CHANNEL_BLOCK;
    for (int64_t row = top; row < top + TD_CHANNEL_BLOCK && row < matrix->rows; row++) {
        int64_t start = row * matrix->channels + first;
        EACH_LANE {
            NUMBER x = NUMBERS(matrix->x)[start + lane] - NUMBERS(matrix->centres)[first + lane];
            NUMBER y = has_y ? NUMBERS(matrix->y)[start + lane] : x;
            sums[lane] += y;
            products[lane] += y * x;
        }
    }
    int64_t start = block * matrix->channels + first;
    memcpy((NUMBER *)blocks->sums + start, sums, lanes * sizeof *sums);
    memcpy((NUMBER *)blocks->products + start, products, lanes * sizeof *products);
}

static void NAME(sum)(void *context, int64_t begin, int64_t end) {
    td_channel_blocks blocks = *(const td_channel_blocks *)context;
    for (int64_t block = begin; block < end; block++) {
        if (blocks.matrix.y) {
            BY_VECTORS(blocks.matrix.channels, NAME(sum_block), &blocks, block, true);
        } else {
            BY_VECTORS(blocks.matrix.channels, NAME(sum_block), &blocks, block, false);
        }
    }
}

TD_INLINE void NAME(mix_lanes)(int lanes, int64_t first, const td_channel_mix *mix, int64_t row,
                               bool has_y) {
    const td_channels *matrix = &mix->matrix;
    int64_t start = row * matrix->channels + first;
    NUMBER results[LANES];
    EACH_LANE {
        NUMBER x = NUMBERS(matrix->x)[start + lane] - NUMBERS(matrix->centres)[first + lane];
        results[lane] =
            x * NUMBERS(mix->x_factors)[first + lane] + NUMBERS(mix->offsets)[first + lane];
        if (has_y) {
            results[lane] +=
                NUMBERS(matrix->y)[start + lane] * NUMBERS(mix->y_factors)[first + lane];
        }
    }
    memcpy((NUMBER *)mix->result + start, results, lanes * sizeof *results);
}

static void NAME(mix)(void *context, int64_t begin, int64_t end) {
    td_channel_mix mix = *(const td_channel_mix *)context;
    for (int64_t row = begin; row < end; row++) {
        if (mix.matrix.y) {
            BY_VECTORS(mix.matrix.channels, NAME(mix_lanes), &mix, row, true);
        } else {
            BY_VECTORS(mix.matrix.channels, NAME(mix_lanes), &mix, row, false);
        }
    }
}

#undef NUMBERS
#undef NAME
#undef NUMBER
#endif

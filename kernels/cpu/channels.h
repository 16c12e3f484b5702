/* The passes of batch normalisation over a matrix that has a column for each channel. Composed of
 * maps and folds, each would go through memory two or three times. Call it from a kernel. */
#pragma once

#include "kernels/cpu/isa.h"
#include "kernels/kernel.h"

/* Every array is float32, or else float64. */
typedef struct td_channels {
    td_dtype dtype;
    int64_t rows, channels;
    const void *x, *y; /* rows x channels; `y` may be NULL */
    const void *centres;
} td_channels;

/* For each channel, the sums of y and of y (x - centre). With no y, x - centre takes its place. */
TD_CHECKED td_status td_channels_sum(td_kernel *kernel, const td_channels *matrix, void *sums,
                                     void *products);

/* result = (x - centre) x_factor + offset, plus y y_factor if there is a y. */
typedef struct td_channel_mix {
    td_channels matrix;
    const void *x_factors, *y_factors, *offsets;
    void *result;
} td_channel_mix;

TD_CHECKED td_status td_channels_mix(const td_kernel *kernel, const td_channel_mix *mix);

/* ---- The loops, for each instruction set ---- */

/* So many rows are summed in order. The sums of such blocks are added as a tree. */
enum { TD_CHANNEL_BLOCK = 64 };

typedef struct td_channel_blocks {
    td_channels matrix;
    void *sums, *products; /* a row for each block */
} td_channel_blocks;

typedef struct td_channel_loops {
    td_range_function *sum[2]; /* of blocks, given td_channel_blocks: in float32 and float64 */
    td_range_function *mix[2]; /* of rows, given td_channel_mix */
} td_channel_loops;

TD_ISA_DECLARE(const td_channel_loops, td_channel_loops);

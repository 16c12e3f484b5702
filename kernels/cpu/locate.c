/* Finds where maxima are. If the axis has several segments, their winners meet in another pass.
 * Minima are the maxima of the mirrored elements. */
#include "kernels/cpu/convert.h"
#include "kernels/cpu/fold.h"
#include "kernels/cpu/tiling.h"

#include <string.h>

typedef struct search_pass {
    td_tiling tiling;
    td_array source;
    td_block_loop *mirror;  /* for the source, or NULL */
    const int64_t *origins; /* where each element of the source came from; NULL in the first pass */
    char *winners;          /* NULL in the last pass */
    td_array positions;
} search_pass;

static const void *read_run(const search_pass *pass, int64_t offset, int64_t count, void *space) {
    const void *run = td_array_read(&pass->source, offset, count, space);
    if (!pass->mirror) {
        return run;
    }
    pass->mirror(&space, &run, count);
    return space;
}

/* For each result of a tile, finds the winner and its row within the tile. */
static void search(const search_pass *pass, td_tile tile, char *winners, int32_t *rows) {
    _Alignas(64) char space[TD_TILE_ELEMENTS * sizeof(double)];
    const td_typed_loops *loops = td_loops_for(pass->source.computed);
    int64_t inner = pass->tiling.inner;
    if (inner == 1) {
        const char *run = read_run(pass, tile.source, tile.batch * tile.depth, space);
        loops->locate_in_rows(winners, rows, run, tile.batch, (int32_t)tile.depth);
        return;
    }
    /* Folding empty rows gives the lowest value. */
    loops->folds[TD_FORMULA_maximum](winners, winners, tile.batch * tile.width, 0);
    memset(rows, 0, tile.batch * tile.width * sizeof *rows);
    size_t row_size = tile.width * td_dtype_size(pass->source.computed);
    for (int64_t i = 0; i < tile.batch; i++) {
        for (int32_t row = 0; row < tile.depth; row++) {
            int64_t offset = tile.source + (i * tile.depth + row) * inner;
            loops->locate_in_columns(winners + i * row_size, rows + i * tile.width,
                                     read_run(pass, offset, tile.width, space), tile.width, row);
        }
    }
}

static void locate_in_tile(const search_pass *pass, td_tile tile) {
    _Alignas(64) char winners[TD_TILE_ELEMENTS * sizeof(double)];
    _Alignas(64) int32_t rows[TD_TILE_ELEMENTS];
    size_t size = td_dtype_size(pass->source.computed);
    search(pass, tile, pass->winners ? pass->winners + tile.result * size : winners, rows);

    int64_t positions[TD_TILE_ELEMENTS], count = 0;
    for (int64_t i = 0; i < tile.batch; i++) {
        for (int64_t column = 0; column < tile.width; column++, count++) {
            int64_t offset = (i * tile.depth + rows[count]) * pass->tiling.inner + column;
            positions[count] =
                pass->origins ? pass->origins[tile.source + offset] : tile.first_row + rows[count];
        }
    }
    td_dtype dtype = pass->positions.stored;
    td_convert((char *)pass->positions.data + tile.result * td_dtype_size(dtype), dtype, positions,
               TD_INT64, count);
}

static void locate_in_tiles(void *context, int64_t begin, int64_t end) {
    const search_pass *pass = context;
    for (int64_t index = begin; index < end; index++) {
        locate_in_tile(pass, td_tiling_tile(&pass->tiling, index));
    }
}

td_status td_cpu_locate(td_kernel *kernel, td_formula formula, const td_value *value, int axis,
                        td_value *positions) {
    if (td_value_count(positions) == 0) {
        return TD_OK;
    }
    td_array input = td_array_computed(value);
    const td_shape *shape = input.shape;
    search_pass pass = {td_tiling_make(td_shape_span(shape, 0, axis), shape->dims[axis],
                                       td_shape_span(shape, axis + 1, shape->rank)),
                        input};
    if (formula == TD_FORMULA_minimum) {
        pass.mirror = td_loops_for(input.computed)->formulas[TD_FORMULA_mirror];
    }
    td_tiling *tiling = &pass.tiling;
    while (tiling->segments > 1) {
        int64_t count = td_tiling_result_count(tiling);
        pass.positions.stored = TD_INT64;
        TD_TRY(td_kernel_temporary(kernel, count, td_dtype_size(input.computed), &pass.winners));
        TD_TRY(td_kernel_temporary(kernel, count, sizeof(int64_t), &pass.positions.data));
        TD_TRY(td_kernel_for(kernel, tiling->count, tiling->grain, locate_in_tiles, &pass));
        *tiling = td_tiling_make(tiling->outer, tiling->segments, tiling->inner);
        pass.source.data = pass.winners;
        pass.source.stored = input.computed;
        pass.mirror = NULL;
        pass.origins = pass.positions.data;
    }
    pass.winners = NULL;
    pass.positions = td_array_stored(positions);
    return td_kernel_for(kernel, tiling->count, tiling->grain, locate_in_tiles, &pass);
}

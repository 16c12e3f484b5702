/* A reduction needs hardly any loops of its own: combining the two halves of an array is an
 * elementwise op, and doing so again and again is a pairwise sum. */
#include "kernels/cpu/fold.h"

#include "kernels/cpu/convert.h"
#include "kernels/cpu/streaming_loops.h"
#include "kernels/cpu/tiling.h"

#include <string.h>

/* Up to here, one element at a time is quicker than a further halving. */
enum { SHORT_ROW = 16 };

typedef struct fold_loops {
    td_block_loop *block;
    td_fold_loop *fold_short;
    size_t size;                 /* of an element */
    td_part_sum_loop *add_parts; /* three halvings in one, or NULL */
} fold_loops;

static fold_loops fold_loops_for(td_formula formula, td_dtype dtype) {
    const td_typed_loops *typed = td_loops_for(dtype);
    return (fold_loops){
        typed->formulas[formula], typed->folds[formula], td_dtype_size(dtype),
        formula == TD_FORMULA_add ? TD_ISA_PICK(td_streaming_loops)->add_parts[dtype] : NULL};
}

static void combine(const fold_loops *loops, void *result, const void *a, const void *b,
                    int64_t count) {
    loops->block(&result, (const void *[]){a, b}, count);
}

/* Folds the rows of a dense [depth, width] array of up to TD_TILE_ELEMENTS into one. */
static void fold_by_halves(const fold_loops *loops, void *result, const char *rows, int64_t depth,
                           int64_t width) {
    _Alignas(64) char half[TD_TILE_ELEMENTS / 2 * sizeof(double)];
    size_t row_size = width * loops->size;
    int64_t least = width == 1 ? SHORT_ROW : 1;
    while (loops->add_parts && depth % TD_SUM_PARTS == 0 && depth / TD_SUM_PARTS >= least) {
        depth /= TD_SUM_PARTS;
        loops->add_parts(half, rows, depth * width, depth * width);
        rows = half;
    }
    while (depth > least) {
        int64_t kept = depth / 2;
        combine(loops, half, rows, rows + kept * row_size, kept * width);
        if (depth % 2) {
            combine(loops, half, half, rows + (depth - 1) * row_size, width);
        }
        rows = half;
        depth = kept;
    }
    if (width == 1) {
        loops->fold_short(result, rows, 1, depth);
    } else {
        memcpy(result, rows, row_size);
    }
}

static void fold_long_row(const fold_loops *loops, void *result, const char *row, int64_t length) {
    if (length <= TD_TILE_ELEMENTS) {
        fold_by_halves(loops, result, row, length, 1);
        return;
    }
    _Alignas(double) char rest[sizeof(double)];
    fold_long_row(loops, result, row, length / 2);
    fold_long_row(loops, rest, row + length / 2 * loops->size, length - length / 2);
    combine(loops, result, result, rest, 1);
}

static void fold_rows(const fold_loops *loops, char *results, const char *rows, int64_t row_count,
                      int64_t length) {
    if (length <= SHORT_ROW) {
        loops->fold_short(results, rows, row_count, length);
        return;
    }
    for (int64_t row = 0; row < row_count; row++) {
        fold_long_row(loops, results + row * loops->size, rows + row * length * loops->size,
                      length);
    }
}

void td_fold_rows(td_formula formula, td_dtype dtype, void *results, const void *rows,
                  int64_t row_count, int64_t length) {
    fold_loops loops = fold_loops_for(formula, dtype);
    fold_rows(&loops, results, rows, row_count, length);
}

typedef struct fold_pass {
    fold_loops loops;
    td_tiling tiling;
    td_array source;
    char *results;
} fold_pass;

/* A core reads several distant streams faster than one. So in place of a whole tile of a long row,
 * this sums as many terms from TD_SUM_PARTS places, where the next tile's will follow. */
static void sum_spread_tile(const fold_pass *pass, td_tile tile, void *result, void *space) {
    enum { PART = TD_TILE_ELEMENTS / TD_SUM_PARTS };
    int64_t first = tile.source - tile.first_row + tile.first_row / TD_SUM_PARTS;
    pass->loops.add_parts(space, (const char *)pass->source.data + first * pass->loops.size, PART,
                          pass->tiling.length / TD_TILE_ELEMENTS * PART);
    fold_by_halves(&pass->loops, result, space, PART, 1);
}

static void fold_tile(const fold_pass *pass, td_tile tile) {
    _Alignas(64) char space[TD_TILE_ELEMENTS * sizeof(double)];
    const fold_loops *loops = &pass->loops;
    char *results = pass->results + tile.result * loops->size;
    int64_t inner = pass->tiling.inner;
    if (tile.depth == TD_TILE_ELEMENTS && loops->add_parts &&
        pass->source.stored == pass->source.computed) {
        sum_spread_tile(pass, tile, results, space);
        return;
    }
    if (inner > TD_TILE_NARROW) {
        memcpy(results, td_array_read(&pass->source, tile.source, tile.width, space),
               tile.width * loops->size);
        for (int64_t row = 1; row < tile.depth; row++) {
            const char *next =
                td_array_read(&pass->source, tile.source + row * inner, tile.width, space);
            combine(loops, results, results, next, tile.width);
        }
        return;
    }
    const char *rows =
        td_array_read(&pass->source, tile.source, tile.batch * tile.depth * inner, space);
    if (inner == 1) {
        fold_rows(loops, results, rows, tile.batch, tile.depth);
        return;
    }
    size_t row_size = inner * loops->size;
    for (int64_t i = 0; i < tile.batch; i++) {
        fold_by_halves(loops, results + i * row_size, rows + i * tile.depth * row_size, tile.depth,
                       inner);
    }
}

static void fold_tiles(void *context, int64_t begin, int64_t end) {
    const fold_pass *pass = context;
    for (int64_t index = begin; index < end; index++) {
        fold_tile(pass, td_tiling_tile(&pass->tiling, index));
    }
}

/* The results have the computed dtype. */
static td_status fold_axes(td_kernel *kernel, td_formula formula, td_array input, td_axes axes,
                           void *results) {
    fold_pass pass = {fold_loops_for(formula, input.computed), .source = input};
    td_shape shape = *input.shape;
    int64_t result_count = td_axes_count_results(&shape, axes);
    if (td_shape_count(&shape) == 0) {
        pass.loops.fold_short(results, input.data, result_count, 0);
        return TD_OK;
    }
    if (!axes) {
        td_convert(results, input.computed, input.data, input.stored, result_count);
        return TD_OK;
    }
    td_axes_merge(&shape, axes);
    while (pass.results != results) {
        int axis = td_axes_longest(&shape, axes);
        pass.tiling = td_tiling_make(td_shape_span(&shape, 0, axis), shape.dims[axis],
                                     td_shape_span(&shape, axis + 1, shape.rank));
        shape.dims[axis] = pass.tiling.segments;
        int64_t count = td_tiling_result_count(&pass.tiling);
        pass.results = results;
        if (count > result_count) {
            TD_TRY(td_kernel_temporary(kernel, count, pass.loops.size, &pass.results));
        }
        TD_TRY(td_kernel_share(kernel, pass.tiling.count, pass.tiling.grain, fold_tiles, &pass));
        pass.source.data = pass.results;
        pass.source.stored = input.computed;
    }
    return TD_OK;
}

static void fold_squared_tiles(void *context, int64_t begin, int64_t end) {
    const fold_pass *pass = context;
    td_block_loop *square = td_loops_for(pass->source.computed)->formulas[TD_FORMULA_square];
    for (int64_t index = begin; index < end; index++) {
        _Alignas(64) char space[TD_TILE_ELEMENTS * sizeof(double)];
        td_tile tile = td_tiling_tile(&pass->tiling, index);
        const void *elements = td_array_read(&pass->source, tile.source, tile.depth, space);
        square((void *[]){space}, &elements, tile.depth);
        fold_rows(&pass->loops, pass->results + tile.result * pass->loops.size, space, 1,
                  tile.depth);
    }
}

static td_status fold_squares(td_kernel *kernel, td_array input, void *result) {
    fold_pass pass = {fold_loops_for(TD_FORMULA_add, input.computed), .source = input};
    int64_t count = td_shape_count(input.shape);
    if (count > 0) {
        pass.tiling = td_tiling_make(1, count, 1);
    }
    TD_TRY(td_kernel_temporary(kernel, pass.tiling.count, pass.loops.size, &pass.results));
    TD_TRY(td_kernel_for(kernel, pass.tiling.count, pass.tiling.grain, fold_squared_tiles, &pass));
    fold_rows(&pass.loops, result, pass.results, 1, pass.tiling.count);
    return TD_OK;
}

/* The mean of integers fits where their sum may not. */
static td_dtype total_dtype(const td_fold *fold) {
    if (fold->kind == TD_FOLD_MEAN && td_dtype_in(fold->dtype, TD_INTEGERS)) {
        return td_dtype_in(fold->dtype, TD_SIGNED) ? TD_INT64 : TD_UINT64;
    }
    return td_compute_dtype(fold->dtype);
}

td_status td_cpu_fold(td_kernel *kernel, const td_fold *fold) {
    td_dtype computed = total_dtype(fold);
    int64_t count = td_axes_count_results(fold->shape, fold->axes);
    if (count == 0) {
        return TD_OK;
    }
    td_shape flat = {1, {count}};
    td_array input = {fold->input, fold->shape, fold->dtype, computed};
    td_array totals = {fold->results, &flat, computed, computed};
    if (computed != fold->dtype) {
        TD_TRY(td_kernel_temporary(kernel, count, td_dtype_size(computed), &totals.data));
    }
    TD_TRY(fold->kind == TD_FOLD_HALF_SQUARES
               ? fold_squares(kernel, input, totals.data)
               : fold_axes(kernel, fold->formula, input, fold->axes, totals.data));
    if (fold->kind != TD_FOLD_TOTAL) {
        int64_t divisor = fold->kind == TD_FOLD_MEAN ? td_shape_count(fold->shape) / count : 2;
        td_mapping map = {TD_FORMULA_divide, 2,
                          .operands = {totals, td_array_scalar(&divisor, TD_INT64, computed)},
                          .result = {fold->results, &flat, fold->dtype, computed}};
        return td_cpu_map(&map, kernel);
    }
    if (computed != fold->dtype) {
        td_convert(fold->results, fold->dtype, totals.data, computed, count);
    }
    return TD_OK;
}

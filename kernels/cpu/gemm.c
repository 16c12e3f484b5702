/* Chooses a loop for a product, cuts the result into tiles, and shares them among the pool. */
#include "kernels/cpu/gemm.h"

#include "kernels/cpu/gemm_blas.h"
#include "kernels/cpu/gemm_panels.h"

#include <limits.h>
#include <stdalign.h>
#include <string.h>

enum {
    /* With every size above this, packing repays its cost. */
    THIN = 32,
    /* With fewer columns, too much of the work would be in a panel that is not full. */
    MIN_PANEL_COLUMNS = 32,
    /* Up to this many rows, inner products cost less than transposing `b` into panels. */
    MAX_INNER_ROWS = 24,
    /* Up to this many rows, a band of `a` and a tile of `c` stay near while `b` goes by. */
    MAX_FEW_ROWS = 128,
    /* With every size above these, OpenBLAS beats panels. They are tuned for AVX2 alone, so for
     * other instruction sets the limit is cautious. */
    MAX_AVX2_PANEL_SIDE = 512,
    MAX_PANEL_SIDE = 256,
    /* A deep `b` is packed this many rows at a time. */
    PACKED_DEPTH = 256,
    /* An epilogue takes at least this many rows at a time, and more if they are this small. */
    PART_ROWS = TD_GEMM_STRIP_ROWS,
    PART_BYTES = 16 << 10,
    /* Operands are packed again for each tile. At this size that costs a per cent or two. */
    PACKED_TILE_SIDE = 2048,
    /* Tiles for our own loops are wide where they read along rows, since memory serves long runs
     * best. They stop where a pass's rows of `b` and `c` would crowd the second cache. */
    TILE_ROWS = 96,
    OUTER_TILE_BYTES = 5120,
    INNER_TILE_BYTES = 512,
    /* Shallower inner products spend more on adding up each vector than on filling it. */
    MIN_INNER_DEPTH = 32,
    /* In multiply-adds: some microseconds, which repays handing a tile to another thread. */
    MIN_TILE_WORK = 1 << 17,
    /* In multiply-adds between looks at cancellation: some tens of milliseconds at most. */
    MAX_PACKED_WORK = 3 << 29,
    MAX_LOOP_WORK = 1 << 24,
    /* Buffers of this size on the stack hold the copies of a block. */
    STAGE_BYTES = 128 << 10,
    /* Panels wait in the second cache for every strip, and this leaves room for what goes by. */
    PANELS_BYTES = 256 << 10,
};

/* An axis of the result, cut into tiles that differ by at most one unit. */
typedef struct division {
    int64_t size, unit, tiles;
} division;

typedef struct plan {
    const td_product *product;
    const td_epilogue *epilogue; /* may be NULL */
    const td_cancel *cancel;
    atomic_bool stopped;

    /* The first of the batch. It may be the transpose of the product, with `a` and `b` swapped. */
    td_gemm_block whole;
    bool is_swapped;
    size_t element_size;

    const td_gemm_loops *loops;
    td_gemm_function *multiply;
    const td_gemm_panels *packer; /* whose `stream_rows` takes the place of `multiply`, or NULL */
    /* Which matrices `multiply` gets a copy of: it cannot use them in place, or is faster not to.
     */
    bool stages_a, stages_b, stages_c;

    division rows, columns;
    int64_t block_depth;
} plan;

typedef struct tile {
    td_gemm_block block;
    int64_t row, column; /* of its corner */
} tile;

typedef struct stage {
    alignas(64) char a[STAGE_BYTES], b[PANELS_BYTES], c[STAGE_BYTES];
} stage;

static division divide(int64_t size, int64_t unit, int64_t limit) {
    return (division){size, unit, td_parts_of(td_parts_of(size, unit), limit / unit)};
}

static int64_t tile_start(const division *axis, int64_t index) {
    if (axis->tiles == 1) {
        return index * axis->size; /* spares small products the divisions */
    }
    int64_t units = td_parts_of(axis->size, axis->unit);
    int64_t start = units / axis->tiles * index + td_least(index, units % axis->tiles);
    return td_least(start * axis->unit, axis->size);
}

/* No tile is larger than the first. */
static int64_t tile_size(const division *axis) {
    return tile_start(axis, 1);
}

static td_matrix stored_matrix(const void *data, int64_t rows, int64_t columns, bool transposed) {
    return transposed ? (td_matrix){(char *)data, 1, rows} : (td_matrix){(char *)data, columns, 1};
}

static void orient(plan *work) {
    const td_product *product = work->product;
    int64_t rows = product->rows, depth = product->depth, columns = product->columns;
    td_matrix a = stored_matrix(product->a, rows, depth, product->transpose_a);
    td_matrix b = stored_matrix(product->b, depth, columns, product->transpose_b);
    td_matrix c = stored_matrix(product->c, rows, columns, false);
    /* The loops stream `b` or `c`. If it is `a` that is large, they make the transpose. */
    work->is_swapped = product->c && columns <= THIN && columns < rows && columns < depth;
    work->whole = work->is_swapped ? (td_gemm_block){td_matrix_transposed(b),
                                                     td_matrix_transposed(a),
                                                     td_matrix_transposed(c),
                                                     columns,
                                                     depth,
                                                     rows}
                                   : (td_gemm_block){a, b, c, rows, depth, columns};
    work->whole.accumulate = product->accumulate;
}

static bool choose_blas(plan *work) {
    const td_gemm_block *whole = &work->whole;
    if (whole->rows <= THIN || whole->columns <= THIN || whole->depth <= THIN ||
        whole->rows > INT_MAX || whole->columns > INT_MAX || whole->depth > INT_MAX) {
        return false;
    }
    work->multiply = td_gemm_blas(work->product->dtype);
    work->rows = divide(whole->rows, 16, PACKED_TILE_SIDE);
    work->columns = divide(whole->columns, 16, PACKED_TILE_SIDE);
    return work->multiply != NULL;
}

static bool suits_panels(const plan *work) {
    const td_gemm_block *whole = &work->whole;
    int64_t least_side = td_least(whole->depth, td_least(whole->rows, whole->columns));
    bool suits_inner =
        whole->b.row_step == 1 && whole->rows <= MAX_INNER_ROWS && whole->depth >= MIN_INNER_DEPTH;
    return work->product->dtype == TD_FLOAT32 && !work->is_swapped && !suits_inner &&
           whole->columns >= MIN_PANEL_COLUMNS &&
           least_side <= (td_isa_chosen() == TD_ISA_AVX2 ? MAX_AVX2_PANEL_SIDE : MAX_PANEL_SIDE);
}

static bool choose_panels(plan *work) {
    const td_gemm_block *whole = &work->whole;
    bool streams = !work->product->c;
    if (!streams && !suits_panels(work)) {
        return false;
    }
    const td_gemm_panels *panels = TD_ISA_PICK(td_gemm_panels);
    int64_t columns = PACKED_TILE_SIDE;
    if (!streams && whole->rows <= MAX_FEW_ROWS && whole->a.column_step == 1) {
        work->multiply = panels->stream_b;
        columns = td_least(columns, PANELS_BYTES / (int64_t)sizeof(float) / whole->rows);
    } else {
        work->packer = panels;
        int64_t bands = streams ? 1 : td_parts_of(whole->depth, PACKED_DEPTH);
        work->block_depth = td_parts_of(whole->depth, bands);
        columns = td_least(columns, PANELS_BYTES / (int64_t)sizeof(float) / work->block_depth);
    }
    work->rows = divide(whole->rows, TD_GEMM_STRIP_ROWS, PACKED_TILE_SIDE);
    work->columns = divide(whole->columns, panels->width, columns);
    return true;
}

static void choose_loop(plan *work) {
    const td_gemm_block *whole = &work->whole;
    const td_gemm_loops *loops = work->loops;
    bool converts = loops->wide_size != work->element_size;
    bool is_inner =
        whole->b.row_step == 1 && whole->rows <= THIN && whole->depth >= MIN_INNER_DEPTH;
    work->multiply = is_inner ? loops->inner : loops->outer;
    work->stages_a = converts || (is_inner && whole->a.column_step != 1);
    work->stages_b = converts || (!is_inner && whole->b.column_step != 1);
    /* Outer products pass over `c` many times. Side by side in the result, two threads' tiles would
     * keep taking cache lines from each other, since the hardware prefetches past their edges. */
    bool revisits_c = !is_inner && whole->rows <= THIN && whole->depth > 4 * THIN;
    work->stages_c = converts || whole->c.column_step != 1 || revisits_c;

    int64_t rows = TILE_ROWS, bytes = is_inner ? INNER_TILE_BYTES : OUTER_TILE_BYTES;
    if (work->stages_b) {
        bytes = td_least(bytes, STAGE_BYTES / TILE_ROWS);
    } else if (work->stages_c) {
        bytes = td_least(bytes, STAGE_BYTES / td_least(whole->rows, TILE_ROWS));
    }
    if (work->stages_b && !work->stages_c) {
        rows *= 8; /* only `b` is copied, and every row of the tile shares the copy */
    }
    work->rows = divide(whole->rows, TD_GEMM_STRIP_ROWS, rows);
    work->columns = divide(whole->columns, loops->column_unit, bytes / (int64_t)loops->wide_size);
}

static double tile_work(const plan *work) {
    return (double)(tile_size(&work->rows) * tile_size(&work->columns)) * (double)work->whole.depth;
}

/* Cuts further until every thread has as many tiles, or so many that one more hardly matters. */
static void balance(plan *work, int64_t batch, int threads) {
    while (tile_work(work) >= 2 * MIN_TILE_WORK) {
        int64_t tiles = batch * work->rows.tiles * work->columns.tiles;
        int64_t rows = tile_size(&work->rows), columns = tile_size(&work->columns);
        /* Cutting the few rows of a thin product would have each thread read all of `b`. Where
         * rows are streamed, long ones suit memory best. */
        bool cuts_rows = rows > THIN && (work->packer ? 2 * rows > columns : rows > columns);
        division *axis = cuts_rows ? &work->rows : &work->columns;
        if (tiles % threads == 0 || tiles >= 8 * threads || tile_size(axis) <= axis->unit) {
            return;
        }
        axis->tiles++;
    }
}

static int64_t choose_block_depth(const plan *work, int64_t max_work) {
    int64_t rows = tile_size(&work->rows), columns = tile_size(&work->columns);
    int64_t depth = max_work / (rows * columns);
    int64_t stage_count = STAGE_BYTES / (int64_t)work->loops->wide_size;
    if (work->stages_a) {
        depth = td_least(depth, stage_count / rows);
    }
    if (work->stages_b) {
        depth = td_least(depth, stage_count / columns);
    }
    return depth > 16 ? depth - depth % 16 : depth; /* whole vectors */
}

/* Which matrix of an operand goes with matrix `index` of the result. */
static int64_t broadcast_index(const td_shape *operand, const td_shape *result, int64_t index) {
    int64_t found = 0, step = 1;
    for (int back = 1; back <= operand->rank; back++) {
        int64_t size = operand->dims[operand->rank - back];
        int64_t result_size = result->dims[result->rank - back];
        found += size == 1 ? 0 : index % result_size * step;
        index /= result_size;
        step *= size;
    }
    return found;
}

static td_matrix moved(const plan *work, td_matrix matrix, int64_t row, int64_t column) {
    matrix.data += (row * matrix.row_step + column * matrix.column_step) * work->element_size;
    return matrix;
}

static tile find_tile(const plan *work, int64_t index) {
    const td_product *product = work->product;
    int64_t across = index % work->columns.tiles;
    int64_t down = index / work->columns.tiles % work->rows.tiles;
    int64_t matrix = index / work->columns.tiles / work->rows.tiles;
    const td_shape *a_batch = work->is_swapped ? &product->b_batch : &product->a_batch;
    const td_shape *b_batch = work->is_swapped ? &product->a_batch : &product->b_batch;

    td_gemm_block block = work->whole;
    size_t size = work->element_size;
    block.a.data +=
        broadcast_index(a_batch, &product->c_batch, matrix) * block.rows * block.depth * size;
    block.b.data +=
        broadcast_index(b_batch, &product->c_batch, matrix) * block.depth * block.columns * size;

    int64_t row = tile_start(&work->rows, down), column = tile_start(&work->columns, across);
    if (product->c) {
        block.c.data += matrix * block.rows * block.columns * size;
        block.c = moved(work, block.c, row, column);
    }
    block.rows = tile_start(&work->rows, down + 1) - row;
    block.columns = tile_start(&work->columns, across + 1) - column;
    block.a = moved(work, block.a, row, 0);
    block.b = moved(work, block.b, 0, column);
    return (tile){block, row, column};
}

static td_matrix staged(const plan *work, char *copy, td_matrix from, int64_t rows,
                        int64_t columns) {
    work->loops->widen(copy, from, rows, columns);
    return (td_matrix){copy, columns, 1};
}

static void stage_operands(const plan *work, td_gemm_block *block, stage *copies) {
    if (work->stages_a) {
        block->a = staged(work, copies->a, block->a, block->rows, block->depth);
    }
    if (work->packer) {
        work->packer->pack(copies->b, block);
        block->b.data = copies->b;
    } else if (work->stages_b && work->multiply == work->loops->inner) {
        block->b = td_matrix_transposed(
            staged(work, copies->b, td_matrix_transposed(block->b), block->columns, block->depth));
    } else if (work->stages_b) {
        block->b = staged(work, copies->b, block->b, block->depth, block->columns);
    }
}

/* `row` and `column` are where the block lies in `work->whole`. */
static void finish(const plan *work, const td_gemm_block *block, int64_t row, int64_t column) {
    td_matrix c = block->c;
    td_gemm_part part =
        work->is_swapped
            ? (td_gemm_part){c.data, c.column_step, column, row, block->columns, block->rows}
            : (td_gemm_part){c.data, c.row_step, row, column, block->rows, block->columns};
    work->epilogue->finish(work->epilogue->context, &part);
}

static td_companions companions_at(const plan *work, int64_t row, int64_t column) {
    const td_epilogue *epilogue = work->epilogue;
    td_companions found = {(int)td_least(epilogue->operand_count, TD_MAX_COMPANIONS),
                           .row_bytes = work->whole.columns * work->element_size};
    for (int i = 0; i < found.count; i++) {
        found.corners[i] =
            (uintptr_t)epilogue->operands[i] + row * found.row_bytes + column * work->element_size;
    }
    return found;
}

/* The last block of a tile that is too large to stay in the cache, or has nowhere to be stored. */
static void finish_by_parts(const plan *work, const tile *place, const td_gemm_block *block,
                            stage *copies) {
    int64_t least = PART_ROWS * block->columns * (int64_t)sizeof(float);
    int64_t height = PART_ROWS * (least < PART_BYTES ? PART_BYTES / least : 1);
    td_gemm_block part = *block;
    for (int64_t row = 0; row < block->rows; row += part.rows) {
        part.rows = td_next_part(block->rows - row, height);
        part.a = moved(work, block->a, row, 0);
        part.c = work->product->c ? moved(work, block->c, row, 0)
                                  : (td_matrix){copies->c, block->columns, 1};
        td_companions companions = companions_at(work, place->row + row, place->column);
        work->packer->stream_rows(&part, &companions);
        finish(work, &part, place->row + row, place->column);
    }
}

static void multiply_tile(plan *work, const tile *place, stage *copies) {
    const td_gemm_block *whole = &place->block;
    td_gemm_block block = *whole;
    if (work->stages_c) {
        block.c = whole->accumulate ? staged(work, copies->c, whole->c, whole->rows, whole->columns)
                                    : (td_matrix){copies->c, whole->columns, 1};
    }
    for (int64_t step = 0; step < whole->depth; step += block.depth, block.accumulate = true) {
        if (step > 0 && td_cancel_check(work->cancel) != TD_OK) {
            atomic_store(&work->stopped, true);
            return;
        }
        block.depth = td_least(whole->depth - step, work->block_depth);
        block.a = moved(work, whole->a, 0, step);
        block.b = moved(work, whole->b, step, 0);
        stage_operands(work, &block, copies);
        if (work->epilogue && work->packer && step + block.depth == whole->depth) {
            finish_by_parts(work, place, &block, copies);
            return;
        }
        if (work->packer) {
            work->packer->stream_rows(&block, &(td_companions){0});
        } else {
            work->multiply(&block);
        }
    }
    if (work->stages_c) {
        work->loops->narrow(whole->c, copies->c, whole->rows, whole->columns);
    }
    if (work->epilogue) {
        finish(work, whole, place->row, place->column);
    }
}

static void multiply_tiles(void *context, int64_t begin, int64_t end) {
    stage copies;
    for (int64_t index = begin; index < end; index++) {
        tile place = find_tile(context, index);
        multiply_tile(context, &place, &copies);
    }
}

static void clear_bytes(void *data, int64_t begin, int64_t end) {
    memset((char *)data + begin, 0, end - begin);
}

/* With no depth, the product is zero. */
static td_status multiply_nothing(td_pool *pool, const td_cancel *cancel, const td_product *product,
                                  const td_epilogue *epilogue, int64_t bytes) {
    TD_TRY(td_pool_for(pool, cancel, product->accumulate ? 0 : bytes, 1 << 20, clear_bytes,
                       product->c));
    if (epilogue && bytes > 0) {
        td_gemm_part all = {product->c, product->columns, 0, 0, product->rows, product->columns};
        epilogue->finish(epilogue->context, &all);
    }
    return TD_OK;
}

bool td_gemm_can_stream(const td_product *product) {
    return product->dtype == TD_FLOAT32 && !product->accumulate && product->depth > 0 &&
           product->depth <= TD_PANEL_MAX_DEPTH && product->columns >= MIN_PANEL_COLUMNS;
}

td_status td_gemm(td_pool *pool, const td_cancel *cancel, const td_product *product) {
    return td_gemm_then(pool, cancel, product, NULL);
}

td_status td_gemm_then(td_pool *pool, const td_cancel *cancel, const td_product *product,
                       const td_epilogue *epilogue) {
    size_t element_size = td_dtype_size(product->dtype);
    int64_t batch = td_shape_count(&product->c_batch);
    int64_t bytes = batch * product->rows * product->columns * (int64_t)element_size;
    if (bytes == 0 || product->depth == 0) {
        return multiply_nothing(pool, cancel, product, epilogue, bytes);
    }
    plan work = {product, epilogue, cancel, .element_size = element_size,
                 .loops = &TD_ISA_PICK(td_gemm_table)->of[product->dtype]};
    orient(&work);
    bool packs = choose_panels(&work) || choose_blas(&work);
    if (!packs) {
        choose_loop(&work);
    }
    balance(&work, batch, td_pool_threads(pool));
    if (!work.packer) {
        work.block_depth = choose_block_depth(&work, packs ? MAX_PACKED_WORK : MAX_LOOP_WORK);
    }

    /* Setting up a tile takes about as long as this many multiply-adds. */
    enum { TILE_OVERHEAD = 2048 };
    int64_t grain = 1 + (int64_t)(MIN_TILE_WORK / (tile_work(&work) + TILE_OVERHEAD));
    TD_TRY(td_pool_for(pool, cancel, batch * work.rows.tiles * work.columns.tiles, grain,
                       multiply_tiles, &work));
    return atomic_load(&work.stopped) ? td_cancel_check(cancel) : TD_OK;
}

td_status td_cpu_multiply(const td_kernel *kernel, const td_product *product) {
    return td_gemm(kernel->device->pool, kernel->cancel, product);
}

double td_gemm_cost(const td_product *product) {
    double rows = (double)product->rows, columns = (double)product->columns;
    double depth = (double)product->depth, size = (double)td_dtype_size(product->dtype);
    bool is_float = td_dtype_in(product->dtype, TD_FLOATS);
    double per_multiply = size > 4 ? (is_float ? 0.05 : 0.22) : (is_float ? 0.025 : 0.05);
    double per_element = size < 4 ? 0.3 : 0.02 * size;
    double each = 100 + 4 * rows + per_multiply * rows * depth * columns +
                  per_element * (rows * depth + depth * columns + rows * columns);
    return rows * columns > 0 ? each * (double)td_shape_count(&product->c_batch) : 0;
}

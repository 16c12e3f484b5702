/* A convolution is a product of the filter and a matrix that has a patch in each row. That matrix
 * never exists whole: each thread makes a tile of it that fits its cache, uses it, and goes on.
 * A depthwise convolution walks the same tiles, but works on the images in place. */
#include "kernels/primitives/convolution.h"

#include "kernels/cpu/window_loops.h"
#include "kernels/primitives/fold.h"
#include "kernels/primitives/strided.h"

#include <stdalign.h>

enum {
    TILE_PIXELS = 96,
    TILE_BYTES = 1280, /* of each patch */
    /* An odd number of cache lines, so that a walk across a tile spreads over a cache's sets. */
    ROW_PITCH = TILE_BYTES + 64,     /* in bytes */
    COLUMN_PITCH = TILE_PIXELS + 16, /* in elements */
    /* In multiply-adds: some microseconds, which repays handing them to another thread. */
    MIN_WORK = 1 << 18,
    /* A gradient is cut into about this many pieces, however many threads there are, so that its
     * sums are always made in one order. */
    PIECES = 32,
};

typedef struct plan {
    const td_convolution *convolution;
    const td_cancel *cancel;
    const td_window_loops *loops;
    int64_t element_size;
    bool is_depthwise;
    int64_t passes; /* over the groups: one at a time, or all at once if depthwise */
    int64_t patch_size, slice_size;  /* a tile has one slice of each of its patches */
    td_matrix input, filter, output; /* with a row for each pixel, or each element of a patch */
    int64_t piece_size;              /* of a gradient: in rows of the input, or in output pixels */
} plan;

typedef struct tile {
    td_interval pixels, slice;
    int64_t group;
    td_interval rows; /* of the input, numbered through the batch: taps in others are left out */
    td_matrix patches;
} tile;

/* One tap of neighbouring windows in a row. */
typedef struct run {
    int64_t pixel, count;
    int64_t element, channels; /* its part of a patch */
    td_matrix input;           /* with no data, if it lies outside the image */
} run;

typedef void run_function(const plan *work, const tile *at, const run *taps);

static int64_t length(td_interval interval) {
    return interval.end - interval.begin;
}

static td_interval piece_of(int64_t index, int64_t size, int64_t end) {
    return (td_interval){index * size, td_least((index + 1) * size, end)};
}

static int64_t clamp(int64_t number, int64_t low, int64_t high) {
    return number < low ? low : td_least(number, high);
}

TD_INLINE td_matrix moved(const plan *work, td_matrix matrix, int64_t row, int64_t column) {
    matrix.data += (row * matrix.row_step + column * matrix.column_step) * work->element_size;
    return matrix;
}

/* ---- Walking a tile ---- */

/* Visits the runs of those windows in one row of the output that are in `across`. */
TD_INLINE void visit_row(const plan *work, const tile *at, int64_t output_row, td_interval across,
                         run_function *visit) {
    const td_window_axis *rows = &work->convolution->windows.rows;
    const td_window_axis *columns = &work->convolution->windows.columns;
    int64_t depth = work->convolution->depth, start = output_row * columns->output;
    int64_t top = output_row / rows->output * rows->input, window = output_row % rows->output;
    int64_t tap = at->slice.begin / depth, channel = at->slice.begin % depth;
    int64_t down = tap / columns->taps, along = tap % columns->taps;
    for (int64_t element = at->slice.begin; element < at->slice.end; channel = 0) {
        int64_t channels = td_least(depth - channel, at->slice.end - element);
        int64_t row = td_tap_position(rows, window, down), shift = along * columns->dilation;
        bool has_row = row >= 0 && row < rows->input && top + row >= at->rows.begin &&
                       top + row < at->rows.end;
        int64_t begin = clamp(td_windows_before(columns, -shift), across.begin, across.end);
        int64_t end = has_row ? td_windows_before(columns, columns->input - shift) : 0;
        end = clamp(end, begin, across.end);
        if (begin < end) {
            int64_t pixel = (top + row) * columns->input + td_tap_position(columns, begin, along);
            td_matrix input = moved(work, work->input, pixel, at->group * depth + channel);
            input.row_step *= end - begin > 1 ? columns->stride : 0;
            visit(work, at, &(run){start + begin, end - begin, element, channels, input});
        }
        if (across.begin < begin) {
            visit(work, at, &(run){start + across.begin, begin - across.begin, element, channels});
        }
        if (end < across.end) {
            visit(work, at, &(run){start + end, across.end - end, element, channels});
        }
        element += channels;
        if (++along == columns->taps) {
            along = 0;
            down++;
        }
    }
}

TD_INLINE void visit_runs(const plan *work, const tile *at, run_function *visit) {
    int64_t width = work->convolution->windows.columns.output;
    for (int64_t row = at->pixels.begin / width; row * width < at->pixels.end; row++) {
        td_interval across = {clamp(at->pixels.begin - row * width, 0, width),
                              td_least(at->pixels.end - row * width, width)};
        visit_row(work, at, row, across, visit);
    }
}

TD_INLINE void *place_in_tile(const plan *work, const tile *at, const run *taps) {
    return moved(work, at->patches, taps->pixel - at->pixels.begin, taps->element - at->slice.begin)
        .data;
}

TD_INLINE void gather_run(const plan *work, const tile *at, const run *taps) {
    static const double zeros[TILE_BYTES / sizeof(double)];
    work->loops->copy(place_in_tile(work, at, taps), at->patches.row_step,
                      taps->input.data ? taps->input.data : (const char *)zeros,
                      taps->input.row_step, taps->count, taps->channels);
}

TD_INLINE void scatter_run(const plan *work, const tile *at, const run *taps) {
    if (taps->input.data) {
        work->loops->add(taps->input.data, taps->input.row_step, place_in_tile(work, at, taps),
                         at->patches.row_step, taps->count, taps->channels);
    }
}

TD_INLINE void multiply_run(const plan *work, const tile *at, const run *taps) {
    (void)at;
    const td_convolution *convolution = work->convolution;
    td_convolution_part result = convolution->result;
    for (int64_t copy = 0; taps->input.data && copy < convolution->width; copy++) {
        td_matrix filter = moved(work, work->filter, taps->element, copy);
        td_matrix output = moved(work, work->output, taps->pixel, copy);
        td_matrix parts[TD_CONVOLUTION_PARTS] = {
            taps->input,
            {filter.data, 0, convolution->width},
            {output.data, output.row_step, convolution->width},
        };
        work->loops->add_products(&parts[result], &parts[(result + 1) % TD_CONVOLUTION_PARTS],
                                  &parts[(result + 2) % TD_CONVOLUTION_PARTS], taps->count,
                                  convolution->groups);
    }
}

/* ---- The work of a tile ---- */

static bool skip_columns(const plan *work, td_gemm_block *block, int64_t done) {
    block->b = moved(work, block->b, 0, done);
    block->c = moved(work, block->c, 0, done);
    block->columns -= done;
    return block->columns > 0;
}

/* Columns that fill no vector go to shorter vectors, and last to the general loop, which pads. */
static void multiply(const plan *work, td_gemm_block block) {
    td_dtype dtype = work->convolution->dtype;
    const td_gemm_table *general = TD_ISA_PICK(td_gemm_table);
    bool has_more = skip_columns(work, &block, work->loops->multiply(&block));
#ifdef __x86_64__
    if (has_more && td_isa_chosen() == TD_ISA_AVX512) {
        const td_window_table *shorter = &td_window_table_avx2;
        const td_window_loops *loops = dtype == TD_FLOAT64 ? &shorter->float64 : &shorter->float32;
        has_more = skip_columns(work, &block, loops->multiply(&block));
        general = &td_gemm_table_avx2;
    }
#endif
    if (has_more) {
        general->of[dtype].outer(&block);
    }
}

/* A gradient is added to, and so is a depthwise output. */
static void work_tile(const plan *work, const tile *at) {
    if (work->is_depthwise) {
        visit_runs(work, at, multiply_run);
        return;
    }
    int64_t pixels = length(at->pixels), size = length(at->slice), width = work->convolution->width;
    td_matrix filter = moved(work, work->filter, at->slice.begin, at->group * width);
    td_matrix output = moved(work, work->output, at->pixels.begin, at->group * width);
    if (work->convolution->result == TD_CONVOLUTION_INPUT) {
        multiply(work, (td_gemm_block){output, td_matrix_transposed(filter), at->patches, pixels,
                                       width, size});
        visit_runs(work, at, scatter_run);
        return;
    }
    visit_runs(work, at, gather_run);
    if (work->convolution->result == TD_CONVOLUTION_FILTER) {
        multiply(work, (td_gemm_block){td_matrix_transposed(at->patches), output, filter, size,
                                       pixels, width, true});
    } else {
        multiply(work, (td_gemm_block){at->patches, filter, output, pixels, size, width,
                                       at->slice.begin > 0});
    }
}

/* Cuts a region of the matrix of patches into tiles. Returns false if it is cancelled. */
static bool work_region(const plan *work, tile region) {
    alignas(64) char patches[COLUMN_PITCH * TILE_BYTES];
    _Static_assert(sizeof patches >= (size_t)TILE_PIXELS * ROW_PITCH, "either layout fits");
    /* With one channel, it is neighbouring windows whose taps lie together. But the product that
     * makes the input's gradient can only write rows. */
    bool is_by_columns =
        work->convolution->depth == 1 && work->convolution->result != TD_CONVOLUTION_INPUT;
    tile at = region;
    at.patches = is_by_columns ? (td_matrix){patches, 1, COLUMN_PITCH}
                               : (td_matrix){patches, ROW_PITCH / work->element_size, 1};
    for (; at.pixels.begin < region.pixels.end; at.pixels.begin = at.pixels.end) {
        int64_t left = region.pixels.end - at.pixels.begin;
        at.pixels.end = at.pixels.begin + td_parts_of(left, td_parts_of(left, TILE_PIXELS));
        for (at.slice = region.slice; at.slice.begin < region.slice.end;
             at.slice.begin = at.slice.end) {
            if (td_cancel_check(work->cancel) != TD_OK) {
                return false;
            }
            at.slice.end = td_least(at.slice.begin + work->slice_size, region.slice.end);
            work_tile(work, &at);
        }
    }
    return true;
}

static void work_groups(const plan *work, tile region) {
    while (region.group < work->passes && work_region(work, region)) {
        region.group++;
    }
}

static void clear_rows(const plan *work, td_matrix matrix, td_interval rows) {
    memset(moved(work, matrix, rows.begin, 0).data, 0,
           length(rows) * matrix.row_step * work->element_size);
}

/* ---- The three results ---- */

#define EVERY_ROW ((td_interval){0, INT64_MAX})

static double total_work(const plan *work) {
    return (double)td_output_pixels(&work->convolution->windows) * (double)work->patch_size *
           (double)work->output.row_step;
}

static td_status share_out(const td_kernel *kernel, plan *work, int64_t count,
                           td_range_function *function) {
    int64_t grain = 1 + (int64_t)fmin(MIN_WORK * (double)count / total_work(work), (double)count);
    TD_TRY(td_kernel_for(kernel, count, grain, function, work));
    return td_cancel_check(kernel->cancel);
}

static void make_output_tiles(void *context, int64_t begin, int64_t end) {
    const plan *work = context;
    for (int64_t index = begin; index < end; index++) {
        td_interval pixels =
            piece_of(index, TILE_PIXELS, td_output_pixels(&work->convolution->windows));
        if (work->is_depthwise) {
            clear_rows(work, work->output, pixels);
        }
        work_groups(work, (tile){pixels, {0, work->patch_size}, .rows = EVERY_ROW});
    }
}

/* A thread owns a band of the input's rows, and goes through all the windows that reach into it. */
static void make_input_bands(void *context, int64_t begin, int64_t end) {
    const plan *work = context;
    const td_windows *windows = &work->convolution->windows;
    const td_window_axis *rows = &windows->rows, *columns = &windows->columns;
    for (int64_t index = begin; index < end; index++) {
        td_interval band = piece_of(index, work->piece_size, windows->batch * rows->input);
        clear_rows(work, work->input,
                   (td_interval){band.begin * columns->input, band.end * columns->input});
        int64_t first = band.begin, last = band.end - 1;
        int64_t top =
            first / rows->input * rows->output + td_windows_over(rows, first % rows->input).begin;
        int64_t bottom =
            last / rows->input * rows->output + td_windows_over(rows, last % rows->input).end;
        td_interval pixels = {top * columns->output, bottom * columns->output};
        work_groups(work, (tile){pixels, {0, work->patch_size}, .rows = band});
    }
}

/* Whole images if there are enough. Otherwise two bands repeat the windows that cross between them,
 * so a band is several windows high. */
static int64_t band_height(const td_windows *windows) {
    const td_window_axis *rows = &windows->rows;
    int64_t pixels = td_least(rows->output, TILE_PIXELS) * windows->columns.output;
    if (windows->batch >= PIECES / 4 || pixels < 2 * TILE_PIXELS) {
        return td_parts_of(TILE_PIXELS, pixels) * rows->input;
    }
    int64_t reach = td_least((rows->taps - 1) * rows->dilation + 1, rows->input);
    int64_t bands = clamp(rows->input / (4 * reach), 1, PIECES / windows->batch);
    return td_parts_of(rows->input, bands);
}

static td_status make_input(td_kernel *kernel, plan *work) {
    const td_windows *windows = &work->convolution->windows;
    if (!work->is_depthwise) { /* the product reads the filter's columns, so lay them out as rows */
        int64_t dims[] = {work->patch_size, work->filter.row_step};
        td_layout from = {work->filter.data, .strides = {dims[1], 1}};
        td_layout to = {.strides = {1, dims[0]}};
        TD_TRY(td_kernel_temporary(kernel, dims[0] * dims[1], work->element_size, &to.data));
        TD_TRY(td_strided_copy(kernel, work->element_size, 2, dims, &to, &from));
        work->filter = (td_matrix){to.data, 1, dims[0]};
    }
    work->piece_size = band_height(windows);
    return share_out(kernel, work,
                     td_parts_of(windows->batch * windows->rows.input, work->piece_size),
                     make_input_bands);
}

/* A piece is one slice of the filter, summed over one share of the pixels into that share's copy.
 */
static void make_filter_pieces(void *context, int64_t begin, int64_t end) {
    const plan *whole = context;
    int64_t slices = td_parts_of(whole->patch_size, whole->slice_size);
    int64_t pixels = td_output_pixels(&whole->convolution->windows);
    for (int64_t index = begin; index < end; index++) {
        int64_t share = index / slices;
        plan work = *whole;
        work.filter = moved(whole, whole->filter, share * whole->patch_size, 0);
        td_interval slice = piece_of(index % slices, work.slice_size, work.patch_size);
        clear_rows(&work, work.filter, slice);
        work_groups(&work,
                    (tile){piece_of(share, work.piece_size, pixels), slice, .rows = EVERY_ROW});
    }
}

static td_status make_filter(td_kernel *kernel, plan *work) {
    const td_convolution *convolution = work->convolution;
    int64_t slices = td_parts_of(work->patch_size, work->slice_size);
    int64_t pixels = td_output_pixels(&convolution->windows);
    /* A share is long enough that clearing and adding up its copy is a small part of its work. */
    int64_t shares = clamp(pixels / (4 * TILE_PIXELS), 1, td_parts_of(PIECES, slices));
    work->piece_size = td_parts_of(pixels, shares);
    td_shape copies = {2, {shares, work->patch_size * work->filter.row_step}};
    if (shares == 1) {
        return share_out(kernel, work, slices, make_filter_pieces);
    }
    TD_TRY(td_kernel_temporary(kernel, td_shape_count(&copies), work->element_size,
                               &work->filter.data));
    TD_TRY(share_out(kernel, work, shares * slices, make_filter_pieces));
    return td_fold_run(kernel,
                       &(td_fold){TD_FOLD_TOTAL, TD_FORMULA_add, convolution->dtype, 1, &copies,
                                  work->filter.data, convolution->parts[TD_CONVOLUTION_FILTER]});
}

td_status td_cpu_convolve(td_kernel *kernel, const td_convolution *convolution) {
    int64_t outputs = convolution->groups * convolution->width;
    plan work = {
        convolution,
        kernel->cancel,
        td_window_loops_for(convolution->dtype == TD_FLOAT64),
        .element_size = (int64_t)td_dtype_size(convolution->dtype),
        .is_depthwise = td_is_depthwise(convolution),
        .passes = td_is_depthwise(convolution) ? 1 : convolution->groups,
        .patch_size = td_patch_size(convolution),
        .input = {convolution->parts[TD_CONVOLUTION_INPUT], convolution->windows.channels, 1},
        .filter = {convolution->parts[TD_CONVOLUTION_FILTER], outputs, 1},
        .output = {convolution->parts[TD_CONVOLUTION_OUTPUT], outputs, 1},
    };
    /* Slices of about one size, in whole pairs of the longest vectors. */
    int64_t bytes = work.patch_size * work.element_size, unit = 128;
    work.slice_size = td_parts_of(td_parts_of(bytes, unit), td_parts_of(bytes, TILE_BYTES)) * unit /
                      work.element_size;
    switch (convolution->result) {
    case TD_CONVOLUTION_INPUT:
        return make_input(kernel, &work);
    case TD_CONVOLUTION_FILTER:
        return make_filter(kernel, &work);
    default:
        return share_out(kernel, &work,
                         td_parts_of(td_output_pixels(&convolution->windows), TILE_PIXELS),
                         make_output_tiles);
    }
}

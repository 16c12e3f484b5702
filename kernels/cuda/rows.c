#include "kernels/primitives/rows.h"

#include "kernels/cuda/launch.h"
#include "kernels/cuda/row_runs.h"
#include "kernels/cuda/rows_arguments.h"
#include "kernels/primitives/place.h"

#include <assert.h>
#include <string.h>

TD_CUDA_MODULE(rows);

enum {
    LARGEST_WORD = 16,
    /* The members that a thread takes, where it may take only some. Fewer would mean more passes,
     * and more would leave the GPU idle when there are few segments. */
    PIECE = 32,
};

td_status td_cuda_place(td_kernel *kernel, td_array *array) {
    array->is_on_host = false;
    return td_cuda_temporary_from(kernel, array->data, td_shape_count(array->shape),
                                  td_dtype_size(array->stored), &array->data);
}

static td_status launch(const td_kernel *kernel, td_cuda_function *function, int64_t items,
                        const void *arguments, size_t size) {
    td_gpu *gpu = td_gpu_of(kernel->device);
    return td_cuda_launch(gpu, function, td_cuda_blocks(gpu, items, TD_CUDA_BLOCK), arguments,
                          size);
}

/* ---- Copying ---- */

#define COPY_FUNCTION(size) {&module, "td_copy_rows_" #size},
static td_cuda_function copy_functions[] = {TD_COPY_ROWS_SIZES(COPY_FUNCTION)};

/* Fills in the rest of the arguments. Buffers are aligned, so any word that divides a row will do.
 */
static td_status copy_rows(const td_kernel *kernel, td_copy_rows_arguments *arguments, int64_t rows,
                           int64_t width, td_dtype dtype) {
    size_t element_size = td_dtype_size(dtype), row_size = width * element_size;
    int shift = __builtin_ctzl(arguments->sources ? row_size | LARGEST_WORD : element_size);
    arguments->width = td_divisor_of((int64_t)(row_size >> shift));
    arguments->items = rows * arguments->width.value;
    return launch(kernel, &copy_functions[shift], arguments->items, arguments, sizeof *arguments);
}

static td_status upload_rows(td_kernel *kernel, const int64_t *rows, int64_t count,
                             const int64_t **out_rows) {
    return td_cuda_temporary_from(kernel, rows, count, sizeof *rows, out_rows);
}

td_status td_cuda_gather(const td_gather *gather, td_kernel *kernel) {
    int64_t elements = td_value_count(gather->to);
    if (elements == 0) {
        return TD_OK;
    }
    td_copy_rows_arguments arguments;
    memset(&arguments, 0, sizeof arguments);
    arguments.to = td_value_data(gather->to);
    arguments.from = td_value_data(gather->from);
    arguments.limit = gather->limit;
    arguments.count = td_divisor_of(gather->list.count / gather->batches);
    arguments.repeats = td_divisor_of(gather->repeats);
    TD_TRY(upload_rows(kernel, gather->list.rows, gather->list.count, &arguments.sources));
    return copy_rows(kernel, &arguments, elements / gather->width, gather->width,
                     gather->to->dtype);
}

/* Only the last member of each run counts. */
static td_status replace_rows(const td_scatter *scatter, td_kernel *kernel,
                              const td_host_runs *runs) {
    bool is_scalar = scatter->from.shape->rank == 0;
    int64_t count = runs->count, length = is_scalar ? count : 2 * count, *lists;
    TD_TRY(td_kernel_host_temporary(kernel, length, sizeof *lists, &lists));
    for (int64_t i = 0; i < count; i++) {
        TD_TRY(td_row_check_cancel(kernel, i));
        int64_t last = runs->runs[i].end - 1;
        lists[i] = runs->runs[i].row;
        if (!is_scalar) {
            lists[count + i] = runs->sources ? runs->sources[last] : last;
        }
    }
    td_copy_rows_arguments arguments;
    memset(&arguments, 0, sizeof arguments);
    arguments.to = scatter->to.data;
    arguments.from = scatter->from.data;
    arguments.count = td_divisor_of(count);
    arguments.repeats = td_divisor_of(1);
    TD_TRY(upload_rows(kernel, lists, length, &arguments.targets));
    arguments.sources = is_scalar ? NULL : arguments.targets + count;
    return copy_rows(kernel, &arguments, count, scatter->width, scatter->to.stored);
}

/* ---- Combining ---- */

typedef struct combiner {
    td_dtype to, from;
    int lanes;
    td_cuda_function function;
} combiner;

#define COMBINER(to, to_type, from, from_type, lanes)                                              \
    {TD_##to, TD_##from, lanes, {&module, "td_combine_rows_" #to "_" #from "_" #lanes}},
static combiner combiners[] = {TD_COMBINE_ROWS_KERNELS(COMBINER)};

/* NULL if no kernel reads the one dtype into the other. */
static combiner *combiner_for(const td_scatter *scatter) {
    int64_t width = scatter->from.shape->rank == 0 ? 1 : scatter->width;
    for (size_t i = 0; i < sizeof combiners / sizeof *combiners; i++) {
        combiner *choice = &combiners[i];
        if (choice->to == scatter->to.stored && choice->from == scatter->from.stored &&
            width % choice->lanes == 0) {
            return choice;
        }
    }
    return NULL;
}

/* Makes a copy of `from` in the dtype of `to`. Only a mean of integers needs one. */
static td_status widen_source(td_scatter *scatter, td_kernel *kernel) {
    td_dtype dtype = scatter->to.stored;
    td_mapping map = {.kind = TD_MAP_CONVERT,
                      .operand_count = 1,
                      .operands = {scatter->from},
                      .result = {NULL, scatter->from.shape, dtype, dtype}};
    map.operands[0].computed = scatter->from.stored;
    TD_TRY(td_kernel_temporary(kernel, td_shape_count(map.result.shape), td_dtype_size(dtype),
                               &map.result.data));
    scatter->from = map.result;
    return td_mapping_run(&map, kernel);
}

static td_status combine_rows(const td_scatter *scatter, td_kernel *kernel,
                              const td_host_runs *runs, void *partials) {
    combiner *choice = combiner_for(scatter);
    assert(choice);
    td_combine_rows_arguments arguments;
    memset(&arguments, 0, sizeof arguments);
    arguments.to = scatter->to.data;
    arguments.partials = partials;
    arguments.from = scatter->from.data;
    arguments.formula = scatter->formula;
    arguments.is_scalar = scatter->from.shape->rank == 0;
    TD_TRY(td_host_runs_upload(kernel, runs, scatter->width / choice->lanes, &arguments.runs));
    return launch(kernel, &choice->function, arguments.runs.items, &arguments, sizeof arguments);
}

/* 0 for a run that is short enough as it is. */
static int64_t pieces_of(const td_row_run *run) {
    int64_t length = run->end - run->first;
    return length > PIECE ? (length + PIECE - 1) / PIECE : 0;
}

/* `out_pass` has the short runs, and pieces of the long ones that each make a partial row. What is
 * left in `runs` combines those. Pieces interleave, so that neighbours read neighbouring rows. */
static td_status cut_long_runs(td_kernel *kernel, td_host_runs *runs, int64_t piece_count,
                               td_host_runs *out_pass) {
    td_host_runs pass = {.sources = runs->sources, .members = runs->members};
    td_host_runs rest = {runs->runs};
    TD_TRY(
        td_kernel_host_temporary(kernel, runs->count + piece_count, sizeof *pass.runs, &pass.runs));
    for (int64_t i = 0; i < runs->count; i++) {
        TD_TRY(td_row_check_cancel(kernel, i));
        td_row_run run = runs->runs[i];
        int64_t pieces = pieces_of(&run), first = rest.members;
        if (pieces == 0) {
            pass.runs[pass.count++] = run;
            continue;
        }
        for (int64_t piece = 0; piece < pieces; piece++) {
            pass.runs[pass.count++] =
                (td_row_run){~(first + piece), run.first + piece, run.end, pieces};
        }
        rest.members += pieces;
        rest.runs[rest.count++] = (td_row_run){run.row, first, rest.members, 1};
    }
    *runs = rest;
    *out_pass = pass;
    return TD_OK;
}

/* As a tree, each level of which is one launch. */
static td_status reduce_rows(const td_scatter *scatter, td_kernel *kernel, td_host_runs *runs) {
    int64_t piece_count = 0;
    for (int64_t i = 0; i < runs->count; i++) {
        piece_count += pieces_of(&runs->runs[i]);
    }
    if (piece_count == 0) {
        return combine_rows(scatter, kernel, runs, NULL);
    }
    td_dtype dtype = scatter->to.stored;
    td_shape shape = {2, {piece_count, scatter->width}};
    td_scatter next = {scatter->formula, scatter->to, {NULL, &shape, dtype, dtype}, scatter->width};
    td_host_runs pass;
    TD_TRY(td_kernel_temporary(kernel, piece_count, scatter->width * td_dtype_size(dtype),
                               &next.from.data));
    TD_TRY(cut_long_runs(kernel, runs, piece_count, &pass));
    TD_TRY(combine_rows(scatter, kernel, &pass, next.from.data));
    return reduce_rows(&next, kernel, runs);
}

td_status td_cuda_scatter(const td_scatter *given, td_kernel *kernel) {
    td_scatter scatter = *given;
    td_host_runs runs = {0};
    if (scatter.width > 0) {
        TD_TRY(td_host_runs_find(kernel, &scatter.targets, scatter.sources, &runs));
    }
    if (runs.count == 0) {
        return TD_OK;
    }
    if (scatter.formula == TD_FORMULA_replace) {
        return replace_rows(&scatter, kernel, &runs);
    }
    if (!combiner_for(&scatter)) {
        TD_TRY(widen_source(&scatter, kernel));
    }
    return scatter.may_regroup ? reduce_rows(&scatter, kernel, &runs)
                               : combine_rows(&scatter, kernel, &runs, NULL);
}

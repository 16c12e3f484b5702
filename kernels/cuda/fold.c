/* As on the CPU, each pass reduces the longest axis that is left. It leaves 1 there, or the number
 * of segments that it had to cut the axis into. */
#include "kernels/cuda/fold.h"

#include "kernels/cpu/fold.h"
#include "kernels/cuda/launch.h"

TD_CUDA_MODULE(fold);

/* For each kind of element: for columns, then for rows. */
#define FUNCTIONS(name) {{&module, name "_columns"}, {&module, name "_rows"}},
#define FOLDS(kind, run) FUNCTIONS("fold_" #kind)
#define LOCATES(kind, run) FUNCTIONS("locate_" #kind)
static td_cuda_function folds[][2] = {TD_CUDA_KINDS(FOLDS)};
static td_cuda_function locates[][2] = {TD_CUDA_KINDS(LOCATES)};

static td_status launch(const td_kernel *kernel, td_cuda_function functions[2],
                        const td_cuda_lines *lines, const void *pass, size_t size) {
    td_gpu *gpu = td_gpu_of(kernel->device);
    return td_cuda_launch(gpu, &functions[lines->inner == 1],
                          td_cuda_blocks(gpu, td_cuda_lines_threads(lines), TD_CUDA_BLOCK), pass,
                          size);
}

static td_status launch_fold(const td_kernel *kernel, const td_cuda_fold_pass *pass) {
    return launch(kernel, folds[td_cuda_kind_of(pass->source_dtype)], &pass->lines, pass,
                  sizeof *pass);
}

static td_status launch_locate(const td_kernel *kernel, const td_cuda_locate_pass *pass) {
    return launch(kernel, locates[td_cuda_kind_of(pass->source_dtype)], &pass->lines, pass,
                  sizeof *pass);
}

static td_cuda_lines lines_along(td_dtype dtype, const td_shape *shape, int axis) {
    return td_cuda_lines_make(dtype, td_shape_span(shape, 0, axis), shape->dims[axis],
                              td_shape_span(shape, axis + 1, shape->rank));
}

uint64_t td_cuda_fold_identity(td_formula formula, td_dtype dtype) {
    uint64_t computed = 0, identity = 0;
    td_fold_rows(formula, td_compute_dtype(dtype), &computed, &identity, 1, 0);
    td_convert(&identity, td_cuda_total_dtype(dtype), &computed, td_compute_dtype(dtype), 1);
    return identity;
}

td_status td_cuda_fold_segments(td_kernel *kernel, td_cuda_fold_pass *pass) {
    pass->result_dtype = td_cuda_total_dtype(pass->source_dtype);
    TD_TRY(td_kernel_temporary(kernel, td_cuda_lines_totals(&pass->lines),
                               td_dtype_size(pass->result_dtype), &pass->results));
    return launch_fold(kernel, pass);
}

td_status td_cuda_fold(td_kernel *kernel, const td_fold *fold) {
    td_shape shape = *fold->shape;
    td_axes axes = fold->axes;
    int64_t result_count = td_axes_count_results(&shape, axes);
    if (result_count == 0) {
        return TD_OK;
    }
    int64_t terms = td_shape_count(&shape) / result_count;
    if (terms <= 1) { /* there may be no axis to reduce, or an empty one */
        shape = (td_shape){2, {terms, result_count}};
        axes = 1;
    }
    td_axes_merge(&shape, axes);
    td_cuda_fold_pass pass = {
        .source = fold->input,
        .identity = td_cuda_fold_identity(fold->formula, fold->dtype),
        .source_dtype = fold->dtype,
        .formula = fold->formula,
        .squares = fold->kind == TD_FOLD_HALF_SQUARES,
    };
    for (;;) {
        int axis = td_axes_longest(&shape, axes);
        pass.lines = lines_along(pass.source_dtype, &shape, axis);
        if (td_cuda_lines_totals(&pass.lines) == result_count) {
            break;
        }
        TD_TRY(td_cuda_fold_segments(kernel, &pass));
        shape.dims[axis] = pass.lines.segments;
        pass.source = pass.results;
        pass.source_dtype = pass.result_dtype;
        pass.squares = false;
    }
    pass.results = fold->results;
    pass.result_dtype = fold->dtype;
    pass.divides = fold->kind != TD_FOLD_TOTAL;
    pass.divisor = fold->kind == TD_FOLD_MEAN ? terms : 2;
    return launch_fold(kernel, &pass);
}

td_status td_cuda_locate(td_kernel *kernel, td_formula formula, const td_value *input, int axis,
                         td_value *positions) {
    if (td_value_count(positions) == 0) {
        return TD_OK;
    }
    td_dtype total = td_cuda_total_dtype(input->dtype);
    td_cuda_locate_pass pass = {
        .lines = lines_along(input->dtype, &input->shape, axis),
        .source = td_value_data(input),
        .lowest = td_cuda_fold_identity(TD_FORMULA_maximum, total),
        .source_dtype = input->dtype,
        .position_dtype = TD_INT64,
        .mirrors = formula == TD_FORMULA_minimum,
    };
    while (pass.lines.segments > 1) {
        td_cuda_lines lines = pass.lines;
        int64_t count = td_cuda_lines_totals(&lines);
        TD_TRY(td_kernel_temporary(kernel, count, td_dtype_size(total), &pass.winners));
        TD_TRY(td_kernel_temporary(kernel, count, sizeof(int64_t), &pass.positions));
        TD_TRY(launch_locate(kernel, &pass));
        pass.lines = td_cuda_lines_make(total, lines.outer, lines.segments, lines.inner);
        pass.source = pass.winners;
        pass.source_dtype = total;
        pass.origins = pass.positions;
        pass.mirrors = false;
    }
    pass.winners = NULL;
    pass.positions = td_value_data(positions);
    pass.position_dtype = positions->dtype;
    return launch_locate(kernel, &pass);
}

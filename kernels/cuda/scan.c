/* Where lines are cut into segments, a fold finds the total of each, and a scan of those totals
 * says what each segment starts from. No block waits for another, so the order is fixed. */
#include "kernels/primitives/scan.h"

#include "kernels/cuda/fold.h"
#include "kernels/cuda/launch.h"
#include "kernels/cuda/scan_arguments.h"

TD_CUDA_MODULE(scan);

#define FUNCTIONS(kind, run)                                                                       \
    {{&module, "scan_" #kind "_columns"}, {&module, "scan_" #kind "_rows"}},
static td_cuda_function functions[][2] = {TD_CUDA_SIGNLESS_KINDS(FUNCTIONS)};

static td_status run_pass(td_kernel *kernel, td_cuda_scan_pass pass) {
    const td_cuda_lines *lines = &pass.lines;
    if (lines->segments > 1) {
        td_cuda_fold_pass fold = {*lines, pass.source,
                                  .identity = td_cuda_fold_identity(pass.formula, pass.dtype),
                                  .source_dtype = pass.dtype, .formula = pass.formula};
        TD_TRY(td_cuda_fold_segments(kernel, &fold));
        td_cuda_scan_pass totals = {
            td_cuda_lines_make(fold.result_dtype, lines->outer, lines->segments, lines->inner),
            .source = fold.results,
            .results = fold.results,
            .dtype = fold.result_dtype,
            .formula = pass.formula,
            .is_exclusive = true,
            .is_reversed = pass.is_reversed,
        };
        TD_TRY(run_pass(kernel, totals));
        pass.carries = totals.results;
    }
    /* The low bits of a sum or product are the same with or without a sign. */
    td_cuda_kind kind =
        td_dtype_in(pass.dtype, TD_INTEGERS) ? TD_CUDA_KIND_uint64 : td_cuda_kind_of(pass.dtype);
    td_gpu *gpu = td_gpu_of(kernel->device);
    return td_cuda_launch(gpu, &functions[kind][lines->inner == 1],
                          td_cuda_blocks(gpu, td_cuda_lines_threads(lines), TD_CUDA_BLOCK), &pass,
                          sizeof pass);
}

td_status td_cuda_scan(const td_scan *scan, td_kernel *kernel, const td_value *input,
                       const td_value *result) {
    const td_shape *shape = &input->shape;
    if (td_shape_count(shape) == 0) {
        return TD_OK;
    }
    td_cuda_scan_pass pass = {
        td_cuda_lines_make(input->dtype, td_shape_span(shape, 0, scan->axis),
                           shape->dims[scan->axis],
                           td_shape_span(shape, scan->axis + 1, shape->rank)),
        .source = td_value_data(input),
        .results = td_value_data(result),
        .dtype = input->dtype,
        .formula = scan->formula,
        .is_exclusive = scan->is_exclusive,
        .is_reversed = scan->is_reversed,
    };
    return run_pass(kernel, pass);
}

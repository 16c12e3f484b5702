/* A convolution is cuBLAS's product of the filter and a matrix of patches, which is made a batch of
 * windows at a time. A depthwise one has kernels of its own. */
#include "kernels/primitives/convolution.h"

#include "kernels/cuda/convolution_arguments.h"
#include "kernels/cuda/launch.h"
#include "kernels/cuda/transfer.h"
#include "kernels/primitives/fold.h"
#include "kernels/primitives/product.h"
#include "kernels/primitives/strided.h"

enum {
    /* Of a batch of patches: enough to keep a GPU busy, and about what its second cache holds. */
    BATCH_BYTES = 16 << 20,
    /* For a depthwise filter's gradient: the threads to aim for, and the least work for each. */
    FILTER_THREADS = 1 << 18,
    MIN_SHARE = 32,
};

TD_CUDA_MODULE(convolution);

#define FUNCTIONS(name)                                                                            \
    {                                                                                              \
        {&module, "td_" name "_float32"}, {                                                        \
            &module, "td_" name "_float64"                                                         \
        }                                                                                          \
    }
static td_cuda_function gather[] = FUNCTIONS("gather_patches");
static td_cuda_function scatter[] = FUNCTIONS("scatter_patches");
static td_cuda_function depthwise[TD_CONVOLUTION_PARTS][2] = {
    FUNCTIONS("depthwise_input"), FUNCTIONS("depthwise_filter"), FUNCTIONS("depthwise_output")};

typedef struct plan {
    td_kernel *kernel;
    const td_convolution *convolution;
    int64_t element_size, outputs, pixels;
    td_cuda_convolution_arguments arguments;
    /* With several groups, copies that have one after another: of the filter, and of the output
     * for a batch of windows. */
    void *filter, *output;
} plan;

static int64_t least(int64_t a, int64_t b) {
    return a < b ? a : b;
}

static td_status launch(plan *work, td_cuda_function functions[2], int64_t begin, int64_t end) {
    td_gpu *gpu = td_gpu_of(work->kernel->device);
    work->arguments.items = (td_interval){begin, end};
    return td_cuda_launch(gpu, &functions[work->convolution->dtype == TD_FLOAT64],
                          td_cuda_blocks(gpu, end - begin, TD_CUDA_BLOCK), &work->arguments,
                          sizeof work->arguments);
}

static td_status make_depthwise_filter(plan *work) {
    int64_t size = work->arguments.patch_size.value * work->outputs;
    int64_t shares = 1 + least(FILTER_THREADS / size, work->pixels / MIN_SHARE);
    td_shape copies = {2, {shares, size}};
    work->arguments.pixels = td_divisor_of((work->pixels + shares - 1) / shares);
    TD_TRY(td_kernel_temporary(work->kernel, shares * size, work->element_size,
                               &work->arguments.filter));
    TD_TRY(launch(work, depthwise[TD_CONVOLUTION_FILTER], 0, shares * size));
    return td_fold_run(work->kernel,
                       &(td_fold){TD_FOLD_TOTAL, TD_FORMULA_add, work->convolution->dtype, 1,
                                  &copies, work->arguments.filter,
                                  work->convolution->parts[TD_CONVOLUTION_FILTER]});
}

/* Between rows x groups x width and its copy, if it has one, which is groups x rows x width. */
static td_status regroup(const plan *work, void *matrix, void *copy, int64_t rows,
                         bool is_loading) {
    int64_t width = work->convolution->width, dims[] = {work->convolution->groups, rows, width};
    td_layout given = {matrix, .strides = {width, work->outputs, 1}};
    td_layout grouped = {copy, .strides = {rows * width, width, 1}};
    return copy ? td_strided_copy(work->kernel, work->element_size, 3, dims,
                                  is_loading ? &grouped : &given, is_loading ? &given : &grouped)
                : TD_OK;
}

/* The row of the input that is `below` a tap of a window, numbered through the batch. It stops at
 * the start and the end of the window's image. */
static int64_t row_of_tap(const td_windows *windows, int64_t window, int64_t tap, int64_t below) {
    const td_window_axis *rows = &windows->rows;
    int64_t output_row = window / windows->columns.output;
    int64_t row = td_tap_position(rows, output_row % rows->output, tap) + below;
    return output_row / rows->output * rows->input + (row < 0 ? 0 : least(row, rows->input));
}

static td_status scatter_batch(plan *work, int64_t first, int64_t count) {
    const td_windows *windows = &work->convolution->windows;
    int64_t row_size = windows->columns.input * windows->channels;
    return launch(work, scatter, row_of_tap(windows, first, 0, 0) * row_size,
                  row_of_tap(windows, first + count - 1, windows->rows.taps - 1, 1) * row_size);
}

static td_status work_batch(plan *work, int64_t first, int64_t count) {
    const td_convolution *convolution = work->convolution;
    td_cuda_convolution_arguments *arguments = &work->arguments;
    arguments->first_pixel = first;
    arguments->pixels = td_divisor_of(count);
    int64_t size = arguments->patch_size.value, width = convolution->width;
    void *rows = (char *)arguments->output + first * work->outputs * work->element_size;
    void *output = work->output ? work->output : rows, *patches = arguments->patches;
    void *filter = work->filter ? work->filter : arguments->filter;
    td_dtype dtype = convolution->dtype;
    td_product products[TD_CONVOLUTION_PARTS] = {
        {dtype, count, width, size, output, filter, patches, .transpose_b = true},
        {dtype, size, count, width, patches, output, filter, true, .accumulate = first > 0},
        {dtype, count, size, width, patches, filter, output},
    };
    td_product *product = &products[convolution->result];
    product->a_batch = product->b_batch = product->c_batch = (td_shape){1, {convolution->groups}};

    if (convolution->result != TD_CONVOLUTION_INPUT) {
        TD_TRY(launch(work, gather, 0, convolution->groups * count * size));
    }
    if (convolution->result != TD_CONVOLUTION_OUTPUT) {
        TD_TRY(regroup(work, rows, work->output, count, true));
    }
    TD_TRY(td_multiply(work->kernel, product));
    return convolution->result == TD_CONVOLUTION_INPUT ? scatter_batch(work, first, count)
           : convolution->result == TD_CONVOLUTION_OUTPUT
               ? regroup(work, rows, work->output, count, false)
               : TD_OK;
}

static td_status work_batches(plan *work) {
    const td_convolution *convolution = work->convolution;
    td_kernel *kernel = work->kernel;
    int64_t size = work->arguments.patch_size.value, element_size = work->element_size;
    int64_t batch =
        least(work->pixels, 1 + BATCH_BYTES / element_size / size / convolution->groups);
    TD_TRY(td_kernel_temporary(kernel, convolution->groups * batch * size, element_size,
                               &work->arguments.patches));
    if (convolution->groups > 1) {
        TD_TRY(td_kernel_temporary(kernel, size * work->outputs, element_size, &work->filter));
        TD_TRY(td_kernel_temporary(kernel, batch * work->outputs, element_size, &work->output));
    }
    bool makes_filter = convolution->result == TD_CONVOLUTION_FILTER;
    if (!makes_filter) {
        TD_TRY(regroup(work, work->arguments.filter, work->filter, size, true));
    }
    for (int64_t first = 0; first < work->pixels; first += batch) {
        TD_TRY(td_cancel_check(kernel->cancel));
        TD_TRY(work_batch(work, first, least(batch, work->pixels - first)));
    }
    return makes_filter ? regroup(work, work->arguments.filter, work->filter, size, false) : TD_OK;
}

td_status td_cuda_convolve(td_kernel *kernel, const td_convolution *convolution) {
    const td_windows *windows = &convolution->windows;
    plan work = {kernel, convolution, (int64_t)td_dtype_size(convolution->dtype),
                 convolution->groups * convolution->width, td_output_pixels(windows)};
    work.arguments = (td_cuda_convolution_arguments){
        *windows,
        td_cuda_image_of(windows, true, windows->channels),
        td_cuda_image_of(windows, false, work.outputs),
        td_divisor_of(convolution->depth),
        td_divisor_of(convolution->width),
        td_divisor_of(windows->columns.taps),
        td_divisor_of(td_patch_size(convolution)),
        .input = convolution->parts[TD_CONVOLUTION_INPUT],
        .filter = convolution->parts[TD_CONVOLUTION_FILTER],
        .output = convolution->parts[TD_CONVOLUTION_OUTPUT],
    };
    int64_t inputs = td_input_pixels(windows) * windows->channels;
    bool makes_input = convolution->result == TD_CONVOLUTION_INPUT;
    if (td_is_depthwise(convolution)) {
        return convolution->result == TD_CONVOLUTION_FILTER
                   ? make_depthwise_filter(&work)
                   : launch(&work, depthwise[convolution->result], 0,
                            makes_input ? inputs : work.pixels * work.outputs);
    }
    if (makes_input) {
        TD_TRY(td_cuda_set(td_gpu_of(kernel->device), work.arguments.input, 0,
                           inputs * work.element_size));
    }
    return work_batches(&work);
}

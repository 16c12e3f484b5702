#include "kernels/primitives/softmax.h"

#include "kernels/cuda/launch.h"
#include "kernels/cuda/softmax_arguments.h"
#include "kernels/cuda/transfer.h"

TD_CUDA_MODULE(softmax);

_Static_assert(1 << TD_CUDA_SOFTMAX_MOST_LANE_BITS == TD_CUDA_BLOCK, "a long row has a block");

#define FUNCTIONS(kind, run)                                                                       \
    {{&module, "softmax_" #kind "_held"}, {&module, "softmax_" #kind "_long"}},
static td_cuda_function functions[][2] = {TD_CUDA_FLOAT_KINDS(FUNCTIONS)};

static td_cuda_matrix broadcast(const td_value *value, int64_t rows, int64_t classes) {
    const td_shape *shape = &value->shape;
    int64_t width = shape->rank > 0 ? shape->dims[shape->rank - 1] : 1;
    return (td_cuda_matrix){td_value_data(value), td_value_count(value) == rows * width ? width : 0,
                            width == classes};
}

/* Part of a warp gives each thread one run. More than a warp must meet in shared memory, so it is
 * for rows that a warp cannot hold. */
static int choose_lane_bits(int64_t classes, int run) {
    int bits = 0;
    while (1 << bits < TD_CUDA_WARP && run << bits < classes) {
        bits++;
    }
    while (1 << bits < TD_CUDA_BLOCK && TD_CUDA_SOFTMAX_HELD << bits < classes) {
        bits++;
    }
    return bits;
}

td_status td_cuda_softmax(td_kernel *kernel, const td_softmax *softmax) {
    td_gpu *gpu = td_gpu_of(kernel->device);
    const td_value *result = softmax->result, *labels = softmax->labels, *losses = softmax->losses;
    if (td_value_count(result) == 0) {
        bool has_losses = losses && td_value_count(losses) > 0;
        return has_losses ? td_cuda_set(gpu, td_value_data(losses), 0, td_value_size(losses))
                          : TD_OK;
    }
    int64_t classes = result->shape.dims[result->shape.rank - 1];
    int64_t rows = td_value_count(result) / classes;
    td_cuda_softmax_rows arguments = {
        .logits = broadcast(softmax->logits, rows, classes),
        .result = td_value_data(result),
        .losses = losses ? td_value_data(losses) : NULL,
        .rows = rows,
        .classes = classes,
        .dtype = result->dtype,
        .kind = softmax->kind,
        .lane_bits = choose_lane_bits(classes, td_cuda_run_length(result->dtype)),
    };
    if (softmax->kind == TD_SOFTMAX_CROSS_ENTROPY) {
        arguments.labels = broadcast(labels, rows, classes);
    } else if (softmax->kind == TD_SOFTMAX_SPARSE_CROSS_ENTROPY) {
        arguments.target_dtype = labels->dtype;
        TD_TRY(td_cuda_temporary_from(kernel, td_value_data(labels), rows,
                                      td_dtype_size(labels->dtype), &arguments.targets));
    }
    bool is_long = classes > TD_CUDA_SOFTMAX_CHUNK;
    return td_cuda_launch(gpu, &functions[td_cuda_kind_of(result->dtype)][is_long],
                          td_cuda_blocks(gpu, rows, TD_CUDA_BLOCK >> arguments.lane_bits),
                          &arguments, sizeof arguments);
}

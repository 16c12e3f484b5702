#include "kernels/primitives/sequences.h"

#include "kernels/cuda/launch.h"
#include "kernels/cuda/sequences_arguments.h"

TD_CUDA_MODULE(sequences);
static td_cuda_function reverse = {&module, "td_reverse_starts"};

/* In bytes. */
static int64_t stride_of(const td_value *value, int axis) {
    return td_shape_span(&value->shape, axis + 1, value->shape.rank) *
           (int64_t)td_dtype_size(value->dtype);
}

static td_cuda_sequence_axis describe_axis(const td_value *value, int axis, uint32_t word_size) {
    return (td_cuda_sequence_axis){td_divisor_of(stride_of(value, axis) / word_size),
                                   td_divisor_of(value->shape.dims[axis])};
}

td_status td_cuda_reverse_sequences(td_kernel *kernel, const td_sequences *sequences) {
    const td_value *input = sequences->input, *lengths = sequences->lengths;
    int64_t strides = stride_of(input, sequences->along) | stride_of(input, sequences->batch);
    uint32_t word_size = 1U << __builtin_ctzll((uint64_t)strides | 16);
    td_cuda_sequences_arguments arguments = {
        .to = td_value_data(sequences->output),
        .from = td_value_data(input),
        .count = (int64_t)(td_value_size(input) / word_size),
        .along = describe_axis(input, sequences->along, word_size),
        .batch = describe_axis(input, sequences->batch, word_size),
        .word_size = word_size,
        .has_long_lengths = lengths->dtype == TD_INT64,
    };
    TD_TRY(td_cuda_temporary_from(kernel, td_value_data(lengths), td_value_count(lengths),
                                  td_dtype_size(lengths->dtype), (void *)&arguments.lengths));
    td_gpu *gpu = td_gpu_of(kernel->device);
    return td_cuda_launch(gpu, &reverse, td_cuda_blocks(gpu, arguments.count, TD_CUDA_BLOCK),
                          &arguments, sizeof arguments);
}

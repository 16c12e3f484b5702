/* ReverseSequence, in the order of its output. */
#include "kernels/cuda/sequences_arguments.h"
#include "kernels/cuda/words.cuh"

TD_DEVICE int64_t position_along(int64_t index, const td_cuda_sequence_axis &axis) {
    int64_t steps = td_divide(index, axis.stride);
    return steps - td_divide(steps, axis.size) * axis.size.value;
}

TD_CUDA_KERNEL(td_reverse_starts, td_cuda_sequences_arguments) {
    for (int64_t index = td_thread_index(); index < arguments.count; index += td_thread_count()) {
        int64_t sequence = position_along(index, arguments.batch);
        int64_t position = position_along(index, arguments.along);
        int64_t length = arguments.has_long_lengths ? td_load<int64_t>(arguments.lengths, sequence)
                                                    : td_load<int32_t>(arguments.lengths, sequence);
        int64_t steps = position < length ? length - 1 - 2 * position : 0;
        td_with_word(arguments.word_size, [&](auto word) {
            typedef decltype(word) Word;
            ((Word *)arguments.to)[index] =
                ((const Word *)arguments.from)[index + steps * arguments.along.stride.value];
        });
    }
}

/* Joining and splitting. Each block copies a piece of one part, in that part's size of word. */
#include "kernels/cuda/parts_arguments.h"
#include "kernels/cuda/words.cuh"

template <typename Word>
TD_DEVICE void copy_piece(const td_cuda_parts_arguments &arguments, const td_cuda_part &part,
                          uint32_t first) {
    constexpr int PER_THREAD = TD_CUDA_PART_WORDS_PER_BLOCK / TD_CUDA_BLOCK;
    Word words[PER_THREAD] = {};
    Word *targets[PER_THREAD] = {};
#pragma unroll
    for (int i = 0; i < PER_THREAD; i++) {
        uint32_t index = first + i * TD_CUDA_BLOCK;
        if (index < part.count) {
            uint32_t row = td_divide32(index, part.columns);
            uint32_t column = index - row * (uint32_t)part.columns.value;
            Word *wide = (Word *)(part.wide + row * arguments.wide_stride) + column;
            Word *narrow = (Word *)part.narrow + index;
            words[i] = *(arguments.joins ? narrow : wide);
            targets[i] = arguments.joins ? wide : narrow;
        }
    }
#pragma unroll
    for (int i = 0; i < PER_THREAD; i++) {
        if (targets[i]) {
            *targets[i] = words[i];
        }
    }
}

TD_CUDA_KERNEL(td_copy_pieces, td_cuda_parts_arguments) {
    uint32_t found = 0;
    for (uint32_t step = TD_CUDA_MAX_PARTS / 2; step > 0; step /= 2) {
        if (found + step < arguments.count && arguments.first_blocks[found + step] <= blockIdx.x) {
            found += step;
        }
    }
    const td_cuda_part &part = arguments.parts[found];
    uint32_t first =
        (blockIdx.x - arguments.first_blocks[found]) * TD_CUDA_PART_WORDS_PER_BLOCK + threadIdx.x;
    td_with_word(part.word_size,
                 [&](auto word) { copy_piece<decltype(word)>(arguments, part, first); });
}

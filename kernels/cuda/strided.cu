/* Copies, fills and transpositions, for each size of word. */
#include "kernels/cuda/elements.cuh"
#include "kernels/cuda/strided_arguments.h"

struct place {
    int64_t to, from;
};

/* Returns the remainder, and leaves the quotient. */
TD_DEVICE uint32_t take_digit(uint32_t *number, const td_divisor &base) {
    uint32_t whole = *number;
    *number = td_divide32(whole, base);
    return whole - *number * (uint32_t)base.value;
}

TD_DEVICE place locate(const td_cuda_box &box, uint32_t index) {
    place found = {0, 0};
#pragma unroll 1
    for (uint32_t axis = 0; axis < box.rank; axis++) {
        uint32_t position = take_digit(&index, box.axes[axis].size);
        found.to += position * box.axes[axis].to;
        found.from += position * box.axes[axis].from;
    }
    return found;
}

/* ---- In the order of the target ---- */

TD_DEVICE uint4 repeated(uint32_t low, uint32_t high) {
    return uint4{low, high, low, high};
}

/* `size` is less than 16. */
TD_DEVICE uint4 load_repeated(const char *from, uint32_t size) {
    if (size == 8) {
        uint2 pair = *(const uint2 *)from;
        return repeated(pair.x, pair.y);
    }
    uint32_t bits = size == 4   ? *(const uint32_t *)from
                    : size == 2 ? *(const uint16_t *)from * 0x00010001U
                                : *(const uint8_t *)from * 0x01010101U;
    return repeated(bits, bits);
}

template <typename Word> TD_DEVICE Word first_word(uint4 bytes) {
    if constexpr (sizeof(Word) == 16) {
        return bytes;
    } else if constexpr (sizeof(Word) == 8) {
        return Word{bytes.x, bytes.y};
    } else {
        return (Word)bytes.x;
    }
}

/* A thread has all of its loads under way before it stores. */
template <typename Word, typename Load> TD_DEVICE void move(const td_cuda_box &box, Load load) {
    constexpr uint32_t PER_BLOCK = TD_CUDA_BLOCK * TD_CUDA_WORDS_PER_THREAD;
    for (uint32_t first = blockIdx.x * PER_BLOCK + threadIdx.x; first < box.count;
         first += gridDim.x * PER_BLOCK) {
        Word words[TD_CUDA_WORDS_PER_THREAD] = {};
        int64_t targets[TD_CUDA_WORDS_PER_THREAD] = {};
#pragma unroll
        for (int i = 0; i < TD_CUDA_WORDS_PER_THREAD; i++) {
            if (first + i * TD_CUDA_BLOCK < box.count) {
                place at = locate(box, first + i * TD_CUDA_BLOCK);
                words[i] = load(at.from);
                targets[i] = at.to;
            }
        }
#pragma unroll
        for (int i = 0; i < TD_CUDA_WORDS_PER_THREAD; i++) {
            if (first + i * TD_CUDA_BLOCK < box.count) {
                *(Word *)(box.to + targets[i]) = words[i];
            }
        }
    }
}

template <typename Word> TD_DEVICE void copy(const td_cuda_copy_arguments &arguments) {
    const char *from = arguments.box.from;
    uint32_t size = (uint32_t)arguments.read_size;
    if (from && size == sizeof(Word)) {
        move<Word>(arguments.box, [=](int64_t offset) { return *(const Word *)(from + offset); });
        return;
    }
    const uint32_t *bits = arguments.pattern;
    uint4 pattern = {bits[0], bits[1], bits[2], bits[3]};
    move<Word>(arguments.box, [=](int64_t offset) {
        return first_word<Word>(from ? load_repeated(from + offset, size) : pattern);
    });
}

/* ---- Through shared memory ---- */

/* A tile is read in the source's order and written in the target's. It is kept in the first, with
 * gaps such that the lanes that shared memory serves together meet no bank twice in either. A Slot
 * is a Word, widened to a bank if it is narrower. */
template <typename Word, typename Slot>
TD_DEVICE void transpose(const td_cuda_transpose_arguments &arguments) {
    constexpr uint32_t AREA = 1 << TD_CUDA_TILE_BITS;
    constexpr uint32_t LANE_BITS = sizeof(Slot) == 4 ? 5 : sizeof(Slot) == 8 ? 4 : 3;
    __shared__ Slot tile[AREA + (AREA >> LANE_BITS)];

    uint32_t row_bits = arguments.row_bits, column_bits = arguments.column_bits;
    uint32_t run_bits = row_bits > LANE_BITS ? row_bits : LANE_BITS;
    uint32_t gap_bits = column_bits < LANE_BITS ? LANE_BITS - column_bits : 0;
    auto slot = [=](uint32_t index) { return index + (index >> run_bits << gap_bits); };

    for (uint32_t number = blockIdx.x; number < arguments.planes.count; number += gridDim.x) {
        uint32_t plane = number;
        uint32_t left = take_digit(&plane, arguments.column_tiles) << column_bits;
        uint32_t top = take_digit(&plane, arguments.row_tiles) << row_bits;
        uint32_t rows = arguments.rows - top, columns = arguments.columns - left;
        place at = locate(arguments.planes, plane);
        const char *from = arguments.planes.from + at.from + left * arguments.column_from;
        char *to = arguments.planes.to + at.to + top * arguments.row_to;

        Word words[AREA / TD_CUDA_BLOCK] = {};
#pragma unroll
        for (uint32_t i = 0; i < AREA / TD_CUDA_BLOCK; i++) {
            uint32_t index = i * TD_CUDA_BLOCK + threadIdx.x;
            uint32_t column = index >> row_bits, row = index - (column << row_bits);
            if (row < rows && column < columns) {
                words[i] = ((const Word *)(from + column * arguments.column_from))[top + row];
            }
        }
        __syncthreads(); /* the last tile has been written out */
#pragma unroll
        for (uint32_t i = 0; i < AREA / TD_CUDA_BLOCK; i++) {
            tile[slot(i * TD_CUDA_BLOCK + threadIdx.x)] = words[i];
        }
        __syncthreads();
#pragma unroll
        for (uint32_t i = 0; i < AREA / TD_CUDA_BLOCK; i++) {
            uint32_t index = i * TD_CUDA_BLOCK + threadIdx.x;
            uint32_t row = index >> column_bits, column = index - (row << column_bits);
            if (row < rows && column < columns) {
                ((Word *)(to + row * arguments.row_to))[left + column] =
                    (Word)tile[slot((column << row_bits) + row)];
            }
        }
    }
}

#define KERNELS(size, Word, Slot)                                                                  \
    TD_CUDA_KERNEL(td_copy_##size, td_cuda_copy_arguments) {                                       \
        copy<Word>(arguments);                                                                     \
    }                                                                                              \
    TD_CUDA_KERNEL(td_transpose_##size, td_cuda_transpose_arguments) {                             \
        transpose<Word, Slot>(arguments);                                                          \
    }

KERNELS(1, uint8_t, uint32_t)
KERNELS(2, uint16_t, uint32_t)
KERNELS(4, uint32_t, uint32_t)
KERNELS(8, uint2, uint2)
KERNELS(16, uint4, uint4)

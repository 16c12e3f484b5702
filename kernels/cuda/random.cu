/* Random numbers. A thread turns one block of the stream into a pack of them. */
#include "kernels/cuda/elements.cuh"
#include "kernels/cuda/random_arguments.h"

/* Calls `use` with each of this thread's blocks, its index in the stream, and its first number's.
 */
template <int Count, typename Use>
TD_DEVICE void for_each_block(const td_cuda_random_arguments &arguments, Use use) {
    uint64_t stride = td_block_stride(arguments.random.distribution, Count);
    for (int64_t pack = td_thread_index(); pack * Count < arguments.count;
         pack += td_thread_count()) {
        use(td_philox(arguments.random.stream, pack * stride), pack * stride, pack * Count);
    }
}

template <typename Stored, int Count>
TD_DEVICE void store(const td_cuda_random_arguments &arguments, int64_t first,
                     const td_computed<Stored> (&numbers)[Count]) {
    Stored *to = (Stored *)arguments.numbers + first;
    td_pack<Stored, Count> pack;
#pragma unroll
    for (int i = 0; i < Count; i++) {
        pack.at[i] = td_narrow<Stored>(numbers[i]);
    }
    if (first + Count <= arguments.count) {
        td_store_pack(to, pack);
        return;
    }
#pragma unroll
    for (int i = 0; i < Count; i++) {
        if (first + i < arguments.count) {
            to[i] = pack.at[i];
        }
    }
}

TD_CUDA_KERNEL(td_random_floats, td_cuda_random_arguments) {
    const td_random &random = arguments.random;
    int width = td_fraction_width(random.dtype);
    for_each_block<4>(arguments, [&](td_philox_block block, uint64_t index, int64_t first) {
        float numbers[] = {td_uniform_float(block.a, width), td_uniform_float(block.b, width),
                           td_uniform_float(block.c, width), td_uniform_float(block.d, width)};
        if (random.distribution != TD_UNIFORM) {
            td_draw_floats(numbers, &random, block, index);
        }
        if (random.dtype == TD_FLOAT32) {
            store<float>(arguments, first, numbers);
        } else if (random.dtype == TD_FLOAT16) {
            store<td_float16>(arguments, first, numbers);
        } else {
            store<td_bfloat16>(arguments, first, numbers);
        }
    });
}

TD_CUDA_KERNEL(td_random_doubles, td_cuda_random_arguments) {
    for_each_block<2>(arguments, [&](td_philox_block block, uint64_t index, int64_t first) {
        double numbers[] = {td_uniform_double(block.a, block.b),
                            td_uniform_double(block.c, block.d)};
        if (arguments.random.distribution != TD_UNIFORM) {
            td_draw_doubles(numbers, &arguments.random, block, index);
        }
        store<double>(arguments, first, numbers);
    });
}

TD_CUDA_KERNEL(td_random_integers, td_cuda_random_arguments) {
    const td_random &random = arguments.random;
    bool is_bounded = random.distribution == TD_BOUNDED;
    if (random.dtype == TD_INT32 || random.dtype == TD_UINT32) {
        auto word = [&](uint32_t bits) {
            return is_bounded ? td_bounded_word(bits, random.least, random.range) : bits;
        };
        for_each_block<4>(arguments, [&](td_philox_block block, uint64_t, int64_t first) {
            uint32_t numbers[] = {word(block.a), word(block.b), word(block.c), word(block.d)};
            store<uint32_t>(arguments, first, numbers);
        });
        return;
    }
    auto joined = [&](uint32_t low, uint32_t high) {
        uint64_t bits = (uint64_t)high << 32 | low;
        return is_bounded ? td_bounded_long(bits, random.least, random.range) : bits;
    };
    for_each_block<2>(arguments, [&](td_philox_block block, uint64_t, int64_t first) {
        uint64_t numbers[] = {joined(block.a, block.b), joined(block.c, block.d)};
        store<uint64_t>(arguments, first, numbers);
    });
}

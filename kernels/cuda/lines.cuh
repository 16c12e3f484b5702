/* A thread's part in the plan of lines.h, and how the threads of a group meet. */
#pragma once

#include "kernels/cuda/runs.cuh"

template <typename Element, int Length> TD_DEVICE td_pack<Element, Length> td_repeat(Element x) {
    td_pack<Element, Length> pack;
    TD_EACH (i, Length) {
        pack.at[i] = x;
    }
    return pack;
}

/* The value of the thread whose index differs by the bit `distance`. The whole block must call it.
 */
template <typename Value> TD_DEVICE Value td_exchange(Value value, int distance) {
    constexpr int count = sizeof(Value) / sizeof(uint32_t);
    __shared__ uint32_t posted[count][TD_CUDA_BLOCK];
    auto words = td_bit_cast<td_pack<uint32_t, count>>(value);
    if (distance < TD_CUDA_WARP) {
        TD_EACH (i, count) {
            words.at[i] = __shfl_xor_sync(0xffffffff, words.at[i], distance);
        }
    } else {
        TD_EACH (i, count) {
            posted[i][threadIdx.x] = words.at[i];
        }
        __syncthreads();
        TD_EACH (i, count) {
            words.at[i] = posted[i][threadIdx.x ^ distance];
        }
        __syncthreads();
    }
    return td_bit_cast<Value>(words);
}

/* Calls visit(group) for each group of 2^bits threads that this thread is in. Every thread of a
 * block makes as many calls, so they can meet; hence `group` may be `groups` or more. */
template <typename Visit> TD_DEVICE void td_each_group(int64_t groups, int bits, Visit visit) {
    int per_block = TD_CUDA_BLOCK >> bits;
    for (int64_t first = (int64_t)blockIdx.x * per_block; first < groups;
         first += (int64_t)gridDim.x * per_block) {
        visit(first + (threadIdx.x >> bits));
    }
}

/* Divides `index`, and returns the remainder. Most plans have one strip, or one segment. */
TD_DEVICE int64_t td_peel(int64_t &index, int64_t size) {
    if (size == 1) {
        return 0;
    }
    int64_t whole = index;
    index = (int64_t)((uint64_t)whole / (uint64_t)size);
    return whole - index * size;
}

/* One thread's way down its segment. Past the last group, all its runs are empty. */
template <int Length, bool IsRows> struct td_walk {
    int64_t start;  /* the offset of its first line's part of the segment */
    int64_t origin; /* how far along the lines that is */
    int depth;      /* of the segment */
    int lane;       /* among the threads that share its lines */
    td_run totals;  /* where its lines are in [outer, segments, inner] */

    __device__ __forceinline__ td_walk(const td_cuda_lines &lines, int64_t group) {
        int width = IsRows ? 1 : 1 << lines.width_bits;
        int64_t index = group, column = 0;
        totals = {0, 1, 1};
        if (!IsRows) {
            /* Columns that cannot move in packs are dealt out singly, which coalesces too. */
            bool is_packed = (lines.inner & (Length - 1)) == 0;
            column = td_peel(index, lines.strips) * (width * Length) +
                     (threadIdx.x & (width - 1)) * (is_packed ? Length : 1);
            int64_t left = (lines.inner - column + (is_packed ? 0 : width - 1)) >>
                           (is_packed ? 0 : lines.width_bits);
            totals = {0, is_packed ? 1 : width, left < Length ? (int)left : Length};
        }
        int64_t inner = IsRows ? 1 : lines.inner;
        totals.offset = index * inner + column;
        origin = td_peel(index, lines.segments) * lines.segment_depth;
        start = (index * lines.depth + origin) * inner + column;
        depth = lines.depth - origin < lines.segment_depth ? (int)(lines.depth - origin)
                                                           : lines.segment_depth;
        lane = (int)(threadIdx.x >> lines.width_bits) & ((1 << lines.depth_bits) - 1);
        if (group >= lines.groups) {
            depth = totals.count = 0;
        }
    }

    /* Also says how far into the segment the run begins. Past the last step, it is empty. */
    __device__ __forceinline__ td_run run(const td_cuda_lines &lines, int step,
                                          int &out_place) const {
        int index = (step << lines.depth_bits) + lane;
        if (!IsRows) {
            out_place = index;
            return {start + index * lines.inner, totals.step, index < depth ? totals.count : 0};
        }
        int begin = index * Length - (int)(start & (Length - 1)), end = begin + Length;
        out_place = begin > 0 ? begin : 0;
        return {start + out_place, 1, (end < depth ? end : depth) - out_place};
    }
};

/* Defines the kernels NAME_KIND_rows and NAME_KIND_columns from a template NAME. */
#define TD_CUDA_LINE_KERNELS(name, structure, kind, length)                                        \
    TD_CUDA_KERNEL(name##_##kind##_rows, structure) {                                              \
        name<td_kind_##kind, length, true>(arguments);                                             \
    }                                                                                              \
    TD_CUDA_KERNEL(name##_##kind##_columns, structure) {                                           \
        name<td_kind_##kind, length, false>(arguments);                                            \
    }

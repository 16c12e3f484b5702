/* Reading and writing the operands that broadcast.h describes, a pack at a time. */
#pragma once

#include "kernels/cuda/broadcast.h"
#include "kernels/cuda/elements.cuh"

/* Goes through the packs of the result that are this thread's. */
#define TD_EACH_PACK(first, axes, pack)                                                            \
    for (int64_t first = td_thread_index() * (pack); first < (axes).count;                         \
         first += td_thread_count() * (pack))

template <typename Index>
TD_DEVICE Index td_walk_axes(const td_cuda_axes &axes, uint32_t own_axes, Index index) {
    Index offset = 0, stride = 1;
#pragma unroll 1
    for (const td_divisor *size = axes.sizes; own_axes; size++, own_axes >>= 1) {
        Index outer =
            sizeof index == 4 ? td_divide32((uint32_t)index, *size) : index / (Index)size->value;
        if (own_axes & 1) {
            offset += (index - outer * (Index)size->value) * stride;
            stride *= (Index)size->value;
        }
        index = outer;
    }
    return offset;
}

/* Out of line, since few tensors are so large. */
inline __device__ __attribute__((noinline)) uint64_t
td_far_offset(const td_cuda_axes &axes, uint32_t own_axes, uint64_t index) {
    return td_walk_axes(axes, own_axes, index);
}

/* Where the operand has the result's element `index`. */
TD_DEVICE int64_t td_offset(const td_cuda_axes &axes, const td_cuda_operand &operand,
                            int64_t index) {
    return index >> 31 ? (int64_t)td_far_offset(axes, operand.axes, index)
                       : td_walk_axes(axes, operand.axes, (uint32_t)index);
}

template <typename Element> TD_DEVICE Element td_immediate(const td_cuda_operand &operand) {
    return td_bit_cast<td_pack<Element, 8 / sizeof(Element)>>(operand.bits).at[0];
}

template <int Count, typename Element> TD_DEVICE td_pack<Element, Count> td_repeat(Element x) {
    td_pack<Element, Count> pack;
#pragma unroll
    for (int i = 0; i < Count; i++) {
        pack.at[i] = x;
    }
    return pack;
}

/* An operand's elements from `first` on. Past the result's end, the last one repeats. Fetch every
 * operand before using any, so that the loads overlap. An immediate must be a Stored. */
template <typename Stored, int Count>
TD_DEVICE td_pack<Stored, Count> td_fetch(const td_cuda_axes &axes, const td_cuda_operand &operand,
                                          int64_t first) {
    const Stored *data = (const Stored *)operand.data;
    if (operand.layout == TD_LAYOUT_DENSE && first + Count <= axes.count) {
        return td_load_pack<Stored, Count>(data + first);
    }
    if (operand.layout == TD_LAYOUT_IMMEDIATE) {
        return td_repeat<Count>(td_immediate<Stored>(operand));
    }
    if (operand.layout == TD_LAYOUT_ROWS || operand.layout == TD_LAYOUT_REPEATED) {
        data += td_offset(axes, operand, first);
        return operand.layout == TD_LAYOUT_ROWS ? td_load_pack<Stored, Count>(data)
                                                : td_repeat<Count>(*data);
    }
    /* Elements are shifted in, so that one copy of the walk serves them all. */
    td_pack<Stored, Count> pack = {};
#pragma unroll 1
    for (int64_t index = first; index < first + Count; index++) {
#pragma unroll
        for (int i = 1; i < Count; i++) {
            pack.at[i - 1] = pack.at[i];
        }
        pack.at[Count - 1] =
            data[td_offset(axes, operand, index < axes.count ? index : axes.count - 1)];
    }
    return pack;
}

/* Writes those of the elements that the result has. */
template <typename Stored, int Count>
TD_DEVICE void td_put(const td_cuda_axes &axes, const td_cuda_operand &result, int64_t first,
                      td_pack<Stored, Count> pack) {
    Stored *data = (Stored *)result.data + first;
    if (result.layout == TD_LAYOUT_DENSE && first + Count <= axes.count) {
        td_store_pack(data, pack);
        return;
    }
#pragma unroll
    for (int i = 0; i < Count; i++) {
        if (first + i < axes.count) {
            data[i] = pack.at[i];
        }
    }
}

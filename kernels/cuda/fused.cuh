/* What the kernels that recipe.c writes are made of. The build embeds it, and all that it includes,
 * for NVRTC. */
#pragma once

#include "kernels/cuda/broadcast.cuh"
#include "kernels/cuda/fused_arguments.h"
#include "kernels/formulas/formulas.h"

/* td_put, for an output that may lack some of the axes. Of the threads that compute one of its
 * elements, the one that is at the start of those axes writes it. */
template <typename Stored, int Count>
TD_DEVICE void td_put_once(const td_cuda_axes &axes, const td_cuda_operand &output, int64_t first,
                           td_pack<Stored, Count> pack) {
    td_cuda_operand lacked = output;
    lacked.axes ^= (uint32_t)axes.all;
    if (!lacked.axes) {
        td_put(axes, output, first, pack);
        return;
    }
    if (output.layout != TD_LAYOUT_SCATTERED && td_offset(axes, lacked, first) != 0) {
        return;
    }
#pragma unroll 1
    for (int64_t index = first; index < first + Count && index < axes.count; index++) {
        if (td_offset(axes, lacked, index) == 0) {
            ((Stored *)output.data)[td_offset(axes, output, index)] = pack.at[0];
        }
#pragma unroll
        for (int i = 1; i < Count; i++) {
            pack.at[i - 1] = pack.at[i];
        }
    }
}

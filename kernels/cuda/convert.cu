/* Casts. There is a kernel for each of a few carriers: types that hold every number of the source.
 */
#include "kernels/cuda/casts.cuh"
#include "kernels/cuda/convert_arguments.h"

template <typename Carrier> TD_DEVICE Carrier truncated(Carrier x, uint64_t) {
    return x;
}

/* A NaN may have no other bits, so it stays. */
TD_DEVICE double truncated(double x, uint64_t dropped) {
    return x != x ? x : td_bit_cast<double>(td_bit_cast<uint64_t>(x) & ~dropped);
}

/* Four elements of 8 bytes take two packs. */
template <typename Stored> constexpr int pack_of = sizeof(Stored) == 8 ? 2 : TD_CONVERT_PACK;

template <typename Carrier, typename Stored>
TD_DEVICE void load_packs(const Stored *from, Carrier *numbers) {
    constexpr int Count = pack_of<Stored>;
#pragma unroll
    for (int done = 0; done < TD_CONVERT_PACK; done += Count) {
        td_pack<Stored, Count> pack = td_load_pack<Stored, Count>(from + done);
#pragma unroll
        for (int i = 0; i < Count; i++) {
            numbers[done + i] = td_cast<Carrier>(pack.at[i]);
        }
    }
}

template <typename Carrier, typename Stored>
TD_DEVICE void store_packs(Stored *to, const Carrier *numbers, uint64_t dropped) {
    constexpr int Count = pack_of<Stored>;
#pragma unroll
    for (int done = 0; done < TD_CONVERT_PACK; done += Count) {
        td_pack<Stored, Count> pack;
#pragma unroll
        for (int i = 0; i < Count; i++) {
            pack.at[i] = td_cast<Stored>(truncated(numbers[done + i], dropped));
        }
        td_store_pack(to + done, pack);
    }
}

template <typename Carrier> TD_DEVICE void convert(const td_convert_arguments &job) {
    for (int64_t first = td_thread_index() * TD_CONVERT_PACK; first < job.packed_count;
         first += td_thread_count() * TD_CONVERT_PACK) {
        Carrier numbers[TD_CONVERT_PACK] = {};
        td_with_stored(job.from_dtype,
                       [&](auto *type) { load_packs(td_typed(job.from, type) + first, numbers); });
        td_with_stored(job.to_dtype, [&](auto *type) {
            store_packs(td_typed(job.to, type) + first, numbers, job.dropped);
        });
    }
    for (int64_t i = job.packed_count + td_thread_index(); i < job.count; i += td_thread_count()) {
        Carrier x = td_load_as<Carrier>(job.from, job.from_dtype, i);
        td_store_as(job.to, job.to_dtype, i, truncated(x, job.dropped));
    }
}

#define CONVERT(name, type)                                                                        \
    TD_CUDA_KERNEL(td_convert_##name, td_convert_arguments) {                                      \
        convert<type>(arguments);                                                                  \
    }

CONVERT(float32, float)
CONVERT(float64, double)
CONVERT(int32, int32_t)
CONVERT(int64, int64_t)
CONVERT(uint64, uint64_t)

TD_CUDA_KERNEL(td_convert_immediate, td_convert_arguments) {
    if (td_thread_index() > 0) {
        return;
    }
    td_with_stored(arguments.to_dtype, [&](auto *type) {
        memcpy(td_typed(arguments.to, type), &arguments.bits, sizeof *type);
    });
}

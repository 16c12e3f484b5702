/* Reading and writing runs: the few elements that a thread takes at once. See lines.h.
 *
 * A kernel is stamped for a `Kind`: a stored floating type, or a 64-bit integer that stands for all
 * integers of its signedness. There a dtype, the same for the whole grid, says which. */
#pragma once

#include "kernels/cuda/elements.cuh"
#include "kernels/cuda/lines.h"
#include "kernels/formulas/formulas.h"

/* A pack stays in registers only if loops over it unroll. Other loops are kept short. */
#ifdef __CUDA_ARCH__
#define TD_EACH(i, count) _Pragma("unroll") for (int i = 0; i < (count); i++)
#define TD_ROLLED _Pragma("unroll 1")
#else
#define TD_EACH(i, count) for (int i = 0; i < (count); i++)
#define TD_ROLLED
#endif

typedef td_float16 td_kind_float16;
typedef td_bfloat16 td_kind_bfloat16;
typedef float td_kind_float32;
typedef double td_kind_float64;
typedef int64_t td_kind_int64;
typedef uint64_t td_kind_uint64;

template <typename Kind> constexpr bool td_is_integer = false;
template <> inline constexpr bool td_is_integer<int64_t> = true;
template <> inline constexpr bool td_is_integer<uint64_t> = true;

/* The formulas, found by type: td_formulas<float>::add(x, y). */
template <typename Total> struct td_formulas;

#define TD_FORMULA_OF_1(name, type, suffix)                                                        \
    TD_DEVICE type name(type x) {                                                                  \
        return td_##name##_##suffix(x);                                                            \
    }
#define TD_FORMULA_OF_2(name, type, suffix)                                                        \
    TD_DEVICE type name(type x, type y) {                                                          \
        return td_##name##_##suffix(x, y);                                                         \
    }
#define TD_FORMULA_OF_3(name, type, suffix)                                                        \
    TD_DEVICE type name(type x, type y, type z) {                                                  \
        return td_##name##_##suffix(x, y, z);                                                      \
    }
/* clang-format off */
#define TD_FOR_REALS(...)                                                                          \
    TD_FORMULA_OF_2(add, __VA_ARGS__)                                                              \
    TD_FORMULA_OF_2(multiply, __VA_ARGS__)                                                         \
    TD_FORMULA_OF_2(divide, __VA_ARGS__)                                                           \
    TD_FORMULA_OF_2(maximum, __VA_ARGS__)                                                          \
    TD_FORMULA_OF_2(minimum, __VA_ARGS__)                                                          \
    TD_FORMULA_OF_1(square, __VA_ARGS__)                                                           \
    TD_FORMULA_OF_1(mirror, __VA_ARGS__)
#define TD_FOR_FLOATS(...)                                                                         \
    TD_FOR_REALS(__VA_ARGS__)                                                                      \
    TD_FORMULA_OF_2(exp_of_difference, __VA_ARGS__)                                                \
    TD_FORMULA_OF_1(log, __VA_ARGS__)                                                              \
    TD_FORMULA_OF_3(subtract_both, __VA_ARGS__)                                                    \
    TD_FORMULA_OF_3(scale_difference, __VA_ARGS__)                                                 \
    TD_FORMULA_OF_3(divide_subtract, __VA_ARGS__)                                                  \
    TD_FORMULA_OF_3(add_scaled_log, __VA_ARGS__)
template <> struct td_formulas<float> { TD_FOR_FLOATS(float, float32) };
template <> struct td_formulas<double> { TD_FOR_FLOATS(double, float64) };
template <> struct td_formulas<int64_t> { TD_FOR_REALS(int64_t, int64) };
template <> struct td_formulas<uint64_t> { TD_FOR_REALS(uint64_t, uint64) };
/* clang-format on */

/* `count` elements, which may be 0 or less for none, that lie `step` apart. */
struct td_run {
    int64_t offset;
    int step, count;
};

/* Buffers are aligned, so this says whether the run can move in packs. */
template <int Length> TD_DEVICE bool td_is_whole(td_run run) {
    return Length > 1 && run.step == 1 && run.count == Length && (run.offset & (Length - 1)) == 0;
}

template <typename Stored, int Length>
constexpr int td_piece = Length * sizeof(Stored) <= 16 ? Length : 16 / sizeof(Stored);

/* What the run lacks is 0. */
template <typename Stored, int Length>
TD_DEVICE td_pack<Stored, Length> td_load_stored(const void *data, td_run run) {
    constexpr int piece = td_piece<Stored, Length>;
    const Stored *elements = (const Stored *)data;
    td_pack<Stored, Length> pack = {};
    if (td_is_whole<Length>(run)) {
        td_pack<td_pack<Stored, piece>, Length / piece> pieces;
        TD_EACH (i, Length / piece) {
            pieces.at[i] = td_load_pack<Stored, piece>(elements + run.offset + i * piece);
        }
        return td_bit_cast<td_pack<Stored, Length>>(pieces);
    }
    TD_EACH (i, Length) {
        if (i < run.count) {
            pack.at[i] = elements[run.offset + i * run.step];
        }
    }
    return pack;
}

template <typename Stored, typename Total, int Length>
TD_DEVICE void td_store_as(void *data, td_run run, td_pack<Total, Length> totals) {
    constexpr int piece = td_piece<Stored, Length>;
    Stored *elements = (Stored *)data;
    td_pack<Stored, Length> pack;
    TD_EACH (i, Length) {
        pack.at[i] = td_narrow<Stored>((td_computed<Stored>)totals.at[i]);
    }
    if (td_is_whole<Length>(run)) {
        auto pieces = td_bit_cast<td_pack<td_pack<Stored, piece>, Length / piece>>(pack);
        TD_EACH (i, Length / piece) {
            td_store_pack(elements + run.offset + i * piece, pieces.at[i]);
        }
        return;
    }
    TD_EACH (i, Length) {
        if (i < run.count) {
            elements[run.offset + i * run.step] = pack.at[i];
        }
    }
}

template <typename Signed, typename Unsigned, typename Wide, int Length>
TD_DEVICE td_pack<Wide, Length> td_load_widened(const void *data, td_run run) {
    td_pack<Unsigned, Length> stored = td_load_stored<Unsigned, Length>(data, run);
    td_pack<Wide, Length> pack;
    TD_EACH (i, Length) {
        pack.at[i] = (Wide)-1 > 0 ? (Wide)stored.at[i] : (Wide)(Signed)stored.at[i];
    }
    return pack;
}

/* Floats come as they are stored, so that nothing waits for a load before the next one starts. */
template <typename Kind, int Length>
TD_DEVICE td_pack<Kind, Length> td_load_run(const void *data, td_dtype dtype, td_run run) {
    if constexpr (td_is_integer<Kind>) {
        if (dtype == TD_INT8 || dtype == TD_UINT8 || dtype == TD_BOOL) {
            auto pack = td_load_widened<int8_t, uint8_t, Kind, Length>(data, run);
            TD_EACH (i, Length) {
                pack.at[i] = dtype == TD_BOOL ? pack.at[i] != 0 : pack.at[i];
            }
            return pack;
        }
        if (dtype == TD_INT16 || dtype == TD_UINT16) {
            return td_load_widened<int16_t, uint16_t, Kind, Length>(data, run);
        }
        if (dtype == TD_INT32 || dtype == TD_UINT32) {
            return td_load_widened<int32_t, uint32_t, Kind, Length>(data, run);
        }
    }
    return td_load_stored<Kind, Length>(data, run);
}

template <typename Kind, int Length>
TD_DEVICE void td_store_run(void *data, td_dtype dtype, td_run run,
                            td_pack<td_computed<Kind>, Length> totals) {
    if constexpr (td_is_integer<Kind>) {
        if (dtype == TD_INT8 || dtype == TD_UINT8 || dtype == TD_BOOL) {
            TD_EACH (i, Length) {
                totals.at[i] = dtype == TD_BOOL ? totals.at[i] != 0 : totals.at[i];
            }
            return td_store_as<uint8_t>(data, run, totals);
        }
        if (dtype == TD_INT16 || dtype == TD_UINT16) {
            return td_store_as<uint16_t>(data, run, totals);
        }
        if (dtype == TD_INT32 || dtype == TD_UINT32) {
            return td_store_as<uint32_t>(data, run, totals);
        }
    }
    td_store_as<Kind>(data, run, totals);
}

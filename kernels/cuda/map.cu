/* Elementwise formulas, selection and sums. Every thread of a launch takes the same formula, so one
 * kernel serves them all. */
#include "kernels/cuda/broadcast.cuh"
#include "kernels/cuda/casts.cuh"
#include "kernels/cuda/map_arguments.h"

#define OPERANDS_1 x[i]
#define OPERANDS_2 x[i], y[i]
#define OPERANDS_3 x[i], y[i], z[i]
#define APPLY(name, arity, ...)                                                                    \
    case TD_FORMULA_##name:                                                                        \
        _Pragma("unroll") for (int i = 0; i < Count; i++) {                                        \
            results[i] = TYPED(td_##name)(OPERANDS_##arity);                                       \
        }                                                                                          \
        break;

#define TD_TEMPLATE "kernels/cuda/typed_map.cuh"
#include "kernels/formulas/each_type.h"

/* An immediate is in the compute type already: it may have more precision than a Stored. */
template <typename Stored, int Count>
TD_DEVICE void widen(const td_cuda_operand &operand, td_pack<Stored, Count> pack,
                     td_computed<Stored> *numbers) {
    typedef td_computed<Stored> number;
    bool is_wide = sizeof(number) > sizeof(Stored) && operand.layout == TD_LAYOUT_IMMEDIATE;
#pragma unroll
    for (int i = 0; i < Count; i++) {
        numbers[i] = is_wide ? td_immediate<number>(operand) : td_widen(pack.at[i]);
    }
}

template <typename Stored, int Count>
TD_DEVICE td_pack<Stored, Count> narrow(const td_computed<Stored> *numbers) {
    td_pack<Stored, Count> pack;
#pragma unroll
    for (int i = 0; i < Count; i++) {
        pack.at[i] = td_narrow<Stored>(numbers[i]);
    }
    return pack;
}

template <int Count, typename Number>
TD_DEVICE void put_answers(const td_map_arguments &map, int64_t first, const Number *results) {
    td_pack<uint8_t, Count> answers;
    bool is_found = false;
#pragma unroll
    for (int i = 0; i < Count; i++) {
        answers.at[i] = results[i] != 0;
        is_found |= answers.at[i] == map.answer;
    }
    if (!map.is_search) {
        td_put(map.axes, map.arrays[0], first, answers);
    } else if (is_found) {
        *(uint8_t *)map.arrays[0].data = 1;
    }
}

/* For operands that are all Stored, and a result that is Stored or bool. */
template <typename Stored> TD_DEVICE void map_packs(const td_map_arguments &map) {
    constexpr int Count = 16 / sizeof(Stored);
    TD_EACH_PACK(first, map.axes, Count) {
        td_pack<Stored, Count> packs[3] = {};
#pragma unroll
        for (int i = 0; i < 3; i++) {
            if (i < map.operand_count) {
                packs[i] = td_fetch<Stored, Count>(map.axes, map.arrays[1 + i], first);
            }
        }
        td_computed<Stored> operands[3][Count], results[Count] = {};
#pragma unroll
        for (int i = 0; i < 3; i++) {
            widen(map.arrays[1 + i], packs[i], operands[i]);
        }
        apply_packed<Count>(map.formula, operands[0], operands[1], operands[2], results);
        if (map.arrays[0].dtype == TD_BOOL) {
            put_answers<Count>(map, first, results);
        } else {
            td_put(map.axes, map.arrays[0], first, narrow<Stored, Count>(results));
        }
    }
}

/* For any formula, and arrays of any dtypes. */
template <typename Number> TD_DEVICE void map_elements(const td_map_arguments &map) {
    TD_EACH_PACK(index, map.axes, 1) {
        Number x = 0, y = 0, z = 0, result = 0;
#pragma unroll 1
        for (int i = map.operand_count; i > 0; i--) {
            const td_cuda_operand &operand = map.arrays[i];
            z = y;
            y = x;
            x = operand.layout == TD_LAYOUT_IMMEDIATE
                    ? td_immediate<Number>(operand)
                    : td_load_as<Number>(operand.data, operand.dtype,
                                         operand.layout == TD_LAYOUT_DENSE
                                             ? index
                                             : td_offset(map.axes, operand, index));
        }
        apply_any<1>(map.formula, &x, &y, &z, &result);
        if (map.is_search) {
            put_answers<1>(map, index, &result);
        } else {
            td_store_as(map.arrays[0].data, map.arrays[0].dtype, index, result);
        }
    }
}

template <typename Bits> TD_DEVICE void select_packs(const td_map_arguments &map) {
    constexpr int Count = 16 / sizeof(Bits);
    TD_EACH_PACK(first, map.axes, Count) {
        td_pack<uint8_t, Count> tests = td_fetch<uint8_t, Count>(map.axes, map.arrays[1], first);
        td_pack<Bits, Count> x = td_fetch<Bits, Count>(map.axes, map.arrays[2], first);
        td_pack<Bits, Count> y = td_fetch<Bits, Count>(map.axes, map.arrays[3], first);
#pragma unroll
        for (int i = 0; i < Count; i++) {
            x.at[i] = tests.at[i] ? x.at[i] : y.at[i];
        }
        td_put(map.axes, map.arrays[0], first, x);
    }
}

/* `total` has room for whole packs. */
template <typename Stored> TD_DEVICE void sum_packs(const td_sum_arguments &sum) {
    constexpr int Count = 16 / sizeof(Stored);
    typedef td_computed<Stored> number;
    TD_EACH_PACK(first, sum.axes, Count) {
        number totals[Count] = {}, terms[Count];
#pragma unroll
        for (int i = 0; i < Count; i++) {
            totals[i] = sum.is_first ? 0 : ((const number *)sum.total)[first + i];
        }
#pragma unroll 1
        for (int term = 1; term <= sum.term_count; term++) {
            const td_cuda_operand &operand = sum.arrays[term];
            widen(operand, td_fetch<Stored, Count>(sum.axes, operand, first), terms);
#pragma unroll
            for (int i = 0; i < Count; i++) {
                totals[i] = sum.is_first && term == 1 ? terms[i] : add(totals[i], terms[i]);
            }
        }
        if (sum.is_last) {
            td_put(sum.axes, sum.arrays[0], first, narrow<Stored, Count>(totals));
            continue;
        }
#pragma unroll
        for (int i = 0; i < Count; i++) {
            ((number *)sum.total)[first + i] = totals[i];
        }
    }
}

#define KERNEL(function, structure, name, type)                                                    \
    TD_CUDA_SIZED_KERNEL(td_##function##_##name, structure, 2) {                                   \
        function<type>(arguments);                                                                 \
    }
#define PACKS(name, type) KERNEL(map_packs, td_map_arguments, name, type)
#define NUMBER(name, type) PACKS(name, type) KERNEL(map_elements, td_map_arguments, name, type)
#define SUM(name, type) KERNEL(sum_packs, td_sum_arguments, name, type)
#define BITS(name, type) SUM(name, type) KERNEL(select_packs, td_map_arguments, name, type)

/* clang-format off */
NUMBER(float32, float) NUMBER(float64, double)
NUMBER(int8, int8_t) NUMBER(int16, int16_t) NUMBER(int32, int32_t) NUMBER(int64, int64_t)
NUMBER(uint8, uint8_t) NUMBER(uint16, uint16_t) NUMBER(uint32, uint32_t) NUMBER(uint64, uint64_t)
PACKS(float16, td_float16) PACKS(bfloat16, td_bfloat16) PACKS(bool, td_bool)
SUM(float32, float) SUM(float64, double) SUM(float16, td_float16) SUM(bfloat16, td_bfloat16)
BITS(uint8, uint8_t) BITS(uint16, uint16_t) BITS(uint32, uint32_t) BITS(uint64, uint64_t)
    /* clang-format on */

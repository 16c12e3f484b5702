/* Copies and combines the rows that lists name. */
#include "kernels/cuda/row_runs.cuh"
#include "kernels/cuda/rows_arguments.h"
#include "kernels/formulas/formulas.h"

/* ---- Copying ---- */

template <typename Word> TD_DEVICE void copy_rows(const td_copy_rows_arguments &arguments) {
    const Word *from = (const Word *)arguments.from;
    int64_t width = arguments.width.value, count = arguments.count.value;
    for (int64_t item = td_thread_index(); item < arguments.items; item += td_thread_count()) {
        int64_t row = td_divide(item, arguments.width), column = item - row * width;
        int64_t target = arguments.targets ? arguments.targets[row] : row;
        Word word = {};
        if (arguments.sources) {
            int64_t table = td_divide(row, arguments.count);
            int64_t batch = td_divide(table, arguments.repeats);
            int64_t source = arguments.sources[row - (table - batch) * count];
            if (source >= 0) {
                word = from[(table * arguments.limit + source) * width + column];
            }
        } else {
            word = *from;
        }
        ((Word *)arguments.to)[target * width + column] = word;
    }
}

#define DEFINE_COPY(size)                                                                          \
    TD_CUDA_KERNEL(td_copy_rows_##size, td_copy_rows_arguments) {                                  \
        copy_rows<td_word<size>>(arguments);                                                       \
    }
TD_COPY_ROWS_SIZES(DEFINE_COPY)

/* ---- Combining ---- */

#define FORMULAS(X) X(add) X(subtract) X(multiply) X(divide) X(maximum) X(minimum)

#define OVERLOAD(name, type, suffix)                                                               \
    TD_DEVICE type of(type x, type y) {                                                            \
        return td_##name##_##suffix(x, y);                                                         \
    }
#define DEFINE_FORMULA(name)                                                                       \
    struct name##_formula {                                                                        \
        OVERLOAD(name, float, float32)                                                             \
        OVERLOAD(name, double, float64)                                                            \
        OVERLOAD(name, int8_t, int8)                                                               \
        OVERLOAD(name, int16_t, int16)                                                             \
        OVERLOAD(name, int32_t, int32)                                                             \
        OVERLOAD(name, int64_t, int64)                                                             \
        OVERLOAD(name, uint8_t, uint8)                                                             \
        OVERLOAD(name, uint16_t, uint16)                                                           \
        OVERLOAD(name, uint32_t, uint32)                                                           \
        OVERLOAD(name, uint64_t, uint64)                                                           \
    };
FORMULAS(DEFINE_FORMULA)

/* The total is rounded after each term, as if it had been stored. */
template <typename Formula, typename To, typename From, int Lanes>
TD_DEVICE void apply(td_pack<To, Lanes> &total, const td_pack<From, Lanes> &term) {
#pragma unroll
    for (int lane = 0; lane < Lanes; lane++) {
        total.at[lane] =
            td_narrow<To>(Formula::of(td_widen(total.at[lane]), td_widen(term.at[lane])));
    }
}

template <typename From, int Lanes>
TD_DEVICE td_pack<From, Lanes> load_member(const td_combine_rows_arguments &arguments,
                                           int64_t member, int64_t column) {
    int64_t offset = arguments.is_scalar ? 0 : td_member_offset(arguments.runs, member, column);
    return td_load_pack<From, Lanes>((const From *)arguments.from + offset * Lanes);
}

/* Loads go out several at a time, or each would wait for the one before. */
template <typename To, typename From, int Lanes>
TD_DEVICE void combine_members(const td_combine_rows_arguments &arguments, const td_row_run &run,
                               int64_t column, td_pack<To, Lanes> &total) {
    constexpr int depth = 4;
    for (int64_t member = run.first; member < run.end; member += depth * run.step) {
        td_pack<From, Lanes> terms[depth] = {};
#pragma unroll
        for (int i = 0; i < depth; i++) {
            if (member + i * run.step < run.end) {
                terms[i] = load_member<From, Lanes>(arguments, member + i * run.step, column);
            }
        }
#pragma unroll
        for (int i = 0; i < depth; i++) {
            if (member + i * run.step < run.end) {
                switch (arguments.formula) {
#define APPLY(name)                                                                                \
    case TD_FORMULA_##name:                                                                        \
        apply<name##_formula>(total, terms[i]);                                                    \
        break;
                    FORMULAS(APPLY)
                default:
                    break;
                }
            }
        }
    }
}

template <typename To, typename From, int Lanes>
TD_DEVICE void combine_rows(const td_combine_rows_arguments &arguments) {
    td_for_each_row_run(arguments.runs, [&](td_row_run run, int64_t column) {
        bool is_partial = run.row < 0;
        To *target =
            (To *)(is_partial ? arguments.partials : arguments.to) +
            ((is_partial ? ~run.row : run.row) * arguments.runs.width.value + column) * Lanes;
        td_pack<To, Lanes> total;
        if (is_partial) {
            td_pack<From, Lanes> first = load_member<From, Lanes>(arguments, run.first, column);
#pragma unroll
            for (int lane = 0; lane < Lanes; lane++) {
                total.at[lane] = td_narrow<To>(td_widen(first.at[lane]));
            }
            run.first += run.step;
        } else {
            total = td_load_pack<To, Lanes>(target);
        }
        combine_members<To, From, Lanes>(arguments, run, column, total);
        td_store_pack(target, total);
    });
}

#define DEFINE_COMBINE(to, to_type, from, from_type, lanes)                                        \
    TD_CUDA_SIZED_KERNEL(td_combine_rows_##to##_##from##_##lanes, td_combine_rows_arguments, 2) {  \
        combine_rows<to_type, from_type, lanes>(arguments);                                        \
    }
TD_COMBINE_ROWS_KERNELS(DEFINE_COMBINE)

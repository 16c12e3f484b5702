/* Reductions, and the search for a maximum, which is a reduction of (element, place) pairs. */
#include "kernels/cuda/fold_arguments.h"
#include "kernels/cuda/lines.cuh"

template <typename Total> TD_DEVICE Total from_first_bytes(uint64_t bytes) {
    return td_bit_cast<td_pack<Total, sizeof bytes / sizeof(Total)>>(bytes).at[0];
}

template <typename Total> struct folder {
    typedef Total total;
    const td_cuda_fold_pass &pass;

    __device__ __forceinline__ Total identity() const {
        return from_first_bytes<Total>(pass.identity);
    }

    __device__ __forceinline__ Total term(Total x, int) const {
        return !td_is_integer<Total> && pass.squares ? td_formulas<Total>::square(x) : x;
    }

    /* One branch serves a whole run. */
    template <int Count>
    __device__ __forceinline__ void combine(td_pack<Total, Count> &totals,
                                            td_pack<Total, Count> terms) const {
        typedef td_formulas<Total> formulas;
        auto apply = [&](auto formula) {
            TD_EACH (i, Count) {
                totals.at[i] = formula(totals.at[i], terms.at[i]);
            }
        };
        if (pass.formula == TD_FORMULA_add) {
            apply([](Total x, Total y) { return formulas::add(x, y); });
        } else if (pass.formula == TD_FORMULA_multiply) {
            apply([](Total x, Total y) { return formulas::multiply(x, y); });
        } else if (pass.formula == TD_FORMULA_maximum) {
            apply([](Total x, Total y) { return formulas::maximum(x, y); });
        } else {
            apply([](Total x, Total y) { return formulas::minimum(x, y); });
        }
    }
};

/* A total starts as the lowest value at place 0, and NaN never beats it. So a line with nothing
 * greater gives 0, as on the CPU. */
template <typename Key> struct locator {
    struct total {
        Key key;
        int place; /* in the segment */
    };
    const td_cuda_locate_pass &pass;

    __device__ __forceinline__ total identity() const {
        return {from_first_bytes<Key>(pass.lowest), 0};
    }

    __device__ __forceinline__ total term(Key x, int place) const {
        return {pass.mirrors ? td_formulas<Key>::mirror(x) : x, place};
    }

    template <int Count>
    __device__ __forceinline__ void combine(td_pack<total, Count> &totals,
                                            td_pack<total, Count> terms) const {
        TD_EACH (i, Count) {
            total held = totals.at[i], next = terms.at[i];
            bool wins =
                (next.key > held.key) | ((next.key == held.key) & (next.place < held.place));
            totals.at[i] = {wins ? next.key : held.key, wins ? next.place : held.place};
        }
    }
};

/* A total for each place in a run, over all of this thread's runs. */
template <typename Kind, int Length, bool IsRows, typename Reducer>
TD_DEVICE auto gather(const Reducer &reducer, const td_walk<Length, IsRows> &walk) {
    /* Loads in flight. An integer's is followed by its widening, so nothing would be gained. */
    constexpr int batch = td_is_integer<Kind> ? 1 : Length > 4 ? 2 : 4;
    const auto &pass = reducer.pass;
    auto totals = td_repeat<typename Reducer::total, Length>(reducer.identity());
    TD_ROLLED
    for (int step = 0; step < pass.lines.steps; step += batch) {
        td_pack<Kind, Length> elements[batch];
        int places[batch], counts[batch];
        TD_EACH (b, batch) {
            td_run run = walk.run(pass.lines, step + b, places[b]);
            elements[b] = td_load_run<Kind, Length>(pass.source, pass.source_dtype, run);
            counts[b] = run.count;
        }
        TD_EACH (b, batch) {
            auto terms = td_repeat<typename Reducer::total, Length>(reducer.identity());
            TD_EACH (i, Length) {
                if (i < counts[b]) {
                    terms.at[i] = reducer.term(td_widen(elements[b].at[i]), places[b] + IsRows * i);
                }
            }
            reducer.combine(totals, terms);
        }
    }
    return totals;
}

template <int Wanted, typename Reducer, typename Total, int Count>
TD_DEVICE td_pack<Total, Wanted> halve(const Reducer &reducer, td_pack<Total, Count> totals) {
    if constexpr (Count == Wanted) {
        return totals;
    } else {
        td_pack<Total, Count / 2> low, high;
        TD_EACH (i, Count / 2) {
            low.at[i] = totals.at[i];
            high.at[i] = totals.at[Count / 2 + i];
        }
        reducer.combine(low, high);
        return halve<Wanted>(reducer, low);
    }
}

/* Calls finish(walk, totals) in one of the threads that share each line's segment. */
template <typename Kind, int Length, bool IsRows, typename Reducer, typename Finish>
TD_DEVICE void reduce(const Reducer &reducer, Finish finish) {
    const td_cuda_lines &lines = reducer.pass.lines;
    int bits = lines.width_bits + lines.depth_bits;
    td_each_group(lines.groups, bits, [&](int64_t group) {
        td_walk<Length, IsRows> walk(lines, group);
        auto totals = halve < IsRows ? 1 : Length > (reducer, gather<Kind>(reducer, walk));
        TD_ROLLED
        for (int bit = lines.width_bits; bit < bits; bit++) {
            reducer.combine(totals, td_exchange(totals, 1 << bit));
        }
        if (walk.lane == 0) {
            finish(walk, totals);
        }
    });
}

/* A float32 total may be of 16-bit floats, whichever this pass reads. */
template <typename Total, int Count>
TD_DEVICE void store_totals(const td_cuda_fold_pass &pass, td_run run,
                            td_pack<Total, Count> totals) {
    if constexpr (sizeof(Total) == sizeof(float)) {
        if (pass.result_dtype == TD_FLOAT16) {
            return td_store_as<td_float16>(pass.results, run, totals);
        }
        if (pass.result_dtype == TD_BFLOAT16) {
            return td_store_as<td_bfloat16>(pass.results, run, totals);
        }
    }
    td_store_run<Total>(pass.results, pass.result_dtype, run, totals);
}

template <typename Kind, int Length, bool IsRows>
TD_DEVICE void fold(const td_cuda_fold_pass &pass) {
    typedef td_computed<Kind> Total;
    reduce<Kind, Length, IsRows>(folder<Total>{pass}, [&](const auto &walk, auto totals) {
        if (pass.divides) {
            TD_EACH (i, IsRows ? 1 : Length) {
                totals.at[i] = td_formulas<Total>::divide(totals.at[i], (Total)pass.divisor);
            }
        }
        store_totals(pass, walk.totals, totals);
    });
}

template <typename Kind, int Length, bool IsRows>
TD_DEVICE void locate(const td_cuda_locate_pass &pass) {
    typedef td_computed<Kind> Key;
    reduce<Kind, Length, IsRows>(locator<Key>{pass}, [&](const auto &walk, auto totals) {
        TD_EACH (i, IsRows ? 1 : Length) {
            if (i >= walk.totals.count) {
                continue;
            }
            int column = i * walk.totals.step, place = totals.at[i].place;
            int64_t index = walk.totals.offset + column, position = walk.origin + place;
            if (pass.origins) {
                position = pass.origins[walk.start + place * pass.lines.inner + column];
            }
            if (pass.winners) {
                td_store<Key>(pass.winners, index, totals.at[i].key);
            }
            td_store_run<int64_t, 1>(pass.positions, pass.position_dtype, {index, 1, 1},
                                     {{position}});
        }
    });
}

#define KERNELS(kind, length)                                                                      \
    TD_CUDA_LINE_KERNELS(fold, td_cuda_fold_pass, kind, length)                                    \
    TD_CUDA_LINE_KERNELS(locate, td_cuda_locate_pass, kind, length)
TD_CUDA_KINDS(KERNELS)

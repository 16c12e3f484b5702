/* Running totals within segments. At each step, a group scans what its threads have read, and
 * carries the total on. A thread writes only what it has read, so the results may be the source. */
#include "kernels/cuda/lines.cuh"
#include "kernels/cuda/scan_arguments.h"

template <typename Total> TD_DEVICE Total combine(const td_cuda_scan_pass &pass, Total x, Total y) {
    return pass.formula == TD_FORMULA_add ? td_formulas<Total>::add(x, y)
                                          : td_formulas<Total>::multiply(x, y);
}

template <typename Total, int Count>
TD_DEVICE td_pack<Total, Count> combine(const td_cuda_scan_pass &pass, td_pack<Total, Count> x,
                                        td_pack<Total, Count> y) {
    TD_EACH (i, Count) {
        x.at[i] = combine(pass, x.at[i], y.at[i]);
    }
    return x;
}

/* Returns `carry` combined with the `own` of the threads that come before this one in its lines,
 * and combines `carry` with those of all. */
template <typename Totals>
TD_DEVICE Totals scan_lanes(const td_cuda_scan_pass &pass, Totals &carry, Totals own,
                            Totals identity) {
    Totals before = identity;
    TD_ROLLED
    for (int bit = 0; bit < pass.lines.depth_bits; bit++) {
        int distance = 1 << (pass.lines.width_bits + bit);
        Totals other = td_exchange(own, distance);
        if (((threadIdx.x & distance) != 0) != (pass.is_reversed != 0)) {
            before = combine(pass, other, before);
        }
        own = combine(pass, own, other);
    }
    before = combine(pass, carry, before);
    carry = combine(pass, carry, own);
    return before;
}

template <typename Total, int Length>
TD_DEVICE td_pack<Total, Length> in_order(const td_cuda_scan_pass &pass,
                                          td_pack<Total, Length> pack) {
    td_pack<Total, Length> ordered;
    TD_EACH (i, Length) {
        ordered.at[i] = pass.is_reversed ? pack.at[Length - 1 - i] : pack.at[i];
    }
    return ordered;
}

/* The results for one run. `carry` has a total for each of the thread's lines. */
template <typename Total, int Length, int Lines>
TD_DEVICE td_pack<Total, Length> scan_run(const td_cuda_scan_pass &pass,
                                          td_pack<Total, Lines> &carry,
                                          td_pack<Total, Length> terms, Total identity) {
    auto identities = td_repeat<Total, Lines>(identity);
    if constexpr (Lines == Length) {
        auto before = scan_lanes(pass, carry, terms, identities);
        return pass.is_exclusive ? before : combine(pass, before, terms);
    } else {
        terms = in_order(pass, terms);
        Total total = terms.at[0];
        TD_EACH (i, Length - 1) {
            total = combine(pass, total, terms.at[i + 1]);
        }
        Total before = scan_lanes(pass, carry, {{total}}, identities).at[0];
        TD_EACH (i, Length) {
            Total after = combine(pass, before, terms.at[i]);
            terms.at[i] = pass.is_exclusive ? before : after;
            before = after;
        }
        return in_order(pass, terms);
    }
}

template <typename Kind, int Length, bool IsRows>
TD_DEVICE void scan_segment(const td_cuda_scan_pass &pass, td_walk<Length, IsRows> walk) {
    typedef td_computed<Kind> Total;
    constexpr int line_count = IsRows ? 1 : Length;
    const td_cuda_lines &lines = pass.lines;
    Total identity = pass.formula == TD_FORMULA_add ? 0 : 1;
    auto carry = pass.carries ? td_load_stored<Total, line_count>(pass.carries, walk.totals)
                              : td_repeat<Total, line_count>(identity);

    /* Each turn starts the load for the next, which the compiler may not move above a store. */
    td_run next = {};
    td_pack<Kind, Length> elements = {};
    TD_ROLLED
    for (int turn = 0; turn <= lines.steps; turn++) {
        td_run run = next;
        td_pack<Total, Length> terms;
        TD_EACH (i, Length) {
            terms.at[i] = i < run.count ? td_widen(elements.at[i]) : identity;
        }
        if (turn < lines.steps) {
            int place;
            next = walk.run(lines, pass.is_reversed ? lines.steps - 1 - turn : turn, place);
            elements = td_load_run<Kind, Length>(pass.source, pass.dtype, next);
        }
        if (turn > 0) {
            td_store_run<Kind>(pass.results, pass.dtype, run,
                               scan_run(pass, carry, terms, identity));
        }
    }
}

template <typename Kind, int Length, bool IsRows>
TD_DEVICE void scan(const td_cuda_scan_pass &pass) {
    const td_cuda_lines &lines = pass.lines;
    td_each_group(lines.groups, lines.width_bits + lines.depth_bits, [&](int64_t group) {
        scan_segment<Kind>(pass, td_walk<Length, IsRows>(lines, group));
    });
}

#define KERNELS(kind, length) TD_CUDA_LINE_KERNELS(scan, td_cuda_scan_pass, kind, length)
TD_CUDA_SIGNLESS_KINDS(KERNELS)

/* Softmax and its relatives, with the CPU's formulas. A group of threads, from one to a block,
 * goes over a row three times: for its peak, for its sum, and to write it. A row that fits in their
 * registers is read once; a longer one is read a chunk at a time, on each round. A thread writes
 * only what it has read, so the result may be the logits. */
#include "kernels/cuda/lines.cuh"
#include "kernels/cuda/softmax_arguments.h"

/* One thread's part of a row. */
template <typename Kind, int Length, bool IsLong> struct row_part {
    typedef td_computed<Kind> Total;
    typedef td_formulas<Total> formulas;
    typedef td_pack<Total, Length> totals;
    static constexpr int runs = TD_CUDA_SOFTMAX_HELD / Length;

    const td_cuda_softmax_rows &job;
    int64_t row;
    int64_t first; /* its first column in the chunk that it holds */
    int left;      /* the row's columns from there on, or at least the chunk's */
    totals held[runs];

    __device__ __forceinline__ int lane_bits() const {
        return IsLong ? TD_CUDA_SOFTMAX_MOST_LANE_BITS : job.lane_bits;
    }

    /* Elements that cannot move in packs are dealt out singly, which coalesces too. */
    __device__ __forceinline__ bool is_packed() const {
        return (job.classes & (Length - 1)) == 0;
    }

    /* Run `index` of the chunk. Its offset is in columns, from `first`. */
    __device__ __forceinline__ td_run columns(int index) const {
        int lanes = 1 << lane_bits(), offset = index * Length * lanes;
        int count = is_packed() ? left - offset : (left - offset + lanes - 1) >> lane_bits();
        return {offset, is_packed() ? 1 : lanes, count < Length ? count : Length};
    }

    __device__ __forceinline__ td_pack<Kind, Length> load(const td_cuda_matrix &matrix,
                                                          td_run run) const {
        return td_load_stored<Kind, Length>(
            matrix.data, {row * matrix.row_stride + (matrix.column_stride ? first + run.offset : 0),
                          matrix.column_stride ? run.step : 0, run.count});
    }

    /* What the chunk lacks is -infinity, which changes neither the peak nor the sum. */
    __device__ __forceinline__ void hold(int64_t chunk) {
        constexpr int span = TD_CUDA_SOFTMAX_CHUNK;
        first = chunk + (threadIdx.x & ((1 << lane_bits()) - 1)) * (is_packed() ? Length : 1);
        left = row >= job.rows ? 0 : job.classes - first < span ? (int)(job.classes - first) : span;
        td_pack<Kind, Length> logits[runs];
        TD_EACH (index, runs) {
            logits[index] = load(job.logits, columns(index));
        }
        TD_EACH (index, runs) {
            int count = columns(index).count;
            TD_EACH (i, Length) {
                held[index].at[i] = i < count ? td_widen(logits[index].at[i]) : -(Total)INFINITY;
            }
        }
    }

    /* A row that is not long has one chunk, which is held already. */
    template <typename Visit> __device__ __forceinline__ void each_chunk(Visit visit) {
        if constexpr (IsLong) {
            TD_ROLLED
            for (int64_t chunk = 0; chunk < job.classes; chunk += TD_CUDA_SOFTMAX_CHUNK) {
                hold(chunk);
                visit();
            }
        } else {
            visit();
        }
    }

    __device__ __forceinline__ Total find_peak(Total peak) const {
        TD_EACH (index, runs) {
            TD_EACH (i, Length) {
                peak = formulas::maximum(peak, held[index].at[i]);
            }
        }
        return peak;
    }

    /* Adds the chunk's sum((peak - logit) * label) to `loss`, and its sum(label) to `mass`. */
    __device__ __forceinline__ void weigh(Total peak, Total &loss, Total &mass) const {
        Total chunk_loss = 0, chunk_mass = 0;
        TD_EACH (index, runs) {
            td_run run = columns(index);
            td_pack<Kind, Length> labels = load(job.labels, run);
            TD_EACH (i, Length) {
                Total label = td_widen(labels.at[i]);
                chunk_loss +=
                    i < run.count ? formulas::scale_difference(peak, held[index].at[i], label) : 0;
                chunk_mass += label;
            }
        }
        loss += chunk_loss;
        mass += chunk_mass;
    }

    /* Returns the sum of the chunk's exponentials, and holds them if the result is made of them. */
    __device__ __forceinline__ Total exponentiate(Total peak) {
        Total sum = 0;
        TD_EACH (index, runs) {
            if (columns(index).count <= 0) {
                continue;
            }
            TD_EACH (i, Length) {
                Total exponential = formulas::exp_of_difference(held[index].at[i], peak);
                held[index].at[i] = job.kind == TD_SOFTMAX_LOG ? held[index].at[i] : exponential;
                sum += exponential;
            }
        }
        return sum;
    }

    __device__ __forceinline__ totals labels_at(td_run run, int64_t target) const {
        totals labels;
        if (job.kind == TD_SOFTMAX_CROSS_ENTROPY) {
            td_pack<Kind, Length> stored = load(job.labels, run);
            TD_EACH (i, Length) {
                labels.at[i] = td_widen(stored.at[i]);
            }
        } else {
            TD_EACH (i, Length) {
                labels.at[i] = target - first - run.offset == i * run.step ? 1 : 0;
            }
        }
        return labels;
    }

    __device__ __forceinline__ void write(Total peak, Total sum, Total log_sum,
                                          int64_t target) const {
        TD_EACH (index, runs) {
            td_run run = columns(index);
            if (run.count <= 0) {
                continue;
            }
            totals results = held[index];
            if (job.kind == TD_SOFTMAX_LOG) {
                TD_EACH (i, Length) {
                    results.at[i] = formulas::subtract_both(results.at[i], peak, log_sum);
                }
            } else {
                totals labels = labels_at(run, target);
                TD_EACH (i, Length) {
                    results.at[i] = formulas::divide_subtract(results.at[i], sum, labels.at[i]);
                }
            }
            run.offset += row * job.classes + first;
            td_store_as<Kind>(job.result, run, results);
        }
    }
};

template <typename Total> TD_DEVICE Total greatest_of_lanes(Total x, int lane_bits) {
    TD_ROLLED
    for (int bit = 0; bit < lane_bits; bit++) {
        x = td_formulas<Total>::maximum(x, td_exchange(x, 1 << bit));
    }
    return x;
}

template <typename Total> TD_DEVICE Total sum_of_lanes(Total x, int lane_bits) {
    TD_ROLLED
    for (int bit = 0; bit < lane_bits; bit++) {
        x += td_exchange(x, 1 << bit);
    }
    return x;
}

/* The row's class, or -1 if there is none. */
TD_DEVICE int64_t find_target(const td_cuda_softmax_rows &job, int64_t row) {
    if (!job.targets || row >= job.rows) {
        return -1;
    }
    return job.target_dtype == TD_INT32 ? td_load<int32_t>(job.targets, row)
                                        : td_load<int64_t>(job.targets, row);
}

template <typename Kind, int Length, bool IsLong>
TD_DEVICE void softmax_row(const td_cuda_softmax_rows &job, int64_t row) {
    typedef td_computed<Kind> Total;
    row_part<Kind, Length, IsLong> part = {job, row, 0, 0, {}};
    int bits = part.lane_bits();
    bool has_labels = job.kind == TD_SOFTMAX_CROSS_ENTROPY;
    int64_t target = find_target(job, row);
    Total peak = -(Total)INFINITY, sum = 0, loss = 0, mass = 0;
    if (!IsLong) {
        part.hold(0);
    }
    part.each_chunk([&] { peak = part.find_peak(peak); });
    peak = greatest_of_lanes(peak, bits);
    part.each_chunk([&] {
        if (has_labels) {
            part.weigh(peak, loss, mass);
        }
        sum += part.exponentiate(peak);
    });
    sum = sum_of_lanes(sum, bits);
    Total log_sum = job.kind == TD_SOFTMAX_PLAIN ? 0 : td_formulas<Total>::log(sum);
    part.each_chunk([&] {
        if (IsLong && job.kind != TD_SOFTMAX_LOG) {
            part.exponentiate(peak);
        }
        part.write(peak, sum, log_sum, target);
    });
    if (has_labels) {
        loss = sum_of_lanes(loss, bits);
        mass = sum_of_lanes(mass, bits);
    }
    if (job.losses && row < job.rows && (threadIdx.x & ((1 << bits) - 1)) == 0) {
        td_store<Kind>(job.losses, row,
                       has_labels
                           ? td_formulas<Total>::add_scaled_log(loss, mass, sum)
                           : peak - td_load<Kind>(job.logits.data, row * job.classes + target) +
                                 log_sum);
    }
}

#define KERNEL(name, kind, length, is_long)                                                        \
    TD_CUDA_SIZED_KERNEL(name, td_cuda_softmax_rows, sizeof(td_kind_##kind) == 8 ? 2 : 3) {        \
        td_each_group(arguments.rows, arguments.lane_bits, [&](int64_t row) {                      \
            softmax_row<td_kind_##kind, length, is_long>(arguments, row);                          \
        });                                                                                        \
    }
#define KERNELS(kind, length)                                                                      \
    KERNEL(softmax_##kind##_held, kind, length, false)                                             \
    KERNEL(softmax_##kind##_long, kind, length, true)
TD_CUDA_FLOAT_KINDS(KERNELS)

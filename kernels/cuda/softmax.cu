/* Softmax and its relatives, with the CPU's formulas. A group of threads, from one to a block,
 * goes over a row three times: for its peak, for its sum, and to write it. A row that fits in their
 * registers is read once; a longer one is read a chunk at a time, on each round. A thread writes
 * only what it has read, so the result may be the logits. */
#include "kernels/cuda/lines.cuh"
#include "kernels/cuda/softmax_arguments.h"

/* One thread's part of a row. */
template <typename Kind, int Length> struct row_part {
    typedef td_computed<Kind> Total;
    typedef td_formulas<Total> formulas;
    typedef td_pack<Total, Length> totals;
    static constexpr int runs = TD_CUDA_SOFTMAX_HELD / Length;

    const td_cuda_softmax_rows &job;
    int64_t row;
    totals held[runs];

    /* Run `index` of a chunk. Its offset is a column. */
    __device__ __forceinline__ td_run columns(int64_t chunk, int index) const {
        int lanes = 1 << job.lane_bits, lane = threadIdx.x & (lanes - 1);
        /* Elements that cannot move in packs are dealt out singly, which coalesces too. */
        bool is_packed = (job.classes & (Length - 1)) == 0;
        int64_t first = chunk + (index * lanes * Length + lane * (is_packed ? Length : 1));
        int64_t left =
            is_packed ? job.classes - first : (job.classes - first + lanes - 1) >> job.lane_bits;
        return {first, is_packed ? 1 : lanes,
                row >= job.rows ? 0
                : left < Length ? (int)left
                                : Length};
    }

    __device__ __forceinline__ td_pack<Kind, Length> load(const td_cuda_matrix &matrix,
                                                          td_run run) const {
        return td_load_stored<Kind, Length>(
            matrix.data, {row * matrix.row_stride + (matrix.column_stride ? run.offset : 0),
                          matrix.column_stride ? run.step : 0, run.count});
    }

    /* What the chunk lacks is -infinity, which changes neither the peak nor the sum. */
    __device__ __forceinline__ void hold(int64_t chunk) {
        td_pack<Kind, Length> logits[runs];
        TD_EACH (index, runs) {
            logits[index] = load(job.logits, columns(chunk, index));
        }
        TD_EACH (index, runs) {
            int count = columns(chunk, index).count;
            TD_EACH (i, Length) {
                held[index].at[i] = i < count ? td_widen(logits[index].at[i]) : -(Total)INFINITY;
            }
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
    __device__ __forceinline__ void weigh(int64_t chunk, Total peak, Total &loss,
                                          Total &mass) const {
        Total chunk_loss = 0, chunk_mass = 0;
        TD_EACH (index, runs) {
            td_run run = columns(chunk, index);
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
    __device__ __forceinline__ Total exponentiate(int64_t chunk, Total peak) {
        Total sum = 0;
        TD_EACH (index, runs) {
            if (columns(chunk, index).count <= 0) {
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
                labels.at[i] = target - run.offset == i * run.step ? 1 : 0;
            }
        }
        return labels;
    }

    __device__ __forceinline__ void write(int64_t chunk, Total peak, Total sum, Total log_sum,
                                          int64_t target) const {
        TD_EACH (index, runs) {
            td_run run = columns(chunk, index);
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
            run.offset += row * job.classes;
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

template <typename Kind, int Length>
TD_DEVICE void softmax_row(const td_cuda_softmax_rows &job, int64_t row) {
    typedef td_computed<Kind> Total;
    row_part<Kind, Length> part = {job, row, {}};
    int bits = job.lane_bits, span = TD_CUDA_SOFTMAX_HELD << bits;
    bool is_long = job.classes > span, has_labels = job.kind == TD_SOFTMAX_CROSS_ENTROPY;
    int64_t target = find_target(job, row);
    Total peak = -(Total)INFINITY, sum = 0, log_sum = 0, loss = 0, mass = 0;

    /* The rounds share one loop, so that the long code of each step is there only once. */
    enum { PEAK, SUM, WRITE };
    TD_ROLLED
    for (int round = PEAK; round <= WRITE; round++) {
        TD_ROLLED
        for (int64_t chunk = 0; chunk < job.classes; chunk += span) {
            if (round == PEAK || is_long) {
                part.hold(chunk);
            }
            if (round == PEAK) {
                peak = part.find_peak(peak);
            } else if (round == SUM && has_labels) {
                part.weigh(chunk, peak, loss, mass);
            }
            if (round == SUM || (round == WRITE && is_long && job.kind != TD_SOFTMAX_LOG)) {
                Total chunk_sum = part.exponentiate(chunk, peak);
                sum += round == SUM ? chunk_sum : 0;
            }
            if (round == WRITE) {
                part.write(chunk, peak, sum, log_sum, target);
            }
        }
        if (round == PEAK) {
            peak = greatest_of_lanes(peak, bits);
        } else if (round == SUM) {
            sum = sum_of_lanes(sum, bits);
            log_sum = td_formulas<Total>::log(sum);
        }
    }
    if (has_labels) {
        loss = sum_of_lanes(loss, bits);
        mass = sum_of_lanes(mass, bits);
        loss = td_formulas<Total>::add_scaled_log(loss, mass, sum);
    }
    if (job.losses && row < job.rows && (threadIdx.x & ((1 << bits) - 1)) == 0) {
        if (!has_labels) {
            loss = peak - td_load<Kind>(job.logits.data, row * job.classes + target) + log_sum;
        }
        td_store<Kind>(job.losses, row, loss);
    }
}

#define KERNEL(kind, length)                                                                       \
    TD_CUDA_KERNEL(softmax_##kind, td_cuda_softmax_rows) {                                         \
        td_each_group(arguments.rows, arguments.lane_bits,                                         \
                      [&](int64_t row) { softmax_row<td_kind_##kind, length>(arguments, row); });  \
    }
TD_CUDA_FLOAT_KINDS(KERNEL)

/* The steps of optimizers. A thread holds a pack of the variable and of each slot in registers, so
 * each is read once and written once. */
#include "kernels/cuda/optimizer_arguments.h"
#include "kernels/cuda/row_runs.cuh"
#include "kernels/formulas/formulas.h"

#define TD_TEMPLATE "kernels/formulas/optimizers.h"
#include "kernels/formulas/each_type.h"

template <td_optimizer Optimizer> struct rule;

#define DEFINE_RULE(name, count)                                                                   \
    template <> struct rule<TD_OPTIMIZER_##name> {                                                 \
        static constexpr int variable_count = count;                                               \
        TD_DEVICE void step(float *state, const float *settings, float gradient) {                 \
            td_step_##name##_float32(state, settings, gradient);                                   \
        }                                                                                          \
        TD_DEVICE void step(double *state, const double *settings, double gradient) {              \
            td_step_##name##_float64(state, settings, gradient);                                   \
        }                                                                                          \
    };
TD_OPTIMIZERS(DEFINE_RULE)

template <typename Stored, int Lanes> struct stepper {
    typedef td_pack<Stored, Lanes> pack;

    const td_optimizer_arguments &arguments;
    td_computed<Stored> settings[TD_MAX_OPTIMIZER_SETTINGS];
    pack state[TD_MAX_OPTIMIZER_VARIABLES];

    __device__ __forceinline__ explicit stepper(const td_optimizer_arguments &given)
        : arguments(given), state() {
#pragma unroll
        for (int i = 0; i < TD_MAX_OPTIMIZER_SETTINGS; i++) {
            const td_optimizer_setting &setting = arguments.settings[i];
            settings[i] = setting.element ? td_load<Stored>(setting.element, 0)
                                          : (td_computed<Stored>)setting.number;
        }
    }

    /* Offsets are in packs. */
    __device__ __forceinline__ void load(int64_t offset) {
#pragma unroll
        for (int k = 0; k < TD_MAX_OPTIMIZER_VARIABLES; k++) {
            if (k < arguments.variable_count) {
                state[k] =
                    td_load_pack<Stored, Lanes>((Stored *)arguments.variables[k] + offset * Lanes);
            }
        }
    }

    __device__ __forceinline__ void store(int64_t offset) const {
#pragma unroll
        for (int k = 0; k < TD_MAX_OPTIMIZER_VARIABLES; k++) {
            if (k < arguments.variable_count) {
                td_store_pack((Stored *)arguments.variables[k] + offset * Lanes, state[k]);
            }
        }
    }

    /* The state is rounded after each step, as if it had been stored. */
    template <typename Rule> __device__ __forceinline__ void follow(const pack &gradient) {
#pragma unroll
        for (int lane = 0; lane < Lanes; lane++) {
            td_computed<Stored> wide[Rule::variable_count];
#pragma unroll
            for (int k = 0; k < Rule::variable_count; k++) {
                wide[k] = td_widen(state[k].at[lane]);
            }
            Rule::step(wide, settings, td_widen(gradient.at[lane]));
#pragma unroll
            for (int k = 0; k < Rule::variable_count; k++) {
                state[k].at[lane] = td_narrow<Stored>(wide[k]);
            }
        }
    }

    __device__ __forceinline__ void step(int64_t gradient_offset) {
        pack gradient = td_load_pack<Stored, Lanes>((const Stored *)arguments.gradient +
                                                    gradient_offset * Lanes);
        switch (arguments.optimizer) {
#define FOLLOW(name, count)                                                                        \
    case TD_OPTIMIZER_##name:                                                                      \
        return follow<rule<TD_OPTIMIZER_##name>>(gradient);
            TD_OPTIMIZERS(FOLLOW)
        default:
            return;
        }
    }
};

/* Packs [first, end). */
template <typename Stored, int Lanes>
TD_DEVICE void step_packs(const td_optimizer_arguments &arguments, int64_t first, int64_t end) {
    stepper<Stored, Lanes> own(arguments);
    for (int64_t offset = first + td_thread_index(); offset < end; offset += td_thread_count()) {
        own.load(offset);
        own.step(offset);
        own.store(offset);
    }
}

template <typename Stored> TD_DEVICE void step_all(const td_optimizer_arguments &arguments) {
    constexpr int lanes = td_pack<Stored>::count;
    int64_t packs = arguments.count / lanes;
    step_packs<Stored, lanes>(arguments, 0, packs);
    if (packs * lanes + td_thread_index() < arguments.count) {
        step_packs<Stored, 1>(arguments, packs * lanes, arguments.count);
    }
}

template <typename Stored, int Lanes>
TD_DEVICE void step_rows(const td_optimizer_arguments &arguments) {
    const td_row_runs &runs = arguments.runs;
    stepper<Stored, Lanes> own(arguments);
    td_for_each_row_run(runs, [&](const td_row_run &run, int64_t column) {
        int64_t offset = run.row * runs.width.value + column;
        own.load(offset);
        for (int64_t member = run.first; member < run.end; member += run.step) {
            own.step(td_member_offset(runs, member, column));
        }
        own.store(offset);
    });
}

#define DEFINE_KERNELS(name, type)                                                                 \
    TD_CUDA_KERNEL(td_step_all_##name, td_optimizer_arguments) {                                   \
        step_all<type>(arguments);                                                                 \
    }                                                                                              \
    TD_CUDA_SIZED_KERNEL(td_step_packed_rows_##name, td_optimizer_arguments, 2) {                  \
        step_rows<type, td_pack<type>::count>(arguments);                                          \
    }                                                                                              \
    TD_CUDA_KERNEL(td_step_rows_##name, td_optimizer_arguments) {                                  \
        step_rows<type, 1>(arguments);                                                             \
    }
TD_OPTIMIZER_TYPES(DEFINE_KERNELS)

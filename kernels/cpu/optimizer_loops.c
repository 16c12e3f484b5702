/* Compiled once for each instruction set. */
#include "kernels/cpu/optimizer_loops.h"

#include "kernels/cpu/loops.h"
#include "kernels/formulas/formulas.h"

#define TD_TEMPLATE "kernels/formulas/optimizers.h"
#include "kernels/formulas/each_type.h"

/* The settings are copied so that the compiler knows that no store changes them. */
#define DEFINE_LOOP(step, type, variable_count)                                                    \
    static void step##_loop(void *const *variables, const void *given_settings,                    \
                            const void *gradient, int64_t count) {                                 \
        void *arrays[variable_count];                                                              \
        type settings[TD_MAX_OPTIMIZER_SETTINGS];                                                  \
        memcpy(arrays, variables, sizeof arrays);                                                  \
        memcpy(settings, given_settings, sizeof settings);                                         \
        TD_INDEPENDENT                                                                             \
        for (int64_t i = 0; i < count; i++) {                                                      \
            type state[variable_count];                                                            \
            for (int k = 0; k < (variable_count); k++) {                                           \
                state[k] = ((type *)arrays[k])[i];                                                 \
            }                                                                                      \
            step(state, settings, ((const type *)gradient)[i]);                                    \
            for (int k = 0; k < (variable_count); k++) {                                           \
                ((type *)arrays[k])[i] = state[k];                                                 \
            }                                                                                      \
        }                                                                                          \
    }
#define DEFINE_LOOPS(name, variable_count)                                                         \
    DEFINE_LOOP(td_step_##name##_float32, float, variable_count)                                   \
    DEFINE_LOOP(td_step_##name##_float64, double, variable_count)

TD_OPTIMIZERS(DEFINE_LOOPS)

#define ENTRIES(name, variable_count)                                                              \
    .float32[TD_OPTIMIZER_##name] = td_step_##name##_float32_loop,                                 \
    .float64[TD_OPTIMIZER_##name] = td_step_##name##_float64_loop,

const td_optimizer_loops TD_ISA_NAME(td_optimizer_loops) = {TD_OPTIMIZERS(ENTRIES)};

/* Stamps a loop from each formula, for each type. Compiled once for each instruction set. */
#include "kernels/cpu/loops.h"
#include "kernels/formulas/formulas.h"

#define OPERANDS_1 const T *x = operands[0]
#define OPERANDS_2 OPERANDS_1, *y = operands[1]
#define OPERANDS_3 OPERANDS_2, *z = operands[2]
#define OPERANDS_4 OPERANDS_3, *w = operands[3]
#define ELEMENTS_1 x[i]
#define ELEMENTS_2 x[i], y[i]
#define ELEMENTS_3 x[i], y[i], z[i]
#define ELEMENTS_4 x[i], y[i], z[i], w[i]

#define DEFINE_BLOCK(name, arity, type, expression)                                                \
    static void TYPED(name##_block)(void *const *results, const void *const *operands,             \
                                    int64_t count) {                                               \
        OPERANDS_##arity;                                                                          \
        void *result = results[0];                                                                 \
        TD_INDEPENDENT                                                                             \
        for (int64_t i = 0; i < count; i++) {                                                      \
            ((type *)result)[i] = TYPED(td_##name)(ELEMENTS_##arity);                              \
        }                                                                                          \
    }
#define BLOCK_ENTRY(name, ...) [TD_FORMULA_##name] = TYPED(name##_block),

/* The formulas that reduce, each with what it gives for no elements. */
#define FOLDS(X) X(add, 0) X(multiply, 1) X(maximum, T_LOWEST) X(minimum, T_HIGHEST)

#define DEFINE_FOLD(name, identity)                                                                \
    static void TYPED(name##_fold)(void *results, const void *rows, int64_t row_count,             \
                                   int64_t length) {                                               \
        for (int64_t row = 0; row < row_count; row++) {                                            \
            T total = (identity);                                                                  \
            for (int64_t i = 0; i < length; i++) {                                                 \
                total = TYPED(td_##name)(total, ((const T *)rows)[row * length + i]);              \
            }                                                                                      \
            ((T *)results)[row] = total;                                                           \
        }                                                                                          \
    }
#define FOLD_ENTRY(name, identity) [TD_FORMULA_##name] = TYPED(name##_fold),

#define TD_TEMPLATE "kernels/cpu/typed_loops.h"
#include "kernels/formulas/each_type.h"

const td_arithmetic_loops TD_ISA_NAME(td_arithmetic_loops) = {{TD_BY_DTYPE(&loops)}};

/* Stamps a loop from each formula, for each type. Compiled once for each instruction set. */
#include "kernels/cpu/block_loop.h"

#define DEFINE_BLOCK(name, arity, type, ...)                                                       \
    static DEFINE_BLOCK_NAMED(TYPED(name##_block), TYPED(td_##name), arity, type)
#define PORTABLE_ENTRY(name, ...) [TD_FORMULA_##name] = TYPED(td_##name##_block),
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

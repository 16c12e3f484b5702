/* Makes a formula into a td_block_loop, in a template for each_type.h. */
#pragma once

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

#define DEFINE_BLOCK_NAMED(function, formula, arity, type)                                         \
    void function(void *const *results, const void *const *operands, int64_t count) {              \
        OPERANDS_##arity;                                                                          \
        void *result = results[0];                                                                 \
        TD_INDEPENDENT                                                                             \
        for (int64_t i = 0; i < count; i++) {                                                      \
            ((type *)result)[i] = formula(ELEMENTS_##arity);                                       \
        }                                                                                          \
    }

/* The formulas of T that gain too little from wide vectors to be compiled for each instruction set.
 * Their loops are in portable_loops.c. */
#define PORTABLE_FLOAT_FORMULAS(X) TD_SERIAL_REAL_FORMULAS(X) TD_SERIAL_FLOAT_FORMULAS(X)
#define PORTABLE_INTEGER_FORMULAS(X) TD_SERIAL_REAL_FORMULAS(X) TD_MAINLY_FLOAT_FORMULAS(X)
#define DECLARE_PORTABLE(name, ...) td_block_loop TYPED(td_##name##_block);

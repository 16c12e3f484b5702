/* The formulas of list.h as scalar functions: td_add_float32(x, y), td_as_int8_float64(x), and so
 * on. This folder is plain C that depends on nothing else, so GPU compilers can take it too. */
#pragma once

#include "kernels/formulas/inline.h"
#include "kernels/formulas/libc.h"
#include "kernels/formulas/list.h"

#define TD_MATH_float32(name) name##f
#define TD_MATH_float64(name) name

#define TD_PARAMETERS_1 T x
#define TD_PARAMETERS_2 T x, T y
#define TD_PARAMETERS_3 T x, T y, T z
#define TD_PARAMETERS_4 T x, T y, T z, T w

#define TD_DEFINE_FORMULA(name, arity, type, expression)                                           \
    TD_INLINE type TYPED(td_##name)(TD_PARAMETERS_##arity) {                                       \
        return (type)(expression);                                                                 \
    }
#define TD_DEFINE_CAST(name, dtype, type, expression) TD_DEFINE_FORMULA(name, 1, type, expression)

#define TD_TEMPLATE "kernels/formulas/arithmetic.h"
#include "kernels/formulas/each_type.h"

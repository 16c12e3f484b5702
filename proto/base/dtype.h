/* Sets of dtypes, for signatures and dispatch. Any thread. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <tensord/dtype.h>

typedef uint32_t td_dtype_set;

enum { TD_DTYPE_LIMIT = 26 }; /* above every dtype's number */

#define TD_DTYPE_BIT(dtype) ((td_dtype_set)1 << (dtype))
#define TD_FLOATS                                                                                  \
    (TD_DTYPE_BIT(TD_FLOAT16) | TD_DTYPE_BIT(TD_BFLOAT16) | TD_DTYPE_BIT(TD_FLOAT32) |             \
     TD_DTYPE_BIT(TD_FLOAT64))
#define TD_SIGNED                                                                                  \
    (TD_DTYPE_BIT(TD_INT8) | TD_DTYPE_BIT(TD_INT16) | TD_DTYPE_BIT(TD_INT32) |                     \
     TD_DTYPE_BIT(TD_INT64))
#define TD_UNSIGNED                                                                                \
    (TD_DTYPE_BIT(TD_UINT8) | TD_DTYPE_BIT(TD_UINT16) | TD_DTYPE_BIT(TD_UINT32) |                  \
     TD_DTYPE_BIT(TD_UINT64))
#define TD_INTEGERS (TD_SIGNED | TD_UNSIGNED)
#define TD_REALS (TD_FLOATS | TD_INTEGERS)
#define TD_INDICES (TD_DTYPE_BIT(TD_INT32) | TD_DTYPE_BIT(TD_INT64))
#define TD_FLOAT8S (TD_DTYPE_BIT(TD_FLOAT8_E5M2) | TD_DTYPE_BIT(TD_FLOAT8_E4M3FN))
#define TD_COMPLEXES (TD_DTYPE_BIT(TD_COMPLEX64) | TD_DTYPE_BIT(TD_COMPLEX128))
#define TD_STORED                                                                                  \
    (TD_REALS | TD_FLOAT8S | TD_COMPLEXES | TD_DTYPE_BIT(TD_BOOL) | TD_DTYPE_BIT(TD_STRING))

/* Safe for any number that a client sent. */
static inline bool td_dtype_in(td_dtype dtype, td_dtype_set set) {
    return (unsigned)dtype < TD_DTYPE_LIMIT && (set & TD_DTYPE_BIT(dtype));
}

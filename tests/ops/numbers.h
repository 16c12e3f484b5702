/* Tensors of any numeric dtype as long doubles, which hold every element exactly, so that one plain
 * reference serves all dtypes. The values belong to the harness. */
#pragma once

#include "tests/ops/harness.h"

#include <math.h>

typedef long double number;

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

#define FOR_EACH_DTYPE(dtype, set)                                                                 \
    for (td_dtype dtype = first_dtype_from(0, set); (dtype);                                       \
         (dtype) = first_dtype_from((dtype) + 1, set))

/* TD_NO_DTYPE if there is none. */
td_dtype first_dtype_from(td_dtype start, td_dtype_set set);

/* Lengths around the widths of vectors, the size of a block, and the start of parallel work. */
extern const int64_t lengths[14];

/* A complex element gives its real part. */
number number_at(const td_value *value, int64_t index);

/* The element of `value` that broadcasting puts at `index` of `shape`. */
number broadcast_at(const td_value *value, const td_shape *shape, int64_t index);

/* What is left of a number once stored: floats round, and integers wrap. */
number as_stored(td_dtype dtype, number x);

td_value *numbers_from(td_dtype dtype, td_shape shape, const number *elements);
#define numbers(dtype, shape, ...) numbers_from(dtype, shape, (const number[]){__VA_ARGS__})

/* Numbers spread over [low, high), the same ones each time that a test runs. */
td_value *sample(td_dtype dtype, td_shape shape, number low, number high);

/* The gap between 1 and the next number; 0 for integers. */
number epsilon_of(td_dtype dtype);

/* NaN matches NaN, and an infinity itself. */
void assert_near(const char *what, const td_value *actual, int64_t index, number expected,
                 number tolerance);

/* The same dtype, shape and numbers; any NaN matches any other. */
void assert_numbers(const td_value *actual, const td_value *expected);

void assert_shape(const td_value *value, td_shape expected);

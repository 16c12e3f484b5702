/* Turning a Philox stream into arrays, as TensorFlow does. Any thread. */
#pragma once

#include "kernels/cpu/isa.h"
#include "kernels/formulas/philox.h"
#include "proto/base/dtype.h"

typedef enum td_distribution {
    /* For any of TD_FLOATS. */
    TD_UNIFORM,          /* in [0, 1) */
    TD_NORMAL,           /* with mean 0 and variance 1 */
    TD_TRUNCATED_NORMAL, /* the same, drawn again unless it is in (-2, 2) */
    /* For integers of 32 and 64 bits. */
    TD_ANY_BITS,
    TD_BOUNDED,
} td_distribution;

/* An endless sequence of numbers. */
typedef struct td_random {
    td_distribution distribution;
    td_dtype dtype;
    td_philox_stream stream;
    uint64_t least, range; /* for TD_BOUNDED; the range is not 0, and fits the dtype's width */
} td_random;

/* Writes `count` of the numbers, from the one at `first`, which is a multiple of TD_PHILOX_WORDS.
 */
typedef void td_random_loop(void *numbers, const td_random *random, int64_t first, int64_t count);

TD_ISA_DECLARE(td_random_loop, td_fill_random);

static inline void td_random_fill(void *numbers, const td_random *random, int64_t first,
                                  int64_t count) {
    td_random_loop *fill = TD_ISA_PICK(td_fill_random);
    fill(numbers, random, first, count);
}

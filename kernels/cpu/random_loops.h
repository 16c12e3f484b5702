/* Turning a Philox stream into arrays, as TensorFlow does. Any thread. */
#pragma once

#include "kernels/cpu/isa.h"
#include "kernels/formulas/distributions.h"
#include "proto/base/dtype.h"

/* Writes `count` of the numbers, from the one at `first`, which is a multiple of TD_PHILOX_WORDS.
 */
typedef void td_random_loop(void *numbers, const td_random *random, int64_t first, int64_t count);

TD_ISA_DECLARE(td_random_loop, td_fill_random);

static inline void td_random_fill(void *numbers, const td_random *random, int64_t first,
                                  int64_t count) {
    td_random_loop *fill = TD_ISA_PICK(td_fill_random);
    fill(numbers, random, first, count);
}

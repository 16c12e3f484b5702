/* Turning a Philox stream into arrays. Any thread. */
#pragma once

#include "kernels/cpu/isa.h"
#include "kernels/formulas/philox.h"
#include "proto/base/dtype.h"

/* Writes elements [begin, end) of a tensor that is uniform in [0, 1), for any of TD_FLOATS.
 * `begin` is a multiple of TD_PHILOX_WORDS. */
typedef void td_uniform_loop(void *tensor, td_dtype dtype, td_philox_stream stream, int64_t begin,
                             int64_t end);

TD_ISA_DECLARE(td_uniform_loop, td_fill_uniform);

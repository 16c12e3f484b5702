/* Filling a tensor with random numbers, which are the same on every device. */
#pragma once

#include "kernels/formulas/distributions.h"
#include "kernels/primitives/dispatch.h"

typedef td_status td_drawer(const td_kernel *kernel, td_value *output, const td_random *random);
TD_CHECKED td_drawer td_cpu_draw, td_cuda_draw;

/* `output` has the dtype of `random`, and gets the start of its sequence. */
TD_CHECKED static inline td_status td_draw(const td_kernel *kernel, td_value *output,
                                           const td_random *random) {
    return TD_DISPATCH(kernel, draw, kernel, output, random);
}

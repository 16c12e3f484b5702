/* The maximum or mean of each window of an image, and their gradients. */
#pragma once

#include "kernels/primitives/dispatch.h"
#include "kernels/primitives/pooling_arguments.h"

TD_CHECKED td_status td_cpu_pooling(const td_kernel *kernel, const td_pooling *pooling);
TD_CHECKED td_status td_cuda_pooling(const td_kernel *kernel, const td_pooling *pooling);

TD_CHECKED static inline td_status td_pooling_run(const td_kernel *kernel,
                                                  const td_pooling *pooling) {
    return TD_DISPATCH(kernel, pooling, kernel, pooling);
}

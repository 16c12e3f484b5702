/* Primitives are the few loops that most ops are made of, and that every back end has: so an op is
 * written once. Each header here describes one, and hands it to the kernel's device. Call them from
 * a kernel. Addresses are the device's unless a comment says otherwise. */
#pragma once

#include "kernels/kernel.h"

/* Calls td_cpu_NAME or td_cuda_NAME. */
#if TD_HAS_CUDA
#define TD_DISPATCH(kernel, name, ...)                                                             \
    ((kernel)->device->backend == TD_BACKEND_CUDA ? td_cuda_##name : td_cpu_##name)(__VA_ARGS__)
#else
#define TD_DISPATCH(kernel, name, ...) ((void)(kernel), td_cpu_##name(__VA_ARGS__))
#endif

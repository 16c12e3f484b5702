/* How a kernel is written, for nvcc and NVRTC alike.
 *
 * NAME.cu holds kernels, NAME.c launches them, and NAME_arguments.h has the plain structures that
 * pass between the two. A kernel takes one such structure. Its grid has one dimension, of any size,
 * and its blocks have TD_CUDA_BLOCK threads and only static shared memory.
 *
 * The tests also compile this source for the host. So it uses plain C++ and CUDA's built-in
 * functions, with no library of templates. Inline assembly needs a plain twin: see elements.cuh. */
#pragma once

#include "kernels/cuda/limits.h"

/* TD_CUDA_KERNEL(name, structure) { ... arguments.field ... } */
#ifndef TD_CUDA_KERNEL
#define TD_CUDA_KERNEL(name, structure)                                                            \
    extern "C" __global__ void __launch_bounds__(TD_CUDA_BLOCK)                                    \
        name(const __grid_constant__ structure arguments)
/* The same, with the registers that let `blocks` share a multiprocessor. Left to choose, ptxas may
 * spill a few to fit in another. */
#define TD_CUDA_SIZED_KERNEL(name, structure, blocks)                                              \
    extern "C" __global__ void __launch_bounds__(TD_CUDA_BLOCK, blocks)                            \
        name(const __grid_constant__ structure arguments)
#else
#define TD_CUDA_SIZED_KERNEL(name, structure, blocks) TD_CUDA_KERNEL(name, structure)
#endif

#define TD_DEVICE static __device__ __forceinline__

/* This thread's place in the grid, and the grid's size. */
TD_DEVICE long long td_thread_index() {
    return (long long)blockIdx.x * TD_CUDA_BLOCK + threadIdx.x;
}

TD_DEVICE long long td_thread_count() {
    return (long long)gridDim.x * TD_CUDA_BLOCK;
}

/* Launching our own kernels. Any thread. kernel.cuh says how they are written. */
#pragma once

#include "kernels/cuda/limits.h"
#include "kernels/cuda/stream.h"
#include "kernels/kernel.h"

/* A fatbin or cubin, which is loaded on each GPU at its first use there. */
typedef struct td_cuda_module {
    const void *image;
    CUmodule loaded[TD_MAX_GPUS];
} td_cuda_module;

typedef struct td_cuda_function {
    td_cuda_module *module;
    const char *name;
    _Atomic(CUfunction) loaded[TD_MAX_GPUS];
} td_cuda_function;

/* Defines `module`, for what the build made of kernels/cuda/NAME.cu. */
#define TD_CUDA_MODULE(name)                                                                       \
    extern const unsigned long long td_cuda_##name##_image[];                                      \
    static td_cuda_module module = {td_cuda_##name##_image}

/* Loads the function, if it is not loaded. An op that launches several kernels to write a variable
 * calls this for each before the first, since it must not fail halfway. */
TD_CHECKED td_status td_cuda_prepare(td_gpu *gpu, td_cuda_function *function);

/* Records a launch of `blocks` blocks of TD_CUDA_BLOCK threads; with none, it does nothing.
 * `arguments` is the kernel's one parameter. Clear any padding in it: see td_cuda_record. */
TD_CHECKED td_status td_cuda_launch(td_gpu *gpu, td_cuda_function *function, unsigned blocks,
                                    const void *arguments, size_t size);

/* The same, for arguments that differ each time, such as a counter: see td_cuda_issue. */
TD_CHECKED td_status td_cuda_launch_alone(td_gpu *gpu, td_cuda_function *function, unsigned blocks,
                                          const void *arguments, size_t size);

/* The blocks for `count` items, `per_block` at a time, up to a few times what the GPU holds at
 * once. The kernel strides over the rest. */
unsigned td_cuda_blocks(const td_gpu *gpu, int64_t count, int64_t per_block);

/* A temporary of the kernel's GPU that holds a copy of host memory: see td_kernel_temporary. */
TD_CHECKED td_status td_cuda_temporary_from(td_kernel *kernel, const void *elements, int64_t count,
                                            size_t size, void *out_data);

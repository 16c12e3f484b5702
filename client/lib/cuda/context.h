/* The GPUs that this process sees. The library borrows their primary contexts, which are those of
 * the CUDA runtime, and leaves each thread's current one as it found it. Any thread. */
#pragma once

#include "client/lib/gpu.h"
#include "kernels/cuda/driver/driver.h"

/* Lasts as long as the process. */
typedef struct td_local_gpu {
    struct td_local_gpu *next;
    CUuuid uuid;
    int ordinal;
    CUdevice device;
    CUcontext context;
} td_local_gpu;

/* Loads the driver, and starts the GPU's context if nothing has. */
TD_CHECKED td_status td_local_gpu_find(const uint8_t uuid[TD_UUID_SIZE],
                                       const td_local_gpu **out_gpu);

/* Whether this process was forked from one that had found a GPU. It must then not call the driver,
 * nor take a lock of this folder's. */
bool td_local_gpus_are_inherited(void);

/* After a push that succeeded, pop. That returns `result`, for use around one call. */
static inline CUresult td_context_push(const td_local_gpu *gpu) {
    return td_cuda.CtxPushCurrent(gpu->context);
}

static inline CUresult td_context_pop(CUresult result) {
    td_cuda.CtxPopCurrent(&(CUcontext){NULL});
    return result;
}

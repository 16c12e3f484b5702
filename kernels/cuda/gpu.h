/* One GPU, as the CUDA back end sees it. Any thread may use it.
 *
 * The driver can block in any call, so nothing in this folder may be called on the loop thread,
 * except where its comment says that it does not block. */
#pragma once

#include "kernels/cuda/driver/driver.h"
#include "kernels/device.h"
#include "proto/base/error.h"

#include <pthread.h>

typedef struct td_gpu {
    td_device *device;
    CUdevice handle;
    CUuuid uuid;
    int architecture; /* 90 for sm_90 */
    int multiprocessors;
    td_quota quota;
    struct td_cuda_pool *pool;
    void (*warn)(const td_device *device, const char *trouble); /* see td_gpu_options */

    /* A context takes hundreds of megabytes, so these are made at the first td_gpu_enter. */
    pthread_mutex_t mutex;
    atomic_bool is_started;
    CUcontext context;
    struct td_cuda_stream *stream;
    struct td_cuda_staging *staging;
    struct td_kernel_cache *kernels;
    struct td_cuda_blas *blas;

    atomic_flag has_failed;
    char fault[TD_ERROR_SIZE];
} td_gpu;

/* For a device, or a memory, that is a GPU's. */
static inline td_gpu *td_gpu_of_memory(const td_memory *memory) {
    return memory->state;
}

static inline td_gpu *td_gpu_of(const td_device *device) {
    return td_gpu_of_memory(&device->memory);
}

/* Makes its context this thread's. Fails if the GPU has. */
TD_CHECKED td_status td_gpu_enter(td_gpu *gpu);

/* td_cuda_status, which also marks the GPU as failed if the result is fatal. */
TD_CHECKED td_status td_gpu_check(td_gpu *gpu, CUresult result, const char *action);

/* Marks the GPU as failed for good, with this thread's message as the cause. Returns what
 * td_gpu_health will from now on. */
TD_CHECKED td_status td_gpu_fail(td_gpu *gpu);

/* Fails if the GPU has. Does not block. */
TD_CHECKED td_status td_gpu_health(const td_gpu *gpu);

/* Undoes the first td_gpu_enter, if there was one. No other thread is using the GPU. */
void td_gpu_stop(td_gpu *gpu);

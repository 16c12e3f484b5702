#include "kernels/cuda/gpu.h"

#include "kernels/cuda/blas.h"
#include "kernels/cuda/kernel_cache.h"
#include "kernels/cuda/stream.h"
#include "kernels/cuda/transfer.h"

#include <stdio.h>

static td_status failed(const td_gpu *gpu, const char *cause) {
    return td_fail(TD_INTERNAL,
                   "GPU:%d has failed, and its tensors are lost; restart tensord to use it again. "
                   "The cause: %s",
                   gpu->device->index, cause);
}

td_status td_gpu_health(const td_gpu *gpu) {
    const char *fault = gpu->device->fault;
    return fault ? failed(gpu, fault) : TD_OK;
}

td_status td_gpu_fail(td_gpu *gpu) {
    if (!atomic_flag_test_and_set(&gpu->has_failed)) {
        snprintf(gpu->fault, sizeof gpu->fault, "%s", td_error_message());
        gpu->warn(gpu->device, "has failed, and its tensors are lost");
        gpu->device->fault = gpu->fault;
    }
    const char *fault = gpu->device->fault; /* another thread may still be writing it */
    return failed(gpu, fault ? fault : td_error_message());
}

td_status td_gpu_check(td_gpu *gpu, CUresult result, const char *action) {
    td_status status = td_cuda_status(result, action);
    return td_cuda_is_fatal(result) ? td_gpu_fail(gpu) : status;
}

static td_status make_current(td_gpu *gpu) {
    return td_gpu_check(gpu, td_cuda.CtxSetCurrent(gpu->context), "enter the GPU's context");
}

/* What it has made stays, so that after a shortage of memory it can be tried again. */
static td_status start(td_gpu *gpu) {
    if (!gpu->context) {
        CUcontext context;
        TD_TRY(td_gpu_check(gpu, td_cuda.DevicePrimaryCtxRetain(&context, gpu->handle),
                            "start the GPU"));
        gpu->context = context;
    }
    TD_TRY(make_current(gpu));
    TD_TRY(gpu->stream ? TD_OK : td_cuda_stream_create(gpu, &gpu->stream));
    TD_TRY(gpu->blas ? TD_OK : td_cuda_blas_create(&gpu->blas));
    TD_TRY(gpu->kernels ? TD_OK : td_kernel_cache_create(&gpu->kernels));
    TD_TRY(td_cuda_staging_create(gpu, &gpu->staging));
    gpu->is_started = true;
    return TD_OK;
}

td_status td_gpu_enter(td_gpu *gpu) {
    TD_TRY(td_gpu_health(gpu));
    if (!gpu->is_started) {
        pthread_mutex_lock(&gpu->mutex);
        td_status status = gpu->is_started ? TD_OK : start(gpu);
        pthread_mutex_unlock(&gpu->mutex);
        TD_TRY(status);
    }
    return make_current(gpu);
}

void td_gpu_stop(td_gpu *gpu) {
    if (gpu->context) {
        td_cuda.CtxSetCurrent(gpu->context);
        td_cuda_stream_destroy(gpu->stream);
        td_cuda_blas_destroy(gpu->blas);
        td_cuda_staging_destroy(gpu->staging);
        td_kernel_cache_destroy(gpu->kernels, gpu);
        td_cuda.CtxSetCurrent(NULL);
        td_cuda.DevicePrimaryCtxRelease(gpu->handle);
    }
}

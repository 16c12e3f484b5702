#include "kernels/cuda/launch.h"

#include "kernels/cuda/pool.h"
#include "kernels/cuda/transfer.h"

#include <assert.h>
#include <string.h>

/* A multiprocessor holds up to eight of our blocks. Several rounds of them even out the tail. */
enum { BLOCKS_PER_MULTIPROCESSOR = 32 };

/* Needs the GPU's lock. */
static CUresult load(td_cuda_function *function, int index) {
    td_cuda_module *module = function->module;
    CUresult result = CUDA_SUCCESS;
    if (!module->loaded[index]) {
        CUmodule loaded;
        result = td_cuda.ModuleLoadData(&loaded, module->image);
        module->loaded[index] = result == CUDA_SUCCESS ? loaded : NULL;
    }
    if (result == CUDA_SUCCESS) {
        CUfunction loaded;
        result = td_cuda.ModuleGetFunction(&loaded, module->loaded[index], function->name);
        function->loaded[index] = result == CUDA_SUCCESS ? loaded : NULL;
    }
    return result;
}

static CUresult lock_and_load(td_gpu *gpu, td_cuda_function *function) {
    pthread_mutex_lock(&gpu->mutex);
    CUresult result = load(function, gpu->device->index);
    pthread_mutex_unlock(&gpu->mutex);
    return result;
}

td_status td_cuda_prepare(td_gpu *gpu, td_cuda_function *function) {
    if (function->loaded[gpu->device->index]) {
        return TD_OK;
    }
    TD_TRY(td_gpu_enter(gpu));
    CUresult result = lock_and_load(gpu, function);
    if (result == CUDA_ERROR_OUT_OF_MEMORY) {
        td_cuda_pool_trim(gpu->pool, TD_NEVER);
        result = lock_and_load(gpu, function);
    }
    return td_annotate(td_gpu_check(gpu, result, "load it"), "kernel %s", function->name);
}

typedef struct launch {
    CUfunction function;
    unsigned blocks, size;
    char arguments[TD_CUDA_MAX_ARGUMENTS - sizeof(CUfunction) - 2 * sizeof(unsigned)];
} launch;

static CUresult issue_launch(CUstream stream, const void *arguments) {
    const launch *work = arguments;
    size_t size = work->size;
    void *extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, (void *)work->arguments,
                     CU_LAUNCH_PARAM_BUFFER_SIZE, &size, CU_LAUNCH_PARAM_END};
    return td_cuda.LaunchKernel(work->function, work->blocks, 1, 1, TD_CUDA_BLOCK, 1, 1, 0, stream,
                                NULL, extra);
}

static td_status describe(td_gpu *gpu, td_cuda_function *function, unsigned blocks,
                          const void *arguments, size_t size, launch *out_work) {
    assert(size <= sizeof out_work->arguments);
    TD_TRY(td_cuda_prepare(gpu, function));
    out_work->function = function->loaded[gpu->device->index];
    out_work->blocks = blocks;
    out_work->size = (unsigned)size;
    memcpy(out_work->arguments, arguments, size);
    gpu->device->counters.launches++;
    return TD_OK;
}

td_status td_cuda_launch(td_gpu *gpu, td_cuda_function *function, unsigned blocks,
                         const void *arguments, size_t size) {
    if (blocks == 0) {
        return TD_OK;
    }
    launch work;
    TD_TRY(describe(gpu, function, blocks, arguments, size, &work));
    return td_cuda_record(gpu, issue_launch, &work, offsetof(launch, arguments) + size, NULL);
}

td_status td_cuda_launch_alone(td_gpu *gpu, td_cuda_function *function, unsigned blocks,
                               const void *arguments, size_t size) {
    if (blocks == 0) {
        return TD_OK;
    }
    launch work;
    TD_TRY(describe(gpu, function, blocks, arguments, size, &work));
    return td_cuda_issue(gpu, issue_launch, &work, "launch a kernel");
}

unsigned td_cuda_blocks(const td_gpu *gpu, int64_t count, int64_t per_block) {
    int64_t wanted = (count + per_block - 1) / per_block;
    int64_t most = (int64_t)gpu->multiprocessors * BLOCKS_PER_MULTIPROCESSOR;
    return (unsigned)(wanted < most ? wanted : most);
}

td_status td_cuda_temporary_from(td_kernel *kernel, const void *elements, int64_t count,
                                 size_t size, void *out_data) {
    TD_TRY(td_kernel_temporary(kernel, count, size, out_data));
    return td_cuda_upload(td_gpu_of(kernel->device), *(void **)out_data, elements, count * size,
                          kernel->cancel);
}

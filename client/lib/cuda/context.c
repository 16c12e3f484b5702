#include "client/lib/cuda/context.h"

#include "client/lib/cuda/gather.h"
#include "proto/base/error.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static td_local_gpu *gpus;
static _Atomic pid_t owner;

td_status td_gpu_check_usable(void) {
    /* The loader's NotFound would pass for a missing tensor. */
    return td_cuda_load() == TD_OK
               ? TD_OK
               : td_annotate(TD_FAILED_PRECONDITION, "this process cannot use a GPU");
}

bool td_local_gpus_are_inherited(void) {
    return owner != 0 && owner != getpid();
}

static td_status describe(int ordinal, td_local_gpu *gpu) {
    static const char action[] = "describe a GPU";
    gpu->ordinal = ordinal;
    TD_TRY(td_cuda_status(td_cuda.DeviceGet(&gpu->device, ordinal), action));
    return td_cuda_status(td_cuda.DeviceGetUuid(&gpu->uuid, gpu->device), action);
}

td_status td_gpu_identify(const void *data, uint8_t out_uuid[TD_UUID_SIZE]) {
    TD_TRY(td_gpu_check_usable());
    int ordinal;
    CUresult result = td_cuda.PointerGetAttribute(&ordinal, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
                                                  (CUdeviceptr)data);
    if (result == CUDA_ERROR_INVALID_VALUE) {
        return td_invalid("%p is not an address on a GPU: send host memory with td_input_array",
                          data);
    }
    TD_TRY(td_cuda_status(result, "find the array's GPU"));
    td_local_gpu gpu;
    TD_TRY(describe(ordinal, &gpu));
    memcpy(out_uuid, gpu.uuid.bytes, TD_UUID_SIZE);
    return TD_OK;
}

static td_status explain_absence(const uint8_t *uuid) {
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    return visible ? td_fail(TD_FAILED_PRECONDITION,
                             "the tensor is on %s, which CUDA_VISIBLE_DEVICES=\"%s\" hides from "
                             "this process: add it there, or read a host copy",
                             td_gpu_uuid_text(uuid).text, visible)
                   : td_fail(TD_FAILED_PRECONDITION,
                             "the tensor is on %s, which this process has no access to: read a "
                             "host copy",
                             td_gpu_uuid_text(uuid).text);
}

/* The context is never released: making one takes a good part of a second. */
static td_status start(const uint8_t *uuid, td_local_gpu *gpu) {
    int count;
    TD_TRY(td_cuda_status(td_cuda.DeviceGetCount(&count), "count the GPUs"));
    for (int ordinal = 0; ordinal < count; ordinal++) {
        TD_TRY(describe(ordinal, gpu));
        if (memcmp(gpu->uuid.bytes, uuid, TD_UUID_SIZE) == 0) {
            return td_cuda_status(td_cuda.DevicePrimaryCtxRetain(&gpu->context, gpu->device),
                                  "start the GPU");
        }
    }
    return explain_absence(uuid);
}

static td_status find(const uint8_t *uuid, const td_local_gpu **out_gpu) {
    td_local_gpu *gpu = gpus;
    while (gpu && memcmp(gpu->uuid.bytes, uuid, TD_UUID_SIZE) != 0) {
        gpu = gpu->next;
    }
    if (!gpu) {
        gpu = malloc(sizeof *gpu);
        td_status status = gpu ? start(uuid, gpu) : td_out_of_memory();
        if (status != TD_OK) {
            free(gpu);
            return status;
        }
        gpu->next = gpus;
        gpus = gpu;
    }
    *out_gpu = gpu;
    return TD_OK;
}

td_status td_local_gpu_find(const uint8_t uuid[TD_UUID_SIZE], const td_local_gpu **out_gpu) {
    TD_TRY(td_gpu_check_usable());
    owner = getpid();
    pthread_mutex_lock(&lock);
    td_status status = find(uuid, out_gpu);
    pthread_mutex_unlock(&lock);
    return status;
}

td_status td_gpu_download(const uint8_t uuid[TD_UUID_SIZE], void *to, const td_layout *layout,
                          td_input array) {
    const td_local_gpu *gpu;
    TD_TRY(td_local_gpu_find(uuid, &gpu));
    CUresult result = td_context_push(gpu);
    if (result == CUDA_SUCCESS) {
        result = td_context_pop(td_gather_to_host(to, layout, array));
    }
    return td_cuda_status(result, "copy the array to the host");
}

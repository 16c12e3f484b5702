#include "kernels/cuda/device.h"

#include "kernels/cuda/memory.h"
#include "kernels/cuda/pool.h"
#include "kernels/cuda/stream.h"
#include "proto/base/list.h"

#include <stdio.h>
#include <stdlib.h>

enum { OLDEST_ARCHITECTURE = 75 };

/* What the driver says of a GPU, before anything is started on it. */
typedef struct facts {
    CUdevice handle;
    CUuuid uuid;
    char name[96];
    size_t memory;
    int major, minor, multiprocessors, has_virtual_memory, has_descriptors;
} facts;

static td_status asked(CUresult result) {
    return td_cuda_status(result, "describe a GPU");
}

static td_status learn(int ordinal, facts *gpu) {
    TD_TRY(asked(td_cuda.DeviceGet(&gpu->handle, ordinal)));
    TD_TRY(asked(td_cuda.DeviceGetUuid(&gpu->uuid, gpu->handle)));
    TD_TRY(asked(td_cuda.DeviceGetName(gpu->name, sizeof gpu->name, gpu->handle)));
    TD_TRY(asked(td_cuda.DeviceTotalMem(&gpu->memory, gpu->handle)));
    const struct {
        int *value;
        CUdevice_attribute name;
    } attributes[] = {
        {&gpu->major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR},
        {&gpu->minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR},
        {&gpu->multiprocessors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT},
        {&gpu->has_virtual_memory, CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED},
        {&gpu->has_descriptors, CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED},
    };
    for (size_t i = 0; i < TD_LENGTH(attributes); i++) {
        TD_TRY(asked(
            td_cuda.DeviceGetAttribute(attributes[i].value, attributes[i].name, gpu->handle)));
    }
    return TD_OK;
}

static td_status check_usable(const facts *gpu) {
    if (gpu->major * 10 + gpu->minor < OLDEST_ARCHITECTURE) {
        return td_fail(TD_NOT_FOUND, "%s has compute capability %d.%d, and tensord needs %d.%d",
                       gpu->name, gpu->major, gpu->minor, OLDEST_ARCHITECTURE / 10,
                       OLDEST_ARCHITECTURE % 10);
    }
    if (!gpu->has_virtual_memory || !gpu->has_descriptors) {
        return td_fail(TD_NOT_FOUND, "%s cannot share its memory between processes here",
                       gpu->name);
    }
    return TD_OK;
}

/* A driver runs what any toolkit of its own major version built, or an older one. */
static td_status count_gpus(int *out_count) {
    int version;
    TD_TRY(td_cuda_load());
    TD_TRY(asked(td_cuda.DriverGetVersion(&version)));
    if (version / 1000 < CUDA_VERSION / 1000) {
        return td_fail(TD_NOT_FOUND,
                       "the NVIDIA driver supports CUDA %d.%d, but tensord was built with CUDA %d",
                       version / 1000, version % 1000 / 10, CUDA_VERSION / 1000);
    }
    TD_TRY(asked(td_cuda.DeviceGetCount(out_count)));
    return *out_count ? TD_OK : td_fail(TD_NOT_FOUND, "the NVIDIA driver finds no GPU");
}

static td_status add_gpu(td_devices *devices, const facts *known, int index,
                         td_gpu_options options) {
    td_gpu *gpu = malloc(sizeof *gpu);
    if (!gpu) {
        return td_out_of_memory();
    }
    td_device *device = &devices->all[devices->count], *host = &devices->all[0];
    *gpu = (td_gpu){
        device,
        known->handle,
        known->uuid,
        known->major * 10 + known->minor,
        known->multiprocessors,
        {(size_t)((double)known->memory * options.memory_fraction), "--gpu-memory-fraction"},
        .warn = options.warn,
        .mutex = PTHREAD_MUTEX_INITIALIZER,
        .has_failed = ATOMIC_FLAG_INIT};
    *device =
        (td_device){TD_BACKEND_CUDA,
                    "GPU",
                    index,
                    .memory = {&td_cuda_memory_interface, gpu, device->name, &gpu->quota,
                               host->host_memory, index, known->memory, (uint8_t *)gpu->uuid.bytes},
                    .host = host,
                    .host_memory = host->host_memory,
                    .pool = host->pool};
    snprintf(device->name, sizeof device->name, TD_TASK_NAME "/device:GPU:%d", index);
    snprintf(device->description, sizeof device->description, "%s, sm_%d", known->name,
             gpu->architecture);
    td_status status = td_cuda_pool_create(gpu, options.wakeup, &gpu->pool);
    if (status != TD_OK) {
        free(gpu);
        return status;
    }
    devices->count++;
    return TD_OK;
}

static void note_absence(td_devices *devices) {
    snprintf(devices->gpu_absence, sizeof devices->gpu_absence, "%s", td_error_message());
}

td_status td_devices_add_gpus(td_devices *devices, td_gpu_options options) {
    int count;
    if (count_gpus(&count) != TD_OK) {
        note_absence(devices);
        return TD_OK;
    }
    for (int ordinal = 0, index = 0; ordinal < count && index < TD_MAX_GPUS; ordinal++) {
        facts known;
        if (learn(ordinal, &known) != TD_OK || check_usable(&known) != TD_OK) {
            note_absence(devices);
        } else {
            TD_TRY(add_gpu(devices, &known, index++, options));
        }
    }
    return TD_OK;
}

/* The first GPU from `*position` on, which it then steps past; or NULL. */
static td_gpu *next_gpu(td_devices *devices, int *position) {
    while (*position < devices->count) {
        td_device *device = &devices->all[(*position)++];
        if (device->backend == TD_BACKEND_CUDA) {
            return td_gpu_of(device);
        }
    }
    return NULL;
}

int64_t td_devices_trim_gpus(td_devices *devices, int64_t now) {
    int64_t next = TD_NEVER;
    int position = 0;
    for (td_gpu *gpu; (gpu = next_gpu(devices, &position));) {
        int64_t time = td_cuda_pool_trim(gpu->pool, now);
        next = time < next ? time : next;
    }
    return next;
}

size_t td_devices_cached_gpu_bytes(td_devices *devices) {
    size_t total = 0;
    int position = 0;
    for (td_gpu *gpu; (gpu = next_gpu(devices, &position));) {
        total += td_cuda_pool_cached_bytes(gpu->pool);
    }
    return total;
}

void td_devices_remove_gpus(td_devices *devices) {
    int position = 0;
    for (td_gpu *gpu; (gpu = next_gpu(devices, &position));) {
        td_cuda_pool_destroy(gpu->pool);
        td_gpu_stop(gpu);
        pthread_mutex_destroy(&gpu->mutex);
        free(gpu);
    }
}

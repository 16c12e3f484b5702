/* Which GPUs there are, and what they say of themselves. */
#include "tests/cuda/standin/control.h"
#include "tests/cuda/standin/driver/context.h"
#include "tests/cuda/standin/driver/settings.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* So few that small tensors make a grid stride. */
enum { MULTIPROCESSORS = 2 };

static standin_gpu gpus[STANDIN_MAX_GPUS];
static int gpu_count, architecture;
static bool has_peers;

standin_gpu *standin_gpu_at(int ordinal) {
    return ordinal >= 0 && ordinal < gpu_count ? &gpus[ordinal] : NULL;
}

standin_gpu *standin_gpu_numbered(int number) {
    for (int i = 0; i < gpu_count; i++) {
        if (gpus[i].number == number) {
            return &gpus[i];
        }
    }
    return NULL;
}

bool standin_are_peers(const standin_gpu *one, const standin_gpu *other) {
    return has_peers && one != other;
}

CUresult standin_check_shortage(const standin_gpu *gpu) {
    return standin_is_injected(STANDIN_OUT_OF_MEMORY, gpu->number) ? CUDA_ERROR_OUT_OF_MEMORY
                                                                   : CUDA_SUCCESS;
}

static void add_gpu(int number) {
    gpus[gpu_count] =
        (standin_gpu){gpu_count, number, (size_t)standin_setting(STANDIN_MEMORY, 1024) << 20};
    gpu_count++;
}

/* The GPU that an entry of CUDA_VISIBLE_DEVICES names, or -1. */
static int number_named(const char *entry, size_t length, int installed) {
    for (int number = 0; number < installed; number++) {
        char uuid[64];
        snprintf(uuid, sizeof uuid, "GPU-5d5d5d5d-5d5d-5d5d-5d5d-5d5d5d5d5d%02x", number);
        if ((length == 1 && *entry == '0' + number) ||
            (length == strlen(uuid) && memcmp(entry, uuid, length) == 0)) {
            return number;
        }
    }
    return -1;
}

CUresult standin_find_gpus(void) {
    int installed = standin_setting(STANDIN_GPUS, 2);
    STANDIN_REQUIRE(installed <= STANDIN_MAX_GPUS, CUDA_ERROR_INVALID_VALUE);
    architecture = standin_setting(STANDIN_ARCHITECTURE, 90);
    has_peers = standin_setting(STANDIN_PEERS, 1);
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    /* The list ends at the first entry that names no GPU. */
    for (const char *entry = visible ? visible : "0,1,2,3,4,5,6,7";;) {
        size_t length = strcspn(entry, ",");
        int number = number_named(entry, length, installed);
        if (number < 0) {
            return gpu_count ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
        }
        STANDIN_REQUIRE(!standin_gpu_numbered(number), CUDA_ERROR_INVALID_DEVICE);
        add_gpu(number);
        entry += length + (entry[length] == ',');
    }
}

CUresult cuDriverGetVersion(int *out_version) {
    *out_version = standin_setting(STANDIN_DRIVER_VERSION, CUDA_VERSION);
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *out_count) {
    STANDIN_CALL(0);
    *out_count = gpu_count;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *out_device, int ordinal) {
    STANDIN_CALL(0);
    STANDIN_REQUIRE(standin_gpu_at(ordinal), CUDA_ERROR_INVALID_DEVICE);
    *out_device = ordinal;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *out_name, int size, CUdevice device) {
    STANDIN_CALL(0);
    STANDIN_REQUIRE(standin_gpu_at(device), CUDA_ERROR_INVALID_DEVICE);
    snprintf(out_name, size, "Stand-in GPU");
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetUuid(CUuuid *out_uuid, CUdevice device) {
    STANDIN_CALL(0);
    STANDIN_REQUIRE(standin_gpu_at(device), CUDA_ERROR_INVALID_DEVICE);
    memset(out_uuid->bytes, STANDIN_UUID_BYTE, sizeof out_uuid->bytes);
    out_uuid->bytes[sizeof out_uuid->bytes - 1] = (char)gpus[device].number;
    return CUDA_SUCCESS;
}

CUresult cuDeviceTotalMem(size_t *out_size, CUdevice device) {
    STANDIN_CALL(0);
    STANDIN_REQUIRE(standin_gpu_at(device), CUDA_ERROR_INVALID_DEVICE);
    *out_size = gpus[device].capacity;
    return CUDA_SUCCESS;
}

static int value_of(CUdevice_attribute attribute) {
    switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR:
        return architecture / 10;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR:
        return architecture % 10;
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT:
        return MULTIPROCESSORS;
    case CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED:
    case CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED:
        return 1;
    default:
        standin_abort("device attribute %d is not modelled", attribute);
    }
}

CUresult cuDeviceGetAttribute(int *out_value, CUdevice_attribute attribute, CUdevice device) {
    STANDIN_CALL(0);
    STANDIN_REQUIRE(standin_gpu_at(device), CUDA_ERROR_INVALID_DEVICE);
    *out_value = value_of(attribute);
    return CUDA_SUCCESS;
}

CUresult cuDeviceCanAccessPeer(int *out_can, CUdevice device, CUdevice peer) {
    STANDIN_CALL(0);
    STANDIN_REQUIRE(standin_gpu_at(device) && standin_gpu_at(peer), CUDA_ERROR_INVALID_DEVICE);
    *out_can = standin_are_peers(&gpus[device], &gpus[peer]);
    return CUDA_SUCCESS;
}

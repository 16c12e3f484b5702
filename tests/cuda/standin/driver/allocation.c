#include "tests/cuda/standin/driver/allocation.h"

#include "tests/cuda/standin/control.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define FILE_NAME "standin-gpu-"

standin_allocation *standin_allocation_of(CUmemGenericAllocationHandle handle) {
    return standin_object(KIND_ALLOCATION, (void *)handle);
}

void standin_allocation_release(standin_allocation *allocation) {
    if (--allocation->references == 0) {
        allocation->gpu->used -= allocation->is_imported ? 0 : allocation->size;
        close(allocation->file);
        free(allocation);
    }
}

static standin_allocation *adopt(standin_gpu *gpu, int file, size_t size) {
    standin_allocation *allocation = standin_object_create(KIND_ALLOCATION, sizeof *allocation);
    *allocation = (standin_allocation){allocation->link, gpu, file, size, .references = 1};
    return allocation;
}

/* -1 if it fails. Needs no lock. */
static int create_poisoned_file(const standin_gpu *gpu, size_t size) {
    char name[32], poison[1 << 15];
    snprintf(name, sizeof name, FILE_NAME "%d", gpu->number);
    memset(poison, STANDIN_POISON, sizeof poison);
    int file = memfd_create(name, MFD_CLOEXEC);
    for (size_t at = 0; file >= 0 && at < size; at += sizeof poison) {
        if (write(file, poison, sizeof poison) != sizeof poison) {
            close(file);
            return -1;
        }
    }
    return file;
}

static CUresult check_properties(const CUmemAllocationProp *properties) {
    STANDIN_REQUIRE(properties->type == CU_MEM_ALLOCATION_TYPE_PINNED, CUDA_ERROR_INVALID_VALUE);
    STANDIN_REQUIRE(properties->location.type == CU_MEM_LOCATION_TYPE_DEVICE,
                    CUDA_ERROR_INVALID_VALUE);
    STANDIN_REQUIRE(standin_gpu_at(properties->location.id), CUDA_ERROR_INVALID_DEVICE);
    STANDIN_REQUIRE(properties->requestedHandleTypes <= CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR,
                    CUDA_ERROR_NOT_SUPPORTED);
    return CUDA_SUCCESS;
}

CUresult cuMemGetAllocationGranularity(size_t *out_size, const CUmemAllocationProp *properties,
                                       CUmemAllocationGranularity_flags option) {
    STANDIN_CALL(0);
    STANDIN_REQUIRE(option <= CU_MEM_ALLOC_GRANULARITY_RECOMMENDED, CUDA_ERROR_INVALID_VALUE);
    *out_size = STANDIN_GRANULARITY;
    return check_properties(properties);
}

CUresult cuMemCreate(CUmemGenericAllocationHandle *out_handle, size_t size,
                     const CUmemAllocationProp *properties, unsigned long long flags) {
    STANDIN_CALL(NEEDS_CONTEXT | NEEDS_NO_CAPTURE);
    STANDIN_TRY(check_properties(properties));
    STANDIN_REQUIRE(size && size % STANDIN_GRANULARITY == 0 && !flags, CUDA_ERROR_INVALID_VALUE);
    standin_gpu *gpu = standin_gpu_at(properties->location.id);
    STANDIN_TRY(size > gpu->capacity - gpu->used ? CUDA_ERROR_OUT_OF_MEMORY
                                                 : standin_check_shortage(gpu));
    gpu->used += size;
    standin_unlock();
    int file = create_poisoned_file(gpu, size);
    standin_lock();
    if (file < 0) {
        gpu->used -= size;
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    standin_allocation *allocation = adopt(gpu, file, size);
    allocation->is_exportable = properties->requestedHandleTypes != CU_MEM_HANDLE_TYPE_NONE;
    *out_handle = (uintptr_t)allocation;
    return CUDA_SUCCESS;
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle) {
    STANDIN_CALL(0);
    standin_allocation *allocation = standin_allocation_of(handle);
    td_list_remove(&allocation->link);
    standin_allocation_release(allocation);
    return CUDA_SUCCESS;
}

CUresult cuMemExportToShareableHandle(void *out_file, CUmemGenericAllocationHandle handle,
                                      CUmemAllocationHandleType type, unsigned long long flags) {
    STANDIN_CALL(0);
    const standin_allocation *allocation = standin_allocation_of(handle);
    STANDIN_REQUIRE(type == CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR && !flags,
                    CUDA_ERROR_INVALID_VALUE);
    STANDIN_REQUIRE(allocation->is_exportable, CUDA_ERROR_INVALID_VALUE);
    STANDIN_TRY(allocation->gpu->fault);
    int file = dup(allocation->file); /* the driver does not promise close-on-exec */
    STANDIN_REQUIRE(file >= 0, CUDA_ERROR_OPERATING_SYSTEM);
    *(int *)out_file = file;
    return CUDA_SUCCESS;
}

/* -1 if the file is not device memory. */
static int gpu_number_of(int file) {
    static const char prefix[] = "/memfd:" FILE_NAME;
    char path[32], target[64] = "";
    snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    return readlink(path, target, sizeof target) > 0 && !memcmp(target, prefix, sizeof prefix - 1)
               ? target[sizeof prefix - 1] - '0'
               : -1;
}

CUresult cuMemImportFromShareableHandle(CUmemGenericAllocationHandle *out_handle, void *shared,
                                        CUmemAllocationHandleType type) {
    STANDIN_CALL(NEEDS_CONTEXT | NEEDS_NO_CAPTURE);
    STANDIN_REQUIRE(type == CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, CUDA_ERROR_INVALID_VALUE);
    int given = (int)(intptr_t)shared, number = gpu_number_of(given);
    struct stat facts;
    if (number < 0 || fstat(given, &facts) != 0) {
        return standin_refuse(CUDA_ERROR_INVALID_VALUE, "descriptor %d is not GPU memory", given);
    }
    standin_gpu *gpu = standin_gpu_numbered(number);
    STANDIN_REQUIRE(gpu, CUDA_ERROR_INVALID_DEVICE);
    STANDIN_TRY(standin_check_shortage(gpu));
    int file = fcntl(given, F_DUPFD_CLOEXEC, 0);
    STANDIN_REQUIRE(file >= 0, CUDA_ERROR_OPERATING_SYSTEM);
    standin_allocation *allocation = adopt(gpu, file, facts.st_size);
    allocation->is_imported = true;
    *out_handle = (uintptr_t)allocation;
    return CUDA_SUCCESS;
}

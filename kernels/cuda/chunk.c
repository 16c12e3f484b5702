#include "kernels/cuda/chunk.h"

#include "kernels/cuda/transfer.h"

#include <fcntl.h>
#include <unistd.h>

static CUmemLocation location_of(const td_gpu *gpu) {
    return (CUmemLocation){.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = gpu->handle};
}

static CUmemAllocationProp properties_for(const td_gpu *gpu) {
    return (CUmemAllocationProp){.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                 .requestedHandleTypes = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR,
                                 .location = location_of(gpu)};
}

static CUresult open_to(const td_cuda_chunk *chunk, const td_gpu *gpu) {
    CUmemAccessDesc access = {location_of(gpu), CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    return td_cuda.MemSetAccess(chunk->base, chunk->size, &access, 1);
}

td_status td_cuda_chunk_granularity(td_gpu *gpu, size_t *out_size) {
    TD_TRY(td_gpu_enter(gpu));
    CUmemAllocationProp properties = properties_for(gpu);
    return td_gpu_check(gpu,
                        td_cuda.MemGetAllocationGranularity(out_size, &properties,
                                                            CU_MEM_ALLOC_GRANULARITY_RECOMMENDED),
                        "learn the GPU's page size");
}

static CUresult map(td_cuda_chunk *chunk) {
    CUresult result = td_cuda.MemAddressReserve(&chunk->base, chunk->size, 0, 0, 0);
    if (result == CUDA_SUCCESS) {
        result = td_cuda.MemMap(chunk->base, chunk->size, 0, chunk->handle, 0);
        if (result != CUDA_SUCCESS) {
            td_cuda.MemAddressFree(chunk->base, chunk->size);
        }
    }
    return result;
}

td_status td_cuda_chunk_init(td_cuda_chunk *chunk, td_gpu *gpu, size_t size) {
    static const char action[] = "allocate GPU memory";
    static _Atomic uint64_t last_id;
    TD_TRY(td_gpu_enter(gpu));
    *chunk = (td_cuda_chunk){.size = size, .id = ++last_id, .descriptor = -1};
    CUmemAllocationProp properties = properties_for(gpu);
    TD_TRY(td_gpu_check(gpu, td_cuda.MemCreate(&chunk->handle, size, &properties, 0), action));
    td_status status = td_gpu_check(gpu, map(chunk), action);
    if (status != TD_OK) {
        td_cuda.MemRelease(chunk->handle);
        return status;
    }
    status = td_gpu_check(gpu, open_to(chunk, gpu), action);
    if (status == TD_OK) {
        status = td_cuda_set(gpu, (void *)chunk->base, 0, size);
    }
    if (status != TD_OK) {
        td_cuda_chunk_deinit(chunk);
    }
    return status;
}

void td_cuda_chunk_deinit(td_cuda_chunk *chunk) {
    td_cuda.MemUnmap(chunk->base, chunk->size);
    td_cuda.MemAddressFree(chunk->base, chunk->size);
    td_cuda.MemRelease(chunk->handle);
    if (chunk->descriptor >= 0) {
        close(chunk->descriptor);
    }
}

td_status td_cuda_chunk_share(td_cuda_chunk *chunk, td_gpu *gpu, bool may_block,
                              int *out_descriptor) {
    if (chunk->descriptor < 0) {
        TD_TRY(may_block ? td_gpu_enter(gpu) : TD_DEFERRED);
        int descriptor;
        CUresult result = td_cuda.MemExportToShareableHandle(
            &descriptor, chunk->handle, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, 0);
        TD_TRY(td_gpu_check(gpu, result, "share GPU memory"));
        fcntl(descriptor, F_SETFD, FD_CLOEXEC);
        if (!atomic_compare_exchange_strong(&chunk->descriptor, &(int){-1}, descriptor)) {
            close(descriptor); /* another thread got there first */
        }
    }
    *out_descriptor = chunk->descriptor;
    return TD_OK;
}

bool td_cuda_chunk_admit(td_cuda_chunk *chunk, const td_gpu *owner, const td_gpu *reader) {
    unsigned bit = 1U << reader->device->index;
    int is_peer;
    if (!(chunk->readers & bit) &&
        td_cuda.DeviceCanAccessPeer(&is_peer, reader->handle, owner->handle) == CUDA_SUCCESS &&
        is_peer && open_to(chunk, reader) == CUDA_SUCCESS) {
        chunk->readers |= bit;
    }
    return chunk->readers & bit;
}

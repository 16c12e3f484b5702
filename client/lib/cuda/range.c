/* The ranges of gpu.h. */
#include "client/lib/cuda/gather.h"
#include "client/lib/cuda/import.h"
#include "proto/base/error.h"

static td_status enter(const td_import *import) {
    return td_cuda_status(td_context_push(import->gpu), "enter the GPU's context");
}

static CUdeviceptr base_of(const td_gpu_range *range) {
    return (CUdeviceptr)range->data - range->offset;
}

static td_status map(td_import *import, td_gpu_access access, CUdeviceptr *out_base) {
    CUmemAccess_flags flags =
        access == TD_GPU_READ ? CU_MEM_ACCESS_FLAGS_PROT_READ : CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
    TD_TRY(enter(import));
    td_status status = access == TD_GPU_WRITE ? td_import_map(import, flags, out_base)
                                              : td_import_locate(import, flags, out_base);
    td_context_pop(CUDA_SUCCESS);
    return status;
}

td_status td_gpu_range_init(td_gpu_range *range, uint64_t daemon_id, const Td__Region *region,
                            int descriptor, td_gpu_access access) {
    td_import *import;
    TD_TRY(td_import_acquire(daemon_id, region->chunk, descriptor, &import));
    CUdeviceptr base;
    td_status status = import->size == region->chunk->size
                           ? map(import, access, &base)
                           : td_fail(TD_INTERNAL, "the daemon changed the size of a GPU's chunk");
    if (status != TD_OK) {
        td_import_release(import);
        return status;
    }
    *range = (td_gpu_range){import, access, import->gpu->ordinal, region->offset,
                            (void *)(base + region->offset)};
    return TD_OK;
}

/* The program may have used an address that it was given on any stream. */
static CUresult await_users(td_gpu_range *range) {
    if (range->access != TD_GPU_FILL) {
        return td_cuda.CtxSynchronize();
    }
    CUresult result = range->is_filling ? td_cuda.StreamSynchronize(range->stream) : CUDA_SUCCESS;
    range->is_filling = result != CUDA_SUCCESS;
    return result;
}

bool td_gpu_range_deinit(td_gpu_range *range) {
    if (td_local_gpus_are_inherited()) {
        return true; /* the mapping and the pin are the parent's */
    }
    CUresult result = td_context_push(range->import->gpu);
    if (result == CUDA_SUCCESS) {
        result = await_users(range);
        if (range->access == TD_GPU_WRITE && (result == CUDA_SUCCESS || td_cuda_is_fatal(result))) {
            td_import_unmap(range->import, base_of(range));
        }
        td_context_pop(result);
    }
    if (result != CUDA_SUCCESS && !td_cuda_is_fatal(result)) { /* a dead context runs nothing */
        return false;
    }
    td_import_release(range->import);
    return true;
}

td_status td_gpu_range_fill(td_gpu_range *range, const td_layout *layout, td_input array) {
    TD_TRY(enter(range->import));
    range->is_filling = true;
    range->stream = array.stream;
    return td_cuda_status(td_context_pop(td_gather((CUdeviceptr)range->data, layout, array)),
                          "copy the array");
}

td_status td_gpu_range_seal(td_gpu_range *range) {
    TD_TRY(td_gpu_check_usable());
    TD_TRY(enter(range->import));
    CUresult result = await_users(range);
    if (result == CUDA_SUCCESS && range->access == TD_GPU_WRITE) {
        result = td_import_protect(range->import, base_of(range), CU_MEM_ACCESS_FLAGS_PROT_READ);
    }
    return td_cuda_status(td_context_pop(result), "finish writing to the GPU");
}

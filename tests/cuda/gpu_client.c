#include "tests/cuda/gpu_client.h"

#include <dlfcn.h>
#include <stdlib.h>

td_cuda_driver td_cuda;

/* The product's loader would bring a second td_error_message, in place of libtensord's. */
void client_load_driver(void) {
    void *library = dlopen("libcuda.so.1", RTLD_NOW);
    ck_assert_msg(library, "%s", dlerror());
    PFN_cuGetProcAddress_v11030 find = dlsym(library, "cuGetProcAddress");
#define FIND(name, version)                                                                        \
    find("cu" #name, (void **)&td_cuda.name, version, CU_GET_PROC_ADDRESS_LEGACY_STREAM);
    TD_CUDA_FUNCTIONS(FIND)
#undef FIND
    assert_cuda(td_cuda.Init(0));
}

void client_use_gpu(int ordinal) {
    CUdevice device;
    CUcontext context;
    client_load_driver();
    assert_cuda(td_cuda.DeviceGet(&device, ordinal));
    assert_cuda(td_cuda.DevicePrimaryCtxRetain(&context, device));
    assert_cuda(td_cuda.CtxSetCurrent(context));
}

void *client_allocate(int ordinal, size_t size) {
    client_use_gpu(ordinal);
    CUmemLocation location = {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = ordinal};
    CUmemAllocationProp properties = {.type = CU_MEM_ALLOCATION_TYPE_PINNED, .location = location};
    size_t page;
    assert_cuda(
        td_cuda.MemGetAllocationGranularity(&page, &properties, CU_MEM_ALLOC_GRANULARITY_MINIMUM));
    size += -size % page;
    CUmemGenericAllocationHandle handle;
    CUdeviceptr base;
    assert_cuda(td_cuda.MemCreate(&handle, size, &properties, 0));
    assert_cuda(td_cuda.MemAddressReserve(&base, size, 0, 0, 0));
    assert_cuda(td_cuda.MemMap(base, size, 0, handle, 0));
    assert_cuda(td_cuda.MemSetAccess(
        base, size, &(CUmemAccessDesc){location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE}, 1));
    return (void *)base;
}

void client_write_pattern(void *to, size_t count, int32_t seed, CUstream stream) {
    int32_t *elements = malloc(count * sizeof *elements);
    fill_pattern(elements, count, seed);
    assert_cuda(
        td_cuda.MemcpyHtoDAsync((CUdeviceptr)to, elements, count * sizeof *elements, stream));
    free(elements); /* the driver has staged pageable memory by now */
}

void client_read(void *to, const void *from, size_t size) {
    assert_cuda(td_cuda.MemcpyDtoHAsync(to, (CUdeviceptr)from, size, NULL));
    assert_cuda(td_cuda.StreamSynchronize(NULL));
}

bool client_has_pattern(int ordinal, const void *data, size_t count, int32_t seed) {
    int32_t *elements = malloc(count * sizeof *elements);
    client_use_gpu(ordinal);
    client_read(elements, data, count * sizeof *elements);
    bool has_it = has_pattern(elements, count, seed);
    free(elements);
    return has_it;
}

bool client_can_write(int ordinal, const void *data) {
    client_use_gpu(ordinal);
    return td_cuda.MemsetD8Async((CUdeviceptr)data, 0xee, sizeof(int32_t), NULL) == CUDA_SUCCESS &&
           td_cuda.StreamSynchronize(NULL) == CUDA_SUCCESS;
}

CUdeviceptr client_mapping_of(const void *data) {
    CUdeviceptr start;
    CUresult result = td_cuda.PointerGetAttribute(&start, CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
                                                  (CUdeviceptr)data);
    return result == CUDA_SUCCESS ? start : 0;
}

#include "tests/cuda/standin/driver/memory.h"

#include "tests/cuda/standin/driver/allocation.h"
#include "tests/cuda/standin/driver/protection.h"
#include "tests/cuda/standin/driver/queue.h"

#include <sys/mman.h>

enum { UNBACKED = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE };

/* It lies within a larger hole, so that running off either end faults. */
typedef struct reservation {
    standin_range range;
    void *hole;
    size_t hole_size;
} reservation;

void *standin_range_find(standin_kind kind, const void *start, size_t size) {
    TD_LIST_EACH (link, &standin_objects[kind]) {
        const standin_range *range = (standin_range *)link;
        uintptr_t offset = (uintptr_t)start - (uintptr_t)range->start;
        if (offset < range->size || -offset < size) {
            return link;
        }
    }
    return NULL;
}

bool standin_range_covers(standin_kind kind, const void *start, size_t size) {
    const standin_range *range = standin_range_find(kind, start, 1);
    return range && size <= (size_t)(range->start + range->size - (const char *)start);
}

bool standin_gpu_can_access(const standin_gpu *gpu, const void *start, size_t size, bool writes) {
    for (size_t done = 0; done < size;) {
        const standin_mapping *mapping =
            standin_range_find(KIND_MAPPING, (void *)((uintptr_t)start + done), 1);
        if (!mapping ||
            !((writes ? mapping->access.writers : mapping->access.readers) >> gpu->ordinal & 1)) {
            return false;
        }
        done = mapping->range.start + mapping->range.size - (const char *)start;
    }
    return true;
}

bool standin_can_access(const void *address, size_t size, bool writes) {
    standin_lock();
    const standin_gpu *gpu = standin_current();
    bool can = gpu && standin_gpu_can_access(gpu, address, size, writes);
    standin_unlock();
    return can;
}

CUresult cuMemAddressReserve(CUdeviceptr *out_start, size_t size, size_t alignment,
                             CUdeviceptr hint, unsigned long long flags) {
    STANDIN_CALL(0);
    STANDIN_REQUIRE(size && (size | hint) % STANDIN_GRANULARITY == 0, CUDA_ERROR_INVALID_VALUE);
    STANDIN_REQUIRE(!(alignment & (alignment - 1)) && !flags, CUDA_ERROR_INVALID_VALUE);
    alignment = alignment > STANDIN_GRANULARITY ? alignment : STANDIN_GRANULARITY;
    size_t hole_size = size + 2 * alignment;
    char *hole = hole_size > size ? mmap(NULL, hole_size, PROT_NONE, UNBACKED, -1, 0) : MAP_FAILED;
    if (hole == MAP_FAILED) {
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    reservation *made = standin_object_create(KIND_RESERVATION, sizeof *made);
    char *start = hole + alignment - (uintptr_t)hole % alignment;
    *made = (reservation){{made->range.link, start, size}, hole, hole_size};
    *out_start = (uintptr_t)start;
    return CUDA_SUCCESS;
}

CUresult cuMemAddressFree(CUdeviceptr address, size_t size) {
    STANDIN_CALL(0);
    char *start = (char *)address;
    reservation *found = standin_range_find(KIND_RESERVATION, start, 1);
    if (!found || found->range.start != start || found->range.size != size) {
        standin_abort("cuMemAddressFree of %p, which is not a whole reservation", start);
    }
    if (standin_range_find(KIND_MAPPING, start, size)) {
        standin_abort("cuMemAddressFree of %p, which is still mapped", start);
    }
    munmap(found->hole, found->hole_size);
    standin_object_destroy(found);
    return CUDA_SUCCESS;
}

CUresult cuMemMap(CUdeviceptr address, size_t size, size_t offset,
                  CUmemGenericAllocationHandle handle, unsigned long long flags) {
    STANDIN_CALL(0);
    char *start = (char *)address;
    standin_allocation *allocation = standin_allocation_of(handle);
    STANDIN_REQUIRE(address % STANDIN_GRANULARITY == 0 && !flags, CUDA_ERROR_INVALID_VALUE);
    STANDIN_REQUIRE(offset == 0 && size == allocation->size, CUDA_ERROR_NOT_SUPPORTED);
    STANDIN_REQUIRE(standin_range_covers(KIND_RESERVATION, start, size), CUDA_ERROR_INVALID_VALUE);
    STANDIN_REQUIRE(!standin_range_find(KIND_MAPPING, start, size), CUDA_ERROR_INVALID_VALUE);
    if (mmap(start, size, PROT_NONE, MAP_SHARED | MAP_FIXED, allocation->file, 0) == MAP_FAILED) {
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    madvise(start, size, MADV_DONTFORK);
    standin_mapping *mapping = standin_object_create(KIND_MAPPING, sizeof *mapping);
    *mapping = (standin_mapping){{mapping->range.link, start, size}, allocation};
    allocation->references++;
    return CUDA_SUCCESS;
}

/* Whether the bytes are exactly those of one or more mappings. */
static bool is_whole_mappings(const char *start, size_t size) {
    size_t done = 0;
    while (done < size) {
        const standin_range *range = standin_range_find(KIND_MAPPING, start + done, 1);
        if (!range || range->start != start + done) {
            return false;
        }
        done += range->size;
    }
    return size && done == size;
}

CUresult cuMemUnmap(CUdeviceptr address, size_t size) {
    STANDIN_CALL(0);
    char *start = (char *)address;
    if (!is_whole_mappings(start, size)) {
        standin_abort("cuMemUnmap of %p, which is not a whole mapping", start);
    }
    standin_check_unused(start, size, __func__);
    for (standin_mapping *mapping; (mapping = standin_range_find(KIND_MAPPING, start, size));) {
        standin_allocation_release(mapping->allocation);
        standin_object_destroy(mapping);
    }
    return mmap(start, size, PROT_NONE, UNBACKED | MAP_FIXED, -1, 0) == MAP_FAILED
               ? CUDA_ERROR_OPERATING_SYSTEM
               : CUDA_SUCCESS;
}

static CUresult set_access(standin_mapping *mapping, const CUmemAccessDesc *wanted) {
    const standin_gpu *owner = mapping->allocation->gpu, *gpu = standin_gpu_at(wanted->location.id);
    STANDIN_REQUIRE(wanted->location.type == CU_MEM_LOCATION_TYPE_DEVICE, CUDA_ERROR_INVALID_VALUE);
    STANDIN_REQUIRE(gpu && (gpu == owner || standin_are_peers(gpu, owner)),
                    CUDA_ERROR_INVALID_DEVICE);
    bool writes = wanted->flags == CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
    bool reads = writes || wanted->flags == CU_MEM_ACCESS_FLAGS_PROT_READ;
    STANDIN_REQUIRE(reads || wanted->flags == CU_MEM_ACCESS_FLAGS_PROT_NONE,
                    CUDA_ERROR_INVALID_VALUE);
    unsigned bit = 1U << gpu->ordinal;
    mapping->access.readers = (mapping->access.readers & ~bit) | (reads ? bit : 0);
    mapping->access.writers = (mapping->access.writers & ~bit) | (writes ? bit : 0);
    standin_protect(mapping);
    return CUDA_SUCCESS;
}

CUresult cuMemSetAccess(CUdeviceptr address, size_t size, const CUmemAccessDesc *wanted,
                        size_t count) {
    STANDIN_CALL(0);
    char *start = (char *)address;
    STANDIN_REQUIRE(count && is_whole_mappings(start, size), CUDA_ERROR_INVALID_VALUE);
    for (size_t done = 0; done < size;) {
        standin_mapping *mapping = standin_range_find(KIND_MAPPING, start + done, 1);
        for (size_t i = 0; i < count; i++) {
            STANDIN_TRY(set_access(mapping, &wanted[i]));
        }
        done += mapping->range.size;
    }
    return CUDA_SUCCESS;
}

CUresult cuPointerGetAttribute(void *out_value, CUpointer_attribute attribute,
                               CUdeviceptr address) {
    STANDIN_CALL(0);
    const standin_mapping *mapping = standin_range_find(KIND_MAPPING, (void *)address, 1);
    if (!mapping && !standin_range_find(KIND_PINNED, (void *)address, 1)) {
        return CUDA_ERROR_INVALID_VALUE;
    }
    if (attribute == CU_POINTER_ATTRIBUTE_MEMORY_TYPE) {
        *(unsigned *)out_value = mapping ? CU_MEMORYTYPE_DEVICE : CU_MEMORYTYPE_HOST;
    } else if (attribute == CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL && mapping) {
        *(int *)out_value = mapping->allocation->gpu->ordinal;
    } else if (attribute == CU_POINTER_ATTRIBUTE_RANGE_START_ADDR && mapping) {
        const standin_range *reserved = standin_range_find(KIND_RESERVATION, (void *)address, 1);
        *(CUdeviceptr *)out_value = (uintptr_t)reserved->start;
    } else {
        standin_abort("pointer attribute %d is not modelled for %#llx", attribute, address);
    }
    return CUDA_SUCCESS;
}

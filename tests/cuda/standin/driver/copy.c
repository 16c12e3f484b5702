/* Pinned host memory, copies and fills. */
#include "tests/cuda/standin/control.h"
#include "tests/cuda/standin/driver/graph.h"
#include "tests/cuda/standin/driver/memory.h"

#include <string.h>
#include <sys/mman.h>

CUresult cuMemHostAlloc(void **out_start, size_t size, unsigned flags) {
    STANDIN_CALL(NEEDS_CONTEXT | NEEDS_NO_CAPTURE);
    STANDIN_REQUIRE(size && flags < 2 * CU_MEMHOSTALLOC_WRITECOMBINED, CUDA_ERROR_INVALID_VALUE);
    STANDIN_TRY(standin_check_shortage(standin_current()));
    char *start =
        mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
    if (start == MAP_FAILED) {
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    standin_range *range = standin_object_create(KIND_PINNED, sizeof *range);
    *range = (standin_range){range->link, memset(start, STANDIN_POISON, size), size};
    *out_start = start;
    return CUDA_SUCCESS;
}

CUresult cuMemFreeHost(void *start) {
    STANDIN_CALL(NEEDS_NO_CAPTURE);
    standin_range *range = standin_range_find(KIND_PINNED, start, 1);
    if (!range || range->start != start) {
        standin_abort("cuMemFreeHost of %p, which is not a pinned buffer", start);
    }
    standin_check_unused(start, range->size, __func__);
    munmap(start, range->size);
    standin_object_destroy(range);
    return CUDA_SUCCESS;
}

typedef struct transfer {
    void *to;
    const void *from;
    size_t size, byte;
} transfer;

static void run_copy(const void *arguments) {
    const transfer *copy = arguments;
    memcpy(copy->to, copy->from, copy->size);
}

static void run_staged_copy(const void *arguments) {
    const transfer *copy = arguments;
    memcpy(copy->to, copy + 1, copy->size);
}

static void run_fill(const void *arguments) {
    const transfer *fill = arguments;
    memset(fill->to, (int)fill->byte, fill->size);
}

static CUresult enqueue(standin_queue *queue, standin_runner *run, transfer arguments) {
    return arguments.size
               ? standin_enqueue(queue, standin_work_create(run, &arguments, sizeof arguments, 0))
               : CUDA_SUCCESS;
}

static CUresult check_device(CUdeviceptr start, size_t size, bool writes) {
    const standin_gpu *gpu = standin_current();
    if (standin_gpu_can_access(gpu, (void *)start, size, writes)) {
        return CUDA_SUCCESS;
    }
    return standin_refuse(CUDA_ERROR_INVALID_VALUE, "GPU %d may not %s %zu bytes at %#llx",
                          gpu->ordinal, writes ? "write" : "read", size, start);
}

static CUresult check_host(standin_queue *queue, const void *start, size_t size,
                           bool *out_is_pinned) {
    *out_is_pinned = standin_range_covers(KIND_PINNED, start, size);
    if (*out_is_pinned) {
        return CUDA_SUCCESS;
    }
    STANDIN_REQUIRE(!standin_range_find(KIND_PINNED, start, size), CUDA_ERROR_INVALID_VALUE);
    STANDIN_REQUIRE(!standin_range_find(KIND_RESERVATION, start, size), CUDA_ERROR_INVALID_VALUE);
    return standin_forbid_capture(queue, "a copy of pageable memory");
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void *from, size_t size, CUstream stream) {
    STANDIN_CALL(NEEDS_CONTEXT);
    standin_queue *queue;
    bool is_pinned;
    STANDIN_TRY(standin_queue_for_work(stream, &queue));
    STANDIN_TRY(check_device(to, size, true));
    STANDIN_TRY(check_host(queue, from, size, &is_pinned));
    if (is_pinned || size == 0) {
        return enqueue(queue, run_copy, (transfer){(void *)to, from, size});
    }
    transfer copy = {(void *)to, NULL, size};
    standin_work *work = standin_work_create(run_staged_copy, &copy, sizeof copy, size);
    memcpy(work->arguments + sizeof copy, from, size);
    return standin_enqueue(queue, work);
}

CUresult cuMemcpyDtoHAsync(void *to, CUdeviceptr from, size_t size, CUstream stream) {
    STANDIN_CALL(NEEDS_CONTEXT);
    standin_queue *queue;
    bool is_pinned;
    STANDIN_TRY(standin_queue_for_work(stream, &queue));
    STANDIN_TRY(check_device(from, size, false));
    STANDIN_TRY(check_host(queue, to, size, &is_pinned));
    /* The driver only says that a pageable download might wait, so it is deferred too. */
    return enqueue(queue, run_copy, (transfer){to, (void *)from, size});
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream) {
    STANDIN_CALL(NEEDS_CONTEXT);
    standin_queue *queue;
    STANDIN_TRY(standin_queue_for_work(stream, &queue));
    STANDIN_TRY(check_device(to, size, true));
    STANDIN_TRY(check_device(from, size, false));
    if (to - from < size || from - to < size) {
        standin_abort("a copy of %zu bytes from %#llx to %#llx overlaps itself", size, from, to);
    }
    return enqueue(queue, run_copy, (transfer){(void *)to, (void *)from, size});
}

typedef struct rows {
    char *to;
    const char *from;
    size_t to_pitch, from_pitch, width, height;
} rows;

static void run_rows(const void *arguments) {
    const rows *copy = arguments;
    for (size_t i = 0; i < copy->height; i++) {
        memcpy(copy->to + i * copy->to_pitch, copy->from + i * copy->from_pitch, copy->width);
    }
}

static CUresult check_rows(CUdeviceptr start, size_t pitch, const rows *copy, bool writes) {
    STANDIN_REQUIRE(pitch >= copy->width && pitch <= INT32_MAX, CUDA_ERROR_INVALID_VALUE);
    return check_device(start, copy->height ? (copy->height - 1) * pitch + copy->width : 0, writes);
}

CUresult cuMemcpy2DAsync(const CUDA_MEMCPY2D *given, CUstream stream) {
    STANDIN_CALL(NEEDS_CONTEXT);
    standin_queue *queue;
    STANDIN_TRY(standin_queue_for_work(stream, &queue));
    if (given->srcMemoryType != CU_MEMORYTYPE_DEVICE ||
        given->dstMemoryType != CU_MEMORYTYPE_DEVICE || given->srcXInBytes || given->srcY ||
        given->dstXInBytes || given->dstY) {
        standin_abort("cuMemcpy2DAsync is modelled only for device memory, with no offsets");
    }
    rows copy = {(char *)given->dstDevice, (char *)given->srcDevice, given->dstPitch,
                 given->srcPitch,          given->WidthInBytes,      given->Height};
    STANDIN_TRY(check_rows(given->dstDevice, copy.to_pitch, &copy, true));
    STANDIN_TRY(check_rows(given->srcDevice, copy.from_pitch, &copy, false));
    return standin_enqueue(queue, standin_work_create(run_rows, &copy, sizeof copy, 0));
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char byte, size_t size, CUstream stream) {
    STANDIN_CALL(NEEDS_CONTEXT);
    standin_queue *queue;
    STANDIN_TRY(standin_queue_for_work(stream, &queue));
    STANDIN_TRY(check_device(to, size, true));
    return enqueue(queue, run_fill, (transfer){(void *)to, NULL, size, byte});
}

#include "client/lib/cuda/gather.h"

#include <stdlib.h>
#include <string.h>

/* The most of a strided array, gaps and all, that is brought to the host at once. */
enum { DOWNLOAD_WINDOW = 4 << 20 };

typedef struct axis {
    int64_t size;
    int64_t from_step, to_step; /* in bytes */
} axis;

/* Each copy moves `rows.size` runs of `width` bytes, and there is one for each place on `outer`. */
typedef struct plan {
    int64_t width;
    axis rows;
    axis outer[TD_MAX_RANK];
    int outer_count;
    CUstream stream;
} plan;

/* From the innermost, joins the axes that follow on from each other. A dense array has none left.
 */
static void join_axes(plan *work, const td_layout *layout, const int64_t *strides) {
    int64_t element = (int64_t)td_dtype_size(layout->dtype), to_step = element;
    work->width = element;
    for (int i = layout->shape.rank; i-- > 0;) {
        /* It may wrap: CuPy gives a negative stride as its bytes, divided without a sign. */
        int64_t from_step = strides ? (int64_t)((uint64_t)strides[i] * element) : to_step;
        axis next = {layout->shape.dims[i], from_step, to_step};
        axis *last = work->outer_count ? &work->outer[work->outer_count - 1] : NULL;
        to_step *= next.size;
        if (!last && (next.size == 1 || next.from_step == work->width)) {
            work->width *= next.size;
        } else if (last && (next.size == 1 || next.from_step == last->size * last->from_step)) {
            last->size *= next.size;
        } else {
            work->outer[work->outer_count++] = next;
        }
    }
}

/* ---- Within the GPU ---- */

/* The longest axis whose steps are pitches that the driver takes. */
static void choose_rows(plan *work) {
    axis *best = NULL;
    for (axis *each = work->outer; each < work->outer + work->outer_count; each++) {
        if (each->from_step >= work->width && each->from_step <= INT32_MAX &&
            each->to_step <= INT32_MAX && (!best || each->size > best->size)) {
            best = each;
        }
    }
    work->rows = best ? *best : (axis){1};
    if (best) {
        *best = work->outer[--work->outer_count];
    }
}

static CUresult copy_rows(const plan *work, CUdeviceptr to, CUdeviceptr from) {
    const axis *rows = &work->rows;
    if (rows->size > 1) {
        CUDA_MEMCPY2D copy = {.srcMemoryType = CU_MEMORYTYPE_DEVICE,
                              .srcDevice = from,
                              .srcPitch = rows->from_step,
                              .dstMemoryType = CU_MEMORYTYPE_DEVICE,
                              .dstDevice = to,
                              .dstPitch = rows->to_step,
                              .WidthInBytes = work->width,
                              .Height = rows->size};
        CUresult result = td_cuda.Memcpy2DAsync(&copy, work->stream);
        if (result != CUDA_ERROR_INVALID_VALUE) { /* it may refuse a pitch that it did not choose */
            return result;
        }
    }
    CUresult result = CUDA_SUCCESS;
    for (int64_t i = 0; result == CUDA_SUCCESS && i < rows->size; i++) {
        result = td_cuda.MemcpyDtoDAsync(to + i * rows->to_step, from + i * rows->from_step,
                                         work->width, work->stream);
    }
    return result;
}

/* NOLINTNEXTLINE(misc-no-recursion): no deeper than the rank */
static CUresult copy_axes(const plan *work, int count, CUdeviceptr to, CUdeviceptr from) {
    if (count == 0) {
        return copy_rows(work, to, from);
    }
    const axis *along = &work->outer[count - 1];
    CUresult result = CUDA_SUCCESS;
    for (int64_t i = 0; result == CUDA_SUCCESS && i < along->size; i++) {
        result = copy_axes(work, count - 1, to + i * along->to_step, from + i * along->from_step);
    }
    return result;
}

CUresult td_gather(CUdeviceptr to, const td_layout *layout, td_input array) {
    plan work = {.stream = array.stream};
    join_axes(&work, layout, array.strides);
    choose_rows(&work);
    return copy_axes(&work, work.outer_count, to, (CUdeviceptr)array.source);
}

/* ---- To the host ---- */

static CUresult fetch(const plan *work, void *to, CUdeviceptr from, size_t size) {
    CUresult result = td_cuda.MemcpyDtoHAsync(to, from, size, work->stream);
    return result == CUDA_SUCCESS ? td_cuda.StreamSynchronize(work->stream) : result;
}

/* NOLINTNEXTLINE(misc-no-recursion): no deeper than the rank */
static void pick(const plan *work, int count, char *to, const char *from) {
    if (count == 0) {
        memcpy(to, from, work->width);
        return;
    }
    const axis *along = &work->outer[count - 1];
    for (int64_t i = 0; i < along->size; i++) {
        pick(work, count - 1, to + i * along->to_step, from + i * along->from_step);
    }
}

/* The elements lie in `span` bytes, of which `before` precede the first. */
static CUresult fetch_and_pick(const plan *work, char *to, CUdeviceptr from, int64_t before,
                               int64_t span) {
    char *window = malloc(span);
    CUresult result = window ? fetch(work, window, from - before, span) : CUDA_ERROR_OUT_OF_MEMORY;
    if (window && result == CUDA_SUCCESS) {
        pick(work, work->outer_count, to, window + before);
    }
    free(window);
    return result;
}

/* NOLINTNEXTLINE(misc-no-recursion): each level halves an axis */
static CUresult download_strided(plan *work, char *to, CUdeviceptr from) {
    axis *widest = NULL;
    int64_t before = 0, span = work->width, most = 0;
    for (axis *each = work->outer; each < work->outer + work->outer_count; each++) {
        int64_t reach = (each->size - 1) * llabs(each->from_step);
        before += each->from_step < 0 ? reach : 0;
        span += reach;
        if (reach > most) {
            most = reach;
            widest = each;
        }
    }
    if (!widest || span <= DOWNLOAD_WINDOW) {
        return fetch_and_pick(work, to, from, before, span);
    }
    int64_t size = widest->size, half = size / 2;
    widest->size = half;
    CUresult result = download_strided(work, to, from);
    widest->size = size - half;
    if (result == CUDA_SUCCESS) {
        result =
            download_strided(work, to + half * widest->to_step, from + half * widest->from_step);
    }
    widest->size = size;
    return result;
}

CUresult td_gather_to_host(void *to, const td_layout *layout, td_input array) {
    plan work = {.stream = array.stream};
    join_axes(&work, layout, array.strides);
    return work.outer_count ? download_strided(&work, to, (CUdeviceptr)array.source)
                            : fetch(&work, to, (CUdeviceptr)array.source, layout->size);
}

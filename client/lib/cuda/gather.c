#include "client/lib/cuda/gather.h"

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
        axis next = {layout->shape.dims[i], strides ? strides[i] * element : to_step, to_step};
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

/* Cuts a batch of products, which may broadcast, into as few calls of cuBLAS as it can. */
#include "kernels/primitives/product.h"

#include "kernels/cuda/blas.h"
#include "kernels/cuda/transfer.h"

typedef struct batch_axis {
    int64_t size;
    int64_t a, b, c; /* strides, in elements */
} batch_axis;

typedef struct batching {
    int rank;
    batch_axis axes[TD_MAX_RANK]; /* innermost first */
} batching;

static int64_t size_from_end(const td_shape *shape, int back) {
    return back <= shape->rank ? shape->dims[shape->rank - back] : 1;
}

/* Neighbouring axes that broadcast alike become one. */
static batching find_axes(const td_product *product) {
    batching found = {0};
    int64_t a = product->rows * product->depth, b = product->depth * product->columns;
    int64_t c = product->rows * product->columns;
    for (int back = 1; back <= product->c_batch.rank; back++) {
        int64_t size = size_from_end(&product->c_batch, back);
        if (size == 1) {
            continue;
        }
        bool in_a = size_from_end(&product->a_batch, back) > 1;
        bool in_b = size_from_end(&product->b_batch, back) > 1;
        batch_axis *last = found.rank > 0 ? &found.axes[found.rank - 1] : NULL;
        if (last && in_a == (last->a != 0) && in_b == (last->b != 0)) {
            last->size *= size;
        } else {
            found.axes[found.rank++] = (batch_axis){size, in_a ? a : 0, in_b ? b : 0, c};
        }
        a *= in_a ? size : 1;
        b *= in_b ? size : 1;
        c *= size;
    }
    return found;
}

static batch_axis take_axis(batching *batches, int axis) {
    batch_axis taken = batches->axes[axis];
    for (batches->rank--; axis < batches->rank; axis++) {
        batches->axes[axis] = batches->axes[axis + 1];
    }
    return taken;
}

static batch_axis take_longest(batching *batches) {
    int longest = 0;
    for (int axis = 1; axis < batches->rank; axis++) {
        longest = batches->axes[axis].size > batches->axes[longest].size ? axis : longest;
    }
    return batches->rank > 0 ? take_axis(batches, longest) : (batch_axis){1};
}

/* A call for each position along the first `rank` axes. */
static td_status call_for_each(const td_kernel *kernel, td_cuda_gemm gemm, const batch_axis *axes,
                               int rank) {
    if (rank == 0) {
        return td_cuda_blas_multiply(td_gpu_of(kernel->device), &gemm);
    }
    batch_axis axis = axes[rank - 1];
    int64_t size = (int64_t)td_dtype_size(gemm.dtype);
    for (int64_t position = 0; position < axis.size; position++) {
        TD_TRY(td_cancel_check(kernel->cancel));
        TD_TRY(call_for_each(kernel, gemm, axes, rank - 1));
        gemm.a += axis.a * size;
        gemm.b += axis.b * size;
        gemm.c += axis.c * size;
    }
    return TD_OK;
}

td_status td_cuda_multiply(const td_kernel *kernel, const td_product *product) {
    size_t count = (size_t)(td_shape_count(&product->c_batch) * product->rows * product->columns);
    if (count == 0 || product->depth == 0) {
        size_t cleared = product->accumulate ? 0 : count * td_dtype_size(product->dtype);
        return td_cuda_set(td_gpu_of(kernel->device), product->c, 0, cleared);
    }
    batching batches = find_axes(product);
    int64_t rows = product->rows;
    /* Matrices of `a` that share one of `b` are a single taller one. */
    if (batches.rank > 0 && batches.axes[0].b == 0 && !product->transpose_a) {
        rows *= take_axis(&batches, 0).size;
    }
    batch_axis strided = take_longest(&batches);
    td_cuda_gemm gemm = {
        .a = product->a,
        .b = product->b,
        .c = product->c,
        .rows = rows,
        .depth = product->depth,
        .columns = product->columns,
        .batch = strided.size,
        .a_stride = strided.a,
        .b_stride = strided.b,
        .c_stride = strided.c,
        .dtype = product->dtype,
        .transpose_a = product->transpose_a,
        .transpose_b = product->transpose_b,
        .accumulate = product->accumulate,
    };
    return call_for_each(kernel, gemm, batches.axes, batches.rank);
}

/* The stand-in for cuBLAS: products of column-major matrices, checked at the call and computed in
 * double precision when the stream reaches them. */
#include "proto/base/small_float.h"
#include "tests/cuda/standin/control.h"
#include "tests/cuda/standin/exports.h"

#include <cblas.h>
#include <stdlib.h>
#include <string.h>

#pragma GCC visibility push(default)
#include <cublas_v2.h>
#pragma GCC visibility pop

#define REQUIRE(condition, status)                                                                 \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            return standin_refuse(status, "cuBLAS needs %s", #condition);                          \
        }                                                                                          \
    } while (0)

enum { WORKSPACE_ALIGNMENT = 256, SCRIBBLE_SIZE = 4096 };

struct cublasContext {
    CUcontext context;
    CUstream stream;
    void *workspace;
    size_t workspace_size;
    bool has_lost_workspace, allows_tf32;
};

/* `rows` and `columns` are as it is stored. */
typedef struct matrix {
    void *data;
    int64_t rows, columns, leading, stride;
    int64_t type; /* a cudaDataType, widened so that the structure has no padding */
} matrix;

typedef struct product {
    matrix a, b, c;
    int64_t count;
    double alpha, beta;
    void *workspace;
    size_t workspace_size;
    bool transposes_a, transposes_b, rounds_to_tf32;
} product;

/* ---- Handles ---- */

cublasStatus_t cublasCreate(cublasHandle_t *out_handle) {
    CUcontext context;
    REQUIRE(standin_current_context(&context) == CUDA_SUCCESS, CUBLAS_STATUS_NOT_INITIALIZED);
    if (standin_is_short_of_memory() || !(*out_handle = calloc(1, sizeof **out_handle))) {
        return CUBLAS_STATUS_ALLOC_FAILED;
    }
    (*out_handle)->context = context;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasDestroy(cublasHandle_t handle) {
    REQUIRE(handle, CUBLAS_STATUS_NOT_INITIALIZED);
    free(handle);
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t stream) {
    REQUIRE(handle, CUBLAS_STATUS_NOT_INITIALIZED);
    handle->stream = stream;
    handle->has_lost_workspace |= handle->workspace != NULL;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetWorkspace(cublasHandle_t handle, void *workspace, size_t size) {
    REQUIRE(handle, CUBLAS_STATUS_NOT_INITIALIZED);
    REQUIRE((uintptr_t)workspace % WORKSPACE_ALIGNMENT == 0, CUBLAS_STATUS_INVALID_VALUE);
    handle->workspace = workspace;
    handle->workspace_size = size;
    handle->has_lost_workspace = false;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetMathMode(cublasHandle_t handle, cublasMath_t mode) {
    REQUIRE(handle, CUBLAS_STATUS_NOT_INITIALIZED);
    int kind = (int)mode & ~CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION;
    REQUIRE(kind <= CUBLAS_TF32_TENSOR_OP_MATH, CUBLAS_STATUS_INVALID_VALUE);
    handle->allows_tf32 = kind == CUBLAS_TF32_TENSOR_OP_MATH;
    return CUBLAS_STATUS_SUCCESS;
}

const char *cublasGetStatusString(cublasStatus_t status) {
    switch (status) {
    case CUBLAS_STATUS_SUCCESS:
        return "success";
    case CUBLAS_STATUS_NOT_INITIALIZED:
        return "the library was not initialized";
    case CUBLAS_STATUS_ALLOC_FAILED:
        return "the resource allocation failed";
    case CUBLAS_STATUS_INVALID_VALUE:
        return "an unsupported value or parameter was passed";
    case CUBLAS_STATUS_NOT_SUPPORTED:
        return "the requested functionality is not supported";
    default:
        return "the function failed to launch on the GPU";
    }
}

/* ---- Computing ---- */

static double load(const matrix *from, int64_t index, bool rounds_to_tf32) {
    enum { TF32_UNIT = 1 << 13 };
    switch (from->type) {
    case CUDA_R_16F:
        return td_float16_to_float(((uint16_t *)from->data)[index]);
    case CUDA_R_16BF:
        return td_bfloat16_to_float(((uint16_t *)from->data)[index]);
    case CUDA_R_32F:
        return td_float_from_bits(((uint32_t *)from->data)[index] &
                                  (rounds_to_tf32 ? -TF32_UNIT : -1));
    default:
        return ((double *)from->data)[index];
    }
}

static void store(const matrix *to, int64_t index, double value) {
    switch (to->type) {
    case CUDA_R_16F:
        ((uint16_t *)to->data)[index] = td_float_to_float16((float)value);
        break;
    case CUDA_R_16BF:
        ((uint16_t *)to->data)[index] = td_float_to_bfloat16((float)value);
        break;
    case CUDA_R_32F:
        ((float *)to->data)[index] = (float)value;
        break;
    default:
        ((double *)to->data)[index] = value;
    }
}

/* OpenBLAS gets copies, since its threads may not touch device memory. */
static double *room_for(const matrix *shape) {
    return standin_allocate((shape->rows * shape->columns + 1) * sizeof(double));
}

static void pack(double *to, const matrix *from, int64_t item, bool rounds_to_tf32) {
    for (int64_t column = 0; column < from->columns; column++) {
        for (int64_t row = 0; row < from->rows; row++) {
            *to++ = load(from, item * from->stride + column * from->leading + row, rounds_to_tf32);
        }
    }
}

/* With a beta of 0, the old contents are not read. */
static void unpack(const product *work, int64_t item, const double *from) {
    const matrix *c = &work->c;
    for (int64_t column = 0; column < c->columns; column++) {
        for (int64_t row = 0; row < c->rows; row++) {
            int64_t index = item * c->stride + column * c->leading + row;
            double sum = work->alpha * *from++;
            store(c, index, work->beta == 0 ? sum : sum + work->beta * load(c, index, false));
        }
    }
}

static void run_product(const void *arguments) {
    const product *work = arguments;
    if (work->workspace_size) {
        memset(work->workspace, STANDIN_POISON,
               work->workspace_size < SCRIBBLE_SIZE ? work->workspace_size : SCRIBBLE_SIZE);
    }
    int64_t depth = work->transposes_a ? work->a.rows : work->a.columns;
    double *a = room_for(&work->a), *b = room_for(&work->b), *c = room_for(&work->c);
    for (int64_t item = 0; item < work->count; item++) {
        if (depth > 0) {
            pack(a, &work->a, item, work->rounds_to_tf32);
            pack(b, &work->b, item, work->rounds_to_tf32);
            cblas_dgemm(CblasColMajor, work->transposes_a ? CblasTrans : CblasNoTrans,
                        work->transposes_b ? CblasTrans : CblasNoTrans, work->c.rows,
                        work->c.columns, depth, 1, a, work->a.rows, b, work->b.rows, 0, c,
                        work->c.rows);
        }
        unpack(work, item, c);
    }
    free(a);
    free(b);
    free(c);
}

/* ---- Checking ---- */

static size_t element_size(const matrix *operand) {
    return operand->type == CUDA_R_64F ? 8 : operand->type == CUDA_R_32F ? 4 : 2;
}

/* The bytes from the first element of the batch to the last. */
static size_t extent(const matrix *operand, int64_t count) {
    int64_t one = (operand->columns - 1) * operand->leading + operand->rows;
    return operand->rows && operand->columns
               ? ((count - 1) * operand->stride + one) * element_size(operand)
               : 0;
}

static void check_operand(const product *work, const matrix *operand, char name) {
    const matrix *c = &work->c;
    size_t size = extent(operand, work->count);
    if ((uintptr_t)operand->data % element_size(operand) || operand->stride < 0 ||
        !standin_can_access(operand->data, size, operand == c)) {
        standin_abort("cuBLAS was given a matrix %c that is misaligned or out of reach", name);
    }
    uintptr_t distance = (uintptr_t)c->data - (uintptr_t)operand->data;
    if (operand != c && size && (distance < size || -distance < extent(c, work->count))) {
        standin_abort("cuBLAS was given a matrix C that overlaps %c", name);
    }
}

static void check_memory(const product *work) {
    const matrix *c = &work->c;
    check_operand(work, &work->a, 'A');
    check_operand(work, &work->b, 'B');
    check_operand(work, c, 'C');
    bool are_stacked = c->stride * element_size(c) >= extent(c, 1);
    bool are_interleaved = c->stride >= c->rows && work->count * c->stride <= c->leading;
    if (work->count > 1 && !are_stacked && !are_interleaved) {
        standin_abort("cuBLAS was given a batch whose results overlap");
    }
    if (!standin_can_access(work->workspace, work->workspace_size, true)) {
        standin_abort("cuBLAS was given a workspace that is out of reach");
    }
}

static bool is_supported(const product *work, cublasComputeType_t compute) {
    int64_t in = work->a.type, out = work->c.type;
    bool is_single = compute == CUBLAS_COMPUTE_32F || compute == CUBLAS_COMPUTE_32F_PEDANTIC;
    switch (in == work->b.type ? in : -1) {
    case CUDA_R_16F:
    case CUDA_R_16BF:
        return is_single && (out == in || out == CUDA_R_32F);
    case CUDA_R_32F:
        return out == in && (is_single || compute == CUBLAS_COMPUTE_32F_FAST_TF32);
    case CUDA_R_64F:
        return out == in &&
               (compute == CUBLAS_COMPUTE_64F || compute == CUBLAS_COMPUTE_64F_PEDANTIC);
    default:
        return false;
    }
}

static cublasStatus_t submit(cublasHandle_t handle, product *work, cublasComputeType_t compute) {
    CUcontext context;
    if (standin_current_context(&context) != CUDA_SUCCESS) {
        return CUBLAS_STATUS_EXECUTION_FAILED;
    }
    if (context != handle->context) {
        standin_abort("a cuBLAS handle was used in another context than its own");
    }
    if (handle->has_lost_workspace) {
        standin_abort("cublasSetStream took away the workspace, and it was not set again");
    }
    work->workspace = handle->workspace;
    work->workspace_size = handle->workspace_size;
    work->rounds_to_tf32 = compute == CUBLAS_COMPUTE_32F_FAST_TF32 ||
                           (compute == CUBLAS_COMPUTE_32F && handle->allows_tf32);
    check_memory(work);
    return standin_submit(handle->stream, run_product, work, sizeof *work) == CUDA_SUCCESS
               ? CUBLAS_STATUS_SUCCESS
               : CUBLAS_STATUS_EXECUTION_FAILED;
}

static double scalar(const void *value, cudaDataType type) {
    return type == CUDA_R_64F ? *(const double *)value : *(const float *)value;
}

cublasStatus_t cublasGemmStridedBatchedEx_64(
    cublasHandle_t handle, cublasOperation_t a_is, cublasOperation_t b_is, int64_t m, int64_t n,
    int64_t k, const void *alpha, const void *a, cudaDataType a_type, int64_t lda,
    long long a_stride, const void *b, cudaDataType b_type, int64_t ldb, long long b_stride,
    const void *beta, void *c, cudaDataType c_type, int64_t ldc, long long c_stride, int64_t count,
    cublasComputeType_t compute, cublasGemmAlgo_t algorithm) {
    (void)algorithm;
    REQUIRE(handle, CUBLAS_STATUS_NOT_INITIALIZED);
    REQUIRE(a_is <= CUBLAS_OP_C && b_is <= CUBLAS_OP_C, CUBLAS_STATUS_INVALID_VALUE);
    REQUIRE(m >= 0 && n >= 0 && k >= 0 && count >= 0 && alpha && beta, CUBLAS_STATUS_INVALID_VALUE);
    product work;
    memset(&work, 0, sizeof work); /* the driver looks for addresses in every word */
    work.transposes_a = a_is != CUBLAS_OP_N;
    work.transposes_b = b_is != CUBLAS_OP_N;
    work.a = (matrix){(void *)a, a_is ? k : m, a_is ? m : k, lda, a_stride, a_type};
    work.b = (matrix){(void *)b, b_is ? n : k, b_is ? k : n, ldb, b_stride, b_type};
    work.c = (matrix){c, m, n, ldc, c_stride, c_type};
    work.count = count;
    REQUIRE(lda >= 1 && lda >= work.a.rows, CUBLAS_STATUS_INVALID_VALUE);
    REQUIRE(ldb >= 1 && ldb >= work.b.rows, CUBLAS_STATUS_INVALID_VALUE);
    REQUIRE(ldc >= 1 && ldc >= work.c.rows, CUBLAS_STATUS_INVALID_VALUE);
    REQUIRE(is_supported(&work, compute), CUBLAS_STATUS_NOT_SUPPORTED);
    work.alpha = scalar(alpha, c_type);
    work.beta = scalar(beta, c_type);
    return m && n && count ? submit(handle, &work, compute) : CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasGemmEx_64(cublasHandle_t handle, cublasOperation_t a_is,
                               cublasOperation_t b_is, int64_t m, int64_t n, int64_t k,
                               const void *alpha, const void *a, cudaDataType a_type, int64_t lda,
                               const void *b, cudaDataType b_type, int64_t ldb, const void *beta,
                               void *c, cudaDataType c_type, int64_t ldc,
                               cublasComputeType_t compute, cublasGemmAlgo_t algorithm) {
    return cublasGemmStridedBatchedEx_64(handle, a_is, b_is, m, n, k, alpha, a, a_type, lda, 0, b,
                                         b_type, ldb, 0, beta, c, c_type, ldc, 0, 1, compute,
                                         algorithm);
}

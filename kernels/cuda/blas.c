/* The library allocates memory, and loads a kernel, when a product first needs it. A recorded
 * command that fails takes its GPU with it. So the first product of each kind is issued by itself,
 * where failure does no harm, and only later ones are recorded. */
#include "kernels/cuda/blas.h"

#include "kernels/cuda/chunk.h"
#include "kernels/cuda/pool.h"
#include "kernels/cuda/stream.h"

#include <cublas_v2.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

/* ---- The library ---- */

#define FUNCTIONS(X)                                                                               \
    X(Create_v2)                                                                                   \
    X(Destroy_v2)                                                                                  \
    X(SetStream_v2)                                                                                \
    X(SetWorkspace_v2)                                                                             \
    X(SetMathMode)                                                                                 \
    X(GemmEx_64)                                                                                   \
    X(GemmStridedBatchedEx_64)

#define MEMBER(name) __typeof__(cublas##name) *(name);
static struct {
    pthread_once_t once;
    char failure[TD_ERROR_SIZE]; /* empty if there was none */
    FUNCTIONS(MEMBER)
} cublas = {PTHREAD_ONCE_INIT};

static bool find_functions(void *library) {
#define FIND(name) &&(cublas.name = dlsym(library, "cublas" #name))
    return library FUNCTIONS(FIND);
}

/* Version 12 has all that we use. Like the driver, it is never closed. */
static void load(void) {
    void *library = dlopen("libcublas.so.13", RTLD_NOW | RTLD_LOCAL);
    if (!find_functions(library ? library : dlopen("libcublas.so.12", RTLD_NOW | RTLD_LOCAL))) {
        snprintf(cublas.failure, sizeof cublas.failure,
                 "matrix products on a GPU need cuBLAS: install libcublas.so.13 or .12 from the "
                 "CUDA toolkit, put its folder in LD_LIBRARY_PATH, and restart tensord (%s)",
                 dlerror());
    }
}

/* ---- A GPU's handle ---- */

enum {
    /* What NVIDIA recommends, before Hopper and since. */
    SMALL_WORKSPACE = 4 << 20,
    LARGE_WORKSPACE = 32 << 20,
    /* A kind of product is remembered in one of a few neighbouring slots. */
    KIND_SLOTS = 4096,
    KIND_WAYS = 8,
};

struct td_cuda_blas {
    pthread_mutex_t mutex; /* guards the making of the workspace */
    /* Apart from the pool, whose chunks other processes may map. */
    td_cuda_chunk workspace;
    bool has_workspace;

    cublasHandle_t handle; /* made and used only with the stream's lock */
    _Atomic uint64_t kinds[KIND_SLOTS];
};

td_status td_cuda_blas_create(td_cuda_blas **out_blas) {
    *out_blas = calloc(1, sizeof **out_blas);
    if (!*out_blas) {
        return td_out_of_memory();
    }
    pthread_mutex_init(&(*out_blas)->mutex, NULL);
    return TD_OK;
}

void td_cuda_blas_destroy(td_cuda_blas *blas) {
    if (!blas) {
        return;
    }
    if (blas->handle) {
        cublas.Destroy_v2(blas->handle);
    }
    if (blas->has_workspace) {
        td_cuda_chunk_deinit(&blas->workspace);
    }
    pthread_mutex_destroy(&blas->mutex);
    free(blas);
}

/* With one of its own, the library would add allocations to each graph that it is captured in. */
static td_status reserve_workspace(td_gpu *gpu) {
    size_t page, size = gpu->architecture >= 90 ? LARGE_WORKSPACE : SMALL_WORKSPACE;
    TD_TRY(td_cuda_chunk_granularity(gpu, &page));
    td_cuda_blas *blas = gpu->blas;
    td_status status = TD_OK;
    pthread_mutex_lock(&blas->mutex);
    if (!blas->has_workspace) {
        status = td_cuda_chunk_init(&blas->workspace, gpu, (size + page - 1) / page * page);
        blas->has_workspace = status == TD_OK;
    }
    pthread_mutex_unlock(&blas->mutex);
    return td_annotate(status, "the workspace of cuBLAS");
}

/* Setting the stream resets the workspace. The default mode has no TF32, but would let the partial
 * sums of a 16-bit product be rounded to 16 bits. */
static cublasStatus_t open_handle(td_cuda_blas *blas, CUstream stream) {
    cublasHandle_t handle;
    cublasStatus_t status = cublas.Create_v2(&handle);
    if (status != CUBLAS_STATUS_SUCCESS) {
        return status;
    }
    status = cublas.SetStream_v2(handle, stream);
    if (status == CUBLAS_STATUS_SUCCESS) {
        status = cublas.SetWorkspace_v2(handle, (void *)blas->workspace.base, blas->workspace.size);
    }
    if (status == CUBLAS_STATUS_SUCCESS) {
        status = cublas.SetMathMode(handle, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION);
    }
    if (status == CUBLAS_STATUS_SUCCESS) {
        blas->handle = handle;
    } else {
        cublas.Destroy_v2(handle);
    }
    return status;
}

/* ---- Products ---- */

typedef struct command {
    td_cuda_blas *blas;
    td_cuda_gemm gemm;
} command;

static cudaDataType data_type_of(td_dtype dtype) {
    switch (dtype) {
    case TD_FLOAT16:
        return CUDA_R_16F;
    case TD_BFLOAT16:
        return CUDA_R_16BF;
    case TD_FLOAT32:
        return CUDA_R_32F;
    default:
        return CUDA_R_64F;
    }
}

/* The library is column-major, so it is asked for the transpose of `c`: that of b, by that of a. */
static cublasStatus_t multiply(cublasHandle_t handle, const td_cuda_gemm *gemm) {
    static const float floats[] = {0, 1};
    static const double doubles[] = {0, 1};
    bool is_double = gemm->dtype == TD_FLOAT64;
    const void *alpha = is_double ? (const void *)&doubles[1] : &floats[1];
    const void *beta =
        is_double ? (const void *)&doubles[gemm->accumulate] : &floats[gemm->accumulate];
    cublasComputeType_t computed = is_double ? CUBLAS_COMPUTE_64F : CUBLAS_COMPUTE_32F;
    cudaDataType type = data_type_of(gemm->dtype);
    cublasOperation_t on_a = gemm->transpose_a ? CUBLAS_OP_T : CUBLAS_OP_N;
    cublasOperation_t on_b = gemm->transpose_b ? CUBLAS_OP_T : CUBLAS_OP_N;
    int64_t a_width = gemm->transpose_a ? gemm->rows : gemm->depth;
    int64_t b_width = gemm->transpose_b ? gemm->depth : gemm->columns;
    if (gemm->batch == 1) {
        return cublas.GemmEx_64(handle, on_b, on_a, gemm->columns, gemm->rows, gemm->depth, alpha,
                                gemm->b, type, b_width, gemm->a, type, a_width, beta, gemm->c, type,
                                gemm->columns, computed, CUBLAS_GEMM_DEFAULT);
    }
    return cublas.GemmStridedBatchedEx_64(
        handle, on_b, on_a, gemm->columns, gemm->rows, gemm->depth, alpha, gemm->b, type, b_width,
        gemm->b_stride, gemm->a, type, a_width, gemm->a_stride, beta, gemm->c, type, gemm->columns,
        gemm->c_stride, gemm->batch, computed, CUBLAS_GEMM_DEFAULT);
}

/* None of these is fatal. If the context is lost, the next command finds that out. */
static CUresult result_of(cublasStatus_t status) {
    switch (status) {
    case CUBLAS_STATUS_SUCCESS:
        return CUDA_SUCCESS;
    case CUBLAS_STATUS_ALLOC_FAILED:
        return CUDA_ERROR_OUT_OF_MEMORY;
    case CUBLAS_STATUS_NOT_INITIALIZED:
        return CUDA_ERROR_NOT_INITIALIZED;
    case CUBLAS_STATUS_INVALID_VALUE:
        return CUDA_ERROR_INVALID_VALUE;
    case CUBLAS_STATUS_ARCH_MISMATCH:
    case CUBLAS_STATUS_NOT_SUPPORTED:
        return CUDA_ERROR_NOT_SUPPORTED;
    default:
        return CUDA_ERROR_UNKNOWN;
    }
}

static CUresult issue_product(CUstream stream, const void *arguments) {
    const command *work = arguments;
    cublasStatus_t status =
        work->blas->handle ? CUBLAS_STATUS_SUCCESS : open_handle(work->blas, stream);
    return result_of(status == CUBLAS_STATUS_SUCCESS ? multiply(work->blas->handle, &work->gemm)
                                                     : status);
}

/* A hash, never 0, of what the library chooses a kernel by: all but the addresses, and their
 * alignment. */
static uint64_t kind_of(td_cuda_gemm gemm) {
    gemm.a = (const char *)((uintptr_t)gemm.a % TD_CUDA_ALIGNMENT);
    gemm.b = (const char *)((uintptr_t)gemm.b % TD_CUDA_ALIGNMENT);
    gemm.c = (char *)((uintptr_t)gemm.c % TD_CUDA_ALIGNMENT);
    return XXH3_64bits(&gemm, sizeof gemm) | (uint64_t)1 << 63;
}

/* The slot that has the kind; or else the one to put it in. */
static _Atomic uint64_t *find_slot(td_cuda_blas *blas, uint64_t kind) {
    _Atomic uint64_t *ways = &blas->kinds[kind % (KIND_SLOTS / KIND_WAYS) * KIND_WAYS];
    for (int way = 0; way < KIND_WAYS; way++) {
        if (ways[way] == kind || ways[way] == 0) {
            return &ways[way];
        }
    }
    return &ways[kind / KIND_SLOTS % KIND_WAYS];
}

static td_status issue_first(td_gpu *gpu, const command *work) {
    TD_TRY(reserve_workspace(gpu));
    return td_cuda_issue(gpu, issue_product, work, "multiply matrices with cuBLAS");
}

td_status td_cuda_blas_multiply(td_gpu *gpu, const td_cuda_gemm *gemm) {
    pthread_once(&cublas.once, load);
    if (cublas.failure[0]) {
        return td_fail(TD_FAILED_PRECONDITION, "%s", cublas.failure);
    }
    TD_TRY(td_gpu_enter(gpu));
    command work = {gpu->blas, *gemm};
    uint64_t kind = kind_of(*gemm);
    _Atomic uint64_t *slot = find_slot(gpu->blas, kind);
    gpu->device->counters.launches++;
    if (*slot == kind) {
        return td_cuda_record(gpu, issue_product, &work, sizeof work, NULL);
    }
    /* The library has several statuses for a shortage of memory, by where it meets it. */
    if (issue_first(gpu, &work) != TD_OK) {
        td_cuda_pool_trim(gpu->pool, TD_NEVER);
        TD_TRY(issue_first(gpu, &work));
    }
    *slot = kind;
    return TD_OK;
}

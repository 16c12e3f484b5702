#include "kernels/cpu/gemm_blas.h"

#include <cblas.h>
#include <semaphore.h>
#include <stdlib.h>
#include <string.h>

/* What OpenBLAS itself calls before a fork. A build without threads lacks it. */
extern int blas_thread_shutdown_(void) __attribute__((weak));

/* Each call borrows a buffer from a table of fixed size, and OpenBLAS may abort when it is full. */
static sem_t free_buffers;

static unsigned max_concurrent_calls(void) {
    if (openblas_get_parallel() == OPENBLAS_SEQUENTIAL) {
        return 1; /* such a build need not lock its table */
    }
    enum { LEAST_TABLE_SIZE = 50 };
    static const char key[] = "MAX_THREADS=";
    const char *setting = strstr(openblas_get_config(), key);
    unsigned threads = setting ? (unsigned)strtoul(setting + strlen(key), NULL, 10) : 0;
    return threads > LEAST_TABLE_SIZE ? threads : LEAST_TABLE_SIZE;
}

/* OpenBLAS starts its threads as it is loaded. They would spin, and accept signals, so they end
 * before main begins. It never starts them again while its thread count is one. */
__attribute__((constructor)) static void confine_openblas(void) {
    openblas_set_num_threads(1);
    if (blas_thread_shutdown_) {
        blas_thread_shutdown_();
    }
    sem_init(&free_buffers, 0, max_concurrent_calls());
}

static enum CBLAS_TRANSPOSE transposition(td_matrix matrix) {
    return matrix.column_step == 1 ? CblasNoTrans : CblasTrans;
}

static blasint leading_step(td_matrix matrix) {
    return (blasint)(matrix.column_step == 1 ? matrix.row_step : matrix.column_step);
}

/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define PRODUCT(name, number, routine)                                                             \
    static void name(const td_gemm_block *block) {                                                 \
        while (sem_wait(&free_buffers) != 0) {                                                     \
        }                                                                                          \
        routine(CblasRowMajor, transposition(block->a), transposition(block->b),                   \
                (blasint)block->rows, (blasint)block->columns, (blasint)block->depth, 1,           \
                (const number *)block->a.data, leading_step(block->a),                             \
                (const number *)block->b.data, leading_step(block->b), block->accumulate,          \
                (number *)block->c.data, leading_step(block->c));                                  \
        sem_post(&free_buffers);                                                                   \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

PRODUCT(multiply_float32, float, cblas_sgemm)
PRODUCT(multiply_float64, double, cblas_dgemm)

td_gemm_function *td_gemm_blas(td_dtype dtype) {
    return dtype == TD_FLOAT32 ? multiply_float32 : dtype == TD_FLOAT64 ? multiply_float64 : NULL;
}

/* The least that this machine needs for a piece of work on float32 matrices, with every core: the
 * longer of its multiply-adds in registers, and its traffic with no arithmetic to speak of. */
#include "kernels/cpu/isa.h"
#include "kernels/cpu/pool.h"
#include "proto/base/clock.h"
#include "tests/bench/contender.h"

#include <err.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>

enum {
    CHAINS = 12,     /* of dependent multiply-adds: enough to fill two pipelines */
    PIECE = 1 << 15, /* elements: the counts are rounded down to this */
};

typedef struct loops {
    td_range_function *multiply, *read, *update;
} loops;

/* Each piece leaves a trace in `sink`, so that the compiler cannot drop its work. */
static _Thread_local volatile float sink = 1;

/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define LOOPS(name, bytes, attributes)                                                             \
    typedef float name##_vector __attribute__((vector_size(bytes)));                               \
    attributes static void name##_multiply(void *data, int64_t begin, int64_t end) {               \
        (void)data;                                                                                \
        name##_vector sums[CHAINS], factor = (name##_vector){0} + sink;                            \
        _Pragma("GCC unroll 12") for (int i = 0; i < CHAINS; i++) {                                \
            sums[i] = factor + (float)i;                                                           \
        }                                                                                          \
        for (; begin < end; begin += CHAINS * (bytes) / sizeof(float)) {                           \
            _Pragma("GCC unroll 12") for (int i = 0; i < CHAINS; i++) {                            \
                sums[i] = sums[i] * factor + factor;                                               \
            }                                                                                      \
        }                                                                                          \
        _Pragma("GCC unroll 12") for (int i = 0; i < CHAINS; i++) {                                \
            factor += sums[i];                                                                     \
        }                                                                                          \
        sink = factor[0] != 0;                                                                     \
    }                                                                                              \
    attributes static void name##_read(void *data, int64_t begin, int64_t end) {                   \
        name##_vector sums[4] = {0}, *at = (name##_vector *)((float *)data + begin);               \
        for (; (float *)at < (float *)data + end; at += 4) {                                       \
            sums[0] += at[0], sums[1] += at[1], sums[2] += at[2], sums[3] += at[3];                \
        }                                                                                          \
        sink = (sums[0] + sums[1] + sums[2] + sums[3])[0] >= 0;                                    \
    }                                                                                              \
    attributes static void name##_update(void *data, int64_t begin, int64_t end) {                 \
        name##_vector *at = (name##_vector *)((float *)data + begin);                              \
        for (; (float *)at < (float *)data + end; at += 2) {                                       \
            at[0] += 1, at[1] += 1;                                                                \
        }                                                                                          \
    }                                                                                              \
    static const loops TD_ISA_JOIN(loops, name) = {name##_multiply, name##_read, name##_update};
/* NOLINTEND(bugprone-macro-parentheses) */

LOOPS(baseline, 16, )
#ifdef __x86_64__
LOOPS(avx2, 32, __attribute__((target("avx2,fma"))))
LOOPS(avx512, 64, __attribute__((target("avx512f"))))
#endif

/* It reads `stored` elements over and over until it has read `read`, and then updates `updated`,
 * of which those are the first. */
typedef struct workload {
    int64_t multiplies, stored, read, updated;
    td_pool *pool;
    float *data;
} workload;

static td_status pass(const workload *work, int64_t count, td_range_function *function) {
    return td_pool_for(work->pool, NULL, count - count % PIECE, PIECE, function, work->data);
}

static td_status time_both(void *context, attempt *out_attempt) {
    const workload *work = context;
    const loops *chosen = TD_ISA_PICK(loops);
    int64_t start = td_now();
    TD_TRY(td_pool_for(work->pool, NULL, work->multiplies, 32 * PIECE, chosen->multiply, NULL));
    int64_t middle = td_now();
    for (int64_t left = work->read; left > 0; left -= work->stored) {
        TD_TRY(pass(work, left < work->stored ? left : work->stored, chosen->read));
    }
    TD_TRY(pass(work, work->updated, chosen->update));
    int64_t arithmetic = middle - start, traffic = td_now() - middle;
    *out_attempt = (attempt){arithmetic > traffic ? arithmetic : traffic};
    return TD_OK;
}

int main(int argc, char **argv) {
    cpu_set_t cores;
    if (argc != 5 || sched_getaffinity(0, sizeof cores, &cores) != 0) {
        errx(EXIT_FAILURE, "give the multiply-adds, and the elements stored, read and updated");
    }
    workload work = {strtoll(argv[1], NULL, 10), strtoll(argv[2], NULL, 10),
                     strtoll(argv[3], NULL, 10), strtoll(argv[4], NULL, 10)};
    size_t size = (work.stored > work.updated ? work.stored : work.updated) * sizeof(float);
    if (posix_memalign((void **)&work.data, 64, size) != 0) {
        errx(EXIT_FAILURE, "no room for the elements");
    }
    memset(work.data, 0x3f, size); /* pages of zeros could all be the same page */
    td_status status = td_pool_create(CPU_COUNT(&cores), &work.pool);
    int code = contest_exit_status(status == TD_OK ? contest_serve(time_both, &work) : status);
    td_pool_destroy(work.pool);
    free(work.data);
    return code;
}

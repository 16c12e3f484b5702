/* Loops whose speed is that of memory. Any thread. */
#pragma once

#include "kernels/cpu/isa.h"
#include "proto/base/dtype.h"

#include <stddef.h>

#ifdef __x86_64__
enum { TD_CAN_STREAM = true };

static inline void td_streaming_finish(void) {
    __builtin_ia32_sfence();
}
#else
/* Other processors notice for themselves that whole lines are written. */
enum { TD_CAN_STREAM = false };

static inline void td_streaming_finish(void) {}
#endif

enum { TD_SUM_PARTS = 8 };

/* Adds TD_SUM_PARTS arrays of `count` terms, which start `stride` terms apart, as three halvings
 * would. The sums may replace the first. */
typedef void td_part_sum_loop(void *sums, const void *terms, int64_t count, int64_t stride);

typedef struct td_streaming_loops {
    /* A copy that passes the caches by. Call td_streaming_finish before another thread reads it. */
    void (*store)(void *to, const void *from, size_t size);
    td_part_sum_loop *add_parts[TD_DTYPE_LIMIT]; /* for float32 and float64 */
} td_streaming_loops;

TD_ISA_DECLARE(const td_streaming_loops, td_streaming_loops);

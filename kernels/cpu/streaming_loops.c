/* Compiled once for each instruction set. */
#include "kernels/cpu/streaming_loops.h"

#include "proto/base/processor.h"

#include <string.h>

#ifdef __x86_64__
#include <immintrin.h>
#endif

static void store_vector(void *to, const void *from) {
#if !defined(__x86_64__)
    memcpy(to, from, TD_VECTOR_BYTES);
#elif TD_VECTOR_BYTES == 64
    _mm512_stream_si512(to, _mm512_loadu_si512(from));
#elif TD_VECTOR_BYTES == 32
    _mm256_stream_si256(to, _mm256_loadu_si256(from));
#else
    _mm_stream_si128(to, _mm_loadu_si128(from));
#endif
}

/* Only whole lines are streamed: part of one would make memory read the rest. */
static void store(void *to, const void *from, size_t size) {
    char *target = to;
    const char *source = from;
    size_t done = -(uintptr_t)to % TD_CACHE_LINE;
    done = done < size ? done : size;
    memcpy(target, source, done);
    for (; done + TD_CACHE_LINE <= size; done += TD_CACHE_LINE) {
        for (int i = 0; i < TD_CACHE_LINE; i += TD_VECTOR_BYTES) {
            store_vector(target + done + i, source + done + i);
        }
    }
    memcpy(target + done, source + done, size - done);
}

#define SUM_OF_PARTS(part)                                                                         \
    (((part(0) + part(4)) + (part(2) + part(6))) + ((part(1) + part(5)) + (part(3) + part(7))))
#define ELEMENT_OF(part) x[(part)*stride + i]
#define VECTOR_OF(part) *(const vector *)&ELEMENT_OF(part)

/* NOLINTBEGIN(bugprone-macro-parentheses): T is a type */
#define DEFINE_ADD_PARTS(name, T)                                                                  \
    static void name(void *sums, const void *terms, int64_t count, int64_t stride) {               \
        typedef T vector __attribute__((vector_size(TD_VECTOR_BYTES), aligned(1), may_alias));     \
        enum { LANES = sizeof(vector) / sizeof(T) };                                               \
        const T *x = terms;                                                                        \
        int64_t i = 0;                                                                             \
        for (; i + LANES <= count; i += LANES) {                                                   \
            *(vector *)((T *)sums + i) = SUM_OF_PARTS(VECTOR_OF);                                  \
        }                                                                                          \
        for (; i < count; i++) {                                                                   \
            ((T *)sums)[i] = SUM_OF_PARTS(ELEMENT_OF);                                             \
        }                                                                                          \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

DEFINE_ADD_PARTS(add_parts_float32, float)
DEFINE_ADD_PARTS(add_parts_float64, double)

const td_streaming_loops TD_ISA_NAME(td_streaming_loops) = {
    store, {[TD_FLOAT32] = add_parts_float32, [TD_FLOAT64] = add_parts_float64}};

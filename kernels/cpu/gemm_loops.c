#include "kernels/cpu/gemm_loops.h"

#include "proto/base/processor.h"
#include "proto/base/small_float.h"

enum {
    /* Rows of `b` in one pass over `c`. More saves loads of `c`, but a large `b` comes from memory
     * as that many streams, which slows down past STREAM_DEPTH. */
    MAX_OUTER_DEPTH = 64,
    STREAM_DEPTH = 16,
    /* Inner products take this much of each row of `a`, so that a strip fits the first cache, and
     * this many columns of `b`, which wait in the second for the other strips. */
    INNER_BYTES = 4096,
    INNER_COLUMNS = 16,
};

#define INLINE static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 6")

/* GCC would fold the load into both of the FMAs that use it, and so run out of load slots. */
#if defined(__FMA__) && (TD_VECTOR_BYTES == 32 || defined(__AVX512F__))
#define KEEP_IN_REGISTER(vector) __asm__("" : "+v"(vector))
#else
#define KEEP_IN_REGISTER(vector) (void)(vector)
#endif

/* Rows that a later strip will read, for this one to prefetch as it goes. Hardware does not follow
 * so many short streams. The addresses are integers because they may lie past the matrix. */
typedef struct lookahead {
    uintptr_t address, row_bytes;
    int64_t rows;
} lookahead;

INLINE void prefetch(uintptr_t address) {
    __builtin_prefetch((const void *)address, 0, 2);
}

/* Fetches two vectors of each row, a few lines along from `offset`. When rows are a power of two
 * apart, the lines at `offset` itself would evict those in use from their one set of the cache. */
INLINE void prefetch_rows(lookahead next, uintptr_t offset, uintptr_t width) {
    offset += 4 * TD_CACHE_LINE;
    uintptr_t address = next.address + (offset < width ? offset : offset - width);
    for (int64_t row = 0; row < next.rows; row++, address += next.row_bytes) {
        for (int line = 0; line < 2 * TD_VECTOR_BYTES; line += TD_CACHE_LINE) {
            prefetch(address + line);
        }
    }
}

#define NUMBER float
#define NAME(name) name##_float32
#define STRIP_ROWS TD_GEMM_STRIP_ROWS
#include "kernels/cpu/gemm_template.h"

#define NUMBER double
#define NAME(name) name##_float64
#define STRIP_ROWS TD_GEMM_STRIP_ROWS
#include "kernels/cpu/gemm_template.h"

/* Unsigned arithmetic wraps, and its low bits are right for signed and for narrower integers.
 * Their multipliers are slow enough that taller strips would only add code. */
#define NUMBER uint32_t
#define NAME(name) name##_uint32
#define STRIP_ROWS 2
#include "kernels/cpu/gemm_template.h"

#define NUMBER uint64_t
#define NAME(name) name##_uint64
#define STRIP_ROWS 2
#include "kernels/cpu/gemm_template.h"

/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define COPIES(name, stored, number, to_wide, to_stored)                                           \
    static void widen_##name(void *wide, td_matrix from, int64_t rows, int64_t columns) {          \
        for (int64_t row = 0; row < rows; row++) {                                                 \
            const stored *restrict source = (const stored *)from.data + row * from.row_step;       \
            number *restrict target = (number *)wide + row * columns;                              \
            for (int64_t column = 0; column < columns; column++) {                                 \
                target[column] = to_wide(source[column * from.column_step]);                       \
            }                                                                                      \
        }                                                                                          \
    }                                                                                              \
    static void narrow_##name(td_matrix to, const void *wide, int64_t rows, int64_t columns) {     \
        for (int64_t row = 0; row < rows; row++) {                                                 \
            const number *restrict source = (const number *)wide + row * columns;                  \
            stored *restrict target = (stored *)to.data + row * to.row_step;                       \
            for (int64_t column = 0; column < columns; column++) {                                 \
                target[column * to.column_step] = to_stored(source[column]);                       \
            }                                                                                      \
        }                                                                                          \
    }

COPIES(float16, uint16_t, float, td_float16_to_float, td_float_to_float16)
COPIES(bfloat16, uint16_t, float, td_bfloat16_to_float, td_float_to_bfloat16)
COPIES(bits8, uint8_t, uint32_t, (uint32_t), (uint8_t))
COPIES(bits16, uint16_t, uint32_t, (uint32_t), (uint16_t))
COPIES(bits32, uint32_t, uint32_t, , )
COPIES(bits64, uint64_t, uint64_t, , )
COPIES(float32, float, float, , )
COPIES(float64, double, double, , )
/* NOLINTEND(bugprone-macro-parentheses) */

#define LOOPS(copies, wide, size)                                                                  \
    {                                                                                              \
        size, 2 * TD_VECTOR_BYTES / (size), outer_##wide, inner_##wide, widen_##copies,            \
            narrow_##copies                                                                        \
    }

const td_gemm_table TD_ISA_NAME(td_gemm_table) = {{
    [TD_FLOAT16] = LOOPS(float16, float32, 4),
    [TD_BFLOAT16] = LOOPS(bfloat16, float32, 4),
    [TD_FLOAT32] = LOOPS(float32, float32, 4),
    [TD_FLOAT64] = LOOPS(float64, float64, 8),
    [TD_INT8] = LOOPS(bits8, uint32, 4),
    [TD_UINT8] = LOOPS(bits8, uint32, 4),
    [TD_INT16] = LOOPS(bits16, uint32, 4),
    [TD_UINT16] = LOOPS(bits16, uint32, 4),
    [TD_INT32] = LOOPS(bits32, uint32, 4),
    [TD_UINT32] = LOOPS(bits32, uint32, 4),
    [TD_INT64] = LOOPS(bits64, uint64, 8),
    [TD_UINT64] = LOOPS(bits64, uint64, 8),
}};

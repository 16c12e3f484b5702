/* Loops that convert, repeat or choose elements. Compiled once for each instruction set. */
#include "kernels/cpu/loops.h"
#include "kernels/formulas/formulas.h"
#include "proto/base/small_float.h"

#ifdef __F16C__
#include <immintrin.h>
#endif

#define DEFINE_CONVERT(name, to_type, from_type, function)                                         \
    static void name(void *to, const void *from, int64_t count) {                                  \
        TD_INDEPENDENT                                                                             \
        for (int64_t i = 0; i < count; i++) {                                                      \
            ((to_type *)to)[i] = function(((const from_type *)from)[i]);                           \
        }                                                                                          \
    }

#define DEFINE_CAST(name, dtype, type, ...) DEFINE_CONVERT(TYPED(name), type, T, TYPED(td_##name))
#define CAST_ENTRY(name, dtype, ...) [dtype] = TYPED(name),

#define TD_TEMPLATE "kernels/cpu/typed_casts.h"
#include "kernels/formulas/each_type.h"

#define DEFINE_SMALL_FLOAT(name, type)                                                             \
    DEFINE_CONVERT(widen_##name, float, type, td_##name##_to_float)                                \
    DEFINE_CONVERT(narrow_##name, type, float, td_float_to_##name)

DEFINE_SMALL_FLOAT(bfloat16, uint16_t)
DEFINE_SMALL_FLOAT(float8_e5m2, uint8_t)
DEFINE_SMALL_FLOAT(float8_e4m3fn, uint8_t)

#ifdef __F16C__
static void widen_float16(void *to, const void *from, int64_t count) {
    float *wide = to;
    const uint16_t *narrow = from;
    int64_t i = 0;
    for (; i + 8 <= count; i += 8) {
        _mm256_storeu_ps(wide + i, _mm256_cvtph_ps(_mm_loadu_si128((const void *)(narrow + i))));
    }
    for (; i < count; i++) {
        wide[i] = _cvtsh_ss(narrow[i]);
    }
}

static void narrow_float16(void *to, const void *from, int64_t count) {
    uint16_t *narrow = to;
    const float *wide = from;
    int64_t i = 0;
    for (; i + 8 <= count; i += 8) {
        __m128i packed = _mm256_cvtps_ph(_mm256_loadu_ps(wide + i), _MM_FROUND_TO_NEAREST_INT);
        _mm_storeu_si128((void *)(narrow + i), packed);
    }
    for (; i < count; i++) {
        narrow[i] = _cvtss_sh(wide[i], _MM_FROUND_TO_NEAREST_INT);
    }
}
#else
DEFINE_SMALL_FLOAT(float16, uint16_t)
#endif

typedef uint8_t bytes1;
typedef uint16_t bytes2;
typedef uint32_t bytes4;
typedef uint64_t bytes8;
typedef struct bytes16 {
    uint64_t halves[2];
} bytes16;

#define DEFINE_SIZED(size)                                                                         \
    static void fill_##size(void *to, const void *from, int64_t count) {                           \
        bytes##size element = *(const bytes##size *)from;                                          \
        for (int64_t done = 0; done < count; done += TD_FILL_STEP / (size)) {                      \
            for (int i = 0; i < TD_FILL_STEP / (size); i++) {                                      \
                ((bytes##size *)to)[done + i] = element;                                           \
            }                                                                                      \
        }                                                                                          \
    }                                                                                              \
    static void select_##size(void *const *results, const void *const *operands, int64_t count) {  \
        const uint8_t *condition = operands[0];                                                    \
        const bytes##size *x = operands[1], *y = operands[2];                                      \
        bytes##size *result = results[0];                                                          \
        TD_INDEPENDENT                                                                             \
        for (int64_t i = 0; i < count; i++) {                                                      \
            bytes##size if_true = x[i], if_false = y[i];                                           \
            result[i] = condition[i] ? if_true : if_false;                                         \
        }                                                                                          \
    }

DEFINE_SIZED(1)
DEFINE_SIZED(2)
DEFINE_SIZED(4)
DEFINE_SIZED(8)
DEFINE_SIZED(16)

#define BY_SMALL_FLOAT(name)                                                                       \
    [TD_FLOAT16] = name##_float16, [TD_BFLOAT16] = name##_bfloat16,                                \
    [TD_FLOAT8_E5M2] = name##_float8_e5m2, [TD_FLOAT8_E4M3FN] = name##_float8_e4m3fn

const td_copy_loops TD_ISA_NAME(td_copy_loops) = {
    .casts = {TD_BY_DTYPE(casts)},
    .widen = {BY_SMALL_FLOAT(widen)},
    .narrow = {BY_SMALL_FLOAT(narrow)},
    .by_size = {{fill_1, select_1},
                {fill_2, select_2},
                {fill_4, select_4},
                {fill_8, select_8},
                {fill_16, select_16}},
};

/* The vector loops that elementwise ops and reductions are made of. Any thread.
 *
 * Each works on dense arrays of one length, and knows nothing of shapes, threads or 16-bit floats.
 * A result may be the very array of an operand, but may not overlap one in any other way. */
#pragma once

#include "kernels/cpu/isa.h"
#include "kernels/formulas/list.h"
#include "kernels/primitives/map.h"

typedef void td_block_loop(void *const *results, const void *const *operands, int64_t count);
typedef void td_convert_loop(void *to, const void *from, int64_t count);
/* One result for each row. A row may be empty. */
typedef void td_fold_loop(void *results, const void *rows, int64_t row_count, int64_t length);
/* Carries `total` through terms that lie `step` apart, and notes it before or after each. */
typedef void td_scan_loop(void *results, const void *terms, int64_t count, int64_t step,
                          void *total, bool is_exclusive);

/* For one type that arithmetic is done in. What does not apply to it is NULL. */
typedef struct td_typed_loops {
    td_block_loop *formulas[TD_FORMULA_COUNT];
    td_fold_loop *folds[TD_FORMULA_COUNT]; /* in order, so meant for short rows */

    /* Both pass over NaN. The first gives each row's greatest element and where it first occurs.
     * The second updates such pairs, one for each column, with the row numbered `position`. */
    void (*locate_in_rows)(void *bests, int32_t *positions, const void *rows, int64_t row_count,
                           int32_t length);
    void (*locate_in_columns)(void *bests, int32_t *positions, const void *row, int64_t width,
                              int32_t position);
} td_typed_loops;

typedef struct td_arithmetic_loops {
    const td_typed_loops *by_dtype[TD_DTYPE_LIMIT];
} td_arithmetic_loops;

/* Elements are 1, 2, 4, 8 or 16 bytes. */
enum { TD_SIZE_CLASSES = 5 };

/* In bytes. Whole vectors fill a short row several times faster than an exact count does. */
enum { TD_FILL_STEP = 64 };

/* For loops that only move elements. */
typedef struct td_sized_loops {
    td_convert_loop *fill; /* repeats one element, and may write up to TD_FILL_STEP too far */
    td_block_loop *select; /* (bool, if true, if false) */
} td_sized_loops;

typedef struct td_copy_loops {
    td_convert_loop *const *casts[TD_DTYPE_LIMIT]; /* from a type of arithmetic, to one or bool */
    td_convert_loop *widen[TD_DTYPE_LIMIT];        /* from a small float to float32 */
    td_convert_loop *narrow[TD_DTYPE_LIMIT];       /* and back */
    td_sized_loops by_size[TD_SIZE_CLASSES];
} td_copy_loops;

TD_ISA_DECLARE(const td_arithmetic_loops, td_arithmetic_loops);
TD_ISA_DECLARE(const td_copy_loops, td_copy_loops);

/* For a real dtype or bool: the loops of its compute dtype. */
static inline const td_typed_loops *td_loops_for(td_dtype dtype) {
    return TD_ISA_PICK(td_arithmetic_loops)->by_dtype[td_compute_dtype(dtype)];
}

/* Likewise, for add or multiply. */
td_scan_loop *td_scan_loop_for(td_formula formula, td_dtype dtype);

static inline const td_sized_loops *td_loops_for_size(size_t element_size) {
    return &TD_ISA_PICK(td_copy_loops)->by_size[__builtin_ctzl(element_size)];
}

/* The rest is for the files that define loops. */

/* Goes before a loop whose turns do not depend on each other, though its arrays may be the same. */
#ifdef __clang__
#define TD_INDEPENDENT _Pragma("clang loop vectorize(assume_safety)")
#pragma clang diagnostic ignored "-Wpass-failed" /* some formulas have no vector form */
#else
#define TD_INDEPENDENT _Pragma("GCC ivdep")
#endif

/* Table entries for what each_type.h made of TYPED(name). */
#define TD_BY_DTYPE(name)                                                                          \
    [TD_FLOAT32] = name##_float32, [TD_FLOAT64] = name##_float64, [TD_INT8] = name##_int8,         \
    [TD_INT16] = name##_int16, [TD_INT32] = name##_int32, [TD_INT64] = name##_int64,               \
    [TD_UINT8] = name##_uint8, [TD_UINT16] = name##_uint16, [TD_UINT32] = name##_uint32,           \
    [TD_UINT64] = name##_uint64

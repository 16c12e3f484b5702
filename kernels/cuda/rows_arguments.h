/* What rows.c passes to rows.cu. */
#pragma once

#include "kernels/cuda/row_runs_arguments.h"
#include "kernels/formulas/list.h"

/* With rows of `width` words, for each row r = table * count + i of the work:
 *
 *     to[targets[r]] = from[table * limit + sources[table / repeats * count + i]]
 *
 * A negative source gives zeros. */
typedef struct td_copy_rows_arguments {
    void *to;
    const void *from;
    const int64_t *targets; /* NULL for 0, 1, 2, ...; no two are the same */
    const int64_t *sources; /* NULL if `from` is one word that stands for all */
    int64_t items, limit;
    td_divisor width, count, repeats;
} td_copy_rows_arguments;

#define TD_COPY_ROWS_SIZES(X) X(1) X(2) X(4) X(8) X(16)

/* Combines the members of each run with its row of `to`. If the row is negative, they are combined
 * with each other alone, into row ~row of `partials`, which is stored as `to` is. */
typedef struct td_combine_rows_arguments {
    void *to, *partials;
    const void *from;
    td_row_runs runs;
    td_formula formula;
    int is_scalar; /* `from` is one element that stands for all */
} td_combine_rows_arguments;

/* X(the dtype of `to`, its type, the dtype of `from`, its type, the elements in a pack). Packs come
 * before single elements. They are left out for integers, whose rows are seldom long. */
#define TD_COMBINE_ROWS_KERNELS(X)                                                                 \
    X(FLOAT32, float, FLOAT32, float, 4)                                                           \
    X(FLOAT32, float, FLOAT32, float, 1)                                                           \
    X(FLOAT32, float, FLOAT16, td_float16, 4)                                                      \
    X(FLOAT32, float, FLOAT16, td_float16, 1)                                                      \
    X(FLOAT32, float, BFLOAT16, td_bfloat16, 4)                                                    \
    X(FLOAT32, float, BFLOAT16, td_bfloat16, 1)                                                    \
    X(FLOAT16, td_float16, FLOAT16, td_float16, 8)                                                 \
    X(FLOAT16, td_float16, FLOAT16, td_float16, 1)                                                 \
    X(BFLOAT16, td_bfloat16, BFLOAT16, td_bfloat16, 8)                                             \
    X(BFLOAT16, td_bfloat16, BFLOAT16, td_bfloat16, 1)                                             \
    X(FLOAT64, double, FLOAT64, double, 2)                                                         \
    X(FLOAT64, double, FLOAT64, double, 1)                                                         \
    X(BOOL, td_bool, BOOL, td_bool, 1)                                                             \
    X(INT8, int8_t, INT8, int8_t, 1)                                                               \
    X(INT16, int16_t, INT16, int16_t, 1)                                                           \
    X(INT32, int32_t, INT32, int32_t, 1)                                                           \
    X(INT64, int64_t, INT64, int64_t, 1)                                                           \
    X(UINT8, uint8_t, UINT8, uint8_t, 1)                                                           \
    X(UINT16, uint16_t, UINT16, uint16_t, 1)                                                       \
    X(UINT32, uint32_t, UINT32, uint32_t, 1)                                                       \
    X(UINT64, uint64_t, UINT64, uint64_t, 1)

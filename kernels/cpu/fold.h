/* Reductions. Any thread.
 *
 * The order in which elements combine depends on the shape alone: never on threads, timing or the
 * instruction set. It is close to pairwise, so the error of a sum grows with the logarithm of its
 * length. The formula is add, multiply, maximum or minimum. */
#pragma once

#include "kernels/cpu/map.h"

/* Bit i stands for axis i. */
typedef uint32_t td_axes;

/* Reduces `input` over `axes` into `results`, which have its computed dtype. */
TD_CHECKED td_status td_fold(td_kernel *kernel, td_formula formula, td_array input, td_axes axes,
                             void *results);

/* The same, into `results` that have its stored dtype. */
TD_CHECKED td_status td_fold_stored(td_kernel *kernel, td_formula formula, td_array input,
                                    td_axes axes, void *results);

/* The sum of the squares of all elements, in the computed dtype. */
TD_CHECKED td_status td_fold_squares(td_kernel *kernel, td_array input, void *result);

/* One result for each row, on this thread, for a dtype that arithmetic is done in. */
void td_fold_rows(td_formula formula, td_dtype dtype, void *results, const void *rows,
                  int64_t row_count, int64_t length);

/* Where the maximum or minimum along a non-empty axis first occurs. NaN is passed over. */
TD_CHECKED td_status td_locate(td_kernel *kernel, td_formula formula, td_array input, int axis,
                               td_value *positions);

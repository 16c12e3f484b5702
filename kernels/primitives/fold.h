/* Reductions.
 *
 * The order in which elements combine depends on the shape, dtype and back end alone: never on
 * threads or timing. It is a tree, so the error of a sum grows with the logarithm of its length. */
#pragma once

#include "kernels/formulas/list.h"
#include "kernels/primitives/axes.h"
#include "kernels/primitives/dispatch.h"

typedef enum td_fold_kind {
    TD_FOLD_TOTAL,
    TD_FOLD_MEAN,         /* of a sum; integers are summed in 64 bits, and round towards zero */
    TD_FOLD_HALF_SQUARES, /* half the sum of the squares of floats, over all axes */
} td_fold_kind;

typedef struct td_fold {
    td_fold_kind kind;
    td_formula formula; /* add, multiply, maximum or minimum */
    td_dtype dtype;     /* of the input and the results: real or bool */
    td_axes axes;
    const td_shape *shape;
    void *input, *results;
} td_fold;

TD_CHECKED td_status td_cpu_fold(td_kernel *kernel, const td_fold *fold);
TD_CHECKED td_status td_cuda_fold(td_kernel *kernel, const td_fold *fold);

TD_CHECKED static inline td_status td_fold_run(td_kernel *kernel, const td_fold *fold) {
    return TD_DISPATCH(kernel, fold, kernel, fold);
}

TD_CHECKED td_status td_cpu_locate(td_kernel *kernel, td_formula formula, const td_value *input,
                                   int axis, td_value *positions);
TD_CHECKED td_status td_cuda_locate(td_kernel *kernel, td_formula formula, const td_value *input,
                                    int axis, td_value *positions);

/* Where the maximum or minimum along a non-empty axis first occurs. NaN is passed over. */
TD_CHECKED static inline td_status td_locate(td_kernel *kernel, td_formula formula,
                                             const td_value *input, int axis, td_value *positions) {
    return TD_DISPATCH(kernel, locate, kernel, formula, input, axis, positions);
}

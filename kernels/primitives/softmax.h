/* Softmax and its relatives, along the last axis. */
#pragma once

#include "kernels/primitives/dispatch.h"
#include "kernels/primitives/softmax_kind.h"

typedef struct td_softmax {
    td_softmax_kind kind;
    /* The logits, and dense labels, broadcast to the result's shape. Sparse labels are in host
     * memory, and must be in range. */
    const td_value *logits, *labels;
    /* For a cross-entropy, this is its gradient. Only plain softmax may overwrite its logits. */
    td_value *result;
    td_value *losses; /* of a cross-entropy: one for each row */
} td_softmax;

TD_CHECKED td_status td_cpu_softmax(td_kernel *kernel, const td_softmax *softmax);
TD_CHECKED td_status td_cuda_softmax(td_kernel *kernel, const td_softmax *softmax);

TD_CHECKED static inline td_status td_softmax_run(td_kernel *kernel, const td_softmax *softmax) {
    return TD_DISPATCH(kernel, softmax, kernel, softmax);
}

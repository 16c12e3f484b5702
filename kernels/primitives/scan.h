/* Running totals along an axis. */
#pragma once

#include "kernels/formulas/list.h"
#include "kernels/primitives/dispatch.h"

typedef struct td_scan {
    td_formula formula; /* add or multiply */
    int axis;
    bool is_exclusive; /* an element's own term is left out of its total */
    bool is_reversed;
} td_scan;

TD_CHECKED td_status td_cpu_scan(const td_scan *scan, td_kernel *kernel, const td_value *input,
                                 const td_value *result);
TD_CHECKED td_status td_cuda_scan(const td_scan *scan, td_kernel *kernel, const td_value *input,
                                  const td_value *result);

/* The result has the input's shape and another buffer. The 16-bit floats are totalled in float32.
 * The CPU combines terms one by one, and a GPU in a tree that depends on the shape and dtype. */
TD_CHECKED static inline td_status td_scan_run(const td_scan *scan, td_kernel *kernel,
                                               const td_value *input, const td_value *result) {
    return TD_DISPATCH(kernel, scan, scan, kernel, input, result);
}

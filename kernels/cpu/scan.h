/* Running totals along an axis. Any thread. */
#pragma once

#include "kernels/formulas/list.h"
#include "kernels/kernel.h"

typedef struct td_scan {
    td_formula formula; /* add or multiply */
    int axis;
    bool is_exclusive; /* an element's own term is left out of its total */
    bool is_reversed;
} td_scan;

/* The result has the input's shape and another buffer. The 16-bit floats are totalled in float32.
 */
TD_CHECKED td_status td_scan_run(const td_scan *scan, const td_kernel *kernel,
                                 const td_value *input, const td_value *result);

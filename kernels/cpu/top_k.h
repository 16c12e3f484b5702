/* The greatest elements of each row. Any thread. */
#pragma once

#include "kernels/kernel.h"

/* Fills both results, whose last axis says how many are wanted, from the greatest down. Of equal
 * elements the earlier comes first, and NaN is the greatest of all. */
TD_CHECKED td_status td_top_k(td_kernel *kernel, const td_value *input, const td_value *values,
                              const td_value *indices);

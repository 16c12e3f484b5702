/* Listing the elements that are not zero. Call it from a kernel. */
#pragma once

#include "kernels/kernel.h"

/* Allocates an int64 output, with a row of coordinates for each, in order. `input` has an axis or
 * more, and is not of strings. */
TD_CHECKED td_status td_list_nonzero(td_kernel *kernel, const td_value *input, int output);

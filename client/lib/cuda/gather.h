/* Copying an array of any layout to dense memory. The library has no kernels, so this uses
 * the driver's copies. */
#pragma once

#include "client/lib/cuda/context.h"

/* Puts the copies on the array's stream, in the current context. The array is not empty. */
CUresult td_gather(CUdeviceptr to, const td_layout *layout, td_input array);
/* The same, but to host memory, and it waits for them. */
CUresult td_gather_to_host(void *to, const td_layout *layout, td_input array);

/* Hands what the host has worked out to the other primitives. */
#pragma once

#include "kernels/primitives/map.h"

TD_CHECKED static inline td_status td_cpu_place(td_kernel *kernel, td_array *array) {
    (void)kernel;
    (void)array;
    return TD_OK;
}

TD_CHECKED td_status td_cuda_place(td_kernel *kernel, td_array *array);

/* For an array in host memory that will only be read: on a GPU, points it at a temporary copy. */
TD_CHECKED static inline td_status td_array_place(td_kernel *kernel, td_array *array) {
    return TD_DISPATCH(kernel, place, kernel, array);
}

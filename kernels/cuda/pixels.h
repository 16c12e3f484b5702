/* The sizes of an image, ready to divide by: see pixels.cuh. For C and for kernels. */
#pragma once

#include "kernels/cuda/divisor.h"
#include "kernels/primitives/windows.h"

typedef struct td_cuda_image {
    td_divisor rows, columns, channels;
} td_cuda_image;

#ifndef __cplusplus
/* The input's or the output's, which is not empty. */
static inline td_cuda_image td_cuda_image_of(const td_windows *windows, bool is_input,
                                             int64_t channels) {
    const td_window_axis *rows = &windows->rows, *columns = &windows->columns;
    return (td_cuda_image){td_divisor_of(is_input ? rows->input : rows->output),
                           td_divisor_of(is_input ? columns->input : columns->output),
                           td_divisor_of(channels)};
}
#endif

/* Convolution of images, and its two gradients. */
#pragma once

#include "kernels/primitives/dispatch.h"
#include "kernels/primitives/windows.h"

/* Any of the three follows from the other two, with gradients in the places of values. */
typedef enum td_convolution_part {
    TD_CONVOLUTION_INPUT,
    TD_CONVOLUTION_FILTER,
    TD_CONVOLUTION_OUTPUT,
    TD_CONVOLUTION_PARTS,
} td_convolution_part;

/* The channels fall into groups, each of which makes `width` output channels from `depth` input
 * channels. The filter is taps down x taps across x depth x (groups * width). No part is empty. */
typedef struct td_convolution {
    td_convolution_part result;
    td_dtype dtype; /* float32 or float64 */
    td_windows windows;
    int64_t groups, depth, width;
    void *parts[TD_CONVOLUTION_PARTS];
} td_convolution;

/* A patch is what one window covers of one group's channels, in the order of the filter. */
static inline int64_t td_patch_size(const td_convolution *convolution) {
    return convolution->windows.rows.taps * convolution->windows.columns.taps * convolution->depth;
}

/* Such a convolution has no matrix product in it that is worth the name. */
static inline bool td_is_depthwise(const td_convolution *convolution) {
    return convolution->depth == 1 && convolution->groups > convolution->width;
}

TD_CHECKED td_status td_cpu_convolve(td_kernel *kernel, const td_convolution *convolution);
TD_CHECKED td_status td_cuda_convolve(td_kernel *kernel, const td_convolution *convolution);

/* The order of its sums depends on the shapes, dtype and back end alone. */
TD_CHECKED static inline td_status td_convolve(td_kernel *kernel,
                                               const td_convolution *convolution) {
    return TD_DISPATCH(kernel, convolve, kernel, convolution);
}

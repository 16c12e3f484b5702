/* What convolution.c passes to convolution.cu. */
#pragma once

#include "kernels/cuda/pixels.h"

typedef struct td_cuda_convolution_arguments {
    td_windows windows;
    td_cuda_image input_image, output_image;
    td_divisor depth, width, taps_across, patch_size;
    void *input, *filter, *output;

    /* A batch of patches: groups x `pixels` x patch size, for the windows from `first_pixel` on. */
    void *patches;
    int64_t first_pixel;
    td_divisor pixels; /* for a depthwise filter's gradient, the windows in each copy's share */

    td_interval items; /* the elements of the result to make, a thread for each */
} td_cuda_convolution_arguments;

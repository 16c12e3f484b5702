/* The decoders behind DecodeJpeg and DecodePng. Each gives output 0 the pixels of a file, as
 * [height, width, channels]. With `channels` of 0 the file decides. */
#pragma once

#include "kernels/kernel.h"

typedef struct td_jpeg_options {
    int channels, ratio;
    bool has_fancy_upscaling, recovers_truncated, is_accurate;
    float acceptable_fraction;
} td_jpeg_options;

TD_CHECKED td_status td_jpeg_decode(td_kernel *kernel, td_string file, td_jpeg_options options);
TD_CHECKED td_status td_png_decode(td_kernel *kernel, td_string file, int channels);

/* For the decoders. Allocates output 0, unless the image is over the limit. */
TD_CHECKED td_status td_image_allocate(td_kernel *kernel, int64_t height, int64_t width,
                                       int channels);
/* If output 0 is uint16, turns the bytes at its start into its elements, times `scale`. */
void td_image_widen(const td_kernel *kernel, unsigned scale);

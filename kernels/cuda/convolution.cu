/* A thread makes each element of a result, so gradients need no atomic additions. */
#include "kernels/cuda/convolution_arguments.h"
#include "kernels/cuda/pixels.cuh"

typedef td_cuda_convolution_arguments job;

/* The input's element under a tap of a window, or zero. */
template <typename Number>
TD_DEVICE Number tap_of(const job &work, td_pixel window, int64_t tap, int64_t channel) {
    const td_windows &windows = work.windows;
    int64_t along = td_take_digit(tap, work.taps_across);
    int64_t row = td_tap_position(&windows.rows, window.row, tap);
    int64_t column = td_tap_position(&windows.columns, window.column, along);
    if (row < 0 || row >= windows.rows.input || column < 0 || column >= windows.columns.input) {
        return 0;
    }
    int64_t pixel = td_input_row(windows, window.image, row) + column;
    return ((const Number *)work.input)[pixel * windows.channels + channel];
}

/* Which tap of a window that is over a position lies on it; -1 if it falls between two. */
TD_DEVICE int64_t tap_on(const td_window_axis &axis, int64_t window, int64_t position) {
    uint32_t offset = (uint32_t)(position - td_tap_position(&axis, window, 0));
    uint32_t dilation = (uint32_t)axis.dilation;
    return dilation == 1 ? offset : offset % dilation ? (int64_t)-1 : offset / dilation;
}

/* The sum of term(window, tap) for every tap that lies on a pixel of the input. */
template <typename Number, typename Term>
TD_DEVICE Number sum_over_taps(const job &work, int64_t pixel, Term term) {
    const td_windows &windows = work.windows;
    td_pixel at = td_pixel_at(pixel, work.input_image);
    td_interval rows = td_windows_over(&windows.rows, at.row);
    td_interval columns = td_windows_over(&windows.columns, at.column);
    Number total = 0;
    for (int64_t row = rows.begin; row < rows.end; row++) {
        int64_t down = tap_on(windows.rows, row, at.row);
#pragma unroll 1
        for (int64_t column = columns.begin; down >= 0 && column < columns.end; column++) {
            int64_t along = tap_on(windows.columns, column, at.column);
            if (along >= 0) {
                total += term(td_output_row(windows, at.image, row) + column,
                              down * windows.columns.taps + along);
            }
        }
    }
    return total;
}

template <typename Number> TD_DEVICE void gather_patches(const job &work, int64_t index) {
    int64_t group = index, tap = td_take_digit(group, work.patch_size);
    int64_t window = work.first_pixel + td_take_digit(group, work.pixels);
    int64_t channel = group * work.depth.value + td_take_digit(tap, work.depth);
    ((Number *)work.patches)[index] =
        tap_of<Number>(work, td_pixel_at(window, work.output_image), tap, channel);
}

/* Adds what the batch of patches has for an element of the input. */
template <typename Number> TD_DEVICE void scatter_patches(const job &work, int64_t index) {
    int64_t pixel = index, group = td_take_digit(pixel, work.input_image.channels);
    int64_t channel = td_take_digit(group, work.depth);
    ((Number *)work.input)[index] +=
        sum_over_taps<Number>(work, pixel, [&](int64_t window, int64_t tap) {
            int64_t place = window - work.first_pixel;
            if (place < 0 || place >= work.pixels.value) {
                return (Number)0;
            }
            int64_t patch = (group * work.pixels.value + place) * work.patch_size.value;
            return ((const Number *)work.patches)[patch + tap * work.depth.value + channel];
        });
}

template <typename Number> TD_DEVICE void depthwise_output(const job &work, int64_t index) {
    const td_divisor &outputs = work.output_image.channels;
    int64_t pixel = index, output = td_take_digit(pixel, outputs);
    int64_t channel = td_divide(output, work.width);
    td_pixel window = td_pixel_at(pixel, work.output_image);
    Number total = 0;
#pragma unroll 1
    for (int64_t tap = 0; tap < work.patch_size.value; tap++) {
        total += tap_of<Number>(work, window, tap, channel) *
                 ((const Number *)work.filter)[tap * outputs.value + output];
    }
    ((Number *)work.output)[index] = total;
}

template <typename Number> TD_DEVICE void depthwise_input(const job &work, int64_t index) {
    int64_t outputs = work.output_image.channels.value, width = work.width.value;
    int64_t pixel = index, first = td_take_digit(pixel, work.input_image.channels) * width;
    ((Number *)work.input)[index] =
        sum_over_taps<Number>(work, pixel, [&](int64_t window, int64_t tap) {
            Number total = 0;
#pragma unroll 1
            for (int64_t output = first; output < first + width; output++) {
                total += ((const Number *)work.output)[window * outputs + output] *
                         ((const Number *)work.filter)[tap * outputs + output];
            }
            return total;
        });
}

/* `filter` has a copy for each share of the windows. */
template <typename Number> TD_DEVICE void depthwise_filter(const job &work, int64_t index) {
    const td_divisor &outputs = work.output_image.channels;
    int64_t share = index, output = td_take_digit(share, outputs);
    int64_t tap = td_take_digit(share, work.patch_size), channel = td_divide(output, work.width);
    int64_t begin = share * work.pixels.value, windows = td_output_pixels(&work.windows);
    Number total = 0;
#pragma unroll 1
    for (int64_t window = begin; window < begin + work.pixels.value && window < windows; window++) {
        total += tap_of<Number>(work, td_pixel_at(window, work.output_image), tap, channel) *
                 ((const Number *)work.output)[window * outputs.value + output];
    }
    ((Number *)work.filter)[index] = total;
}

#define KERNEL(function, Number, suffix)                                                           \
    TD_CUDA_SIZED_KERNEL(td_##function##_##suffix, job, 2) {                                       \
        for (int64_t index = arguments.items.begin + td_thread_index();                            \
             index < arguments.items.end; index += td_thread_count()) {                            \
            function<Number>(arguments, index);                                                    \
        }                                                                                          \
    }
#define KERNELS(function) KERNEL(function, float, float32) KERNEL(function, double, float64)

KERNELS(gather_patches)
KERNELS(scatter_patches)
KERNELS(depthwise_output)
KERNELS(depthwise_input)
KERNELS(depthwise_filter)

/* Where the windows of a convolution or a pooling lie in a batch of images. For C and for kernels.
 *
 * Images are batch x rows x columns x channels. There is a window for each pixel of the output, and
 * a tap is one position within it. No number along an axis, other than `output`, is over INT32_MAX.
 */
#pragma once

#include "kernels/formulas/inline.h"
#include "kernels/formulas/libc.h"

/* Tap t of window w lies at w * stride + t * dilation - padding, which may be outside the input. */
typedef struct td_window_axis {
    int64_t input, output;
    int64_t taps, stride, dilation, padding;
} td_window_axis;

typedef struct td_windows {
    int64_t batch, channels; /* of the input */
    td_window_axis rows, columns;
} td_windows;

/* Empty unless begin < end. */
typedef struct td_interval {
    int64_t begin, end;
} td_interval;

TD_INLINE int64_t td_tap_position(const td_window_axis *axis, int64_t window, int64_t tap) {
    return window * axis->stride + tap * axis->dilation - axis->padding;
}

/* The positions in the input that a window with no dilation covers. */
TD_INLINE td_interval td_window_extent(const td_window_axis *axis, int64_t window) {
    int64_t begin = td_tap_position(axis, window, 0), end = begin + axis->taps;
    td_interval extent = {begin < 0 ? 0 : begin, end < axis->input ? end : axis->input};
    return extent;
}

TD_INLINE int64_t td_window_length(const td_window_axis *axis, int64_t window) {
    td_interval extent = td_window_extent(axis, window);
    return extent.end - extent.begin;
}

/* How many windows start before a position. */
TD_INLINE int64_t td_windows_before(const td_window_axis *axis, int64_t position) {
    int64_t distance = position + axis->padding;
    if (distance <= 0) {
        return 0;
    }
    int64_t count = axis->stride == 1   ? distance
                    : axis->stride == 2 ? (distance + 1) >> 1
                                        : (distance - 1) / axis->stride + 1;
    return count < axis->output ? count : axis->output;
}

/* The windows whose first tap is at or before a position, and whose last is at or after it. */
TD_INLINE td_interval td_windows_over(const td_window_axis *axis, int64_t position) {
    td_interval windows = {td_windows_before(axis, position - (axis->taps - 1) * axis->dilation),
                           td_windows_before(axis, position + 1)};
    return windows;
}

TD_INLINE int64_t td_input_pixels(const td_windows *windows) {
    return windows->batch * windows->rows.input * windows->columns.input;
}

TD_INLINE int64_t td_output_pixels(const td_windows *windows) {
    return windows->batch * windows->rows.output * windows->columns.output;
}

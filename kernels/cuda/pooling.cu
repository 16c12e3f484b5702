/* A thread makes each element of the result, so gradients need no atomic additions. */
#include "kernels/cuda/pixels.cuh"
#include "kernels/cuda/pooling_arguments.h"

/* MEAN, MAXIMUM, LOCATE or PICK. */
template <typename Number>
TD_DEVICE void reduce_window(const td_pooling &pooling, td_pixel at, int64_t channel,
                             int64_t index) {
    const td_windows &windows = pooling.windows;
    const Number *image = (const Number *)pooling.source +
                          td_input_row(windows, at.image, 0) * windows.channels + channel;
    if (pooling.kind == TD_POOLING_PICK) {
        ((Number *)pooling.result)[index] = image[pooling.choices[index] * windows.channels];
        return;
    }
    td_interval rows = td_window_extent(&windows.rows, at.row);
    td_interval columns = td_window_extent(&windows.columns, at.column);
    int64_t choice = rows.begin * windows.columns.input + columns.begin;
    Number total = 0, maximum = -INFINITY;
    for (int64_t row = rows.begin; row < rows.end; row++) {
#pragma unroll 1
        for (int64_t column = columns.begin; column < columns.end; column++) {
            int64_t place = row * windows.columns.input + column;
            Number tap = image[place * windows.channels];
            total += tap;
            if (!(tap <= maximum) && maximum == maximum) {
                maximum = tap;
                choice = place;
            }
        }
    }
    if (pooling.kind == TD_POOLING_LOCATE) {
        pooling.choices[index] = (int32_t)choice;
    } else {
        Number count = (Number)((rows.end - rows.begin) * (columns.end - columns.begin));
        ((Number *)pooling.result)[index] =
            pooling.kind == TD_POOLING_MEAN ? total / count : maximum;
    }
}

/* SHARE or RETURN. */
template <typename Number>
TD_DEVICE Number collect_windows(const td_pooling &pooling, td_pixel at, int64_t channel) {
    const td_windows &windows = pooling.windows;
    td_interval rows = td_windows_over(&windows.rows, at.row);
    td_interval columns = td_windows_over(&windows.columns, at.column);
    Number total = 0;
    for (int64_t row = rows.begin; row < rows.end; row++) {
#pragma unroll 1
        for (int64_t column = columns.begin; column < columns.end; column++) {
            int64_t index =
                (td_output_row(windows, at.image, row) + column) * windows.channels + channel;
            Number term = ((const Number *)pooling.source)[index];
            if (pooling.kind == TD_POOLING_SHARE) {
                total += term / (Number)(td_window_length(&windows.rows, row) *
                                         td_window_length(&windows.columns, column));
            } else if (pooling.choices[index] == at.row * windows.columns.input + at.column) {
                total += term;
            }
        }
    }
    return total;
}

template <typename Number> TD_DEVICE void pool(const td_cuda_pooling_arguments &arguments) {
    const td_pooling &pooling = arguments.pooling;
    for (int64_t index = td_thread_index(); index < arguments.count; index += td_thread_count()) {
        int64_t pixel = index, channel = td_take_digit(pixel, arguments.image.channels);
        td_pixel at = td_pixel_at(pixel, arguments.image);
        if (td_pooling_is_backward(&pooling)) {
            ((Number *)pooling.result)[index] = collect_windows<Number>(pooling, at, channel);
        } else {
            reduce_window<Number>(pooling, at, channel, index);
        }
    }
}

TD_CUDA_KERNEL(td_pooling_float32, td_cuda_pooling_arguments) {
    pool<float>(arguments);
}

TD_CUDA_KERNEL(td_pooling_float64, td_cuda_pooling_arguments) {
    pool<double>(arguments);
}

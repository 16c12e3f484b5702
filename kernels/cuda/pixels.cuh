/* Finding an element's place in a batch of images. */
#pragma once

#include "kernels/cuda/elements.cuh"
#include "kernels/cuda/pixels.h"

struct td_pixel {
    int64_t image, row, column;
};

/* Divides `number`, and returns the remainder. */
TD_DEVICE int64_t td_take_digit(int64_t &number, const td_divisor &base) {
    int64_t whole = number;
    number = td_divide(whole, base);
    return whole - number * base.value;
}

TD_DEVICE td_pixel td_pixel_at(int64_t index, const td_cuda_image &image) {
    int64_t column = td_take_digit(index, image.columns), row = td_take_digit(index, image.rows);
    return {index, row, column};
}

/* Of the first pixel of a row. */
TD_DEVICE int64_t td_input_row(const td_windows &windows, int64_t image, int64_t row) {
    return (image * windows.rows.input + row) * windows.columns.input;
}

TD_DEVICE int64_t td_output_row(const td_windows &windows, int64_t image, int64_t row) {
    return (image * windows.rows.output + row) * windows.columns.output;
}

/* What sequences.c passes to sequences.cu. Counts and strides are in words. */
#pragma once

#include "kernels/cuda/divisor.h"

typedef struct td_cuda_sequence_axis {
    td_divisor stride, size;
} td_cuda_sequence_axis;

typedef struct td_cuda_sequences_arguments {
    void *to;
    const void *from;
    void *lengths;
    int64_t count;
    td_cuda_sequence_axis along, batch;
    uint32_t word_size, has_long_lengths;
} td_cuda_sequences_arguments;

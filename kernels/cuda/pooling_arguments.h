/* What pooling.c passes to pooling.cu. */
#pragma once

#include "kernels/cuda/pixels.h"
#include "kernels/primitives/pooling_arguments.h"

typedef struct td_cuda_pooling_arguments {
    td_pooling pooling;
    td_cuda_image image; /* of the result */
    int64_t count;
} td_cuda_pooling_arguments;

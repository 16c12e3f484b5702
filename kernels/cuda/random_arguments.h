/* What random.c passes to random.cu. */
#pragma once

#include "kernels/formulas/distributions.h"

typedef struct td_cuda_random_arguments {
    void *numbers;
    int64_t count;
    td_random random;
} td_cuda_random_arguments;

/* What passes between fusion.c and the kernels that recipe.c writes. */
#pragma once

#include "kernels/cuda/broadcast.h"

enum { TD_FUSED_ARRAYS = 40 };

typedef struct td_fused_arguments {
    td_cuda_axes axes;
    td_cuda_operand arrays[TD_FUSED_ARRAYS]; /* the inputs, and then the outputs */
} td_fused_arguments;

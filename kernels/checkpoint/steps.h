/* The kernels of the checkpoint ops, which kernels/ops/file.c declares and checks. */
#pragma once

#include "kernels/kernel.h"

/* The inputs of SaveV2 and RestoreV2. */
enum { TD_PREFIX_INPUT, TD_NAMES_INPUT, TD_SLICES_INPUT, TD_FIRST_TENSOR_INPUT };

static inline td_string td_input_string(const td_kernel *kernel, int input, int64_t element) {
    return ((const td_string *)td_value_data(&kernel->inputs[input]))[element];
}

TD_CHECKED td_status td_checkpoint_save(td_kernel *kernel);
TD_CHECKED td_status td_checkpoint_restore(td_kernel *kernel);
TD_CHECKED td_status td_checkpoint_merge(td_kernel *kernel);

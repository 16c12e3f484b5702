/* The machine's GPUs in this process, beside the CPU of tests/ops. */
#pragma once

#include "kernels/cuda/gpu.h"

/* A fixture that includes ops_setup. It fails the test if there is no GPU. */
void gpus_setup(void);
/* Fails the test if a buffer leaked. */
void gpus_teardown(void);

/* The latest that a GPU gave, with its cause. */
extern char gpu_warning[2 * TD_ERROR_SIZE];

/* NULL if there are not that many. */
td_device *gpu_device(int index);

/* From now on, GPU 0's buffers start as poison and lie between guard bytes. */
void guard_gpu(void);
/* Checks, and frees, the buffers that were released since the last call. */
void check_guards(void);

/* Between the stand-in driver, in C, and kernels that were compiled for the host, in C++. */
#pragma once

#include "kernels/cuda/limits.h"

#include <stddef.h>
#include <stdint.h>

/* A module exports one for each kernel, as standin_kernel_NAME. */
typedef struct standin_kernel {
    const char *name;
    void (*run)(const void *arguments); /* one thread */
    size_t size;                        /* of the arguments */
} standin_kernel;

typedef struct standin_place {
    struct {
        unsigned x;
    } thread, block, grid;
} standin_place;

/* What each lane of a warp gave. A lane that has ended is not in `lanes`, and gives poison. */
typedef struct standin_exchange {
    uint64_t values[TD_CUDA_WARP];
    uint32_t lanes;
} standin_exchange;

#pragma GCC visibility push(default)

extern standin_place standin_here;

/* Threads that meet must give the same line of source. The result lasts until the next wait. */
void standin_wait_for_block(int line);
const standin_exchange *standin_exchange_in_warp(unsigned mask, uint64_t value, int line);

#pragma GCC visibility pop

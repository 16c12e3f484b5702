/* Physical device memory: a memfd, whose name tells any process which GPU it is on. */
#pragma once

#include "tests/cuda/standin/driver/context.h"

enum { STANDIN_GRANULARITY = 2 << 20 };

typedef struct standin_allocation {
    td_list link; /* in the live objects until its handle is released */
    standin_gpu *gpu;
    int file;
    size_t size;
    int references; /* the handle and each mapping */
    bool is_exportable, is_imported;
} standin_allocation;

standin_allocation *standin_allocation_of(CUmemGenericAllocationHandle handle);
void standin_allocation_release(standin_allocation *allocation);

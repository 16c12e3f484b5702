/* The GPUs. Each has only its primary context, so one structure is both. */
#pragma once

#include "tests/cuda/standin/driver/call.h"

enum { STANDIN_MAX_GPUS = 8 };

typedef struct CUctx_st {
    int ordinal;
    int number; /* before CUDA_VISIBLE_DEVICES */
    size_t capacity, used;
    int references;
    CUresult fault;
    struct standin_queue *legacy_queue;
} standin_gpu;

/* Called once, by cuInit. */
CUresult standin_find_gpus(void);

/* NULL if this process sees no such GPU. */
standin_gpu *standin_gpu_at(int ordinal);
standin_gpu *standin_gpu_numbered(int number);

bool standin_are_peers(const standin_gpu *one, const standin_gpu *other);

/* The GPU of the thread's context, or NULL. */
standin_gpu *standin_current(void);
CUresult standin_check_context(const char *function);

/* Fails if a test has asked for a shortage of memory. */
CUresult standin_check_shortage(const standin_gpu *gpu);

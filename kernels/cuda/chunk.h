/* One allocation of the driver's virtual memory API, mapped for the daemon. It can be passed to
 * other processes as a descriptor. Any thread. */
#pragma once

#include "kernels/cuda/gpu.h"

typedef struct td_cuda_chunk {
    CUmemGenericAllocationHandle handle;
    CUdeviceptr base;
    size_t size;
    atomic_uint readers; /* a bit for each other GPU that was admitted, by its index */
    uint64_t id;
    atomic_int descriptor; /* -1 until it is first shared */
} td_cuda_chunk;

/* What a chunk's size must be a multiple of. */
TD_CHECKED td_status td_cuda_chunk_granularity(td_gpu *gpu, size_t *out_size);

/* It is cleared, since a process that is shown one tensor can read all of its chunk. */
TD_CHECKED td_status td_cuda_chunk_init(td_cuda_chunk *chunk, td_gpu *gpu, size_t size);
/* No work that uses it may be pending. */
void td_cuda_chunk_deinit(td_cuda_chunk *chunk);

/* Gives the descriptor that other processes import, which stays the chunk's. Only the first call
 * needs to block. */
TD_CHECKED td_status td_cuda_chunk_share(td_cuda_chunk *chunk, td_gpu *gpu, bool may_block,
                                         int *out_descriptor);

/* Lets another GPU read it. False if the two are not peers. */
bool td_cuda_chunk_admit(td_cuda_chunk *chunk, const td_gpu *owner, const td_gpu *reader);

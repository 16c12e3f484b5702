/* A GPU's memory, cut from a few large chunks that other processes can map. Any thread.
 *
 * A freed block may be given out again at once, though pending work still uses it: see stream.h.
 * The same requests from the same state get the same addresses, which replay.h relies on. Chunks
 * that fall empty are kept until td_cuda_pool_trim finds them idle, or memory runs short. */
#pragma once

#include "handles/host_pool.h"
#include "kernels/cuda/gpu.h"

/* Of each block's address and size. */
enum { TD_CUDA_ALIGNMENT = 256 };

typedef struct td_cuda_pool td_cuda_pool;

/* Does not start the GPU. Its chunks together stay within `gpu->quota.limit`. */
TD_CHECKED td_status td_cuda_pool_create(td_gpu *gpu, td_wakeup wakeup, td_cuda_pool **out_pool);
/* Processes that have a chunk mapped keep it, unchanged. */
void td_cuda_pool_destroy(td_cuda_pool *pool);

/* Sets the buffer's `data` and `block`. If memory is short it frees the empty chunks, tries again,
 * and then fails with ResourceExhausted. */
TD_CHECKED td_status td_cuda_pool_allocate(td_cuda_pool *pool, size_t size, td_buffer *buffer);
/* Does not block. */
void td_cuda_pool_free(td_cuda_pool *pool, const td_buffer *buffer);

/* See td_memory_interface. Quarantined bytes go back to the driver with their chunk. */
TD_CHECKED td_status td_cuda_pool_share(td_cuda_pool *pool, const td_buffer *buffer, bool may_block,
                                        td_gpu_region *out_region);
void td_cuda_pool_quarantine(td_cuda_pool *pool, const td_buffer *buffer);

/* Lets another GPU read the buffer. False if the two are not peers. */
bool td_cuda_pool_admit(td_cuda_pool *pool, const td_buffer *buffer, const td_gpu *reader);

/* Returns idle chunks to the driver; with TD_NEVER for `now`, every empty one. Otherwise it leaves
 * them for later if the GPU is far behind. Returns when to call it next, or TD_NEVER. */
int64_t td_cuda_pool_trim(td_cuda_pool *pool, int64_t now);

/* What its chunks hold beyond the blocks in use. Does not block. */
size_t td_cuda_pool_cached_bytes(td_cuda_pool *pool);

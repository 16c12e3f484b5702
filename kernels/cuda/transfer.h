/* Copies to, from and between GPUs, in the order of their streams. Any thread.
 *
 * Host memory passes through pinned staging in pieces, so that the copy of one piece by the CPU
 * overlaps the transfer of another. `cancel` may be NULL. If it stops a copy, `to` may be partly
 * written, but the GPU will not touch the caller's host memory. */
#pragma once

#include "kernels/cuda/gpu.h"
#include "proto/base/cancel.h"

typedef struct td_cuda_staging td_cuda_staging;

/* In the GPU's context. */
TD_CHECKED td_status td_cuda_staging_create(td_gpu *gpu, td_cuda_staging **out_staging);
/* Likewise, once the stream is idle. Accepts NULL. */
void td_cuda_staging_destroy(td_cuda_staging *staging);

/* Returns once it is done with `from`. */
TD_CHECKED td_status td_cuda_upload(td_gpu *gpu, void *to, const void *from, size_t size,
                                    const td_cancel *cancel);
/* Returns once `to` is filled, so it waits for all earlier work. */
TD_CHECKED td_status td_cuda_download(td_gpu *gpu, void *to, const void *from, size_t size,
                                      const td_cancel *cancel);

/* Within the GPU. These only record. */
TD_CHECKED td_status td_cuda_copy(td_gpu *gpu, void *to, const void *from, size_t size);
TD_CHECKED td_status td_cuda_set(td_gpu *gpu, void *to, uint8_t byte, size_t size);

/* Between buffers of two GPUs: directly if they are peers, and otherwise through the host. */
TD_CHECKED td_status td_cuda_copy_across(td_buffer *to, const td_buffer *from,
                                         const td_cancel *cancel);

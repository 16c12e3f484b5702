/* The work of one GPU, in one order. Any thread.
 *
 * Every thread records into the same stream. So memory can be freed, and given out again, while
 * work that uses it is pending: whatever uses it next comes later. A variable needs no event
 * either.
 *
 * Commands gather in a batch until someone waits for one, or the batch is full. That lets a batch
 * that has been seen before go to the GPU as one CUDA graph: see replay.h. */
#pragma once

#include "kernels/cuda/gpu.h"
#include "proto/base/cancel.h"

typedef struct td_cuda_stream td_cuda_stream;

/* Puts work on `stream`, which may be capturing. It must depend on nothing but `arguments`, and
 * must not wait. It runs with the stream's lock, in the GPU's context. */
typedef CUresult td_cuda_issuer(CUstream stream, const void *arguments);

enum { TD_CUDA_MAX_ARGUMENTS = 4096 }; /* bytes, for one command */

/* A place in the order of work. Later work never has a lower one, and 0 is before any. */
typedef uint64_t td_cuda_ticket;

/* In the GPU's context. */
TD_CHECKED td_status td_cuda_stream_create(td_gpu *gpu, td_cuda_stream **out_stream);
/* Likewise. Waits for what was issued, and drops what was not. Accepts NULL. */
void td_cuda_stream_destroy(td_cuda_stream *stream);

/* Copies the arguments, and issues the command later. Batches are compared byte by byte, so clear
 * any padding. By then the command's run may have gone on, so if it fails, the GPU has failed.
 * `out_ticket` may be NULL. */
TD_CHECKED td_status td_cuda_record(td_gpu *gpu, td_cuda_issuer *issue, const void *arguments,
                                    size_t size, td_cuda_ticket *out_ticket);

/* Ends the batch, and issues this command by itself. It is for one that may fail without harm, and
 * for one that never repeats, which would keep its batch from being replayed. */
TD_CHECKED td_status td_cuda_issue(td_gpu *gpu, td_cuda_issuer *issue, const void *arguments,
                                   const char *action);

/* Sets the GPU going on what has been recorded. */
TD_CHECKED td_status td_cuda_flush(td_gpu *gpu);

/* The ticket of the latest command, and whether work is known to be done. Neither blocks. */
td_cuda_ticket td_cuda_latest(const td_gpu *gpu);
bool td_cuda_is_done(const td_gpu *gpu, td_cuda_ticket ticket);

/* Waits for the work up to the ticket. If `cancel`, which may be NULL, stops it, the work goes on.
 */
TD_CHECKED td_status td_cuda_wait(td_gpu *gpu, td_cuda_ticket ticket, const td_cancel *cancel);

/* Waits for all work so far, and forgets the batches that could be replayed. Call it before
 * unmapping memory or unloading a module that no further command will use. */
TD_CHECKED td_status td_cuda_drain(td_gpu *gpu);

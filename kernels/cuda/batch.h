/* Commands for a GPU, laid end to end as bytes. One thread at a time. */
#pragma once

#include "kernels/cuda/stream.h"

#include <stdalign.h>
#include <string.h>

/* Recording this many takes well under a millisecond, which bounds how long the GPU waits. */
enum { TD_CUDA_BATCH_COMMANDS = 512, TD_CUDA_BATCH_BYTES = 256 << 10 };

typedef struct td_cuda_command {
    td_cuda_issuer *issue;
    size_t size; /* of the whole command, which is a multiple of its alignment */
    alignas(16) char arguments[];
} td_cuda_command;

typedef struct td_cuda_batch {
    size_t count, size;
    alignas(td_cuda_command) char bytes[TD_CUDA_BATCH_BYTES];
} td_cuda_batch;

static inline bool td_cuda_batch_is_full(const td_cuda_batch *batch) {
    return batch->count == TD_CUDA_BATCH_COMMANDS ||
           batch->size + sizeof(td_cuda_command) + TD_CUDA_MAX_ARGUMENTS > sizeof batch->bytes;
}

static inline void td_cuda_batch_append(td_cuda_batch *batch, td_cuda_issuer *issue,
                                        const void *arguments, size_t size) {
    size_t padding = -size % alignof(td_cuda_command);
    td_cuda_command *command = (td_cuda_command *)(batch->bytes + batch->size);
    command->issue = issue;
    command->size = sizeof *command + size + padding;
    memset(mempcpy(command->arguments, arguments, size), 0, padding);
    batch->size += command->size;
    batch->count++;
}

/* One command after another, up to the first that fails. */
static inline CUresult td_cuda_batch_issue(const td_cuda_batch *batch, CUstream stream) {
    CUresult result = CUDA_SUCCESS;
    for (size_t at = 0; result == CUDA_SUCCESS && at < batch->size;) {
        const td_cuda_command *command = (const td_cuda_command *)(batch->bytes + at);
        result = command->issue(stream, command->arguments);
        at += command->size;
    }
    return result;
}

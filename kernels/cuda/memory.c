#include "kernels/cuda/memory.h"

#include "kernels/cuda/pool.h"
#include "kernels/cuda/stream.h"
#include "kernels/cuda/transfer.h"

#include <stdlib.h>

static td_status allocate(td_memory *memory, size_t size, bool shareable, td_buffer **out_buffer) {
    (void)shareable; /* every block is */
    td_gpu *gpu = td_gpu_of_memory(memory);
    TD_TRY(td_gpu_health(gpu));
    td_buffer *buffer = malloc(sizeof *buffer);
    td_status status = buffer ? td_cuda_pool_allocate(gpu->pool, size, buffer) : td_out_of_memory();
    if (status != TD_OK) {
        free(buffer);
        return status;
    }
    *out_buffer = buffer;
    return TD_OK;
}

static void free_buffer(td_buffer *buffer) {
    td_cuda_pool_free(td_gpu_of_memory(buffer->memory)->pool, buffer);
    free(buffer);
}

static td_status copy(td_buffer *to, const td_buffer *from, const td_cancel *cancel) {
    if (td_memory_is_host(to->memory)) {
        return td_cuda_download(td_gpu_of_memory(from->memory), to->data, from->data, to->size,
                                cancel);
    }
    td_gpu *gpu = td_gpu_of_memory(to->memory);
    if (td_memory_is_host(from->memory)) {
        return td_cuda_upload(gpu, to->data, from->data, to->size, cancel);
    }
    return to->memory == from->memory ? td_cuda_copy(gpu, to->data, from->data, to->size)
                                      : td_cuda_copy_across(to, from, cancel);
}

static bool export(const td_buffer *buffer, td_region *out_region) {
    (void)buffer;
    (void)out_region;
    return false; /* it is in no host arena */
}

static td_status finish(td_memory *memory, const td_cancel *cancel, bool may_block) {
    td_gpu *gpu = td_gpu_of_memory(memory);
    TD_TRY(td_gpu_health(gpu));
    td_cuda_ticket ticket = td_cuda_latest(gpu);
    return may_block || td_cuda_is_done(gpu, ticket) ? td_cuda_wait(gpu, ticket, cancel)
                                                     : TD_DEFERRED;
}

static td_status share(const td_buffer *buffer, bool may_block, td_gpu_region *out_region) {
    return td_cuda_pool_share(td_gpu_of_memory(buffer->memory)->pool, buffer, may_block,
                              out_region);
}

static void quarantine(const td_buffer *buffer) {
    td_cuda_pool_quarantine(td_gpu_of_memory(buffer->memory)->pool, buffer);
}

const td_memory_interface td_cuda_memory_interface = {allocate, free_buffer, copy,      export,
                                                      finish,   share,       quarantine};

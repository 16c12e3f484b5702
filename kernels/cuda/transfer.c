#include "kernels/cuda/transfer.h"

#include "kernels/cuda/pool.h"
#include "kernels/cuda/stream.h"
#include "proto/base/list.h"

#include <stdlib.h>
#include <string.h>

enum {
    PIECE = 2 << 20,    /* it takes about 100 us on the bus, which dwarfs the cost of a command */
    ALIGNMENT = 256,    /* of small uploads that share a piece */
    DOWNLOAD_LANES = 3, /* downloads at once; more would only share the bus */
};

/* Two pieces of pinned memory: the CPU works on one while the GPU works on the other. */
typedef struct lane {
    pthread_mutex_t mutex;
    char *pieces[2];
    td_cuda_ticket tickets[2]; /* of the last command that uses each */
    int current;
    size_t used; /* of the current piece, by uploads */
} lane;

struct td_cuda_staging {
    void *memory;
    lane lanes[1 + DOWNLOAD_LANES]; /* the first is for uploads */
};

td_status td_cuda_staging_create(td_gpu *gpu, td_cuda_staging **out_staging) {
    td_cuda_staging *staging = calloc(1, sizeof *staging);
    if (!staging) {
        return td_out_of_memory();
    }
    CUresult result =
        td_cuda.MemHostAlloc(&staging->memory, TD_LENGTH(staging->lanes) * 2 * PIECE, 0);
    if (result != CUDA_SUCCESS) {
        free(staging);
        return td_gpu_check(gpu, result, "pin host memory");
    }
    for (size_t i = 0; i < TD_LENGTH(staging->lanes); i++) {
        char *first = (char *)staging->memory + i * 2 * PIECE;
        staging->lanes[i] = (lane){PTHREAD_MUTEX_INITIALIZER, {first, first + PIECE}};
    }
    *out_staging = staging;
    return TD_OK;
}

void td_cuda_staging_destroy(td_cuda_staging *staging) {
    if (staging) {
        td_cuda.MemFreeHost(staging->memory);
        free(staging);
    }
}

/* ---- Commands ---- */

typedef struct copy {
    void *to;
    const void *from;
    size_t size;
} copy;

static CUresult issue_upload(CUstream stream, const void *arguments) {
    const copy *work = arguments;
    return td_cuda.MemcpyHtoDAsync((CUdeviceptr)work->to, work->from, work->size, stream);
}

static CUresult issue_download(CUstream stream, const void *arguments) {
    const copy *work = arguments;
    return td_cuda.MemcpyDtoHAsync(work->to, (CUdeviceptr)work->from, work->size, stream);
}

static CUresult issue_copy(CUstream stream, const void *arguments) {
    const copy *work = arguments;
    return td_cuda.MemcpyDtoDAsync((CUdeviceptr)work->to, (CUdeviceptr)work->from, work->size,
                                   stream);
}

td_status td_cuda_copy(td_gpu *gpu, void *to, const void *from, size_t size) {
    return size ? td_cuda_record(gpu, issue_copy, &(copy){to, from, size}, sizeof(copy), NULL)
                : TD_OK;
}

typedef struct fill {
    void *to;
    size_t byte, size;
} fill;

static CUresult issue_set(CUstream stream, const void *arguments) {
    const fill *work = arguments;
    return td_cuda.MemsetD8Async((CUdeviceptr)work->to, (uint8_t)work->byte, work->size, stream);
}

td_status td_cuda_set(td_gpu *gpu, void *to, uint8_t byte, size_t size) {
    return size ? td_cuda_record(gpu, issue_set, &(fill){to, byte, size}, sizeof(fill), NULL)
                : TD_OK;
}

/* ---- The host ---- */

static size_t piece_size(size_t size, size_t offset) {
    return size - offset < PIECE ? size - offset : PIECE;
}

/* Its holder may be waiting for the GPU, with a later deadline or none. */
static td_status lock_lane(lane *wanted, const td_cancel *cancel) {
    for (;;) {
        struct timespec now;
        clock_gettime(CLOCK_REALTIME, &now);
        struct timespec until = td_timespec(now.tv_sec * TD_SECOND + now.tv_nsec + TD_MILLISECOND);
        if (pthread_mutex_timedlock(&wanted->mutex, &until) == 0) {
            return TD_OK;
        }
        TD_TRY(td_cancel_check(cancel));
    }
}

/* Needs the lane's lock. */
static td_status upload_piece(td_gpu *gpu, lane *up, void *to, const void *from, size_t size,
                              const td_cancel *cancel) {
    if (td_cuda_is_done(gpu, up->tickets[up->current])) {
        up->current = 0; /* so a run that repeats uses the same addresses, and can be replayed */
        up->used = 0;
    } else if (up->used + size > PIECE) {
        TD_TRY(td_cuda_flush(gpu));
        TD_TRY(td_cuda_wait(gpu, up->tickets[!up->current], cancel));
        up->current = !up->current;
        up->used = 0;
    }
    copy work = {to, memcpy(up->pieces[up->current] + up->used, from, size), size};
    up->used += size + -size % ALIGNMENT;
    return td_cuda_record(gpu, issue_upload, &work, sizeof work, &up->tickets[up->current]);
}

td_status td_cuda_upload(td_gpu *gpu, void *to, const void *from, size_t size,
                         const td_cancel *cancel) {
    TD_TRY(td_gpu_enter(gpu));
    lane *up = &gpu->staging->lanes[0];
    for (size_t at = 0; at < size; at += PIECE) {
        TD_TRY(lock_lane(up, cancel));
        td_status status = upload_piece(gpu, up, (char *)to + at, (const char *)from + at,
                                        piece_size(size, at), cancel);
        pthread_mutex_unlock(&up->mutex);
        TD_TRY(status);
    }
    gpu->device->counters.bytes_uploaded += size;
    return TD_OK;
}

/* Each turn asks for a piece, and then collects the one before. */
static td_status download_through(td_gpu *gpu, lane *down, char *to, const char *from, size_t size,
                                  const td_cancel *cancel) {
    for (size_t at = 0; at < size + PIECE; at += PIECE) {
        size_t next = at / PIECE % 2;
        if (at < size) {
            copy work = {down->pieces[next], from + at, piece_size(size, at)};
            TD_TRY(td_cuda_record(gpu, issue_download, &work, sizeof work, &down->tickets[next]));
            TD_TRY(td_cuda_flush(gpu));
        }
        if (at > 0) {
            TD_TRY(td_cuda_wait(gpu, down->tickets[!next], cancel));
            memcpy(to + at - PIECE, down->pieces[!next], piece_size(size, at - PIECE));
        }
    }
    gpu->device->counters.bytes_downloaded += size;
    return TD_OK;
}

static td_status lock_download_lane(td_cuda_staging *staging, const td_cancel *cancel,
                                    lane **out_lane) {
    for (int i = 1; i < DOWNLOAD_LANES; i++) {
        if (pthread_mutex_trylock(&staging->lanes[i].mutex) == 0) {
            *out_lane = &staging->lanes[i];
            return TD_OK;
        }
    }
    *out_lane = &staging->lanes[DOWNLOAD_LANES];
    return lock_lane(*out_lane, cancel);
}

td_status td_cuda_download(td_gpu *gpu, void *to, const void *from, size_t size,
                           const td_cancel *cancel) {
    TD_TRY(td_gpu_enter(gpu));
    lane *down;
    TD_TRY(lock_download_lane(gpu->staging, cancel, &down));
    td_status status = download_through(gpu, down, to, from, size, cancel);
    pthread_mutex_unlock(&down->mutex);
    return status;
}

/* ---- Other GPUs ---- */

static CUresult issue_signal(CUstream stream, const void *event) {
    return td_cuda.EventRecord(*(const CUevent *)event, stream);
}

static CUresult issue_wait(CUstream stream, const void *event) {
    return td_cuda.StreamWaitEvent(stream, *(const CUevent *)event, 0);
}

/* What `follower` records from now on waits for what `leader` has recorded so far. */
static td_status follow(td_gpu *follower, td_gpu *leader) {
    CUevent event;
    TD_TRY(td_gpu_enter(leader));
    TD_TRY(td_gpu_check(leader, td_cuda.EventCreate(&event, CU_EVENT_DISABLE_TIMING),
                        "make an event"));
    td_status status = td_cuda_issue(leader, issue_signal, &event, "record an event");
    if (status == TD_OK) {
        status = td_cuda_issue(follower, issue_wait, &event, "wait for another GPU");
    }
    td_cuda.EventDestroy(event);
    return status;
}

static td_status copy_from_peer(td_gpu *gpu, td_gpu *peer, const copy *work) {
    TD_TRY(follow(gpu, peer));
    TD_TRY(td_cuda_issue(gpu, issue_copy, work, "copy from another GPU"));
    gpu->device->counters.bytes_from_peers += work->size;
    /* The peer must not reuse the source before it has been read. */
    return follow(peer, gpu) == TD_OK ? TD_OK : td_cuda_wait(gpu, td_cuda_latest(gpu), NULL);
}

static td_status copy_through_host(td_gpu *gpu, td_gpu *source, const copy *work,
                                   const td_cancel *cancel) {
    char *piece = malloc(PIECE);
    td_status status = piece ? TD_OK : td_out_of_memory();
    for (size_t at = 0; status == TD_OK && at < work->size; at += PIECE) {
        size_t size = piece_size(work->size, at);
        status = td_cuda_download(source, piece, (const char *)work->from + at, size, cancel);
        if (status == TD_OK) {
            status = td_cuda_upload(gpu, (char *)work->to + at, piece, size, cancel);
        }
    }
    free(piece);
    return status;
}

td_status td_cuda_copy_across(td_buffer *to, const td_buffer *from, const td_cancel *cancel) {
    td_gpu *gpu = td_gpu_of_memory(to->memory), *source = td_gpu_of_memory(from->memory);
    copy work = {to->data, from->data, to->size};
    return work.size && td_cuda_pool_admit(source->pool, from, gpu)
               ? copy_from_peer(gpu, source, &work)
               : copy_through_host(gpu, source, &work, cancel);
}

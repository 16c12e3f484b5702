#include "kernels/cuda/stream.h"

#include "kernels/cuda/replay.h"

#include <assert.h>
#include <stdlib.h>

/* A batch's event is reused this many batches later. A waiter may then wait longer than it need. */
enum { EVENT_COUNT = 64 };

/* A waiter polls, so that it can be cancelled. Sleeping would add a good part to the time of a
 * short run, so at first it spins; then it naps for a small share of the time so far. */
#define SPIN_TIME (500 * TD_MICROSECOND)
#define LONGEST_NAP TD_MILLISECOND
enum { NAPS_PER_WAIT = 32 };

struct td_cuda_stream {
    CUstream handle;
    CUevent events[EVENT_COUNT]; /* each follows a batch, by its ticket */
    _Atomic td_cuda_ticket latest, issued, done;

    pthread_mutex_t mutex; /* guards the rest, and is held while issuing */
    td_cuda_replayer replayer;
    td_cuda_batch batch; /* its ticket is `issued` + 1 */
};

td_status td_cuda_stream_create(td_gpu *gpu, td_cuda_stream **out_stream) {
    td_cuda_stream *stream = calloc(1, sizeof *stream);
    if (!stream) {
        return td_out_of_memory();
    }
    pthread_mutex_init(&stream->mutex, NULL);
    CUresult result = td_cuda.StreamCreate(&stream->handle, CU_STREAM_NON_BLOCKING);
    for (int i = 0; result == CUDA_SUCCESS && i < EVENT_COUNT; i++) {
        result = td_cuda.EventCreate(&stream->events[i], CU_EVENT_DISABLE_TIMING);
    }
    if (result != CUDA_SUCCESS) {
        td_cuda_stream_destroy(stream);
        return td_gpu_check(gpu, result, "make a stream");
    }
    *out_stream = stream;
    return TD_OK;
}

void td_cuda_stream_destroy(td_cuda_stream *stream) {
    if (!stream) {
        return;
    }
    if (stream->handle) {
        td_cuda.StreamSynchronize(stream->handle);
        td_cuda.StreamDestroy(stream->handle);
    }
    td_cuda_replayer_clear(&stream->replayer);
    for (int i = 0; i < EVENT_COUNT && stream->events[i]; i++) {
        td_cuda.EventDestroy(stream->events[i]);
    }
    pthread_mutex_destroy(&stream->mutex);
    free(stream);
}

/* ---- Issuing: these need the lock and the context ---- */

/* Takes the result of issuing the current batch. */
static td_status end_batch(td_gpu *gpu, CUresult result) {
    td_cuda_stream *stream = gpu->stream;
    td_cuda_ticket ticket = stream->issued + 1;
    if (result == CUDA_SUCCESS) {
        result = td_cuda.EventRecord(stream->events[ticket % EVENT_COUNT], stream->handle);
    }
    stream->batch.count = stream->batch.size = 0;
    if (td_cuda_status(result, "launch work") != TD_OK) {
        return td_gpu_fail(gpu);
    }
    stream->latest = stream->issued = ticket;
    return TD_OK;
}

static CUresult issue_batch(td_gpu *gpu) {
    td_cuda_stream *stream = gpu->stream;
    CUgraphExec graph = td_cuda_replayer_find(&stream->replayer, &stream->batch, stream->handle);
    if (graph) {
        /* A graph needs memory to be uploaded to, which other processes may have taken. Its
         * commands need none. */
        CUresult result = td_cuda.GraphLaunch(graph, stream->handle);
        if (result != CUDA_ERROR_OUT_OF_MEMORY) {
            gpu->device->counters.replays++;
            return result;
        }
    }
    return td_cuda_batch_issue(&stream->batch, stream->handle);
}

static td_status flush(td_gpu *gpu) {
    TD_TRY(td_gpu_health(gpu)); /* the holder of the lock before us may have lost our commands */
    return gpu->stream->batch.count ? end_batch(gpu, issue_batch(gpu)) : TD_OK;
}

static td_status issue_alone(td_gpu *gpu, td_cuda_issuer *issue, const void *arguments,
                             const char *action) {
    TD_TRY(flush(gpu));
    TD_TRY(td_gpu_check(gpu, issue(gpu->stream->handle, arguments), action));
    return end_batch(gpu, CUDA_SUCCESS);
}

/* ---- Recording ---- */

static td_status lock(td_gpu *gpu) {
    TD_TRY(td_gpu_enter(gpu));
    pthread_mutex_lock(&gpu->stream->mutex);
    return TD_OK;
}

static td_status unlock(td_gpu *gpu, td_status status) {
    pthread_mutex_unlock(&gpu->stream->mutex);
    return status;
}

td_status td_cuda_record(td_gpu *gpu, td_cuda_issuer *issue, const void *arguments, size_t size,
                         td_cuda_ticket *out_ticket) {
    assert(size <= TD_CUDA_MAX_ARGUMENTS);
    TD_TRY(lock(gpu));
    td_cuda_stream *stream = gpu->stream;
    td_status status = td_cuda_batch_is_full(&stream->batch) ? flush(gpu) : TD_OK;
    if (status == TD_OK) {
        td_cuda_batch_append(&stream->batch, issue, arguments, size);
        stream->latest = stream->issued + 1;
    }
    if (out_ticket) {
        *out_ticket = stream->latest;
    }
    return unlock(gpu, status);
}

td_status td_cuda_issue(td_gpu *gpu, td_cuda_issuer *issue, const void *arguments,
                        const char *action) {
    TD_TRY(lock(gpu));
    return unlock(gpu, issue_alone(gpu, issue, arguments, action));
}

td_status td_cuda_flush(td_gpu *gpu) {
    TD_TRY(lock(gpu));
    return unlock(gpu, flush(gpu));
}

/* ---- Waiting ---- */

td_cuda_ticket td_cuda_latest(const td_gpu *gpu) {
    return gpu->is_started ? gpu->stream->latest : 0;
}

bool td_cuda_is_done(const td_gpu *gpu, td_cuda_ticket ticket) {
    return ticket == 0 || gpu->stream->done >= ticket;
}

static td_status poll_event(td_gpu *gpu, CUevent event, const td_cancel *cancel) {
    CUresult result;
    for (int64_t start = td_now(); (result = td_cuda.EventQuery(event)) == CUDA_ERROR_NOT_READY;) {
        TD_TRY(td_cancel_check(cancel));
        int64_t waited = td_now() - start, nap = waited / NAPS_PER_WAIT;
        if (waited > SPIN_TIME) {
            struct timespec time = td_timespec(nap < LONGEST_NAP ? nap : LONGEST_NAP);
            nanosleep(&time, NULL);
        }
    }
    return td_cuda_status(result, "finish work") == TD_OK ? TD_OK : td_gpu_fail(gpu);
}

td_status td_cuda_wait(td_gpu *gpu, td_cuda_ticket ticket, const td_cancel *cancel) {
    if (td_cuda_is_done(gpu, ticket)) {
        return td_gpu_health(gpu);
    }
    td_cuda_stream *stream = gpu->stream;
    TD_TRY(ticket > stream->issued ? td_cuda_flush(gpu) : td_gpu_enter(gpu));
    TD_TRY(poll_event(gpu, stream->events[ticket % EVENT_COUNT], cancel));
    td_cuda_ticket done = stream->done;
    while (done < ticket && !atomic_compare_exchange_weak(&stream->done, &done, ticket)) {
    }
    return TD_OK;
}

td_status td_cuda_drain(td_gpu *gpu) {
    TD_TRY(lock(gpu));
    td_status status = flush(gpu);
    td_cuda_replayer_clear(&gpu->stream->replayer);
    td_cuda_ticket ticket = gpu->stream->issued;
    TD_TRY(unlock(gpu, status));
    return td_cuda_wait(gpu, ticket, NULL);
}

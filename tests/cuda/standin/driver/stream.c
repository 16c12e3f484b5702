/* Streams and events. */
#include "tests/cuda/standin/control.h"
#include "tests/cuda/standin/driver/graph.h"
#include "tests/cuda/standin/driver/queue.h"
#include "tests/cuda/standin/driver/settings.h"

struct CUstream_st {
    td_list link;
    standin_queue *queue;
};

struct CUevent_st {
    td_list link;
    standin_gpu *gpu;
    standin_mark mark; /* it has no queue until the event is recorded */
    bool was_queried;
};

static _Thread_local standin_queue *thread_queues[STANDIN_MAX_GPUS];

CUresult standin_queue_of(CUstream stream, standin_queue **out_queue) {
    if (stream && stream != CU_STREAM_LEGACY && stream != CU_STREAM_PER_THREAD) {
        *out_queue = ((CUstream)standin_object(KIND_STREAM, stream))->queue;
        return CUDA_SUCCESS;
    }
    STANDIN_TRY(standin_check_context("a default stream was used"));
    standin_gpu *gpu = standin_current();
    standin_queue **queue =
        stream == CU_STREAM_PER_THREAD ? &thread_queues[gpu->ordinal] : &gpu->legacy_queue;
    if (!*queue) {
        *queue = standin_queue_create(gpu, true);
    }
    *out_queue = *queue;
    return CUDA_SUCCESS;
}

CUresult standin_queue_for_work(CUstream stream, standin_queue **out_queue) {
    STANDIN_TRY(standin_queue_of(stream, out_queue));
    if ((*out_queue)->gpu != standin_current()) {
        return standin_refuse(CUDA_ERROR_INVALID_HANDLE, "the stream is of another context");
    }
    return CUDA_SUCCESS;
}

CUresult cuStreamCreate(CUstream *out_stream, unsigned flags) {
    STANDIN_CALL(NEEDS_CONTEXT);
    STANDIN_REQUIRE(flags <= CU_STREAM_NON_BLOCKING, CUDA_ERROR_INVALID_VALUE);
    CUstream stream = standin_object_create(KIND_STREAM, sizeof *stream);
    stream->queue = standin_queue_create(standin_current(), flags != CU_STREAM_NON_BLOCKING);
    *out_stream = stream;
    return CUDA_SUCCESS;
}

CUresult cuStreamDestroy(CUstream stream) {
    STANDIN_CALL(0);
    standin_queue *queue = ((CUstream)standin_object(KIND_STREAM, stream))->queue;
    STANDIN_TRY(standin_forbid_capture(queue, __func__));
    standin_object_destroy(stream);
    return queue->gpu->fault;
}

CUresult cuStreamSynchronize(CUstream stream) {
    STANDIN_CALL(NEEDS_NO_CAPTURE);
    standin_queue *queue;
    STANDIN_TRY(standin_queue_of(stream, &queue));
    STANDIN_TRY(standin_forbid_capture(queue, __func__));
    return standin_wait(standin_end_of(queue));
}

/* The driver would make such an event an edge of the graph, which orders nothing outside it. */
static CUresult queue_for_event(CUstream stream, CUevent event, standin_queue **out_queue) {
    standin_object(KIND_EVENT, event);
    STANDIN_TRY(standin_queue_for_work(stream, out_queue));
    return standin_forbid_capture(*out_queue, "an event");
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags) {
    STANDIN_CALL(NEEDS_CONTEXT);
    STANDIN_REQUIRE(flags == 0, CUDA_ERROR_INVALID_VALUE);
    standin_queue *queue;
    STANDIN_TRY(queue_for_event(stream, event, &queue));
    if (event->mark.queue && !standin_is_injected(STANDIN_DROP_STREAM_WAITS, queue->gpu->number)) {
        standin_follow(queue, event->mark);
    }
    return CUDA_SUCCESS;
}

CUresult cuEventCreate(CUevent *out_event, unsigned flags) {
    STANDIN_CALL(NEEDS_CONTEXT);
    STANDIN_REQUIRE(!(flags & ~(CU_EVENT_BLOCKING_SYNC | CU_EVENT_DISABLE_TIMING)),
                    CUDA_ERROR_INVALID_VALUE);
    CUevent event = standin_object_create(KIND_EVENT, sizeof *event);
    event->gpu = standin_current();
    *out_event = event;
    return CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent event) {
    STANDIN_CALL(0);
    const standin_gpu *gpu = ((CUevent)standin_object(KIND_EVENT, event))->gpu;
    standin_object_destroy(event);
    return gpu->fault;
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
    STANDIN_CALL(NEEDS_CONTEXT);
    standin_queue *queue;
    STANDIN_TRY(queue_for_event(stream, event, &queue));
    STANDIN_REQUIRE(event->gpu == queue->gpu, CUDA_ERROR_INVALID_HANDLE);
    event->mark = standin_end_of(queue);
    event->was_queried = false;
    return CUDA_SUCCESS;
}

CUresult cuEventQuery(CUevent event) {
    STANDIN_CALL(NEEDS_NO_CAPTURE);
    standin_mark mark = ((CUevent)standin_object(KIND_EVENT, event))->mark;
    if (!mark.queue || mark.queue->finished >= mark.count) {
        return event->gpu->fault;
    }
    if (!event->was_queried) {
        event->was_queried = true;
        return CUDA_ERROR_NOT_READY;
    }
    return standin_poll(mark);
}

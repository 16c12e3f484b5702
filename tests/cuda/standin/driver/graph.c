#include "tests/cuda/standin/driver/graph.h"

#include <stdlib.h>
#include <string.h>

struct CUgraph_st {
    td_list link;
    standin_gpu *gpu;
    td_list work;
    bool is_spoilt;
};

struct CUgraphExec_st {
    struct CUgraph_st graph;
};

static _Thread_local standin_queue *capturing;
static _Thread_local CUstreamCaptureMode thread_mode;

static CUgraph create(standin_kind kind, standin_gpu *gpu) {
    CUgraph graph = standin_object_create(kind, sizeof(struct CUgraphExec_st));
    graph->gpu = gpu;
    td_list_init(&graph->work);
    return graph;
}

static CUresult destroy(standin_kind kind, void *handle) {
    CUgraph graph = standin_object(kind, handle);
    CUresult fault = graph->gpu->fault;
    standin_work_clear(&graph->work);
    standin_object_destroy(graph);
    return fault;
}

static standin_work *duplicate(const td_list *link) {
    size_t size = sizeof(standin_work) + ((const standin_work *)link)->size;
    return memcpy(standin_allocate(size), link, size);
}

CUresult standin_capture(CUgraph graph, standin_work *work) {
    if (!capturing || capturing->capture != graph) {
        standin_abort("a thread gave work to a stream that another is capturing");
    }
    td_list_append(&graph->work, &work->link);
    return graph->is_spoilt ? CUDA_ERROR_STREAM_CAPTURE_INVALIDATED : CUDA_SUCCESS;
}

CUresult standin_forbid_capture(standin_queue *queue, const char *what) {
    if (!queue->capture) {
        return CUDA_SUCCESS;
    }
    queue->capture->is_spoilt = true;
    return standin_refuse(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "%s during a capture", what);
}

CUresult standin_forbid_thread_capture(const char *what) {
    return capturing && thread_mode != CU_STREAM_CAPTURE_MODE_RELAXED
               ? standin_forbid_capture(capturing, what)
               : CUDA_SUCCESS;
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode) {
    STANDIN_CALL(0);
    STANDIN_REQUIRE(*mode <= CU_STREAM_CAPTURE_MODE_RELAXED, CUDA_ERROR_INVALID_VALUE);
    CUstreamCaptureMode earlier = thread_mode;
    thread_mode = *mode;
    *mode = earlier;
    return CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode) {
    STANDIN_CALL(NEEDS_CONTEXT);
    standin_queue *queue;
    STANDIN_TRY(standin_queue_for_work(stream, &queue));
    STANDIN_REQUIRE(queue != queue->gpu->legacy_queue, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    STANDIN_REQUIRE(!queue->capture, CUDA_ERROR_ILLEGAL_STATE);
    if (mode != CU_STREAM_CAPTURE_MODE_THREAD_LOCAL || capturing || queue->is_blocking) {
        standin_abort("only a thread-local capture of one non-blocking stream is modelled");
    }
    queue->capture = create(KIND_GRAPH, queue->gpu);
    capturing = queue;
    return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *out_graph) {
    STANDIN_CALL(0);
    standin_queue *queue;
    STANDIN_TRY(standin_queue_of(stream, &queue));
    STANDIN_REQUIRE(queue->capture, CUDA_ERROR_ILLEGAL_STATE);
    STANDIN_REQUIRE(queue == capturing, CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD);
    CUgraph graph = queue->capture;
    queue->capture = *out_graph = NULL;
    capturing = NULL;
    if (graph->is_spoilt || queue->gpu->fault) {
        STANDIN_TRY(destroy(KIND_GRAPH, graph));
        return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
    }
    *out_graph = graph;
    return CUDA_SUCCESS;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *out_executable, CUgraph graph,
                                     unsigned long long flags) {
    STANDIN_CALL(NEEDS_CONTEXT);
    standin_object(KIND_GRAPH, graph);
    STANDIN_REQUIRE(flags == 0, CUDA_ERROR_INVALID_VALUE);
    STANDIN_TRY(standin_check_shortage(graph->gpu));
    CUgraph copy = create(KIND_EXECUTABLE, graph->gpu);
    TD_LIST_EACH (link, &graph->work) {
        td_list_append(&copy->work, &duplicate(link)->link);
    }
    *out_executable = (CUgraphExec)copy;
    return CUDA_SUCCESS;
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream) {
    STANDIN_CALL(NEEDS_CONTEXT);
    CUgraph graph = standin_object(KIND_EXECUTABLE, executable);
    standin_queue *queue;
    STANDIN_TRY(standin_queue_for_work(stream, &queue));
    STANDIN_TRY(standin_forbid_capture(queue, __func__));
    STANDIN_REQUIRE(graph->gpu == queue->gpu, CUDA_ERROR_INVALID_VALUE);
    STANDIN_TRY(standin_check_shortage(graph->gpu));
    TD_LIST_EACH (link, &graph->work) {
        STANDIN_TRY(standin_enqueue(queue, duplicate(link)));
    }
    return CUDA_SUCCESS;
}

CUresult cuGraphDestroy(CUgraph graph) {
    STANDIN_CALL(0);
    return destroy(KIND_GRAPH, graph);
}

CUresult cuGraphExecDestroy(CUgraphExec executable) {
    STANDIN_CALL(0);
    return destroy(KIND_EXECUTABLE, executable);
}

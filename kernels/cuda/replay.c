#include "kernels/cuda/replay.h"

#include <stdlib.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

/* Launching a graph costs about as much as issuing two commands. */
enum { LEAST_COMMANDS = 3 };

static void forget(td_cuda_graph *graph) {
    if (graph->executable) {
        td_cuda.GraphExecDestroy(graph->executable);
    }
    free(graph->bytes);
    *graph = (td_cuda_graph){0};
}

/* NULL if it fails, which does no harm: nothing that was captured has run. */
static CUgraphExec capture(const td_cuda_batch *batch, CUstream stream) {
    if (td_cuda.StreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL) != CUDA_SUCCESS) {
        return NULL;
    }
    CUresult issued = td_cuda_batch_issue(batch, stream);
    CUgraph graph;
    if (td_cuda.StreamEndCapture(stream, &graph) != CUDA_SUCCESS) {
        return NULL;
    }
    CUgraphExec executable;
    if (issued != CUDA_SUCCESS ||
        td_cuda.GraphInstantiateWithFlags(&executable, graph, 0) != CUDA_SUCCESS) {
        executable = NULL;
    }
    td_cuda.GraphDestroy(graph);
    return executable;
}

CUgraphExec td_cuda_replayer_find(td_cuda_replayer *replayer, const td_cuda_batch *batch,
                                  CUstream stream) {
    if (batch->count < LEAST_COMMANDS) {
        return NULL;
    }
    uint64_t hash = XXH3_64bits(batch->bytes, batch->size);
    td_cuda_graph *oldest = replayer->graphs;
    for (td_cuda_graph *graph = oldest; graph < replayer->graphs + TD_CUDA_MAX_GRAPHS; graph++) {
        if (graph->hash == hash && graph->size == batch->size &&
            memcmp(graph->bytes, batch->bytes, batch->size) == 0) {
            graph->last_use = ++replayer->clock;
            return graph->executable;
        }
        oldest = graph->last_use < oldest->last_use ? graph : oldest;
    }
    uint64_t *sighting = &replayer->sightings[hash % TD_CUDA_SIGHTINGS];
    char *bytes = *sighting == hash ? malloc(batch->size) : NULL;
    *sighting = bytes ? 0 : hash; /* a graph that is evicted must earn its capture again */
    if (!bytes) {
        return NULL;
    }
    forget(oldest);
    *oldest = (td_cuda_graph){hash, ++replayer->clock, memcpy(bytes, batch->bytes, batch->size),
                              batch->size, capture(batch, stream)};
    return oldest->executable;
}

void td_cuda_replayer_clear(td_cuda_replayer *replayer) {
    for (int i = 0; i < TD_CUDA_MAX_GRAPHS; i++) {
        forget(&replayer->graphs[i]);
    }
    memset(replayer->sightings, 0, sizeof replayer->sightings);
}

/* Replays batches that repeat as CUDA graphs: one launch in place of one for each command.
 *
 * A graph is found by the very bytes of its batch: the same kernels, addresses and sizes. So it can
 * never be stale, and plans need know nothing of it. A plan that repeats with the same shapes soon
 * gets the same addresses from the allocator, and is replayed from then on.
 *
 * One thread at a time, in the GPU's context. */
#pragma once

#include "kernels/cuda/batch.h"

enum { TD_CUDA_MAX_GRAPHS = 128, TD_CUDA_SIGHTINGS = 1024 };

typedef struct td_cuda_graph {
    uint64_t hash, last_use;
    char *bytes; /* of its batch; NULL if this entry is free */
    size_t size;
    CUgraphExec executable; /* NULL if the batch cannot be captured */
} td_cuda_graph;

/* Zeroed is empty. */
typedef struct td_cuda_replayer {
    uint64_t sightings[TD_CUDA_SIGHTINGS]; /* hashes of recent batches */
    td_cuda_graph graphs[TD_CUDA_MAX_GRAPHS];
    uint64_t clock;
} td_cuda_replayer;

/* The batch's graph, which is captured from `stream` at its second sighting; or else NULL. */
CUgraphExec td_cuda_replayer_find(td_cuda_replayer *replayer, const td_cuda_batch *batch,
                                  CUstream stream);

/* Leaves it empty. Graphs that were launched still finish. */
void td_cuda_replayer_clear(td_cuda_replayer *replayer);

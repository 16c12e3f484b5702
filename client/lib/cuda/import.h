/* The daemons' chunks that this process has imported: each once, whichever sessions use it, and
 * with no descriptor kept. Any thread.
 *
 * One that nothing uses lingers for half a second, as the next call is likely to want it again. */
#pragma once

#include "client/lib/cuda/context.h"
#include "proto/base/list.h"

typedef struct td_import {
    const td_local_gpu *gpu;
    CUmemGenericAllocationHandle handle;
    size_t size;

    /* Private. */
    td_list link;
    uint64_t daemon_id, chunk_id;
    size_t references;
    int64_t expiry;                 /* once it has no references */
    CUdeviceptr readable, writable; /* each mapped at its first use */
} td_import;

/* `descriptor` is borrowed, and is needed only if the chunk is not imported. */
TD_CHECKED td_status td_import_acquire(uint64_t daemon_id, const Td__Chunk *chunk, int descriptor,
                                       td_import **out_import);
/* No pending work may use it on the caller's behalf. */
void td_import_release(td_import *import);

/* The rest need the GPU's context. */

/* Where the chunk starts, in one of the two mappings that its users share. */
TD_CHECKED td_status td_import_locate(td_import *import, CUmemAccess_flags access,
                                      CUdeviceptr *out_base);

/* A further mapping. CUDA maps a chunk only from its start. */
TD_CHECKED td_status td_import_map(const td_import *import, CUmemAccess_flags access,
                                   CUdeviceptr *out_base);
CUresult td_import_protect(const td_import *import, CUdeviceptr base, CUmemAccess_flags access);
void td_import_unmap(const td_import *import, CUdeviceptr base);

#include "client/lib/cuda/import.h"

#include "client/lib/process.h"
#include "proto/base/clock.h"
#include "proto/base/error.h"

#include <pthread.h>
#include <stdlib.h>

/* Importing and mapping cost far more than a call to the daemon, so a loop should not repeat them.
 * But a chunk that the daemon has freed takes the GPU's memory for as long as it is imported. */
#define LINGER (500 * TD_MILLISECOND)

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* guards these, and the private fields */
static td_list imports = {&imports, &imports};
static bool has_sweeper, is_exiting;

/* ---- Mappings ---- */

CUresult td_import_protect(const td_import *import, CUdeviceptr base, CUmemAccess_flags access) {
    CUmemAccessDesc description = {
        {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = import->gpu->ordinal}, access};
    return td_cuda.MemSetAccess(base, import->size, &description, 1);
}

void td_import_unmap(const td_import *import, CUdeviceptr base) {
    if (base) {
        td_cuda.MemUnmap(base, import->size);
        td_cuda.MemAddressFree(base, import->size);
    }
}

td_status td_import_map(const td_import *import, CUmemAccess_flags access, CUdeviceptr *out_base) {
    static const char action[] = "map GPU memory";
    CUdeviceptr base;
    TD_TRY(td_cuda_status(td_cuda.MemAddressReserve(&base, import->size, 0, 0, 0), action));
    CUresult result = td_cuda.MemMap(base, import->size, 0, import->handle, 0);
    if (result != CUDA_SUCCESS) {
        td_cuda.MemAddressFree(base, import->size);
    } else if ((result = td_import_protect(import, base, access)) != CUDA_SUCCESS) {
        td_import_unmap(import, base);
    } else {
        *out_base = base;
    }
    return td_cuda_status(result, action);
}

td_status td_import_locate(td_import *import, CUmemAccess_flags access, CUdeviceptr *out_base) {
    CUdeviceptr *base =
        access == CU_MEM_ACCESS_FLAGS_PROT_READ ? &import->readable : &import->writable;
    pthread_mutex_lock(&lock);
    td_status status = *base ? TD_OK : td_import_map(import, access, base);
    *out_base = *base;
    pthread_mutex_unlock(&lock);
    return status;
}

/* ---- Ending: these need the lock ---- */

/* For one that has left the list. */
static void destroy(td_import *import) {
    if (!is_exiting && td_context_push(import->gpu) == CUDA_SUCCESS) {
        td_import_unmap(import, import->readable);
        td_import_unmap(import, import->writable);
        td_context_pop(td_cuda.MemRelease(import->handle));
    }
    free(import);
}

/* Returns when the next one expires, or TD_NEVER. */
static int64_t destroy_expired(void) {
    int64_t now = td_now(), next = TD_NEVER;
    td_list expired;
    td_list_init(&expired);
    TD_LIST_EACH (link, &imports) {
        td_import *import = TD_CONTAINER(link, td_import, link);
        if (import->references == 0 && import->expiry <= now) {
            td_list_remove(link);
            td_list_append(&expired, link);
        } else if (import->references == 0 && import->expiry < next) {
            next = import->expiry;
        }
    }
    for (td_list *link; (link = td_list_pop(&expired));) {
        destroy(TD_CONTAINER(link, td_import, link));
    }
    return next;
}

/* Not a job for the library's usual thread, which forks and releases wait for: the driver may
 * block. */
static void *sweep(void *unused) {
    (void)unused;
    pthread_setname_np(pthread_self(), "tensord-unmap");
    /* Otherwise these calls could spoil a graph that the program is capturing. */
    td_cuda.ThreadExchangeStreamCaptureMode(&(CUstreamCaptureMode){CU_STREAM_CAPTURE_MODE_RELAXED});
    pthread_mutex_lock(&lock);
    for (int64_t next; (next = destroy_expired()) != TD_NEVER;) {
        pthread_mutex_unlock(&lock);
        struct timespec until = td_timespec(next);
        clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL);
        pthread_mutex_lock(&lock);
    }
    has_sweeper = false;
    pthread_mutex_unlock(&lock);
    return NULL;
}

/* The sweeper must not be inside the driver while that takes itself down. */
static void stop_sweeping(void) {
    if (!td_local_gpus_are_inherited()) {
        pthread_mutex_lock(&lock);
        is_exiting = true;
        pthread_mutex_unlock(&lock);
    }
}

static bool start_sweeper(void) {
    static bool stops_at_exit;
    stops_at_exit = stops_at_exit || atexit(stop_sweeping) == 0;
    has_sweeper = has_sweeper || (stops_at_exit && td_process_start_thread(sweep, NULL));
    return has_sweeper;
}

/* ---- References ---- */

void td_import_release(td_import *import) {
    pthread_mutex_lock(&lock);
    import->expiry = td_now() + LINGER;
    if (--import->references == 0 && (is_exiting || !start_sweeper())) {
        td_list_remove(&import->link);
        destroy(import);
    }
    pthread_mutex_unlock(&lock);
}

static td_status import_from(td_import *import, int descriptor) {
    if (descriptor < 0) {
        return td_fail(TD_INTERNAL, "the daemon used a GPU's chunk without offering it");
    }
    CUresult result = td_context_push(import->gpu);
    if (result == CUDA_SUCCESS) {
        result = td_context_pop(
            td_cuda.MemImportFromShareableHandle(&import->handle, (void *)(uintptr_t)descriptor,
                                                 CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR));
    }
    return td_cuda_status(result, "import the daemon's GPU memory");
}

static td_status acquire(const td_import *wanted, int descriptor, td_import **out_import) {
    TD_LIST_EACH (link, &imports) {
        td_import *import = TD_CONTAINER(link, td_import, link);
        if (import->daemon_id == wanted->daemon_id && import->chunk_id == wanted->chunk_id) {
            import->references++;
            *out_import = import;
            return TD_OK;
        }
    }
    td_import *import = malloc(sizeof *import);
    if (!import) {
        return td_out_of_memory();
    }
    *import = *wanted;
    td_status status = import_from(import, descriptor);
    if (status != TD_OK) {
        free(import);
        return status;
    }
    td_list_append(&imports, &import->link);
    *out_import = import;
    return TD_OK;
}

td_status td_import_acquire(uint64_t daemon_id, const Td__Chunk *chunk, int descriptor,
                            td_import **out_import) {
    td_import wanted = {
        .size = chunk->size, .daemon_id = daemon_id, .chunk_id = chunk->id, .references = 1};
    TD_TRY(td_local_gpu_find(chunk->gpu.data, &wanted.gpu));
    pthread_mutex_lock(&lock);
    td_status status = acquire(&wanted, descriptor, out_import);
    pthread_mutex_unlock(&lock);
    return status;
}

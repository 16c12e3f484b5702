#include "kernels/cuda/driver/driver.h"

#include "proto/base/error.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define FORK_ADVICE                                                                                \
    "CUDA cannot be used in a process that was forked after using it; start the process with "     \
    "exec, or multiprocessing's \"spawn\""

td_cuda_driver td_cuda;

static struct {
    pthread_once_t once;
    pid_t process;
    char failure[TD_ERROR_SIZE]; /* empty if there was none */
} loader = {PTHREAD_ONCE_INIT};

static td_status find_function(PFN_cuGetProcAddress_v11030 find, const char *name, int version,
                               void *out_function) {
    void **function = out_function;
    if (find(name, function, version, CU_GET_PROC_ADDRESS_LEGACY_STREAM) != CUDA_SUCCESS ||
        !*function) {
        return td_fail(TD_NOT_FOUND, "the NVIDIA driver is too old: it lacks %s", name);
    }
    return TD_OK;
}

static td_status find_functions(void) {
    /* It is never closed: the driver has threads of its own. */
    void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
    if (!library) {
        return td_fail(TD_NOT_FOUND, "the NVIDIA driver is not installed (%s)", dlerror());
    }
    PFN_cuGetProcAddress_v11030 find = dlsym(library, "cuGetProcAddress");
    if (!find) {
        return td_fail(TD_NOT_FOUND, "the NVIDIA driver is too old: it lacks cuGetProcAddress");
    }
#define FIND(name, version) TD_TRY(find_function(find, "cu" #name, version, &td_cuda.name));
    TD_CUDA_FUNCTIONS(FIND)
#undef FIND
    return TD_OK;
}

static td_status initialise(void) {
    CUresult result = td_cuda.Init(0);
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    switch (result) {
    case CUDA_ERROR_NO_DEVICE:
        return visible ? td_fail(TD_NOT_FOUND, "CUDA_VISIBLE_DEVICES=\"%s\" leaves no GPU", visible)
                       : td_fail(TD_NOT_FOUND, "the NVIDIA driver finds no GPU");
    case CUDA_ERROR_STUB_LIBRARY:
        return td_fail(TD_NOT_FOUND, "libcuda.so.1 is the CUDA toolkit's stub, not the driver");
    case CUDA_ERROR_SYSTEM_DRIVER_MISMATCH:
        return td_fail(TD_NOT_FOUND, "libcuda.so.1 does not match the kernel's NVIDIA module; "
                                     "after an upgrade, restart the machine");
    case CUDA_ERROR_NOT_INITIALIZED: /* the parent may have used it through another library */
        return td_fail(TD_NOT_FOUND, "the NVIDIA driver cannot start. " FORK_ADVICE);
    default:
        return td_cuda_status(result, "initialise the NVIDIA driver");
    }
}

static void load(void) {
    loader.process = getpid();
    if (find_functions() != TD_OK || initialise() != TD_OK) {
        snprintf(loader.failure, sizeof loader.failure, "%s", td_error_message());
    }
}

td_status td_cuda_load(void) {
    pthread_once(&loader.once, load);
    if (loader.failure[0]) {
        return td_fail(TD_NOT_FOUND, "%s", loader.failure);
    }
    if (loader.process != getpid()) {
        return td_fail(TD_FAILED_PRECONDITION, FORK_ADVICE);
    }
    return TD_OK;
}

td_status td_cuda_status(CUresult result, const char *action) {
    if (result == CUDA_SUCCESS) {
        return TD_OK;
    }
    const char *words = NULL;
    td_cuda.GetErrorString(result, &words);
    return td_fail(result == CUDA_ERROR_OUT_OF_MEMORY ? TD_RESOURCE_EXHAUSTED : TD_INTERNAL,
                   "cannot %s: %s (CUDA error %d)", action, words ? words : "unknown error",
                   (int)result);
}

bool td_cuda_is_fatal(CUresult result) {
    switch (result) {
    case CUDA_ERROR_DEINITIALIZED:
    case CUDA_ERROR_ECC_UNCORRECTABLE:
    case CUDA_ERROR_NVLINK_UNCORRECTABLE:
    case CUDA_ERROR_ILLEGAL_ADDRESS:
    case CUDA_ERROR_LAUNCH_TIMEOUT:
    case CUDA_ERROR_CONTEXT_IS_DESTROYED:
    case CUDA_ERROR_ASSERT:
    case CUDA_ERROR_HARDWARE_STACK_ERROR:
    case CUDA_ERROR_ILLEGAL_INSTRUCTION:
    case CUDA_ERROR_MISALIGNED_ADDRESS:
    case CUDA_ERROR_INVALID_ADDRESS_SPACE:
    case CUDA_ERROR_INVALID_PC:
    case CUDA_ERROR_LAUNCH_FAILED:
    case CUDA_ERROR_EXTERNAL_DEVICE:
        return true;
    default:
        return false;
    }
}

#include "kernels/cuda/nvrtc.h"

#include "kernels/cuda/embedded_headers.h"
#include "proto/base/list.h"

#include <cuda.h>
#include <dlfcn.h>
#include <nvrtc.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

/* The build lists the headers as X(the array that holds its text, its path). */
#define DECLARE(symbol, path) extern const unsigned char(symbol)[];
#define TEXT(symbol, path) (const char *)(symbol),
#define PATH(symbol, path) path,
TD_EMBEDDED_HEADERS(DECLARE)
static const char *const header_texts[] = {TD_EMBEDDED_HEADERS(TEXT)};
static const char *const header_paths[] = {TD_EMBEDDED_HEADERS(PATH)};

#define FUNCTIONS(X)                                                                               \
    X(CreateProgram)                                                                               \
    X(DestroyProgram)                                                                              \
    X(CompileProgram)                                                                              \
    X(GetProgramLogSize)                                                                           \
    X(GetProgramLog)                                                                               \
    X(GetCUBINSize)                                                                                \
    X(GetCUBIN)                                                                                    \
    X(GetErrorString)

#define MEMBER(name) __typeof__(nvrtc##name) *(name);
static struct {
    pthread_once_t once;
    bool is_loaded;
    FUNCTIONS(MEMBER)
} nvrtc = {PTHREAD_ONCE_INIT};

enum { MAJOR_VERSION = CUDA_VERSION / 1000 };

/* NVRTC opens this by name alone, and not through the daemon's own library path. So where only that
 * path leads to it, as with NVIDIA's Python packages, it has to be loaded already. */
static void load_builtins(void *library) {
    __typeof__(nvrtcVersion) *version = dlsym(library, "nvrtcVersion");
    int major, minor;
    if (version && version(&major, &minor) == NVRTC_SUCCESS) {
        char name[64];
        snprintf(name, sizeof name, "libnvrtc-builtins.so.%d.%d", major, minor);
        dlopen(name, RTLD_NOW | RTLD_LOCAL);
    }
}

/* That of the toolkit's major version, whose cubins suit any driver that takes the built ones. */
static void load(void) {
    char name[32];
    snprintf(name, sizeof name, "libnvrtc.so.%d", MAJOR_VERSION);
    void *library = dlopen(name, RTLD_NOW | RTLD_LOCAL);
    nvrtc.is_loaded = library != NULL;
#define FIND(name)                                                                                 \
    nvrtc.name = library ? dlsym(library, "nvrtc" #name) : NULL;                                   \
    nvrtc.is_loaded &= nvrtc.name != NULL;
    FUNCTIONS(FIND)
    if (library) {
        load_builtins(library);
    }
}

static td_status failure(nvrtcProgram program, nvrtcResult result) {
    size_t size = 0;
    char *log = program && nvrtc.GetProgramLogSize(program, &size) == NVRTC_SUCCESS
                    ? calloc(size + 1, 1)
                    : NULL;
    bool has_log = log && nvrtc.GetProgramLog(program, log) == NVRTC_SUCCESS;
    td_status status = td_fail(TD_INTERNAL, "cannot compile a kernel: %s: %s",
                               nvrtc.GetErrorString(result), has_log ? log : "");
    free(log);
    return status;
}

static td_status compile(nvrtcProgram program, int architecture, void **out_image) {
    char target[48];
    snprintf(target, sizeof target, "--gpu-architecture=sm_%d", architecture);
    /* A product that was fused with the next step's sum would skip a rounding. */
    const char *options[] = {target, "--std=c++17", "--fmad=false"};
    size_t size;
    nvrtcResult result = nvrtc.CompileProgram(program, TD_LENGTH(options), options);
    result = result ? result : nvrtc.GetCUBINSize(program, &size);
    if (result) {
        return failure(program, result);
    }
    char *image = malloc(size);
    if (!image) {
        return td_out_of_memory();
    }
    result = nvrtc.GetCUBIN(program, image);
    if (result) {
        free(image);
        return failure(program, result);
    }
    *out_image = image;
    return TD_OK;
}

td_status td_nvrtc_compile(const char *source, int architecture, void **out_image) {
    pthread_once(&nvrtc.once, load);
    if (!nvrtc.is_loaded) {
        return td_fail(TD_NOT_FOUND, "libnvrtc.so.%d is not on the library path", MAJOR_VERSION);
    }
    nvrtcProgram program;
    nvrtcResult result = nvrtc.CreateProgram(&program, source, "fused.cu", TD_LENGTH(header_texts),
                                             header_texts, header_paths);
    if (result) {
        return failure(NULL, result);
    }
    td_status status = compile(program, architecture, out_image);
    nvrtc.DestroyProgram(&program);
    return status;
}

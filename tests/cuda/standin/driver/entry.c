/* The one symbol that the product looks up, and the words for errors. */
#include "kernels/cuda/driver/driver.h"
#include "tests/cuda/standin/driver/call.h"

#include <string.h>

/* _Generic holds each function to the signature of its pinned version. */
#define ENTRY(name, version)                                                                       \
    {"cu" #name, version, _Generic(cu##name, PFN_cu##name##_v##version : cu##name)},
static const struct {
    const char *name;
    int version;
    void *function;
} entries[] = {TD_CUDA_FUNCTIONS(ENTRY)};

/* cuda.h gives this name to a later version. */
#undef cuGetProcAddress
__attribute__((visibility("default"))) CUresult
cuGetProcAddress(const char *name, void **out_function, int version, cuuint64_t flags);

CUresult cuGetProcAddress(const char *name, void **out_function, int version, cuuint64_t flags) {
    *out_function = NULL;
    STANDIN_REQUIRE(flags <= CU_GET_PROC_ADDRESS_LEGACY_STREAM, CUDA_ERROR_INVALID_VALUE);
    for (size_t i = 0; i < TD_LENGTH(entries); i++) {
        if (strcmp(entries[i].name, name) == 0 && entries[i].version == version) {
            *out_function = entries[i].function;
            return CUDA_SUCCESS;
        }
    }
    return standin_refuse(CUDA_ERROR_NOT_FOUND, "there is no %s of version %d", name, version);
}

CUresult cuGetErrorString(CUresult result, const char **out_words) {
    static const struct {
        CUresult result;
        const char *words;
    } known[] = {
        {CUDA_SUCCESS, "no error"},
        {CUDA_ERROR_INVALID_VALUE, "invalid argument"},
        {CUDA_ERROR_OUT_OF_MEMORY, "out of memory"},
        {CUDA_ERROR_NOT_INITIALIZED, "initialization error"},
        {CUDA_ERROR_INVALID_DEVICE, "invalid device ordinal"},
        {CUDA_ERROR_INVALID_CONTEXT, "invalid device context"},
        {CUDA_ERROR_INVALID_HANDLE, "invalid resource handle"},
        {CUDA_ERROR_NOT_FOUND, "named symbol not found"},
        {CUDA_ERROR_ILLEGAL_ADDRESS, "an illegal memory access was encountered"},
        {CUDA_ERROR_NOT_SUPPORTED, "operation not supported"},
    };
    for (size_t i = 0; i < TD_LENGTH(known); i++) {
        if (known[i].result == result) {
            *out_words = known[i].words;
            return CUDA_SUCCESS;
        }
    }
    *out_words = NULL;
    return CUDA_ERROR_INVALID_VALUE;
}

#include "proto/base/dtype.h"

#include <string.h>

static const struct {
    const char *name;
    size_t size;
} dtypes[TD_DTYPE_LIMIT] = {
    [TD_FLOAT16] = {"float16", 2},
    [TD_BFLOAT16] = {"bfloat16", 2},
    [TD_FLOAT32] = {"float32", 4},
    [TD_FLOAT64] = {"float64", 8},
    [TD_FLOAT8_E5M2] = {"float8_e5m2", 1},
    [TD_FLOAT8_E4M3FN] = {"float8_e4m3fn", 1},
    [TD_COMPLEX64] = {"complex64", 8},
    [TD_COMPLEX128] = {"complex128", 16},
    [TD_INT8] = {"int8", 1},
    [TD_INT16] = {"int16", 2},
    [TD_INT32] = {"int32", 4},
    [TD_INT64] = {"int64", 8},
    [TD_UINT8] = {"uint8", 1},
    [TD_UINT16] = {"uint16", 2},
    [TD_UINT32] = {"uint32", 4},
    [TD_UINT64] = {"uint64", 8},
    [TD_BOOL] = {"bool", 1},
    [TD_STRING] = {"string", sizeof(td_string)},
    [TD_RESOURCE] = {"resource", 0},
};

const char *td_dtype_name(td_dtype dtype) {
    return (unsigned)dtype < TD_DTYPE_LIMIT && dtypes[dtype].name ? dtypes[dtype].name : "unknown";
}

td_dtype td_dtype_from_name(const char *name) {
    for (int dtype = 0; dtype < TD_DTYPE_LIMIT; dtype++) {
        if (dtypes[dtype].name && strcmp(dtypes[dtype].name, name) == 0) {
            return (td_dtype)dtype;
        }
    }
    return TD_NO_DTYPE;
}

size_t td_dtype_size(td_dtype dtype) {
    return (unsigned)dtype < TD_DTYPE_LIMIT ? dtypes[dtype].size : 0;
}

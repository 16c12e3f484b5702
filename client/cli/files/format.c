#include "client/cli/files/format.h"

#include <string.h>

static const struct {
    const char *name, *suffix;
} formats[FORMAT_COUNT] = {
    [FORMAT_NPY] = {"npy", ".npy"},
    [FORMAT_NPZ] = {"npz", ".npz"},
    [FORMAT_SAFETENSORS] = {"safetensors", ".safetensors"},
    [FORMAT_INDEX] = {"index", ".index.json"},
};

static const struct {
    const char *npy, *safetensors;
} codes[] = {
    [TD_BOOL] = {"b1", "BOOL"},           [TD_INT8] = {"i1", "I8"},
    [TD_INT16] = {"i2", "I16"},           [TD_INT32] = {"i4", "I32"},
    [TD_INT64] = {"i8", "I64"},           [TD_UINT8] = {"u1", "U8"},
    [TD_UINT16] = {"u2", "U16"},          [TD_UINT32] = {"u4", "U32"},
    [TD_UINT64] = {"u8", "U64"},          [TD_FLOAT8_E4M3FN] = {NULL, "F8_E4M3"},
    [TD_FLOAT8_E5M2] = {NULL, "F8_E5M2"}, [TD_BFLOAT16] = {NULL, "BF16"},
    [TD_FLOAT16] = {"f2", "F16"},         [TD_FLOAT32] = {"f4", "F32"},
    [TD_FLOAT64] = {"f8", "F64"},         [TD_COMPLEX64] = {"c8", "C64"},
    [TD_COMPLEX128] = {"c16", NULL},
};

enum { CODE_COUNT = sizeof codes / sizeof *codes };

const char *format_name(file_format format) {
    return formats[format].name;
}

file_format format_named(const char *name) {
    file_format format = 0;
    while (format < FORMAT_COUNT && strcmp(name, formats[format].name) != 0) {
        format++;
    }
    return format;
}

file_format format_of_suffix(const char *path) {
    file_format format = 0;
    while (format < FORMAT_COUNT && !ends_with(path, formats[format].suffix)) {
        format++;
    }
    return format;
}

const char *dtype_code(file_format format, td_dtype dtype) {
    if ((int)dtype >= CODE_COUNT) {
        return NULL;
    }
    return format == FORMAT_NPY ? codes[dtype].npy : codes[dtype].safetensors;
}

td_dtype dtype_of_code(file_format format, const char *code) {
    for (int dtype = 0; dtype < CODE_COUNT; dtype++) {
        const char *known = dtype_code(format, dtype);
        if (known && strcmp(known, code) == 0) {
            return dtype;
        }
    }
    return TD_NO_DTYPE;
}

bool ends_with(const char *text, const char *suffix) {
    size_t size = strlen(text), suffix_size = strlen(suffix);
    return size >= suffix_size && strcasecmp(text + size - suffix_size, suffix) == 0;
}

bool has_parent_step(const char *path) {
    return strcmp(path, "..") == 0 || strncmp(path, "../", 3) == 0 || strstr(path, "/../") ||
           ends_with(path, "/..");
}

/* What the readers and the writers agree on: the formats, their names for dtypes, and limits. */
#pragma once

#include <stdbool.h>
#include <tensord/dtype.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "little-endian data is copied as it is");

typedef enum file_format {
    FORMAT_NPY,
    FORMAT_NPZ,
    FORMAT_SAFETENSORS,
    FORMAT_INDEX, /* JSON that names safetensors shards */
    FORMAT_COUNT,
} file_format;

#define NPY_MAGIC "\x93NUMPY"
#define EMPTY_ZIP_MAGIC "PK\5\6"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"
/* In a safetensors header, and in a bundle, where it is a string tensor of [key, value] rows. */
#define METADATA_KEY "__metadata__"

enum {
    MOST_MEMBERS = 65536, /* the daemon's limit on a bundle */
    /* A header or an index: 256 bytes for each member. Its tree takes many times as much. */
    LONGEST_JSON = 16 << 20,
    STEP_SIZE = 4 << 20, /* the most that is read, written or buffered at once */
};

/* "npy", "npz", "safetensors" or "index". */
const char *format_name(file_format format);
/* Each returns FORMAT_COUNT if there is none. */
file_format format_named(const char *name);
file_format format_of_suffix(const char *path);

/* A dtype's name in .npy (without the byte order), or in safetensors; NULL if it has none. */
const char *dtype_code(file_format format, td_dtype dtype);
/* TD_NO_DTYPE if there is none. */
td_dtype dtype_of_code(file_format format, const char *code);

bool ends_with(const char *text, const char *suffix);
/* Whether one of a path's components is "..". */
bool has_parent_step(const char *path);

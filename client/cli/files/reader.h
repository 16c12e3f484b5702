/* Reading files of tensors. The readers know nothing of the daemon: they fill what a sink gives
 * them. They trust no byte of a file, and check each size against the file's before they use it. */
#pragma once

#include "client/cli/files/failure.h"
#include "client/cli/files/format.h"
#include "client/cli/files/progress.h"
#include "client/cli/files/source.h"

#include <tensord/dtype.h>

typedef struct array_layout {
    td_dtype dtype;
    int rank;
    int64_t shape[TD_MAX_RANK];
    size_t count;
} array_layout;

/* Where tensors go, one at a time. A reader that fails may leave one begun. */
typedef struct tensor_sink tensor_sink;
struct tensor_sink {
    /* Gives room for the elements, row-major. Strings are td_string, and last until `finish`. */
    td_status (*begin)(tensor_sink *sink, const array_layout *layout, void **out_elements);
    /* The key is NULL for the one array of a .npy file. */
    td_status (*finish)(tensor_sink *sink, const char *key);
    progress bar;
    bool keeps_metadata;   /* as a tensor under METADATA_KEY */
    bool skipped_metadata; /* set by a reader, if there was some and it was not kept */
};

/* Reads a file of any format, which it tells by the content. `path` leads to an index's shards, and
 * is NULL for standard input. */
td_status read_tensors(FILE *file, const char *path, tensor_sink *sink, file_format *out_format);

/* Peeks at a source that has not been read. */
td_status tell_format(source *from, file_format *out_format);

td_status read_npy(source *from, const char *key, tensor_sink *sink);
/* It borrows the descriptor, which is of a regular file of that size. */
td_status read_npz(int descriptor, uint64_t size, tensor_sink *sink);
td_status read_safetensors(source *from, tensor_sink *sink);
td_status read_index(source *from, const char *path, tensor_sink *sink);

/* For the readers. The first two build a layout from a zeroed one, and refuse what would overflow.
 */
td_status layout_add_dimension(array_layout *layout, int64_t size);
td_status layout_finish(array_layout *layout, size_t element_size);
td_status check_member_count(uint64_t count);
/* source_read, in steps that move the bar. */
td_status read_with_progress(source *from, void *buffer, size_t size, progress *bar);

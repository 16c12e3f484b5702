/* A window that slides over the bytes of a file, which are inflated first if it is compressed.
 * One thread at a time. Bytes leave only when they are consumed, so a call that is cancelled or
 * finds no memory loses nothing.
 *
 * Clients decide how many streams there are, so only some keep a descriptor. The rest open their
 * file again for each read. */
#pragma once

#include "handles/memory.h"
#include "kernels/files/root.h"

#include <sys/types.h>

typedef enum td_compression {
    TD_UNCOMPRESSED,
    TD_COMPRESSED_ZLIB,
    TD_COMPRESSED_GZIP,
} td_compression;

/* From TensorFlow's names: "", "ZLIB" and "GZIP". */
TD_CHECKED td_status td_compression_parse(td_string name, td_compression *out_compression);

typedef struct td_stream {
    td_file file;
    char *data; /* the window, which the caller may overwrite as it consumes it */
    size_t size;
    uint64_t position; /* of `data`, among the inflated bytes */
    bool is_at_end;    /* nothing follows the window */

    /* Private. */
    uint64_t offset; /* in the file */
    bool keeps_file_open;
    dev_t device; /* with `inode`, tells the file from another at its path */
    ino_t inode;
    td_memory *memory;
    td_buffer *buffer;
    struct td_inflater *inflater;
} td_stream;

/* May block. Its buffers are allocated from `memory`, which is the host's. */
TD_CHECKED td_status td_stream_init(td_stream *stream, const td_path *path,
                                    td_compression compression, td_memory *memory);
void td_stream_deinit(td_stream *stream);

/* Widens the window to at least `size` bytes, or to the end. Memory grows with the bytes that are
 * there, not with `size`. Returns TD_DEFERRED if it must read and may not block. */
TD_CHECKED td_status td_stream_fill(td_stream *stream, uint64_t size, const td_cancel *cancel,
                                    bool may_block);

/* The bytes stay where they are until the next fill. */
static inline void td_stream_consume(td_stream *stream, size_t size) {
    stream->data += size;
    stream->size -= size;
    stream->position += size;
}

#include "kernels/files/stream.h"

#include "kernels/string_compare.h"

#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <zlib.h>

enum {
    WINDOW_BYTES = 256 << 10, /* at first; it fits the cache, and makes system calls rare */
    STEP_BYTES = 4 << 20,     /* between checks for cancellation */
    INPUT_BYTES = 64 << 10,
    ZLIB_STATE_BYTES = 40 << 10, /* what zlib allocates itself */
    GZIP_WINDOW_BITS = MAX_WBITS + 16,
};

/* Streams keep at most one in this many of the process's descriptors. Sessions need the rest. */
enum { DESCRIPTOR_SHARE = 4 };

static atomic_size_t descriptors_kept;

typedef struct td_inflater {
    z_stream state;
    const char *format;
    bool is_between_members; /* so the file may end here */
    unsigned char input[INPUT_BYTES];
} td_inflater;

td_status td_compression_parse(td_string name, td_compression *out_compression) {
    static const char *const names[] = {"", "ZLIB", "GZIP"};
    for (td_compression i = TD_UNCOMPRESSED; i <= TD_COMPRESSED_GZIP; i++) {
        if (td_string_is(name, names[i])) {
            *out_compression = i;
            return TD_OK;
        }
    }
    return td_invalid("the compression must be \"\", \"ZLIB\" or \"GZIP\", not \"%.*s\"",
                      (int)(name.size < 32 ? name.size : 32), name.data);
}

static td_status start_inflater(td_stream *stream, bool is_gzip) {
    TD_TRY(td_memory_charge(stream->memory, sizeof(td_inflater) + ZLIB_STATE_BYTES));
    td_inflater *inflater = calloc(1, sizeof *inflater);
    if (!inflater ||
        inflateInit2(&inflater->state, is_gzip ? GZIP_WINDOW_BITS : MAX_WBITS) != Z_OK) {
        free(inflater);
        td_memory_refund(stream->memory, sizeof(td_inflater) + ZLIB_STATE_BYTES);
        return td_fail(TD_RESOURCE_EXHAUSTED, "no memory to inflate \"%s\"",
                       stream->file.path.text);
    }
    inflater->format = is_gzip ? "GZIP" : "ZLIB";
    inflater->is_between_members = true;
    stream->inflater = inflater;
    return TD_OK;
}

static bool may_keep_descriptor(void) {
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    if (++descriptors_kept <= limit.rlim_cur / DESCRIPTOR_SHARE) {
        return true;
    }
    descriptors_kept--;
    return false;
}

static td_status open_file(td_stream *stream, const td_path *path) {
    TD_TRY(td_file_open(&stream->file, path));
    stream->keeps_file_open = may_keep_descriptor();
    if (!stream->keeps_file_open) {
        struct stat facts = {0};
        fstat(stream->file.descriptor, &facts);
        stream->device = facts.st_dev;
        stream->inode = facts.st_ino;
        td_file_close(&stream->file);
    }
    return TD_OK;
}

static td_status reopen_and_read(const td_stream *stream, void *data, size_t size,
                                 const td_cancel *cancel) {
    td_file file;
    td_status status = td_file_open(&file, &stream->file.path);
    struct stat facts;
    if (status == TD_NOT_FOUND ||
        (status == TD_OK && (fstat(file.descriptor, &facts) != 0 ||
                             facts.st_dev != stream->device || facts.st_ino != stream->inode))) {
        status = td_fail(TD_DATA_LOSS,
                         "\"%s\" was replaced or removed while it was being read, and too many "
                         "files were open to keep it: raise the daemon's `ulimit -n`",
                         stream->file.path.text);
    }
    if (status == TD_OK) {
        status = td_file_read(&file, stream->offset, data, size, cancel);
    }
    td_file_close(&file);
    return status;
}

td_status td_stream_init(td_stream *stream, const td_path *path, td_compression compression,
                         td_memory *memory) {
    *stream = (td_stream){.memory = memory};
    TD_TRY(open_file(stream, path));
    bool is_small = compression == TD_UNCOMPRESSED && stream->file.size < WINDOW_BYTES;
    td_status status = td_buffer_allocate(memory, is_small ? stream->file.size + 1 : WINDOW_BYTES,
                                          &stream->buffer);
    if (status == TD_OK && compression != TD_UNCOMPRESSED) {
        status = start_inflater(stream, compression == TD_COMPRESSED_GZIP);
    }
    if (status != TD_OK) {
        td_stream_deinit(stream);
        return status;
    }
    stream->data = stream->buffer->data;
    return TD_OK;
}

void td_stream_deinit(td_stream *stream) {
    if (stream->inflater) {
        inflateEnd(&stream->inflater->state);
        free(stream->inflater);
        td_memory_refund(stream->memory, sizeof(td_inflater) + ZLIB_STATE_BYTES);
    }
    td_buffer_release(stream->buffer);
    td_file_close(&stream->file);
    descriptors_kept -= stream->keeps_file_open;
}

/* Moves the window to the start of its buffer, or of a larger one if it fills over half. */
static td_status make_room(td_stream *stream) {
    td_buffer *old = stream->buffer, *buffer = old;
    if (stream->size > old->size / 2) {
        TD_TRY(td_buffer_allocate(stream->memory, 2 * old->size, &buffer));
    }
    stream->data = memmove(buffer->data, stream->data, stream->size);
    stream->buffer = buffer;
    td_buffer_release(buffer == old ? NULL : old);
    return TD_OK;
}

static td_status read_file(td_stream *stream, void *data, size_t room, const td_cancel *cancel,
                           size_t *out_size) {
    uint64_t left = stream->file.size - stream->offset;
    *out_size = left < room ? left : room;
    TD_TRY(stream->keeps_file_open || *out_size == 0
               ? td_file_read(&stream->file, stream->offset, data, *out_size, cancel)
               : reopen_and_read(stream, data, *out_size, cancel));
    stream->offset += *out_size;
    return TD_OK;
}

static td_status read_plain(td_stream *stream, size_t room, const td_cancel *cancel) {
    size_t size;
    TD_TRY(read_file(stream, stream->data + stream->size, room, cancel, &size));
    stream->size += size;
    stream->is_at_end = stream->offset == stream->file.size;
    return TD_OK;
}

/* Damage is reported only once the bytes before it have been asked for: zlib repeats its error. */
static td_status read_compressed(td_stream *stream, size_t room, const td_cancel *cancel) {
    td_inflater *inflater = stream->inflater;
    z_stream *state = &inflater->state;
    if (state->avail_in == 0) {
        size_t size;
        TD_TRY(read_file(stream, inflater->input, INPUT_BYTES, cancel, &size));
        state->next_in = inflater->input;
        state->avail_in = (uInt)size;
    }
    if (state->avail_in == 0 && inflater->is_between_members) {
        stream->is_at_end = true;
        return TD_OK;
    }
    state->next_out = (Bytef *)stream->data + stream->size;
    state->avail_out = (uInt)room;
    int result = inflate(state, Z_NO_FLUSH);
    stream->size += room - state->avail_out;
    inflater->is_between_members = result == Z_STREAM_END;
    if (result == Z_STREAM_END) {
        inflateReset(state);
    } else if (result != Z_OK && state->avail_out == room) {
        const char *reason = result == Z_BUF_ERROR ? "it is cut short" : state->msg;
        return td_fail(result == Z_MEM_ERROR ? TD_RESOURCE_EXHAUSTED : TD_DATA_LOSS,
                       "cannot inflate \"%s\" as %s: %s", stream->file.path.text, inflater->format,
                       reason ? reason : zError(result));
    }
    return TD_OK;
}

td_status td_stream_fill(td_stream *stream, uint64_t size, const td_cancel *cancel,
                         bool may_block) {
    while (stream->size < size && !stream->is_at_end) {
        if (!may_block) {
            return TD_DEFERRED;
        }
        TD_TRY(td_cancel_check(cancel));
        const char *limit = (char *)stream->buffer->data + stream->buffer->size;
        size_t room = (size_t)(limit - stream->data) - stream->size;
        if (room == 0) {
            TD_TRY(make_room(stream));
            continue;
        }
        room = room < STEP_BYTES ? room : STEP_BYTES;
        TD_TRY((stream->inflater ? read_compressed : read_plain)(stream, room, cancel));
    }
    return TD_OK;
}

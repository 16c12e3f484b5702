#include "kernels/files/records.h"

#include "kernels/files/crc32c.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum {
    SHORT_BYTES = 16 << 10, /* a few microseconds to check and copy */
    /* A TFRecord is its length, the length's checksum, its bytes and their checksum. */
    LENGTH_BYTES = 8,
    CHECKSUM_BYTES = 4,
    HEADER_BYTES = LENGTH_BYTES + CHECKSUM_BYTES,
};

struct td_records {
    td_records_format format;
    td_stream stream;
    uint64_t count, place;
    uint64_t next_start; /* of a fixed-length record */
};

/* One call of td_records_next. */
typedef struct request {
    td_records *records;
    td_stream *stream;
    const td_cancel *cancel;
    bool may_block;
} request;

static td_status fill(const request *call, uint64_t size) {
    return size > SHORT_BYTES && !call->may_block
               ? TD_DEFERRED
               : td_stream_fill(call->stream, size, call->cancel, call->may_block);
}

/* ---- Lines ---- */

/* Gives the size of the next line with its "\n", if it has one. */
static td_status find_line(const request *call, size_t *out_size) {
    const td_stream *stream = call->stream;
    for (size_t seen = 0;;) {
        TD_TRY(fill(call, seen + 1));
        size_t size = call->may_block || stream->size < SHORT_BYTES ? stream->size : SHORT_BYTES;
        const char *end = memchr(stream->data + seen, '\n', size - seen);
        if (end || size == seen) {
            *out_size = end ? (size_t)(end + 1 - stream->data) : size;
            return TD_OK;
        }
        seen = size;
    }
}

static size_t drop_returns(char *text, size_t size) {
    char *to = memchr(text, '\r', size);
    if (!to) {
        return size;
    }
    for (const char *from = to; from < text + size; from++) {
        *to = *from;
        to += *from != '\r';
    }
    return (size_t)(to - text);
}

static td_status read_line(const request *call, td_string *out_line) {
    size_t size;
    TD_TRY(find_line(call, &size));
    char *text = call->stream->data;
    bool is_ended = size > 0 && text[size - 1] == '\n';
    td_stream_consume(call->stream, size);
    size -= is_ended;
    size = call->records->format.keeps_inner_returns ? size - (size > 0 && text[size - 1] == '\r')
                                                     : drop_returns(text, size);
    *out_line = (td_string){is_ended || size > 0 ? text : NULL, size};
    call->records->place += out_line->data != NULL;
    return TD_OK;
}

static td_status next_line(const request *call, td_string *out_line) {
    while (call->records->place < (uint64_t)call->records->format.header_lines) {
        td_string skipped;
        TD_TRY(call->may_block ? read_line(call, &skipped) : TD_DEFERRED);
        if (!skipped.data) {
            return TD_OK;
        }
    }
    return read_line(call, out_line);
}

/* ---- TFRecords ---- */

static bool is_intact(const char *data, size_t size) {
    uint32_t stored;
    memcpy(&stored, data + size, sizeof stored);
    return td_crc32c_mask(td_crc32c(0, data, size)) == stored;
}

static td_status damage(const td_stream *stream, const char *kind, const char *advice) {
    return td_fail(TD_DATA_LOSS, "%s record at %" PRIu64 " of \"%s\"%s", kind, stream->position,
                   stream->file.path.text, advice);
}

static td_status next_tfrecord(const request *call, td_string *out_record) {
    td_stream *stream = call->stream;
    TD_TRY(fill(call, HEADER_BYTES));
    if (stream->size < HEADER_BYTES) {
        return stream->size ? damage(stream, "truncated", "") : TD_OK;
    }
    uint64_t size;
    memcpy(&size, stream->data, sizeof size);
    if (!is_intact(stream->data, LENGTH_BYTES) || size > INT64_MAX) {
        return damage(stream, "corrupted",
                      stream->position ? "" : ": is it a TFRecord file, with this compression?");
    }
    uint64_t total = HEADER_BYTES + size + CHECKSUM_BYTES;
    if (call->records->format.compression != TD_UNCOMPRESSED ||
        total <= stream->file.size - stream->position) {
        TD_TRY(fill(call, total));
    }
    if (stream->size < total) {
        return damage(stream, "truncated", "");
    }
    if (!is_intact(stream->data + HEADER_BYTES, size)) {
        return damage(stream, "corrupted", "");
    }
    *out_record = (td_string){stream->data + HEADER_BYTES, size};
    call->records->place = stream->position;
    td_stream_consume(stream, total);
    return TD_OK;
}

/* ---- Fixed lengths and whole files ---- */

static td_status next_fixed(const request *call, td_string *out_record) {
    td_records *records = call->records;
    td_stream *stream = call->stream;
    const td_records_format *format = &records->format;
    while (stream->position < records->next_start) {
        TD_TRY(fill(call, 1));
        if (stream->size == 0) {
            return TD_OK;
        }
        uint64_t gap = records->next_start - stream->position;
        td_stream_consume(stream, gap < stream->size ? gap : stream->size);
    }
    uint64_t needed = (uint64_t)format->record_bytes + (uint64_t)format->footer_bytes;
    TD_TRY(fill(call, needed));
    if (stream->size >= needed) {
        *out_record = (td_string){stream->data, (size_t)format->record_bytes};
        records->next_start += format->hop_bytes ? format->hop_bytes : format->record_bytes;
        records->place = records->count;
    }
    return TD_OK;
}

static td_status next_whole(const request *call, td_string *out_record) {
    if (call->records->count == 0) {
        TD_TRY(fill(call, UINT64_MAX));
        *out_record = (td_string){call->stream->data, call->stream->size};
    }
    return TD_OK;
}

static td_status check_remainder(const td_records *records) {
    const td_records_format *format = &records->format;
    const td_file *file = &records->stream.file;
    uint64_t margins = (uint64_t)format->header_bytes + (uint64_t)format->footer_bytes;
    if (format->kind != TD_RECORDS_FIXED_LENGTH || !format->refuses_remainder ||
        format->compression != TD_UNCOMPRESSED ||
        (file->size >= margins && (file->size - margins) % (uint64_t)format->record_bytes == 0)) {
        return TD_OK;
    }
    return td_invalid("\"%s\" has %" PRIu64 " bytes, which is not a header of %" PRId64
                      ", a footer of %" PRId64 " and a multiple of the record length, %" PRId64,
                      file->path.text, file->size, format->header_bytes, format->footer_bytes,
                      format->record_bytes);
}

/* ---- Any kind ---- */

td_status td_records_check_format(const td_records_format *format) {
    if (format->header_lines < 0 || format->header_bytes < 0 || format->footer_bytes < 0 ||
        format->hop_bytes < 0) {
        return td_invalid("the size of a header, footer or hop must not be negative");
    }
    if (format->kind == TD_RECORDS_FIXED_LENGTH && format->record_bytes <= 0) {
        return td_invalid("record_bytes must be positive, not %" PRId64, format->record_bytes);
    }
    return TD_OK;
}

td_status td_records_open(td_string path, const td_records_format *format, td_memory *memory,
                          td_records **out_records) {
    td_path checked;
    TD_TRY(td_records_check_format(format));
    TD_TRY(td_path_init(&checked, path, ""));
    td_records *records = malloc(sizeof *records);
    if (!records) {
        return td_fail(TD_RESOURCE_EXHAUSTED, "no memory to read \"%s\"", checked.text);
    }
    *records = (td_records){*format, .next_start = (uint64_t)format->header_bytes};
    td_status status = td_stream_init(&records->stream, &checked, format->compression, memory);
    if (status != TD_OK) {
        free(records);
        return status;
    }
    status = check_remainder(records);
    if (status != TD_OK) {
        td_records_close(records);
        return status;
    }
    *out_records = records;
    return TD_OK;
}

void td_records_close(td_records *records) {
    if (records) {
        td_stream_deinit(&records->stream);
        free(records);
    }
}

td_status td_records_next(td_records *records, const td_cancel *cancel, bool may_block,
                          td_string *out_record) {
    static td_status (*const readers[])(const request *, td_string *) = {
        [TD_RECORDS_LINES] = next_line,
        [TD_RECORDS_TFRECORD] = next_tfrecord,
        [TD_RECORDS_FIXED_LENGTH] = next_fixed,
        [TD_RECORDS_WHOLE_FILE] = next_whole,
    };
    request call = {records, &records->stream, cancel, may_block};
    *out_record = (td_string){0};
    TD_TRY(readers[records->format.kind](&call, out_record));
    records->count += out_record->data != NULL;
    return TD_OK;
}

uint64_t td_records_place(const td_records *records) {
    return records->place;
}

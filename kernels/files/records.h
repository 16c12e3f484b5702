/* Reads the records of a file under --files-root, in order. One thread at a time.
 *
 * It holds the file open, and memory in proportion to the longest record so far, which counts
 * against the limit. A call that fails has consumed no record: after a cancellation the next call
 * goes on from the same place, and after DataLoss it fails again. */
#pragma once

#include "kernels/files/stream.h"

typedef enum td_records_kind {
    TD_RECORDS_LINES, /* end at "\n" or "\r\n" */
    TD_RECORDS_TFRECORD,
    TD_RECORDS_FIXED_LENGTH,
    TD_RECORDS_WHOLE_FILE,
} td_records_kind;

typedef struct td_records_format {
    td_records_kind kind;
    td_compression compression;
    int64_t header_lines; /* to skip */
    /* TensorFlow's datasets leave out every "\r". Its readers keep those inside a line. */
    bool keeps_inner_returns;

    /* For fixed lengths. A record starts `hop_bytes` after the last, or if that is 0, at its end.
     */
    int64_t header_bytes, record_bytes, footer_bytes, hop_bytes;
    /* Refuses to open an uncompressed file that ends in part of a record. Otherwise that part is
     * left out. */
    bool refuses_remainder;
} td_records_format;

typedef struct td_records td_records;

/* Does not block. */
TD_CHECKED td_status td_records_check_format(const td_records_format *format);

/* May block. `memory` is the host's. */
TD_CHECKED td_status td_records_open(td_string path, const td_records_format *format,
                                     td_memory *memory, td_records **out_records);
/* Accepts NULL. Does no long work. */
void td_records_close(td_records *records);

/* The record lasts until the next call. At the end of the file, its `data` is NULL. Without
 * `may_block`, it returns TD_DEFERRED unless the record is short and has been read ahead. */
TD_CHECKED td_status td_records_next(td_records *records, const td_cancel *cancel, bool may_block,
                                     td_string *out_record);

/* Where the record last given lies, as TensorFlow's readers put it in a key: a line's number from
 * 1, a TFRecord's offset, or a fixed-length record's number from 0. */
uint64_t td_records_place(const td_records *records);

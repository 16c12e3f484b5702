/* A reader: the resource that goes through the records of one file after another. Any thread.
 *
 * Its lock is held while a file is read, so a caller that may not block only tries it. It is never
 * held by an op that waits for a file's name. */
#pragma once

#include "handles/resource.h"
#include "kernels/files/records.h"
#include "kernels/ops/string_list.h"

#include <pthread.h>

typedef struct td_reader_rules {
    td_records_format format;
    bool gives_names; /* it opens nothing: each name is the one record of its file */
} td_reader_rules;

typedef struct td_reader {
    td_resource resource;
    td_reader_rules rules;
    _Atomic int64_t record_count, file_count; /* may be read with no lock */

    pthread_mutex_t mutex;
    td_value name; /* of the current file. Empty between files, when an op stores the next. */

    /* Private. */
    td_memory *memory;
    td_records *records;
    td_string record; /* read, and not yet taken */
    td_string_list batch_keys, batch_records;
} td_reader;

extern const td_resource_type td_reader_type;

TD_CHECKED td_status td_reader_create(const char *name, const td_reader_rules *rules,
                                      td_memory *memory, td_resource **out_resource);

/* Fails if it was deleted. */
TD_CHECKED td_status td_reader_lock(td_reader *reader, bool may_block);
void td_reader_unlock(td_reader *reader);

/* These need the lock. */

typedef struct td_reading {
    td_string key, record;
    char key_text[PATH_MAX + sizeof ":18446744073709551615"];
} td_reading;

/* Shows the next record of the current file, which stays until td_reader_take. If there is none,
 * or the file cannot be opened, that file is no longer current. */
TD_CHECKED td_status td_reader_peek(td_reader *reader, const td_cancel *cancel, bool may_block,
                                    td_reading *out_reading);
void td_reader_take(td_reader *reader);

/* A batch is gathered in the reader, so an op that is stopped halfway leaves it for the next. Its
 * records come before all others. */
static inline int64_t td_reader_batch_size(const td_reader *reader) {
    return reader->batch_records.count;
}
/* Moves the record that td_reader_peek showed to the batch. */
TD_CHECKED td_status td_reader_gather(td_reader *reader, const td_reading *reading);
/* Takes the batch's first keys and records, as many as the shape holds, unless it fails. The caller
 * deinitialises both values in either case. */
TD_CHECKED td_status td_reader_take_batch(td_reader *reader, const td_shape *shape,
                                          td_value *out_keys, td_value *out_records);

/* Drops the current file and the batch, and zeroes the counts. */
void td_reader_reset(td_reader *reader);

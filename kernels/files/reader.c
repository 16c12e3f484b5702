#include "kernels/files/reader.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum { SHORT_BYTES = 16 << 10 }; /* that a thread which may not block can copy */

static void drop_file(td_reader *reader) {
    td_records_close(reader->records);
    td_value_deinit(&reader->name);
    reader->records = NULL;
    reader->record = (td_string){0};
}

static void drop_all(td_reader *reader) {
    drop_file(reader);
    td_string_list_deinit(&reader->batch_keys);
    td_string_list_deinit(&reader->batch_records);
}

/* If an op has the lock, it comes here again when it unlocks. */
static void retire(td_resource *resource) {
    td_reader *reader = (td_reader *)resource;
    if (pthread_mutex_trylock(&reader->mutex) == 0) {
        drop_all(reader);
        pthread_mutex_unlock(&reader->mutex);
    }
}

static void destroy(td_resource *resource) {
    td_reader *reader = (td_reader *)resource;
    drop_all(reader);
    pthread_mutex_destroy(&reader->mutex);
    free(reader);
}

static void summarise(td_resource *resource, td_summary *summary) {
    (void)resource;
    summary->dtype = TD_STRING;
}

const td_resource_type td_reader_type = {"reader", retire, destroy, summarise};

td_status td_reader_create(const char *name, const td_reader_rules *rules, td_memory *memory,
                           td_resource **out_resource) {
    TD_TRY(td_records_check_format(&rules->format));
    td_reader *reader = malloc(sizeof *reader);
    if (!reader) {
        return td_out_of_memory();
    }
    *reader = (td_reader){.rules = *rules, .mutex = PTHREAD_MUTEX_INITIALIZER, .memory = memory};
    reader->batch_keys = reader->batch_records = (td_string_list){memory};
    td_status status = td_resource_init(&reader->resource, &td_reader_type, name);
    if (status != TD_OK) {
        free(reader);
        return status;
    }
    *out_resource = &reader->resource;
    return TD_OK;
}

td_status td_reader_lock(td_reader *reader, bool may_block) {
    if ((may_block ? pthread_mutex_lock : pthread_mutex_trylock)(&reader->mutex) != 0) {
        return TD_DEFERRED;
    }
    if (reader->resource.is_deleted) {
        td_reader_unlock(reader);
        return td_fail(TD_NOT_FOUND, "reader \"%s\" does not exist: it was deleted",
                       reader->resource.name);
    }
    return TD_OK;
}

void td_reader_unlock(td_reader *reader) {
    pthread_mutex_unlock(&reader->mutex);
    if (reader->resource.is_deleted) {
        retire(&reader->resource);
    }
}

static void finish_file(td_reader *reader) {
    drop_file(reader);
    reader->file_count++;
}

static bool has_one_record(const td_reader *reader) {
    return reader->rules.format.kind == TD_RECORDS_WHOLE_FILE;
}

static td_status read_record(td_reader *reader, td_string name, const td_cancel *cancel,
                             bool may_block) {
    if (reader->rules.gives_names) {
        reader->record = (td_string){name.size ? name.data : "", name.size};
        return TD_OK;
    }
    if (!reader->records) {
        TD_TRY(may_block ? TD_OK : TD_DEFERRED);
        td_status status =
            td_records_open(name, &reader->rules.format, reader->memory, &reader->records);
        if (status != TD_OK) {
            drop_file(reader);
            return status;
        }
    }
    return td_records_next(reader->records, cancel, may_block, &reader->record);
}

td_status td_reader_peek(td_reader *reader, const td_cancel *cancel, bool may_block,
                         td_reading *out_reading) {
    td_string name = *(const td_string *)td_value_data(&reader->name);
    TD_TRY(reader->record.data ? TD_OK : read_record(reader, name, cancel, may_block));
    TD_TRY(may_block || reader->record.size <= SHORT_BYTES ? TD_OK : TD_DEFERRED);
    out_reading->record = reader->record;
    out_reading->key = name;
    if (!reader->record.data) {
        finish_file(reader);
    } else if (!has_one_record(reader)) {
        int size = snprintf(out_reading->key_text, sizeof out_reading->key_text, "%.*s:%" PRIu64,
                            (int)name.size, name.data, td_records_place(reader->records));
        out_reading->key = (td_string){out_reading->key_text, (size_t)size};
    }
    return TD_OK;
}

static void pass_record(td_reader *reader) {
    reader->record = (td_string){0};
    if (has_one_record(reader)) {
        finish_file(reader);
    }
}

void td_reader_take(td_reader *reader) {
    pass_record(reader);
    reader->record_count++;
}

td_status td_reader_gather(td_reader *reader, const td_reading *reading) {
    TD_TRY(td_string_list_reserve(&reader->batch_records, reading->record.size));
    TD_TRY(td_string_list_add(&reader->batch_keys, reading->key));
    TD_TRY(td_string_list_add(&reader->batch_records, reading->record));
    pass_record(reader);
    return TD_OK;
}

td_status td_reader_take_batch(td_reader *reader, const td_shape *shape, td_value *out_keys,
                               td_value *out_records) {
    int64_t count = td_shape_count(shape);
    TD_TRY(td_string_list_to_value(&reader->batch_keys, shape, out_keys));
    TD_TRY(td_string_list_to_value(&reader->batch_records, shape, out_records));
    td_string_list_drop(&reader->batch_keys, count);
    td_string_list_drop(&reader->batch_records, count);
    reader->record_count += count;
    return TD_OK;
}

void td_reader_reset(td_reader *reader) {
    drop_all(reader);
    reader->record_count = 0;
    reader->file_count = 0;
}

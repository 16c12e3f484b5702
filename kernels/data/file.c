/* Datasets of the records of files under --files-root, one file after another. */
#include "kernels/data/stages.h"

#include "kernels/files/records.h"

#include <math.h>

enum { FILENAMES };
enum { COMPRESSION = 1 };
enum { HEADER_BYTES = 1, RECORD_BYTES, FOOTER_BYTES, FIXED_LENGTH_COMPRESSION = 5 };

static td_status read_compression(const td_value *name, td_compression *out_compression) {
    return name->shape.rank == 0
               ? td_compression_parse(*(const td_string *)td_value_data(name), out_compression)
               : td_invalid("compression_type must be a scalar");
}

static td_status read_format(const td_dataset *dataset, td_records_format *out_format) {
    if (dataset->stage != &td_fixed_length_stage) {
        *out_format = (td_records_format){dataset->stage == &td_lines_stage ? TD_RECORDS_LINES
                                                                            : TD_RECORDS_TFRECORD};
        return read_compression(&dataset->arguments[COMPRESSION], &out_format->compression);
    }
    *out_format = (td_records_format){TD_RECORDS_FIXED_LENGTH, .refuses_remainder = true};
    TD_TRY(td_dataset_read(dataset, HEADER_BYTES, "header_bytes", 0, &out_format->header_bytes));
    TD_TRY(td_dataset_read(dataset, RECORD_BYTES, "record_bytes", 1, &out_format->record_bytes));
    TD_TRY(td_dataset_read(dataset, FOOTER_BYTES, "footer_bytes", 0, &out_format->footer_bytes));
    return read_compression(&dataset->arguments[FIXED_LENGTH_COMPRESSION],
                            &out_format->compression);
}

static td_status configure(td_dataset *dataset, const td_attr *attrs) {
    (void)attrs;
    if (dataset->arguments[FILENAMES].shape.rank > 1) {
        return td_invalid("filenames must be a scalar or a vector");
    }
    dataset->count = td_value_count(&dataset->arguments[FILENAMES]);
    td_records_format format;
    TD_TRY(read_format(dataset, &format));
    return td_records_check_format(&format);
}

static void close_file(td_cursor *cursor) {
    td_records **file = cursor->state;
    td_records_close(*file);
    *file = NULL;
}

/* From the file at the cursor's position. */
static td_status read_record(td_cursor *cursor, td_effort *effort, td_string *out_record) {
    const td_dataset *dataset = cursor->dataset;
    td_records **file = cursor->state;
    if (!*file) {
        const td_string *names = td_value_data(&dataset->arguments[FILENAMES]);
        td_records_format format;
        TD_TRY(td_effort_spend(effort, INFINITY));
        TD_TRY(read_format(dataset, &format));
        TD_TRY(td_records_open(names[cursor->position], &format, dataset->memory, file));
    }
    return td_effort_judge(effort,
                           td_records_next(*file, effort->cancel, effort->may_block, out_record));
}

/* A file that fails is left, so that `ignore_errors` goes on with the next. */
static td_status next(td_cursor *cursor, td_effort *effort, td_buffer **out_element) {
    while (cursor->position < cursor->dataset->count) {
        td_string record = {0};
        td_status status = read_record(cursor, effort, &record);
        if (status == TD_OK && record.data) {
            effort->budget -= (double)record.size;
            return td_element_of_scalar(cursor->dataset->memory, TD_STRING, &record, out_element);
        }
        if (!td_is_pause(status)) {
            close_file(cursor);
            cursor->position++;
        }
        TD_TRY(status);
    }
    return TD_OK;
}

#define FILE_STAGE                                                                                 \
    { 0, configure, next, sizeof(td_records *), .close = close_file }
const td_stage td_lines_stage = FILE_STAGE;
const td_stage td_tfrecords_stage = FILE_STAGE;
const td_stage td_fixed_length_stage = FILE_STAGE;

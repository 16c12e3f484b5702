/* Ops that decode strings of raw bytes, or of comma-separated text. */
#include "kernels/ops/families.h"
#include "kernels/ops/record.h"

#include <inttypes.h>
#include <string.h>

/* ---- DecodeRaw ---- */

enum { IS_LITTLE_ENDIAN };

static td_status raw_shape(td_kernel *kernel) {
    const td_value *input = &kernel->inputs[0];
    td_value *output = &kernel->outputs[0];
    const td_string *strings = td_value_data(input);
    size_t size = td_value_count(input) ? strings[0].size : 0, width = td_dtype_size(output->dtype);
    if (size % width != 0) {
        return td_invalid("a string of %zu bytes is not a whole number of %s, which takes %zu",
                          size, td_dtype_name(output->dtype), width);
    }
    output->shape = input->shape;
    return td_shape_append(&output->shape, (int64_t)(size / width));
}

static void copy_swapped(char *to, const char *from, size_t size, size_t width) {
    for (size_t i = 0; i < size; i++) {
        to[i] = from[i ^ (width - 1)];
    }
}

/* Other kernels rely on a bool being 0 or 1. */
static void copy_flags(char *to, const char *from, size_t size) {
    for (size_t i = 0; i < size; i++) {
        to[i] = (char)(from[i] != 0);
    }
}

static td_status raw_run(td_kernel *kernel) {
    const td_string *strings = td_value_data(&kernel->inputs[0]);
    td_dtype dtype = kernel->outputs[0].dtype;
    size_t width = td_dtype_size(dtype) / (td_dtype_in(dtype, TD_COMPLEXES) ? 2 : 1);
    char *out = td_value_data(&kernel->outputs[0]);
    for (int64_t i = 0, count = td_value_count(&kernel->inputs[0]); i < count; i++) {
        TD_TRY(td_cancel_check(kernel->cancel));
        size_t size = strings[i].size;
        if (size != strings[0].size) {
            return td_invalid("strings must be of one size, but string %" PRId64
                              " has %zu bytes and the first has %zu",
                              i, size, strings[0].size);
        }
        if (dtype == TD_BOOL) {
            copy_flags(out + i * size, strings[i].data, size);
        } else if (!kernel->attrs[IS_LITTLE_ENDIAN].flag) {
            copy_swapped(out + i * size, strings[i].data, size, width);
        } else if (size > 0) {
            memcpy(out + i * size, strings[i].data, size);
        }
    }
    return TD_OK;
}

/* ---- DecodeCSV ---- */

enum { FIELD_DELIM, USE_QUOTE_DELIM, NA_VALUE, SELECT_COLS };
enum { RECORDS, FIRST_DEFAULT };

static td_status check_selection(const td_kernel *kernel) {
    const td_attr *selection = &kernel->attrs[SELECT_COLS];
    size_t count = selection->list.count;
    if (count > 0 && count != (size_t)kernel->output_count) {
        return td_invalid("select_cols has %zu columns, but there are %d defaults", count,
                          kernel->output_count);
    }
    for (size_t i = 0; i < count; i++) {
        if (selection->list.items[i].integer <= (i ? selection->list.items[i - 1].integer : -1)) {
            return td_invalid("select_cols must be increasing, and not negative");
        }
    }
    return TD_OK;
}

static td_status csv_shape(td_kernel *kernel) {
    if (kernel->attrs[FIELD_DELIM].text.size != 1) {
        return td_invalid("field_delim must be one byte, not \"%s\"",
                          td_record_quote(kernel->attrs[FIELD_DELIM].text).text);
    }
    if (kernel->output_count == 0) {
        return td_invalid("record_defaults needs at least one tensor");
    }
    TD_TRY(check_selection(kernel));
    for (int i = 0; i < kernel->output_count; i++) {
        const td_value *fallback = &kernel->inputs[FIRST_DEFAULT + i];
        if (fallback->shape.rank > 1 || td_value_count(fallback) > 1) {
            return td_invalid("default %d must have shape [], [1] or [0], not %s", i,
                              td_shape_text(&fallback->shape).text);
        }
    }
    return td_shape_like_input(kernel);
}

typedef struct csv_reader {
    const char *at, *end;
    char delimiter;
    bool has_quotes;
    char *text; /* where the next field goes, without its quotes */
} csv_reader;

static bool is_line_break(char byte) {
    return byte == '\n' || byte == '\r';
}

/* This and the next stop at the delimiter, or at the end of the record. */
static td_status read_plain(csv_reader *reader) {
    for (; reader->at < reader->end && *reader->at != reader->delimiter; reader->at++) {
        if (is_line_break(*reader->at) || (reader->has_quotes && *reader->at == '"')) {
            return td_invalid("a field that holds a quote or a line break must be quoted");
        }
        *reader->text++ = *reader->at;
    }
    return TD_OK;
}

static td_status read_quoted(csv_reader *reader) {
    for (reader->at++; reader->at < reader->end; reader->at++) {
        if (*reader->at == '"') {
            if (++reader->at == reader->end || *reader->at == reader->delimiter) {
                return TD_OK;
            }
            if (*reader->at != '"') {
                return td_invalid("a quote inside a quoted field must be doubled");
            }
        }
        *reader->text++ = *reader->at;
    }
    return td_invalid("a quoted field has no closing quote");
}

static td_status read_field(csv_reader *reader, td_string *out_field) {
    const char *start = reader->text;
    bool is_quoted = reader->has_quotes && reader->at < reader->end && *reader->at == '"';
    TD_TRY(is_quoted ? read_quoted(reader) : read_plain(reader));
    reader->at += reader->at < reader->end;
    *out_field = (td_string){start, (size_t)(reader->text - start)};
    return TD_OK;
}

static td_status store_field(const td_kernel *kernel, int output, int64_t row, td_string field) {
    const td_value *fallback = &kernel->inputs[FIRST_DEFAULT + output];
    size_t width = td_dtype_size(fallback->dtype);
    void *element = (char *)td_value_data(&kernel->outputs[output]) + row * width;
    if (field.size == 0 || td_record_compare_keys(&field, &kernel->attrs[NA_VALUE].text) == 0) {
        if (td_value_count(fallback) == 0) {
            return td_invalid("it is missing, and has no default");
        }
        memcpy(element, td_value_data(fallback), width);
    } else if (fallback->dtype == TD_STRING) {
        *(td_string *)element = field;
    } else {
        return td_record_parse_number(field, fallback->dtype, element);
    }
    return TD_OK;
}

/* As in TensorFlow, line breaks before a field are skipped, and nothing after the last selected
 * column is read. */
static td_status decode_record(const td_kernel *kernel, csv_reader *reader, int64_t row) {
    const td_attr *selection = &kernel->attrs[SELECT_COLS];
    bool takes_all = selection->list.count == 0;
    bool ends_empty = reader->at < reader->end && reader->end[-1] == reader->delimiter;
    int64_t found = 0;
    for (int64_t column = 0; takes_all || found < kernel->output_count; column++) {
        while (reader->at < reader->end && is_line_break(*reader->at)) {
            reader->at++;
        }
        if (reader->at == reader->end) {
            if (!ends_empty) {
                break;
            }
            ends_empty = false;
        }
        td_string field;
        TD_TRY(td_annotate(read_field(reader, &field), "column %" PRId64, column));
        if (found < kernel->output_count &&
            (takes_all || selection->list.items[found].integer == column)) {
            TD_TRY(td_annotate(store_field(kernel, (int)found, row, field), "column %" PRId64,
                               column));
            found++;
        } else {
            found += takes_all;
        }
    }
    if (found != kernel->output_count) {
        return td_invalid("expected %d fields, but found %" PRId64, kernel->output_count, found);
    }
    return TD_OK;
}

static td_status csv_run(td_kernel *kernel) {
    const td_value *input = &kernel->inputs[RECORDS];
    const td_string *records = td_value_data(input);
    csv_reader reader = {.delimiter = kernel->attrs[FIELD_DELIM].text.data[0],
                         .has_quotes = kernel->attrs[USE_QUOTE_DELIM].flag};
    TD_TRY(td_kernel_temporary(kernel, (int64_t)td_record_total_size(input) + 1, 1, &reader.text));
    for (int64_t row = 0, count = td_value_count(input); row < count; row++) {
        TD_TRY(td_cancel_check(kernel->cancel));
        reader.at = records[row].size ? records[row].data : "";
        reader.end = reader.at + records[row].size;
        TD_TRY(td_annotate(decode_record(kernel, &reader, row), "record %" PRId64, row));
    }
    return TD_OK;
}

static const td_op ops[] = {
    {
        .name = "DecodeRaw",
        .summary = "The bytes of strings of one size as numbers, along a new last axis.",
        .inputs = "bytes: string",
        .outputs = "output: out_type",
        .attrs = "little_endian: bool = true, out_type: floating|signed|uint8|uint16|complex|bool",
        .flags = TD_OP_STOPS_GRADIENT,
        .shape = raw_shape,
        .run = {raw_run},
    },
    {
        .name = "DecodeCSV",
        .summary =
            "A tensor for each column of CSV records; one with an empty default is required.",
        .inputs = "records: string, record_defaults: OUT_TYPE",
        .outputs = "output: OUT_TYPE",
        .attrs = "field_delim: string = \",\", use_quote_delim: bool = true, "
                 "na_value: string = \"\", select_cols: list of int = [], "
                 "OUT_TYPE: list of float32|float64|int32|int64|string",
        .flags = TD_OP_STOPS_GRADIENT,
        .shape = csv_shape,
        .run = {csv_run},
        .cost = td_record_cost,
    },
};

TD_OP_FAMILY(decode, "Decoding strings", ops);

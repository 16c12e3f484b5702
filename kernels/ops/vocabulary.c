/* Filling a static table from a text file, which has an entry on each line. */
#include "handles/table.h"
#include "kernels/files/records.h"
#include "kernels/ops/families.h"
#include "kernels/ops/record.h"
#include "kernels/ops/state.h"
#include "kernels/ops/string_list.h"

#include <inttypes.h>
#include <string.h>

enum { HANDLE, FILENAME };
/* The first two are in the order of a table's components. */
enum { KEY_INDEX, VALUE_INDEX, VOCAB_SIZE, DELIMITER, OFFSET };
enum { WHOLE_LINE = -2, LINE_NUMBER = -1 };

static td_table *table_of(const td_kernel *kernel) {
    return (td_table *)kernel->inputs[HANDLE].resource;
}

static td_status check_column(const td_kernel *kernel, int component) {
    int64_t index = kernel->attrs[component].integer;
    td_dtype dtype = table_of(kernel)->components[component].dtype;
    const char *what = component == TD_TABLE_KEY ? "key" : "value";
    if (index < WHOLE_LINE) {
        return td_invalid("%s_index must be a column, -1 for the line's number or -2 for the whole "
                          "line, not %" PRId64,
                          what, index);
    }
    td_dtype_set allowed = TD_INDICES | TD_DTYPE_BIT(TD_STRING);
    allowed |= index == WHOLE_LINE ? 0 : TD_DTYPE_BIT(TD_FLOAT32) | TD_DTYPE_BIT(TD_FLOAT64);
    if (index == LINE_NUMBER ? dtype != TD_INT64 : !td_dtype_in(dtype, allowed)) {
        return td_invalid("a %s of dtype %s cannot come from %s", what, td_dtype_name(dtype),
                          index == LINE_NUMBER  ? "the line's number, which is an int64"
                          : index == WHOLE_LINE ? "the whole line"
                                                : "a column of text");
    }
    return TD_OK;
}

static td_status fill_shape(td_kernel *kernel) {
    td_table *table;
    TD_TRY(td_state_from(kernel, &td_table_type, (void *)&table));
    TD_TRY(td_table_check_alive(table));
    if (!table->is_static) {
        return td_invalid("Table \"%s\" is not initializable: it is mutable", table->resource.name);
    }
    if (kernel->attrs[DELIMITER].text.size != 1) {
        return td_invalid("delimiter must be one byte, not \"%s\"",
                          td_record_quote(kernel->attrs[DELIMITER].text).text);
    }
    if (kernel->attrs[VOCAB_SIZE].integer < -1) {
        return td_invalid("vocab_size must be a number of lines, or -1 for them all");
    }
    TD_TRY(check_column(kernel, TD_TABLE_KEY));
    TD_TRY(check_column(kernel, TD_TABLE_VALUE));
    return td_kernel_expect_rank(kernel, FILENAME, "filename", 0);
}

static td_status read_lines(const td_kernel *kernel, td_records *records, td_string_list *lines) {
    int64_t wanted = kernel->attrs[VOCAB_SIZE].integer;
    while (lines->count != wanted) {
        td_string line;
        TD_TRY(td_records_next(records, kernel->cancel, true, &line));
        if (!line.data) {
            break;
        }
        if (line.size == 0) {
            return td_invalid("line %" PRId64 " is empty", lines->count + 1);
        }
        TD_TRY(td_string_list_add(lines, line));
    }
    if (lines->count < wanted) {
        return td_invalid("Invalid vocab_size: expected %" PRId64 " lines, but found %" PRId64,
                          wanted, lines->count);
    }
    return lines->count ? TD_OK : td_invalid("there are no lines");
}

static td_status find_column(const td_kernel *kernel, td_string line, int64_t index,
                             td_string *out_field) {
    td_string delimiter = kernel->attrs[DELIMITER].text;
    const char *at = line.data, *end = at + line.size;
    for (int64_t column = 0;; column++) {
        const char *stop = memchr(at, delimiter.data[0], (size_t)(end - at));
        if (column == index) {
            *out_field = (td_string){at, (size_t)((stop ? stop : end) - at)};
            return TD_OK;
        }
        if (!stop) {
            return td_invalid(
                "expected at least %" PRIu64 " columns separated by \"%s\", in \"%s\"",
                (uint64_t)index + 1, td_record_quote(delimiter).text, td_record_quote(line).text);
        }
        at = stop + 1;
    }
}

/* A string is left pointing into the line. */
static td_status store_field(const td_kernel *kernel, int64_t index, td_string line, int64_t row,
                             const td_value *column) {
    void *element = (char *)td_value_data(column) + row * td_dtype_size(column->dtype);
    if (index == LINE_NUMBER) {
        return __builtin_add_overflow(row, kernel->attrs[OFFSET].integer, (int64_t *)element)
                   ? td_invalid("offset is too large")
                   : TD_OK;
    }
    td_string field = line;
    TD_TRY(index == WHOLE_LINE ? TD_OK : find_column(kernel, line, index, &field));
    if (column->dtype == TD_STRING) {
        *(td_string *)element = field;
        return TD_OK;
    }
    return td_record_parse_number(field, column->dtype, element);
}

static td_status read_column(const td_kernel *kernel, const td_string_list *lines, int component,
                             td_value *column) {
    TD_TRY(td_value_init(column, lines->memory, table_of(kernel)->components[component].dtype,
                         &(td_shape){1, {lines->count}}));
    td_string line;
    size_t cursor = 0;
    for (int64_t row = 0; td_string_list_next(lines, &cursor, &line); row++) {
        TD_TRY(td_cancel_check(kernel->cancel));
        TD_TRY(td_annotate(store_field(kernel, kernel->attrs[component].integer, line, row, column),
                           "line %" PRId64, row + 1));
    }
    return column->dtype == TD_STRING ? td_value_gather_strings(column) : TD_OK;
}

static td_status fill_from(const td_kernel *kernel, td_records *records) {
    td_string_list lines = {kernel->device->host_memory};
    td_value columns[TD_TABLE_COMPONENT_COUNT] = {0};
    td_status status = read_lines(kernel, records, &lines);
    for (int i = 0; status == TD_OK && i < TD_TABLE_COMPONENT_COUNT; i++) {
        status = read_column(kernel, &lines, i, &columns[i]);
    }
    td_string_list_deinit(&lines);
    if (status == TD_OK) {
        status = td_table_import(table_of(kernel), &columns[TD_TABLE_KEY], &columns[TD_TABLE_VALUE],
                                 kernel->cancel, true);
    }
    td_values_deinit(columns, TD_TABLE_COMPONENT_COUNT);
    return status;
}

static td_status fill_run(td_kernel *kernel) {
    td_string name = *(const td_string *)td_value_data(&kernel->inputs[FILENAME]);
    td_records *records;
    TD_TRY(td_records_open(name,
                           &(td_records_format){TD_RECORDS_LINES, .keeps_inner_returns = true},
                           kernel->device->host_memory, &records));
    td_status status = fill_from(kernel, records);
    td_records_close(records);
    if (status == TD_FAILED_PRECONDITION && table_of(kernel)->count > 0) {
        return TD_OK; /* as in TensorFlow, whoever fills a shared table first wins */
    }
    return td_annotate(status, "\"%.*s\"", (int)name.size, name.data);
}

#define DECLARE(name, summary, handle)                                                             \
    {                                                                                              \
        name, summary, "table_handle: " handle ", filename: string", NULL,                         \
            "key_index: int, value_index: int, vocab_size: int = -1, "                             \
            "delimiter: string = \"\\t\", offset: int = 0",                                        \
            TD_OP_STATEFUL, fill_shape, {fill_run}, td_cost_blocking                               \
    }

static const td_op ops[] = {
    DECLARE("InitializeTableFromTextFileV2",
            "Fills a static table from a file. An index is a column, -1 for the line's number or "
            "-2 for the whole line.",
            "resource"),
    DECLARE("InitializeTableFromTextFile", "The older form of InitializeTableFromTextFileV2.",
            "ref string"),
};

TD_OP_FAMILY(vocabulary, "Vocabulary files", ops);

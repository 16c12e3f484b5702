#include "client/cli/table.h"

#include "client/cli/text.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

enum { GAP = 2 };

void table_deinit(table *rows) {
    for (size_t i = 0; i < rows->cell_count; i++) {
        free(rows->cells[i]);
    }
    free(rows->cells);
}

void table_add(table *rows, const char *text) {
    if (rows->cell_count == rows->capacity) {
        rows->capacity = rows->capacity ? 2 * rows->capacity : 64;
        rows->cells = allocated(reallocarray(rows->cells, rows->capacity, sizeof *rows->cells));
    }
    text = *text ? text : "-";
    rows->cells[rows->cell_count++] = escaped(text, strlen(text), false);
}

void table_take(table *rows, char *text) {
    table_add(rows, text);
    free(text);
}

void table_field(table *rows, const char *label, char *value) {
    table_add(rows, label);
    table_take(rows, value);
}

static int compare_rows(const void *left, const void *right, void *context) {
    const size_t *keys = context;
    char *const *a = left, *const *b = right;
    int order = strverscmp(a[keys[0]], b[keys[0]]);
    return order ? order : strverscmp(a[keys[1]], b[keys[1]]);
}

void table_sort(table *rows, size_t key) {
    size_t keys[] = {key, rows->column_count - 1};
    if (rows->cell_count) {
        qsort_r(rows->cells, rows->cell_count / rows->column_count,
                rows->column_count * sizeof *rows->cells, compare_rows, keys);
    }
}

static void print_cell(const table *rows, const size_t *widths, size_t index, const char *text) {
    int padding = (int)(widths[index] - display_width(text));
    int before = rows->columns[index].flush_right ? padding : 0;
    if (index == rows->column_count - 1) {
        printf("%*s%s\n", before, "", text);
    } else {
        printf("%*s%s%*s", before, "", text, padding - before + GAP, "");
    }
}

void table_print(const table *rows) {
    size_t count = rows->column_count, widths[TABLE_MAX_COLUMNS] = {0};
    assert(count > 0 && count <= TABLE_MAX_COLUMNS && rows->cell_count % count == 0);
    size_t heading_count = rows->columns[0].heading ? count : 0;
    for (size_t i = 0; i < heading_count; i++) {
        widths[i] = strlen(rows->columns[i].heading);
    }
    for (size_t i = 0; i < rows->cell_count; i++) {
        size_t width = display_width(rows->cells[i]);
        widths[i % count] = width > widths[i % count] ? width : widths[i % count];
    }
    for (size_t i = 0; i < heading_count; i++) {
        print_cell(rows, widths, i, rows->columns[i].heading);
    }
    for (size_t i = 0; i < rows->cell_count; i++) {
        print_cell(rows, widths, i % count, rows->cells[i]);
    }
}

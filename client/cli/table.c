#include "client/cli/table.h"

#include "client/cli/text.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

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

void table_print(const table *rows) {
    grid layout;
    grid_init(&layout, rows->columns, rows->column_count);
    assert(rows->cell_count % rows->column_count == 0);
    for (size_t i = 0; i < rows->cell_count; i += rows->column_count) {
        grid_measure(&layout, rows->cells + i);
    }
    grid_fit(&layout);
    grid_print_headings(&layout);
    for (size_t i = 0; i < rows->cell_count; i += rows->column_count) {
        grid_print_row(&layout, rows->cells + i, COLOUR_PLAIN);
    }
}

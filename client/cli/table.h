/* Rows of text, printed in aligned columns. Every cell is escaped for the terminal. */
#pragma once

#include "client/cli/grid.h"

typedef struct table {
    const column *columns;
    size_t column_count;
    char **cells;
    size_t cell_count, capacity;
} table;

#define TABLE_OF(columns) ((table){columns, sizeof(columns) / sizeof *(columns)})

void table_deinit(table *rows);

/* Each fills the next cell, row by row. Empty text shows as "-". table_take frees its text. */
void table_add(table *rows, const char *text);
void table_take(table *rows, char *text);

/* Adds a row to a table of two columns, and frees the value. */
void table_field(table *rows, const char *label, char *value);

/* Orders the rows by one column, and those that are equal there by the last. */
void table_sort(table *rows, size_t key);

void table_print(const table *rows);

/* The layout of a table, apart from its rows, so that they can be kept in any form or not at all.
 * Cells are escaped already. */
#pragma once

#include "client/cli/terminal.h"

#include <stddef.h>

enum { TABLE_MAX_COLUMNS = 12 };

typedef struct column {
    const char *heading; /* NULL in the first column leaves out the row of headings */
    bool flush_right;
    int expendability; /* a narrow terminal keeps the lowest that fit, and all of 0; at most 12 */
    bool is_prose;     /* in the last column: a terminal's width wraps it between words */
} column;

typedef struct grid {
    const column *columns;
    size_t count;
    size_t widths[TABLE_MAX_COLUMNS];
    bool has_content[TABLE_MAX_COLUMNS], is_hidden[TABLE_MAX_COLUMNS];
    size_t page_width; /* 0 for no bound */
} grid;

void grid_init(grid *layout, const column *columns, size_t count);

/* Widens the columns to hold this row. */
void grid_measure(grid *layout, char *const *cells);

/* Hides columns until the rest fit, if standard output is a terminal. Says whether it hid any that
 * had something in it. */
bool grid_fit(grid *layout);

void grid_print_headings(const grid *layout);
void grid_print_row(const grid *layout, char *const *cells, colour_name tint);

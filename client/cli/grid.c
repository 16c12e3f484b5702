#include "client/cli/grid.h"

#include "client/cli/text.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

/* The last column can run over the edge and harm no other, so one long cell there does not cost
 * every row its columns. */
enum { GAP = 2, MOST_LAST_WIDTH = 24 };

void grid_init(grid *layout, const column *columns, size_t count) {
    assert(count > 0 && count <= TABLE_MAX_COLUMNS);
    *layout = (grid){columns, count};
    for (size_t i = 0; columns[0].heading && i < count; i++) {
        layout->widths[i] = strlen(columns[i].heading);
    }
}

void grid_measure(grid *layout, char *const *cells) {
    for (size_t i = 0; i < layout->count; i++) {
        size_t width = display_width(cells[i]);
        layout->widths[i] = width > layout->widths[i] ? width : layout->widths[i];
        layout->has_content[i] |= strcmp(cells[i], "-") != 0;
    }
}

static size_t width_before_last(const grid *layout) {
    size_t width = 0;
    for (size_t i = 0; i + 1 < layout->count; i++) {
        width += layout->is_hidden[i] ? 0 : layout->widths[i] + GAP;
    }
    return width;
}

/* Empty columns go before any other. */
static int expendability_of(const grid *layout, size_t index) {
    int declared = layout->columns[index].expendability;
    return declared && !layout->has_content[index] ? declared + TABLE_MAX_COLUMNS : declared;
}

bool grid_fit(grid *layout) {
    size_t last = layout->widths[layout->count - 1];
    last = last < MOST_LAST_WIDTH ? last : MOST_LAST_WIDTH;
    layout->page_width = terminal_width(stdout);
    for (size_t i = 0; i < layout->count; i++) {
        layout->is_hidden[i] = layout->page_width && layout->columns[i].expendability;
    }
    bool has_lost = false;
    for (int level = 1; layout->page_width && level <= 2 * TABLE_MAX_COLUMNS; level++) {
        for (size_t i = 0; i < layout->count; i++) {
            if (expendability_of(layout, i) == level) {
                size_t needed = width_before_last(layout) + layout->widths[i] + GAP + last;
                layout->is_hidden[i] = needed > layout->page_width;
                has_lost |= layout->is_hidden[i] && layout->has_content[i];
            }
        }
    }
    return has_lost;
}

static void print_prose(const char *text, size_t indent, size_t page_width) {
    for (size_t at = indent; *text;) {
        size_t length = strcspn(text, " ");
        char *word = allocated(strndup(text, length));
        size_t width = display_width(word);
        if (at > indent && at + 1 + width > page_width) {
            printf("\n%*s", (int)indent, "");
            at = indent;
        }
        printf("%s%s", at > indent ? " " : "", word);
        at += (at > indent) + width;
        free(word);
        text += length + (text[length] == ' ');
    }
}

static void print_cell(const grid *layout, size_t index, const char *text) {
    const column *declared = &layout->columns[index];
    int padding = (int)(layout->widths[index] - display_width(text));
    int before = declared->flush_right ? padding : 0;
    if (index + 1 < layout->count) {
        printf("%*s%s%*s", before, "", text, padding - before + GAP, "");
    } else if (declared->is_prose &&
               width_before_last(layout) + MOST_LAST_WIDTH <= layout->page_width) {
        print_prose(text, width_before_last(layout), layout->page_width);
    } else {
        printf("%*s%s", before, "", text);
    }
}

void grid_print_row(const grid *layout, char *const *cells, colour_name tint) {
    fputs(tint == COLOUR_PLAIN ? "" : colour(stdout, tint), stdout);
    for (size_t i = 0; i < layout->count; i++) {
        if (!layout->is_hidden[i]) {
            print_cell(layout, i, cells[i]);
        }
    }
    puts(tint == COLOUR_PLAIN ? "" : colour(stdout, COLOUR_PLAIN));
}

void grid_print_headings(const grid *layout) {
    char *headings[TABLE_MAX_COLUMNS];
    for (size_t i = 0; i < layout->count; i++) {
        headings[i] = (char *)layout->columns[i].heading;
    }
    if (layout->columns[0].heading) {
        grid_print_row(layout, headings, COLOUR_BOLD);
    }
}

#include "client/cli/values.h"

#include "client/cli/element.h"
#include "client/cli/terminal.h"
#include "client/cli/text.h"

#include <stdlib.h>
#include <string.h>

/* An elided row of float32 values fits on a line. */
enum { PIPED_WIDTH = 100 };

typedef struct layout {
    const td_view *view;
    bool all, elided;
    int edge; /* the positions shown at each end of a dimension that is elided */
    /* The widest text on each side of the decimal point, on which numbers are aligned. */
    int before_point, after_point;
    size_t column, width;
} layout;

/* The position that is shown after this one, in a dimension of `size`. */
static int64_t next_position(const layout *page, int64_t position, int64_t size) {
    bool skips = page->elided && size - page->edge > page->edge && position == page->edge - 1;
    return skips ? size - page->edge : position + 1;
}

static void split_at_point(const char *text, int *out_before, int *out_after) {
    const char *point = strchr(text, '.');
    *out_after = point ? (int)strlen(point) : 0;
    *out_before = (int)strlen(text) - *out_after;
}

/* Here and below, `index` is row-major within the first `axis` dimensions. */
static void measure(layout *page, int axis, size_t index) {
    if (axis == page->view->rank) {
        int before, after;
        char *text = element_text(page->view, index, page->all);
        split_at_point(text, &before, &after);
        free(text);
        page->before_point = before > page->before_point ? before : page->before_point;
        page->after_point = after > page->after_point ? after : page->after_point;
        return;
    }
    int64_t size = page->view->shape[axis];
    for (int64_t i = 0; i < size; i = next_position(page, i, size)) {
        measure(page, axis + 1, index * size + i);
    }
}

static char *padded_element(const layout *page, size_t index) {
    char *text = element_text(page->view, index, page->all);
    if (page->view->dtype == TD_STRING) {
        return text;
    }
    int before, after;
    split_at_point(text, &before, &after);
    char *padded =
        formatted("%*s%s%*s", page->before_point - before, "", text, page->after_point - after, "");
    free(text);
    return padded;
}

static void start_line(layout *page, int line_breaks, int indent) {
    for (int i = 0; i < line_breaks; i++) {
        putchar('\n');
    }
    printf("%*s", indent, "");
    page->column = indent;
}

/* Prints an item of the last dimension, on a new line if this one is full. */
static void print_word(layout *page, const char *word, bool is_first) {
    int rank = page->view->rank;
    size_t width = display_width(word);
    if (!is_first && page->column + 1 + width + rank > page->width) {
        start_line(page, 1, rank);
    } else if (!is_first) {
        page->column += printf(" ");
    }
    fputs(word, stdout);
    page->column += width;
}

static void print_axis(layout *page, int axis, size_t index) {
    int64_t size = page->view->shape[axis];
    int inner_axes = page->view->rank - axis - 1;
    page->column += printf("[");
    for (int64_t i = 0, next; i < size; i = next) {
        next = next_position(page, i, size);
        if (inner_axes == 0) {
            char *word = padded_element(page, index * size + i);
            print_word(page, word, i == 0);
            free(word);
        } else {
            if (i > 0) {
                start_line(page, inner_axes, axis + 1);
            }
            print_axis(page, axis + 1, index * size + i);
        }
        if (next > i + 1) {
            if (inner_axes) {
                start_line(page, inner_axes, axis + 1);
            }
            print_word(page, "...", inner_axes > 0);
        }
    }
    putchar(']');
}

static void print_page(layout *page) {
    page->edge = EDGE_ITEMS;
    page->width = terminal_width(stdout) ? terminal_width(stdout) : PIPED_WIDTH;
    if (page->view->dtype != TD_STRING) {
        measure(page, 0, 0);
    }
    /* A matrix is hard to read once its rows wrap. */
    int rank = page->view->rank, word = page->before_point + page->after_point + 1;
    int row = 2 * rank + 2 * EDGE_ITEMS * word + (int)strlen("...");
    if (terminal_width(stdout) && rank > 1 &&
        page->view->shape[rank - 1] > 2 * (int64_t)EDGE_ITEMS && row > (int)page->width) {
        page->edge--;
    }
    print_axis(page, 0, 0);
    putchar('\n');
}

void print_elided_values(const td_view *view) {
    print_page(&(layout){view, .elided = true});
}

void print_values(const td_view *view, bool all) {
    if (view->count == 0) {
        puts("[]");
    } else if (view->rank == 0) {
        char *text = element_text(view, 0, all);
        puts(text);
        free(text);
    } else {
        print_page(&(layout){view, all, .elided = !all && view->count > MOST_UNELIDED});
    }
}

static void print_axis_json(const td_view *view, int axis, size_t index) {
    if (axis == view->rank) {
        print_element_json(view, index);
        return;
    }
    putchar('[');
    for (int64_t i = 0; i < view->shape[axis]; i++) {
        fputs(i ? ", " : "", stdout);
        print_axis_json(view, axis + 1, index * view->shape[axis] + i);
    }
    putchar(']');
}

void print_values_json(const td_view *view) {
    /* A shape such as [1000000000000,0] takes no memory, but its brackets would never end. */
    if (view->count == 0) {
        fputs("[]", stdout);
    } else {
        print_axis_json(view, 0, 0);
    }
}

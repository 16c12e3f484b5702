#include "client/cli/summary.h"

#include "client/cli/element.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { PIPED_WIDTH = 80, LEAST_BAR = 10, MOST_BAR = 60, EIGHTHS = 8, LEAST_DIGITS = 3 };

static char *extreme_text(const statistics *found, extreme value, td_dtype dtype) {
    if (found->dtype == TD_FLOAT64) {
        return float_text(dtype, value.real);
    }
    return found->dtype == TD_INT64 ? formatted("%" PRId64, value.integer)
                                    : formatted("%" PRIu64, value.natural);
}

static void add_measure(table *fields, const char *label, td_dtype dtype, char *value) {
    bool is_complex = dtype == TD_COMPLEX64 || dtype == TD_COMPLEX128;
    table_take(fields, formatted("%s%s", label,
                                 dtype == TD_STRING ? " length"
                                 : is_complex       ? " abs"
                                                    : ""));
    table_take(fields, value);
}

void add_statistics_fields(table *fields, const statistics *found, td_dtype dtype) {
    if (found->finite_count) {
        add_measure(fields, "min", dtype, extreme_text(found, found->minimum, dtype));
        add_measure(fields, "max", dtype, extreme_text(found, found->maximum, dtype));
        add_measure(fields, "mean", dtype, formatted("%.7g", found->mean));
        add_measure(fields, "std", dtype, formatted("%.7g", found->deviation));
    }
    if (found->dtype == TD_FLOAT64) {
        table_field(fields, "NaNs", formatted("%" PRIu64, found->nan_count));
    }
    if (found->infinite_count) {
        table_field(fields, "infinities", formatted("%" PRIu64, found->infinite_count));
    }
}

/* Enough to tell each edge from the next. */
static int edge_digits(const statistics *found) {
    double first = found->edges[0], last = found->edges[found->bin_count];
    double half_width = (last / 2 - first / 2) / found->bin_count;
    double ratio = half_width > 0 ? fmax(fabs(first), fabs(last)) / half_width : 1e5;
    return (int)fmin(fmax(ceil(log10(ratio)) + 1, LEAST_DIGITS), DBL_DECIMAL_DIG);
}

static void add_range(table *rows, const statistics *found, int bin) {
    double from = found->edges[bin], to = found->edges[bin + 1];
    if (found->dtype == TD_FLOAT64) {
        table_take(rows, formatted("%.*g", edge_digits(found), from));
        table_take(rows, formatted("%.*g", edge_digits(found), to));
    } else {
        table_take(rows, formatted("%.0f", from));
        table_take(rows, formatted("%.0f", to - 1));
    }
}

/* A bin with anything in it has a mark, however small its share. */
static void print_bar(uint64_t count, uint64_t tallest, int room) {
    static const char *const parts[EIGHTHS] = {"", "▏", "▎", "▍", "▌", "▋", "▊", "▉"};
    int length = (int)ceil((double)count / (double)tallest * room * EIGHTHS);
    fputs(colour(stdout, COLOUR_CYAN), stdout);
    for (int i = 0; i < length / EIGHTHS; i++) {
        fputs("█", stdout);
    }
    printf("%s%s\n", parts[length % EIGHTHS], colour(stdout, COLOUR_PLAIN));
}

void print_histogram(const statistics *found) {
    static const column columns[] = {{"FROM", true}, {"TO", true}, {"COUNT", true}};
    table rows = TABLE_OF(columns);
    grid layout;
    grid_init(&layout, columns, rows.column_count);
    uint64_t tallest = 0;
    for (int i = 0; i < found->bin_count; i++) {
        add_range(&rows, found, i);
        table_take(&rows, formatted("%" PRIu64, found->counts[i]));
        grid_measure(&layout, rows.cells + i * rows.column_count);
        tallest = found->counts[i] > tallest ? found->counts[i] : tallest;
    }
    grid_print_headings(&layout);
    int width = terminal_width(stdout) ? terminal_width(stdout) : PIPED_WIDTH;
    for (int i = 0; i < found->bin_count; i++) {
        int room = width;
        for (size_t j = 0; j < rows.column_count; j++) {
            room -= printf("%*s  ", (int)layout.widths[j], rows.cells[i * rows.column_count + j]);
        }
        print_bar(found->counts[i], tallest, (int)fmin(fmax(room - 1, LEAST_BAR), MOST_BAR));
    }
    table_deinit(&rows);
}

static void print_member(const char *key, const statistics *found, char *text) {
    printf("\"%s\": %s, ", key, found->finite_count ? text : "null");
    free(text);
}

/* By hand, since jansson has no integers beyond int64, and would round the doubles. */
void print_statistics_json(const statistics *found, td_dtype dtype) {
    putchar('{');
    print_member("min", found, extreme_text(found, found->minimum, dtype));
    print_member("max", found, extreme_text(found, found->maximum, dtype));
    print_member("mean", found, float_text(TD_FLOAT64, found->mean));
    print_member("std", found, float_text(TD_FLOAT64, fmin(found->deviation, DBL_MAX)));
    printf("\"nan_count\": %" PRIu64 ", \"infinite_count\": %" PRIu64 ", \"bin_edges\": [",
           found->nan_count, found->infinite_count);
    for (int i = 0; found->bin_count && i <= found->bin_count; i++) {
        char *edge = float_text(TD_FLOAT64, found->edges[i]);
        printf("%s%s", i ? ", " : "", edge);
        free(edge);
    }
    fputs("], \"bin_counts\": [", stdout);
    for (int i = 0; i < found->bin_count; i++) {
        printf("%s%" PRIu64, i ? ", " : "", found->counts[i]);
    }
    fputs("]}", stdout);
}

/* tensorctl ls. */
#include "client/cli/entry.h"
#include "client/cli/ls_filter.h"
#include "client/cli/ls_rows.h"

#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Unsorted rows are printed in batches of this many, which is enough to settle columns' widths. */
enum { BATCH_SIZE = 1024 };

typedef enum form { TABLES, NAMES, RECORDS } form;

typedef struct row {
    char *text;       /* as it is printed; then, past the terminator, the name to sort by */
    const char *name; /* points into `text` */
    double key;
    section section;
    bool is_deleted;
} row;

typedef struct listing {
    const invocation *call;
    form form;
    const char *order;
    bool is_brief, is_for_terminal;
    row *rows; /* those that are not printed yet */
    size_t count, capacity, printed_count;
    grid grids[SECTION_COUNT];
    section latest_section;
    bool has_lost_columns;
    uint64_t deleted_bytes;
} listing;

/* ---- Printing ---- */

/* Ends each cell where its tab was. */
static void split_cells(char *text, char **out_cells) {
    for (char *end; (end = strchr(text, '\t')); text = end + 1) {
        *end = '\0';
        *out_cells++ = text;
    }
}

static void lay_out(listing *list) {
    char *cells[TABLE_MAX_COLUMNS];
    for (size_t i = 0; i < list->count; i++) {
        char *copy = allocated(strdup(list->rows[i].text));
        split_cells(copy, cells);
        grid_measure(&list->grids[list->rows[i].section], cells);
        free(copy);
    }
    /* Columns stay once their headings are out. */
    for (int i = 0; list->is_brief && list->printed_count == 0 && i < SECTION_COUNT; i++) {
        list->has_lost_columns |= grid_fit(&list->grids[i]);
    }
}

static void print_row(listing *list, const row *next) {
    if (list->form == RECORDS) {
        printf("%s\n  %s", list->printed_count ? "," : "{\"entries\": [", next->text);
    } else if (list->form == NAMES) {
        puts(next->text);
    } else {
        char *cells[TABLE_MAX_COLUMNS];
        const grid *layout = &list->grids[next->section];
        if (list->printed_count == 0 || next->section != list->latest_section) {
            fputs(list->printed_count ? "\n" : "", stdout);
            grid_print_headings(layout);
            list->latest_section = next->section;
        }
        split_cells(next->text, cells);
        grid_print_row(layout, cells, next->is_deleted ? COLOUR_YELLOW : COLOUR_PLAIN);
    }
    list->printed_count++;
}

static void drop_rows(listing *list) {
    while (list->count) {
        free(list->rows[--list->count].text);
    }
}

static void print_rows(listing *list) {
    if (list->form == TABLES) {
        lay_out(list);
    }
    for (section part = 0; part < SECTION_COUNT; part++) {
        for (size_t i = 0; i < list->count; i++) {
            if (list->rows[i].section == part) {
                print_row(list, &list->rows[i]);
            }
        }
    }
    drop_rows(list);
}

static void print_footnotes(const listing *list) {
    if (list->deleted_bytes || list->has_lost_columns) {
        putchar('\n');
    }
    if (list->deleted_bytes) {
        char *size = size_text(list->deleted_bytes);
        printf("%sDeleted, but still mapped: %s.%s\n", colour(stdout, COLOUR_YELLOW), size,
               colour(stdout, COLOUR_PLAIN));
        free(size);
    }
    if (list->has_lost_columns) {
        printf("%sSome columns do not fit; --wide shows them.%s\n", colour(stdout, COLOUR_DIM),
               colour(stdout, COLOUR_PLAIN));
    }
}

static exit_code finish(listing *list, td_status status) {
    if (status != TD_OK && list->form == RECORDS && list->printed_count) {
        fputs("\n], \"error\": ", stdout);
        write_json(stdout, error_json(status), 0);
        puts("}");
        return complain(status);
    }
    if (status == TD_OK && list->form == RECORDS) {
        puts(list->printed_count ? "\n]}" : "{\"entries\": []}");
    } else if (status == TD_OK && list->form == TABLES && list->printed_count == 0) {
        grid_print_headings(&list->grids[RESIDENT]);
    } else if (status == TD_OK && list->form == TABLES && list->is_for_terminal) {
        print_footnotes(list);
    }
    return conclude(list->call, status);
}

/* ---- Collecting ---- */

static bool is_ordered_by(const listing *list, const char *order) {
    return strcmp(list->order, order) == 0;
}

/* The largest, the newest and the soonest to expire come first. */
static double sort_key(const listing *list, const td_entry_info *entry) {
    if (is_ordered_by(list, "size")) {
        return -(double)entry->bytes;
    }
    if (is_ordered_by(list, "ttl")) {
        return entry->ttl > 0 ? entry->ttl : INFINITY;
    }
    if (is_ordered_by(list, "age")) {
        return entry->age;
    }
    return *entry->name ? 0 : 1; /* names come before bare handles */
}

static int compare_rows(const void *left, const void *right, void *is_reversed) {
    const row *a = *(bool *)is_reversed ? right : left, *b = a == left ? right : left;
    return a->key != b->key ? (a->key < b->key ? -1 : 1) : strverscmp(a->name, b->name);
}

static char *entry_text(const listing *list, const td_entry_info *entry, const char *name) {
    if (list->form == TABLES) {
        return row_text(entry, list->is_brief);
    }
    if (list->form == NAMES) {
        return list->is_for_terminal ? escaped(name, strlen(name), false) : formatted("%s", name);
    }
    builder record;
    builder_start(&record);
    write_json(record.file, entry_json(entry), 0);
    return builder_finish(&record);
}

/* What --quiet prints is for other commands to take. A pin would repeat its tensor's name, and a
 * private variable's name may be that of something else. */
static bool is_addressable(const td_entry_info *entry) {
    return !is_mapping(entry) && !entry->is_private;
}

static td_status visit_entry(void *context, const td_entry_info *entry) {
    listing *list = context;
    if (!is_selected(list->call, entry) || (list->form == NAMES && !is_addressable(entry))) {
        return TD_OK;
    }
    if (list->count == list->capacity) {
        list->capacity = list->capacity ? 2 * list->capacity : BATCH_SIZE;
        list->rows = allocated(reallocarray(list->rows, list->capacity, sizeof *list->rows));
    }
    const char *name = *entry->name ? entry->name : entry->handle;
    char *text = entry_text(list, entry, name), *both = formatted("%s%c%s", text, '\0', name);
    list->rows[list->count++] =
        (row){both, both + strlen(text) + 1, sort_key(list, entry),
              list->form == TABLES ? section_of(entry) : RESIDENT, entry->is_deleted};
    free(text);
    list->deleted_bytes += entry->is_deleted ? entry->bytes : 0;
    if (list->count == BATCH_SIZE && is_ordered_by(list, "none")) {
        print_rows(list);
    }
    return TD_OK;
}

static exit_code run_ls(const invocation *call) {
    bool is_quiet = option_given(call, "quiet"), is_reversed = option_given(call, "reverse");
    listing list = {call,
                    call->json ? RECORDS
                    : is_quiet ? NAMES
                               : TABLES,
                    option_given(call, "sort") ? option_text(call, "sort") : "name"};
    if (is_quiet && call->json) {
        return refuse(call, "--quiet does not go with --json");
    }
    if (is_reversed && is_ordered_by(&list, "none")) {
        return refuse(call, "--reverse does not go with --sort none");
    }
    list.is_for_terminal = terminal_width(stdout) > 0;
    list.is_brief = list.is_for_terminal && !option_given(call, "wide");
    for (section part = 0; part < SECTION_COUNT; part++) {
        section_grid_init(&list.grids[part], part);
    }
    td_status status = td_list_entries(call->session, visit_entry, &list);
    if (status == TD_OK && list.count && !is_ordered_by(&list, "none")) {
        qsort_r(list.rows, list.count, sizeof *list.rows, compare_rows, &is_reversed);
    }
    (status == TD_OK ? print_rows : drop_rows)(&list);
    free(list.rows);
    return finish(&list, status);
}

static const option options[] = {
    {"all", 'a', NULL, "also list the members of bundles"},
    {"kind", 'k', "KIND", "only this kind", VALUE_CHOICE,
     "tensor bundle member variable table accumulator queue barrier pin draft deleted"},
    {"dtype", 0, "DTYPE", "only this dtype", VALUE_DTYPE},
    {"device", 'd', "DEVICE", "only what is on this device, such as GPU:0, or on any GPU",
     VALUE_DEVICE},
    {"holder", 0, "PROCESS", "only what a process holds or maps: a pid, or a pattern for commands"},
    {"min-size", 0, "SIZE", "only what is at least this large, such as 10M", VALUE_SIZE},
    {"max-size", 0, "SIZE", "only what is at most this large", VALUE_SIZE},
    {"sort", 's', "KEY", "the order (default: name)", VALUE_CHOICE, "name size age ttl none"},
    {"reverse", 'r', NULL, "reverse the order"},
    {"quiet", 'q', NULL, "print only names and handles, one to a line"},
    {"wide", 'w', NULL, "on a terminal, keep every column and whole handles"},
    {0},
};

const command ls_command = {
    .name = "ls",
    .operands = "[PATTERN...]",
    .most_operands = INT_MAX,
    .completes = {VALUE_NAME, VALUE_NAME},
    .summary = "List what is resident, and who holds or maps it",
    .details = "A PATTERN is a shell pattern for names and handles. A filter that is given twice "
               "passes either value. The kind 'deleted' is bytes whose handle is gone, but which a "
               "process still maps.\n"
               "The largest, the newest or the soonest to expire come first. With --sort none, "
               "rows are printed as they arrive, and any number of them takes little memory.",
    .examples = "tensorctl ls 'model/*' --sort size\n"
                "tensorctl ls --device GPU --min-size 100M\n"
                "tensorctl ls -q 'scratch*' | xargs -r -d '\\n' tensorctl rm --",
    .options = options,
    .run = run_ls,
};

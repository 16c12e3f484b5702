#include "client/cli/ls_rows.h"

#include "client/cli/entry.h"
#include "client/cli/handle.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* Names come last: they can be long, and have to stay whole to be of use. */
static const column resident_columns[] = {
    {"KIND", false, 4}, {"DTYPE", false, 2},   {"SHAPE", false, 1},
    {"SIZE", true},     {"DEVICE", false, 5},  {"AGE", true, 7},
    {"TTL", true, 6},   {"HOLDERS", false, 3}, {"NAME OR HANDLE"}};
static const column resource_columns[] = {
    {"KIND"},         {"DTYPE", false, 3},   {"SHAPE", false, 4},
    {"SIZE", true},   {"ITEMS", true},       {"WAITERS", true, 1},
    {"AGE", true, 5}, {"HOLDERS", false, 2}, {"NAME"}};
static const column mapped_columns[] = {
    {"MAPPED BY"}, {"STATE"}, {"SIZE", true}, {"AGE", true, 1}, {"NAME OR HANDLE"}};

/* More would push the names off the screen. */
enum { MOST_HOLDERS_SHOWN = 3, MOST_HOLDERS_IN_BRIEF = 1 };

section section_of(const td_entry_info *entry) {
    return is_mapping(entry) ? MAPPED : is_resource(entry) ? RESOURCES : RESIDENT;
}

void section_grid_init(grid *layout, section which) {
    static const struct {
        const column *columns;
        size_t size;
    } sections[] = {{resident_columns, sizeof resident_columns},
                    {resource_columns, sizeof resource_columns},
                    {mapped_columns, sizeof mapped_columns}};
    grid_init(layout, sections[which].columns, sections[which].size / sizeof(column));
}

static void add(FILE *row, const char *text) {
    char *shown = escaped(text, strlen(text), false);
    fputs(*shown ? shown : "-", row);
    fputc('\t', row);
    free(shown);
}

static void take(FILE *row, char *text) {
    add(row, text);
    free(text);
}

static void add_holders(FILE *row, const td_entry_info *entry, bool brief) {
    size_t most = brief ? MOST_HOLDERS_IN_BRIEF : MOST_HOLDERS_SHOWN;
    builder text;
    builder_start(&text);
    for (size_t i = 0; i < entry->holder_count && i < most; i++) {
        const td_process_info *holder = entry->holders[i];
        fprintf(text.file, "%s%s", i ? "," : "", holder->command);
        if (holder->pid) {
            fprintf(text.file, "[%d]", holder->pid);
        }
    }
    if (entry->holder_count > most) {
        fprintf(text.file, ",+%zu", entry->holder_count - most);
    }
    take(row, builder_finish(&text));
}

static void add_resident(FILE *row, const td_entry_info *entry) {
    bool has_value = entry->dtype != TD_NO_DTYPE;
    if (is_kind(entry, "bundle")) {
        take(row, formatted("bundle v%" PRIu64, entry->version));
        add(row, "");
        take(row, formatted("%" PRIu64 " member%s", entry->member_count,
                            entry->member_count == 1 ? "" : "s"));
    } else {
        add(row, entry->is_member ? "member" : entry->kind);
        add(row, has_value ? td_dtype_name(entry->dtype) : "");
        take(row, has_value ? entry_shape_text(entry) : formatted("unset"));
    }
    take(row, size_text(entry->bytes));
    add(row, short_device(entry->device));
    take(row, duration_text(entry->age));
    take(row, entry->ttl > 0 ? duration_text(entry->ttl) : formatted("-"));
}

static void add_resource(FILE *row, const td_entry_info *entry) {
    add(row, entry->kind);
    add(row, td_dtype_name(entry->dtype));
    take(row, entry_shape_text(entry));
    take(row, size_text(entry->bytes));
    take(row, formatted("%" PRIu64, entry->item_count));
    take(row, formatted("%" PRIu64, entry->waiter_count));
    take(row, duration_text(entry->age));
}

char *row_text(const td_entry_info *entry, bool brief) {
    builder row;
    builder_start(&row);
    if (is_mapping(entry)) {
        add_holders(row.file, entry, brief);
        add(row.file, is_kind(entry, "draft") ? "draft" : entry->is_deleted ? "deleted" : "live");
        take(row.file, size_text(entry->bytes));
        take(row.file, duration_text(entry->age));
    } else {
        (is_resource(entry) ? add_resource : add_resident)(row.file, entry);
        add_holders(row.file, entry, brief);
    }
    if (*entry->name) {
        take(row.file, formatted("%s%s", entry->name, entry->is_private ? " (private)" : ""));
    } else {
        take(row.file, brief ? handle_id(entry->handle) : formatted("%s", entry->handle));
    }
    return builder_finish(&row);
}

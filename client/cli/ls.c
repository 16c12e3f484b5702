/* tensorctl ls. */
#include "client/cli/command.h"
#include "client/cli/json.h"
#include "client/cli/table.h"

#include <inttypes.h>
#include <string.h>

/* Names come last: a handle is long, and has to stay whole to be of use. */
static const column resident_columns[] = {{"KIND"},       {"DTYPE"},   {"SHAPE"},
                                          {"SIZE", true}, {"DEVICE"},  {"AGE", true},
                                          {"TTL", true},  {"HOLDERS"}, {"NAME OR HANDLE"}};
static const column mapped_columns[] = {
    {"MAPPED BY"}, {"STATE"}, {"SIZE", true}, {"AGE", true}, {"NAME OR HANDLE"}};

/* More would push the names off the screen. */
enum { MOST_HOLDERS_SHOWN = 3 };

typedef struct listing {
    const invocation *call;
    table resident, mapped;
    record_list records;
} listing;

static bool is_kind(const td_entry_info *entry, const char *kind) {
    return strcmp(entry->kind, kind) == 0;
}

static char *holders_text(const td_entry_info *entry) {
    builder text;
    builder_start(&text);
    for (size_t i = 0; i < entry->holder_count && i < MOST_HOLDERS_SHOWN; i++) {
        const td_process_info *holder = entry->holders[i];
        fprintf(text.file, "%s%s[%d]", i ? "," : "", holder->command, holder->pid);
    }
    if (entry->holder_count > MOST_HOLDERS_SHOWN) {
        fprintf(text.file, ",+%zu", entry->holder_count - MOST_HOLDERS_SHOWN);
    }
    return builder_finish(&text);
}

static void add_resident(table *rows, const td_entry_info *entry) {
    bool has_value = entry->dtype != TD_NO_DTYPE;
    if (is_kind(entry, "bundle")) {
        table_take(rows, formatted("bundle v%" PRIu64, entry->version));
        table_add(rows, "");
        table_take(rows, formatted("%" PRIu64 " member%s", entry->member_count,
                                   entry->member_count == 1 ? "" : "s"));
    } else {
        table_add(rows, entry->is_member ? "member" : entry->kind);
        table_add(rows, has_value ? td_dtype_name(entry->dtype) : "");
        table_take(rows, has_value ? shape_text(entry->rank, entry->shape) : formatted("unset"));
    }
    table_take(rows, size_text(entry->bytes));
    table_add(rows, short_device(entry->device));
    table_take(rows, duration_text(entry->age));
    table_take(rows, entry->ttl > 0 ? duration_text(entry->ttl) : formatted("-"));
    table_take(rows, holders_text(entry));
    table_take(rows, formatted("%s%s", *entry->name ? entry->name : entry->handle,
                               entry->is_private ? " (private)" : ""));
}

static void add_mapped(table *rows, const td_entry_info *entry) {
    table_take(rows, holders_text(entry));
    table_add(rows, is_kind(entry, "draft") ? "draft" : entry->is_deleted ? "deleted" : "live");
    table_take(rows, size_text(entry->bytes));
    table_take(rows, duration_text(entry->age));
    table_add(rows, *entry->name ? entry->name : entry->handle);
}

static json_t *entry_json(const td_entry_info *entry) {
    bool has_value = entry->dtype != TD_NO_DTYPE, is_bundle = is_kind(entry, "bundle");
    json_t *holders = json_array();
    for (size_t i = 0; i < entry->holder_count; i++) {
        json_array_append_new(holders, json_pack("{s:i, s:o}", "pid", entry->holders[i]->pid,
                                                 "command", text_json(entry->holders[i]->command)));
    }
    const struct {
        const char *key;
        json_t *value;
    } fields[] = {
        {"kind", text_json(entry->kind)},
        {"name", optional_text_json(entry->name)},
        {"handle", optional_text_json(entry->handle)},
        {"dtype", has_value ? json_string(td_dtype_name(entry->dtype)) : json_null()},
        {"shape", has_value ? shape_json(entry->rank, entry->shape) : json_null()},
        {"bytes", count_json(entry->bytes)},
        {"device", optional_text_json(entry->device)},
        {"age_seconds", json_real(entry->age)},
        {"ttl_seconds", entry->ttl > 0 ? json_real(entry->ttl) : json_null()},
        {"version", is_bundle ? count_json(entry->version) : json_null()},
        {"member_count", is_bundle ? count_json(entry->member_count) : json_null()},
        {"holders", holders},
        {"is_member", json_boolean(entry->is_member)},
        {"is_private", json_boolean(entry->is_private)},
        {"is_deleted", json_boolean(entry->is_deleted)},
    };
    json_t *record = json_object();
    for (size_t i = 0; i < sizeof fields / sizeof *fields; i++) {
        json_object_set_new(record, fields[i].key, fields[i].value);
    }
    return record;
}

static td_status visit_entry(void *context, const td_entry_info *entry) {
    listing *list = context;
    const invocation *call = list->call;
    bool is_mapping = is_kind(entry, "pin") || is_kind(entry, "draft");
    if ((entry->is_member && !is_mapping && !call->all) ||
        !(matches_pattern(call, entry->name) || matches_pattern(call, entry->handle))) {
        return TD_OK;
    }
    if (call->json) {
        record_list_add(&list->records, entry_json(entry));
    } else if (is_mapping) {
        add_mapped(&list->mapped, entry);
    } else {
        add_resident(&list->resident, entry);
    }
    return TD_OK;
}

static void print_tables(listing *list) {
    table_sort(&list->resident, list->resident.column_count - 1);
    table_print(&list->resident);
    if (list->mapped.cell_count) {
        putchar('\n');
        table_sort(&list->mapped, 0);
        table_print(&list->mapped);
    }
}

exit_code command_ls(const invocation *call) {
    listing list = {call, TABLE_OF(resident_columns), TABLE_OF(mapped_columns)};
    record_list_init(&list.records, "entries");
    td_status status = td_list_entries(call->session, visit_entry, &list);
    record_list_finish(&list.records, status == TD_OK && call->json);
    if (status == TD_OK && !call->json) {
        print_tables(&list);
    }
    table_deinit(&list.resident);
    table_deinit(&list.mapped);
    return conclude(call, status);
}

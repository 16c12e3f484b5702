/* tensorctl ls. */
#include "client/cli/command.h"
#include "client/cli/entry.h"
#include "client/cli/table.h"

#include <inttypes.h>

/* Names come last: a handle is long, and has to stay whole to be of use. */
static const column resident_columns[] = {{"KIND"},       {"DTYPE"},   {"SHAPE"},
                                          {"SIZE", true}, {"DEVICE"},  {"AGE", true},
                                          {"TTL", true},  {"HOLDERS"}, {"NAME OR HANDLE"}};
static const column resource_columns[] = {{"KIND"},       {"DTYPE"},       {"SHAPE"},
                                          {"SIZE", true}, {"ITEMS", true}, {"WAITERS", true},
                                          {"AGE", true},  {"HOLDERS"},     {"NAME"}};
static const column mapped_columns[] = {
    {"MAPPED BY"}, {"STATE"}, {"SIZE", true}, {"AGE", true}, {"NAME OR HANDLE"}};

/* More would push the names off the screen. */
enum { MOST_HOLDERS_SHOWN = 3 };

typedef struct listing {
    const invocation *call;
    table resident, resources, mapped;
    record_list records;
} listing;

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

static char *name_text(const td_entry_info *entry) {
    return formatted("%s%s", *entry->name ? entry->name : entry->handle,
                     entry->is_private ? " (private)" : "");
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
        table_take(rows, has_value ? entry_shape_text(entry) : formatted("unset"));
    }
    table_take(rows, size_text(entry->bytes));
    table_add(rows, short_device(entry->device));
    table_take(rows, duration_text(entry->age));
    table_take(rows, entry->ttl > 0 ? duration_text(entry->ttl) : formatted("-"));
    table_take(rows, holders_text(entry));
    table_take(rows, name_text(entry));
}

static void add_resource(table *rows, const td_entry_info *entry) {
    table_add(rows, entry->kind);
    table_add(rows, td_dtype_name(entry->dtype));
    table_take(rows, entry_shape_text(entry));
    table_take(rows, size_text(entry->bytes));
    table_take(rows, formatted("%" PRIu64, entry->item_count));
    table_take(rows, formatted("%" PRIu64, entry->waiter_count));
    table_take(rows, duration_text(entry->age));
    table_take(rows, holders_text(entry));
    table_take(rows, name_text(entry));
}

static void add_mapped(table *rows, const td_entry_info *entry) {
    table_take(rows, holders_text(entry));
    table_add(rows, is_kind(entry, "draft") ? "draft" : entry->is_deleted ? "deleted" : "live");
    table_take(rows, size_text(entry->bytes));
    table_take(rows, duration_text(entry->age));
    table_add(rows, *entry->name ? entry->name : entry->handle);
}

static td_status visit_entry(void *context, const td_entry_info *entry) {
    listing *list = context;
    const invocation *call = list->call;
    if ((entry->is_member && !is_mapping(entry) && !option_given(call, "all")) ||
        !(matches_pattern(call, entry->name) || matches_pattern(call, entry->handle))) {
        return TD_OK;
    }
    if (call->json) {
        record_list_add(&list->records, entry_json(entry));
    } else if (is_mapping(entry)) {
        add_mapped(&list->mapped, entry);
    } else if (is_resource(entry)) {
        add_resource(&list->resources, entry);
    } else {
        add_resident(&list->resident, entry);
    }
    return TD_OK;
}

static void print_tables(listing *list) {
    if (list->resident.cell_count || !list->resources.cell_count) {
        table_sort(&list->resident, list->resident.column_count - 1);
        table_print(&list->resident);
    }
    if (list->resources.cell_count) {
        fputs(list->resident.cell_count ? "\n" : "", stdout);
        table_sort(&list->resources, list->resources.column_count - 1);
        table_print(&list->resources);
    }
    if (list->mapped.cell_count) {
        putchar('\n');
        table_sort(&list->mapped, 0);
        table_print(&list->mapped);
    }
}

static exit_code run_ls(const invocation *call) {
    listing list = {call, TABLE_OF(resident_columns), TABLE_OF(resource_columns),
                    TABLE_OF(mapped_columns)};
    record_list_init(&list.records, "entries");
    td_status status = td_list_entries(call->session, visit_entry, &list);
    record_list_finish(&list.records, status == TD_OK && call->json);
    if (status == TD_OK && !call->json) {
        print_tables(&list);
    }
    table_deinit(&list.resident);
    table_deinit(&list.resources);
    table_deinit(&list.mapped);
    return conclude(call, status);
}

const command ls_command = {
    .name = "ls",
    .operands = "[PATTERN]",
    .most_operands = 1,
    .completes = {VALUE_NAME},
    .summary = "List what is resident, and who holds or maps it",
    .details = "PATTERN is a shell pattern for names and handles, such as 'model*'.",
    .options = (const option[]){{"all", 'a', NULL, "also list the members of bundles"}, {0}},
    .run = run_ls,
};

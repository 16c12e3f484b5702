#include "client/cli/element.h"
#include "client/cli/entry.h"
#include "client/cli/show.h"
#include "client/cli/table.h"
#include "client/cli/values.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* Reading any of a table copies all of it, so a large one is read only on request. */
enum { ROWS_SHOWN = 10, ELEMENTS_SHOWN = 6, MOST_BYTES_UNASKED = 16 << 20 };

typedef struct description {
    const invocation *call;
    const td_entry_info *entry;
    td_shared *shared;
    bool has_contents;
    td_view keys, values;
} description;

static td_status open_shared(td_session *session, const td_entry_info *entry, td_shared **out) {
    return is_kind(entry, "table")     ? td_table_open(session, entry->name, NULL, out)
           : is_kind(entry, "queue")   ? td_queue_open(session, entry->name, NULL, out)
           : is_kind(entry, "barrier") ? td_barrier_open(session, entry->name, NULL, out)
                                       : td_accumulator_open(session, entry->name, NULL, out);
}

static td_status read_contents(description *shown) {
    td_tensor *keys, *values;
    TD_TRY(td_table_export(shown->shared, &keys, &values));
    td_status status = td_tensor_map(keys, &shown->keys);
    if (status == TD_OK) {
        status = td_tensor_map(values, &shown->values);
    }
    td_tensor_release(keys);
    td_tensor_release(values);
    return status;
}

static char *value_text(const td_view *values, size_t row, bool all) {
    if (values->rank < 2) {
        return element_text(values, row, all);
    }
    size_t width = values->shape[1], count = all || width < ELEMENTS_SHOWN ? width : ELEMENTS_SHOWN;
    builder text;
    builder_start(&text);
    fputc('[', text.file);
    for (size_t i = 0; i < count; i++) {
        char *element = element_text(values, row * width + i, all);
        fprintf(text.file, "%s%s", i ? " " : "", element);
        free(element);
    }
    fputs(count < width ? " ...]" : "]", text.file);
    return builder_finish(&text);
}

static void print_contents(const description *shown) {
    static const column columns[] = {{"KEY"}, {"VALUE"}};
    bool all = option_given(shown->call, "all");
    size_t total = shown->keys.count, count = all || total < ROWS_SHOWN ? total : ROWS_SHOWN;
    table rows = TABLE_OF(columns);
    for (size_t i = 0; i < count; i++) {
        table_take(&rows, element_text(&shown->keys, i, all));
        table_take(&rows, value_text(&shown->values, i, all));
    }
    table_sort(&rows, 0);
    putchar('\n');
    table_print(&rows);
    table_deinit(&rows);
    if (count < total) {
        printf("... and %zu more, which --all prints\n", total - count);
    }
}

static void print_text(const description *shown) {
    static const column field_columns[2];
    const td_entry_info *entry = shown->entry;
    table fields = TABLE_OF(field_columns);
    table_field(&fields, entry->kind, formatted("%s", entry->name));
    for (size_t i = 0; i < td_shared_component_count(shown->shared); i++) {
        const td_spec *spec = &td_shared_components(shown->shared)[i];
        char *shape = spec->rank < 0 ? formatted("any") : shape_text(spec->rank, spec->shape);
        const char *label = is_kind(entry, "table") ? (i ? "value" : "key") : "component";
        table_field(&fields, label, formatted("%s %s", td_dtype_name(spec->dtype), shape));
        free(shape);
    }
    table_field(&fields, "size", size_text(entry->bytes));
    table_field(&fields, "items", formatted("%" PRIu64, entry->item_count));
    table_field(&fields, "waiters", formatted("%" PRIu64, entry->waiter_count));
    table_field(&fields, "age", duration_text(entry->age));
    table_print(&fields);
    table_deinit(&fields);
    if (shown->keys.count) {
        print_contents(shown);
    }
}

static void print_record(const description *shown) {
    json_t *record = entry_json(shown->entry), *components = json_array();
    for (size_t i = 0; i < td_shared_component_count(shown->shared); i++) {
        const td_spec *spec = &td_shared_components(shown->shared)[i];
        json_t *shape = spec->rank < 0 ? json_null() : shape_json(spec->rank, spec->shape);
        json_array_append_new(components, json_pack("{s:s, s:o}", "dtype",
                                                    td_dtype_name(spec->dtype), "shape", shape));
    }
    json_object_set_new(record, "components", components);
    putchar('{');
    write_json(stdout, record, JSON_EMBED);
    if (shown->has_contents) {
        fputs(", \"keys\": ", stdout);
        print_values_json(&shown->keys);
        fputs(", \"values\": ", stdout);
        print_values_json(&shown->values);
        puts("}");
    } else {
        puts(", \"keys\": null, \"values\": null}");
    }
}

static td_status describe(const invocation *call, const td_entry_info *entry) {
    description shown = {call, entry};
    shown.has_contents = is_kind(entry, "table") && !option_given(call, "no-values") &&
                         (entry->bytes <= MOST_BYTES_UNASKED || option_given(call, "all"));
    TD_TRY(open_shared(call->session, entry, &shown.shared));
    td_status status = shown.has_contents ? read_contents(&shown) : TD_OK;
    if (status == TD_OK) {
        (call->json ? print_record : print_text)(&shown);
    }
    td_view_unmap(&shown.keys);
    td_view_unmap(&shown.values);
    td_shared_destroy(shown.shared);
    return status;
}

typedef struct search {
    const invocation *call;
    const char *name;
    bool is_found;
} search;

static td_status describe_if_sought(void *context, const td_entry_info *entry) {
    search *sought = context;
    if (sought->is_found || !is_resource(entry) || entry->is_private ||
        strcmp(entry->name, sought->name) != 0) {
        return TD_OK;
    }
    sought->is_found = true;
    forget_failure();
    return describe(sought->call, entry);
}

td_status show_resource(const invocation *call, const char *name, td_status if_absent) {
    search sought = {call, name};
    TD_TRY(td_list_entries(call->session, describe_if_sought, &sought));
    return sought.is_found ? TD_OK : if_absent;
}

/* tensorctl show. */
#include "client/cli/command.h"
#include "client/cli/entry.h"
#include "client/cli/table.h"
#include "client/cli/values.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static const column field_columns[2];

static void print_tensor(const char *name, const td_tensor *tensor, const td_view *view, bool all) {
    const char *handle = td_tensor_handle(tensor);
    table fields = TABLE_OF(field_columns);
    table_field(&fields, "name", formatted("%s", name));
    table_field(&fields, "handle", formatted("%s", handle ? handle : ""));
    table_field(&fields, "dtype", formatted("%s", td_dtype_name(view->dtype)));
    table_field(&fields, "shape", shape_text(view->rank, view->shape));
    table_field(&fields, "device", formatted("%s", short_device(td_tensor_device(tensor))));
    table_print(&fields);
    table_deinit(&fields);
    putchar('\n');
    print_values(view, all);
}

/* Adds what a tensor and a bundle's member both have. */
static json_t *with_metadata(json_t *record, const td_tensor *tensor) {
    json_object_set_new(record, "handle", optional_text_json(td_tensor_handle(tensor)));
    json_object_set_new(record, "dtype", json_string(td_dtype_name(td_tensor_dtype(tensor))));
    json_object_set_new(record, "shape",
                        shape_json(td_tensor_rank(tensor), td_tensor_shape(tensor)));
    json_object_set_new(record, "device", text_json(td_tensor_device(tensor)));
    return record;
}

/* The values are streamed, since there may be more of them than a tree of JSON could hold. */
static void print_tensor_json(const char *name, const td_tensor *tensor, const td_view *view) {
    json_t *record = json_pack("{s:s, s:o}", "kind", "tensor", "name", text_json(name));
    putchar('{');
    write_json(stdout, with_metadata(record, tensor), JSON_EMBED);
    fputs(", \"values\": ", stdout);
    print_values_json(view);
    puts("}");
}

static void print_resource(const td_entry_info *entry) {
    table fields = TABLE_OF(field_columns);
    table_field(&fields, entry->kind, formatted("%s", entry->name));
    table_field(&fields, "dtype", formatted("%s", td_dtype_name(entry->dtype)));
    table_field(&fields, "shape", entry_shape_text(entry));
    table_field(&fields, "size", size_text(entry->bytes));
    table_field(&fields, "items", formatted("%" PRIu64, entry->item_count));
    table_field(&fields, "waiters", formatted("%" PRIu64, entry->waiter_count));
    table_print(&fields);
    table_deinit(&fields);
}

typedef struct search {
    const invocation *call;
    bool is_found;
} search;

static td_status print_if_sought(void *context, const td_entry_info *entry) {
    search *sought = context;
    if (sought->is_found || !is_resource(entry) || entry->is_private ||
        strcmp(entry->name, sought->call->operands[0]) != 0) {
        return TD_OK;
    }
    sought->is_found = true;
    if (sought->call->json) {
        print_json(entry_json(entry));
    } else {
        print_resource(entry);
    }
    return TD_OK;
}

static td_status show_tensor(const invocation *call, const char *name) {
    td_tensor *tensor;
    td_view view = {0};
    TD_TRY(td_get_session_tensor(call->session, name, &tensor));
    td_status status = td_tensor_map(tensor, &view);
    if (status == TD_OK && call->json) {
        print_tensor_json(name, tensor, &view);
    } else if (status == TD_OK) {
        print_tensor(name, tensor, &view, option_given(call, "all"));
    }
    td_view_unmap(&view);
    td_tensor_release(tensor);
    return status;
}

static void print_bundle(const char *name, const td_bundle *bundle) {
    static const column member_columns[] = {{"KEY"}, {"DTYPE"}, {"SHAPE"}, {"DEVICE"}};
    table fields = TABLE_OF(field_columns), members = TABLE_OF(member_columns);
    table_field(&fields, "bundle", formatted("%s", name));
    table_field(&fields, "version", formatted("%" PRIu64, td_bundle_version(bundle)));
    for (size_t i = 0; i < td_bundle_count(bundle); i++) {
        const td_tensor *member = td_bundle_tensor(bundle, i);
        table_add(&members, td_bundle_key(bundle, i));
        table_add(&members, td_dtype_name(td_tensor_dtype(member)));
        table_take(&members, shape_text(td_tensor_rank(member), td_tensor_shape(member)));
        table_add(&members, short_device(td_tensor_device(member)));
    }
    table_print(&fields);
    putchar('\n');
    table_print(&members);
    table_deinit(&fields);
    table_deinit(&members);
}

static void print_bundle_json(const char *name, const td_bundle *bundle) {
    json_t *members = json_array();
    for (size_t i = 0; i < td_bundle_count(bundle); i++) {
        json_t *member = json_pack("{s:o}", "key", text_json(td_bundle_key(bundle, i)));
        json_array_append_new(members, with_metadata(member, td_bundle_tensor(bundle, i)));
    }
    print_json(json_pack("{s:s, s:o, s:o, s:o}", "kind", "bundle", "name", text_json(name),
                         "version", count_json(td_bundle_version(bundle)), "members", members));
}

static exit_code run_show(const invocation *call) {
    const char *name = call->operands[0];
    td_bundle *bundle;
    if (td_get_bundle(call->session, name, &bundle) == TD_OK) {
        (call->json ? print_bundle_json : print_bundle)(name, bundle);
        td_bundle_destroy(bundle);
        return EXIT_OK;
    }
    td_status status = show_tensor(call, name);
    if (status == TD_INVALID_ARGUMENT) { /* perhaps a resource, which only the listing describes */
        search sought = {call};
        td_status listed = td_list_entries(call->session, print_if_sought, &sought);
        status = sought.is_found ? TD_OK : listed != TD_OK ? listed : status;
    }
    return conclude(call, status);
}

const command show_command = {
    .name = "show",
    .operands = "NAME",
    .least_operands = 1,
    .most_operands = 1,
    .completes = {VALUE_NAME},
    .summary = "Print a tensor's values, or describe what else has that name",
    .options = (const option[]){{"all", 'a', NULL, "print every value"}, {0}},
    .run = run_show,
};

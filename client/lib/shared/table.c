#include "client/lib/shared/shared.h"

#include "client/lib/upload.h"

#include <tensord/run.h>

static const char kind[] = "table";

enum { KEY, VALUE };
enum { INSERT = TD_FIRST_OWN_METHOD, LOOKUP, REMOVE, EXPORT, IMPORT, METHOD_END };

static td_status add_own_default(td_shared *table, td_input given, td_output **out_default) {
    td_graph *graph = table->graph;
    const td_spec *value = &table->components[VALUE];
    td_output *constant = td_constant(graph, given);
    if (!constant) { /* the graph has the reason, unless that is an interrupt */
        TD_TRY(td_graph_lock(graph));
        td_graph_unlock(graph);
        return td_fail(TD_CANCELLED, "the call was interrupted");
    }
    *out_default =
        td_apply(graph, "BroadcastTo", NULL,
                 TD_OUTPUTS(constant, td_ints(graph, value->rank, value->shape)), 0, NULL);
    td_output *offer = td_apply(graph, "_OfferTableDefault", NULL,
                                TD_OUTPUTS(table->handle, *out_default), 0, NULL);
    return td_run(graph, TD_STEP(TD_TARGETS(offer)), NULL);
}

static td_status add_default(td_shared *table, td_input given, td_output **out_default) {
    if (given.kind) {
        return td_shared_explain("input", "default_value",
                                 add_own_default(table, given, out_default));
    }
    *out_default =
        td_apply(table->graph, "_TableDefault", NULL, TD_OUTPUTS(table->handle),
                 TD_ATTRIBUTES(td_attribute_dtype("dtype", table->components[VALUE].dtype)));
    return TD_OK;
}

static td_status define(td_shared *table, const void *context) {
    const td_table_options *options = context;
    td_output *handle = table->handle, *missing = NULL;
    TD_TRY(td_shared_reserve(table, METHOD_END));
    TD_TRY(add_default(table, options->default_value, &missing));
    td_dtype key = table->components[KEY].dtype, value = table->components[VALUE].dtype;
    td_output *keys = td_shared_input(table, "keys", key);
    td_output *values = td_shared_input(table, "values", value);
    const td_method_plan plans[METHOD_END] = {
        [TD_METHOD_SIZE] = {"LookupTableSizeV2", TD_OUTPUTS(handle), .fetch_count = 1},
        [INSERT] = {"LookupTableInsertV2", TD_OUTPUTS(handle, keys, values)},
        [LOOKUP] = {"LookupTableFindV2", TD_OUTPUTS(handle, keys, missing), .fixed_count = 1,
                    .fetch_count = 1},
        [REMOVE] = {"LookupTableRemoveV2", TD_OUTPUTS(handle, keys)},
        [EXPORT] = {"LookupTableExportV2", TD_OUTPUTS(handle),
                    TD_ATTRIBUTES(td_attribute_dtype("Tkeys", key),
                                  td_attribute_dtype("Tvalues", value)),
                    .fetch_count = 2},
        [IMPORT] = {"LookupTableImportV2", TD_OUTPUTS(handle, keys, values)},
    };
    td_shared_define_all(table, METHOD_END, plans);
    return TD_OK;
}

/* The daemon would refuse it too, but only once the table had been made. */
static td_status check_default(td_session *session, td_input given, const td_spec *value) {
    td_layout layout, wanted;
    TD_TRY(td_layout_init(&wanted, value->dtype, value->rank, value->shape));
    TD_TRY(td_input_describe(session, given, &layout));
    bool fills = layout.count == 1 && layout.shape.rank <= value->rank;
    if (layout.dtype == wanted.dtype && (fills || td_shape_equal(&layout.shape, &wanted.shape))) {
        return TD_OK;
    }
    return td_invalid("the default value is %s%s, and the table's values are %s%s",
                      td_dtype_name(layout.dtype), td_shape_text(&layout.shape).text,
                      td_dtype_name(wanted.dtype), td_shape_text(&wanted.shape).text);
}

static td_status open_table(td_session *session, const char *name, const td_table_options *options,
                            td_shared **out_table) {
    const td_spec *value = &options->value;
    if (!options->key != !value->dtype) {
        return td_invalid("a table needs the dtypes of both its keys and its values");
    }
    if (value->rank != 0 && value->rank != 1) {
        return td_invalid("a table's values are scalars or vectors, not of rank %d", value->rank);
    }
    if (options->key && options->default_value.kind) {
        TD_TRY(td_text_require(name, "name"));
        TD_TRY(
            td_shared_explain(kind, name, check_default(session, options->default_value, value)));
    }
    const char *op = value->rank ? "MutableHashTableOfTensorsV2" : "MutableHashTableV2";
    return td_shared_open(
        session, name,
        &(td_shared_plan){
            kind, NULL, options->key ? op : NULL,
            TD_ATTRIBUTES(td_attribute_dtype("key_dtype", options->key),
                          td_attribute_dtype("value_dtype", value->dtype),
                          td_attribute_shape("value_shape", value->rank, value->shape)),
            define, options},
        out_table);
}

td_status td_table_open(td_session *session, const char *name, const td_table_options *options,
                        td_shared **out_table) {
    static const td_table_options none = {.size = sizeof none};
    options = options ? options : &none;
    TD_TRY(td_options_check(options->size, sizeof *options, "TD_TABLE_OPTIONS"));
    td_status status = open_table(session, name, options, out_table);
    return status == TD_OK ? TD_OK : td_inputs_spend(status, 1, &options->default_value);
}

td_status td_table_insert(td_shared *table, td_input keys, td_input values) {
    return td_shared_call(table, &(td_method_call){kind, INSERT, TD_INPUTS(keys, values)}, NULL);
}

td_status td_table_lookup(td_shared *table, td_input keys, td_tensor **out_values) {
    return td_shared_call(table, &(td_method_call){kind, LOOKUP, TD_INPUTS(keys)}, out_values);
}

td_status td_table_remove(td_shared *table, td_input keys) {
    return td_shared_call(table, &(td_method_call){kind, REMOVE, TD_INPUTS(keys)}, NULL);
}

td_status td_table_export(td_shared *table, td_tensor **out_keys, td_tensor **out_values) {
    td_tensor *results[2];
    TD_TRY(td_shared_call(table, &(td_method_call){kind, EXPORT}, results));
    *out_keys = results[KEY];
    *out_values = results[VALUE];
    return TD_OK;
}

td_status td_table_import(td_shared *table, td_input keys, td_input values) {
    return td_shared_call(table, &(td_method_call){kind, IMPORT, TD_INPUTS(keys, values)}, NULL);
}

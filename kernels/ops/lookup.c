/* Reading and changing hash tables. */
#include "handles/table.h"
#include "kernels/ops/families.h"
#include "kernels/ops/state.h"

#include <inttypes.h>

enum { HANDLE, KEYS, VALUES };

enum {
    KEY_NANOSECONDS = 20, /* between a table in the cache and one that is not */
    BYTES_PER_NANOSECOND = 4,
    GRAIN_NANOSECONDS = 100 * 1000, /* well over what waking a thread costs */
};

static td_table *table_of(const td_kernel *kernel) {
    return (td_table *)kernel->inputs[HANDLE].resource;
}

static double entry_cost(const td_table *table) {
    return KEY_NANOSECONDS + (double)table->layout.value_size / BYTES_PER_NANOSECOND;
}

static int64_t grain_of(const td_table *table) {
    return (int64_t)(GRAIN_NANOSECONDS / entry_cost(table)) + 1;
}

static double keys_cost(const td_kernel *kernel) {
    double cost = (double)td_value_count(&kernel->inputs[KEYS]) * entry_cost(table_of(kernel));
    for (int i = KEYS; i < kernel->input_count; i++) {
        cost += (double)kernel->inputs[i].buffer->size / BYTES_PER_NANOSECOND;
    }
    return cost;
}

/* `tensors` are keys, and then values if there are two. */
static td_status check_dtypes(const td_kernel *kernel, const td_value *tensors, int count) {
    td_table *table;
    TD_TRY(td_state_from(kernel, &td_table_type, &table));
    for (int i = 0; i < count; i++) {
        if (tensors[i].dtype != table->components[i].dtype) {
            return td_invalid("Signature mismatch: the %s of table \"%s\" are %s, not %s",
                              i == TD_TABLE_KEY ? "keys" : "values", table->resource.name,
                              td_dtype_name(table->components[i].dtype),
                              td_dtype_name(tensors[i].dtype));
        }
    }
    return td_table_check_alive(table);
}

static td_status check_inputs(td_kernel *kernel) {
    return check_dtypes(kernel, &kernel->inputs[KEYS], kernel->input_count - KEYS);
}

/* The shape of one value for each key. */
static td_status shape_of_values(const td_table *table, const td_shape *keys, td_shape *out_shape) {
    const td_shape *value = &table->components[TD_TABLE_VALUE].shape;
    *out_shape = *keys;
    return value->rank ? td_shape_append(out_shape, value->dims[0]) : TD_OK;
}

static td_status pairs_shape(td_kernel *kernel) {
    TD_TRY(check_inputs(kernel));
    td_shape expected;
    TD_TRY(shape_of_values(table_of(kernel), &kernel->inputs[KEYS].shape, &expected));
    const td_shape *given = &kernel->inputs[VALUES].shape;
    if (!td_shape_equal(given, &expected)) {
        return td_invalid("Expected shape %s for value, got %s", td_shape_text(&expected).text,
                          td_shape_text(given).text);
    }
    return TD_OK;
}

static td_status initialise_shape(td_kernel *kernel) {
    TD_TRY(check_inputs(kernel));
    const td_table *table = table_of(kernel);
    if (!table->is_static) {
        return td_invalid("Table \"%s\" is not initializable: it is mutable, so import into it",
                          table->resource.name);
    }
    for (int i = KEYS; i <= VALUES; i++) {
        if (kernel->inputs[i].shape.rank != 1) {
            return td_invalid("%s must be a vector, but received shape %s",
                              i == KEYS ? "Keys" : "Values",
                              td_shape_text(&kernel->inputs[i].shape).text);
        }
    }
    int64_t keys = kernel->inputs[KEYS].shape.dims[0],
            values = kernel->inputs[VALUES].shape.dims[0];
    if (keys != values) {
        return td_invalid("Keys and values must have the same size %" PRId64 " vs %" PRId64, keys,
                          values);
    }
    return TD_OK;
}

static td_status insert_run(td_kernel *kernel) {
    return td_table_insert(table_of(kernel), &kernel->inputs[KEYS], &kernel->inputs[VALUES],
                           kernel->cancel, kernel->scope->may_block);
}

static td_status import_run(td_kernel *kernel) {
    return td_table_import(table_of(kernel), &kernel->inputs[KEYS], &kernel->inputs[VALUES],
                           kernel->cancel, kernel->scope->may_block);
}

static td_status remove_run(td_kernel *kernel) {
    return td_table_remove(table_of(kernel), &kernel->inputs[KEYS], kernel->scope->may_block);
}

static td_status size_run(td_kernel *kernel) {
    *(int64_t *)td_value_data(&kernel->outputs[0]) = (int64_t)table_of(kernel)->count;
    return TD_OK;
}

/* Outputs must have their own copies of the table's strings before it is unlocked. */
static td_status own_strings(const td_kernel *kernel, td_value *output) {
    if (output->dtype != TD_STRING) {
        return TD_OK;
    }
    const td_string *strings = td_value_data(output);
    double size = 0;
    for (int64_t i = 0, count = td_value_count(output); i < count; i++) {
        size += (double)strings[i].size;
    }
    TD_TRY(td_state_afford(kernel, size / BYTES_PER_NANOSECOND));
    return td_value_gather_strings(output);
}

static td_status read_table(td_kernel *kernel, td_status (*read)(td_kernel *, const td_table *)) {
    td_table *table = table_of(kernel);
    TD_TRY(td_table_lock_shared(table, kernel->scope->may_block));
    td_status status = read(kernel, table);
    for (int i = 0; status == TD_OK && i < kernel->output_count; i++) {
        status = own_strings(kernel, &kernel->outputs[i]);
    }
    td_table_unlock(table);
    return status;
}

static td_status find_shape(td_kernel *kernel) {
    TD_TRY(check_inputs(kernel));
    const td_table *table = table_of(kernel);
    const td_shape *one = &table->components[TD_TABLE_VALUE].shape;
    const td_shape *given = &kernel->inputs[VALUES].shape;
    td_shape *all = &kernel->outputs[0].shape;
    TD_TRY(shape_of_values(table, &kernel->inputs[KEYS].shape, all));
    if (!td_shape_equal(given, one) && !td_shape_equal(given, all)) {
        return td_invalid("Expected shape %s or %s for default value, got %s",
                          td_shape_text(one).text, td_shape_text(all).text,
                          td_shape_text(given).text);
    }
    return TD_OK;
}

static void find_range(void *context, int64_t begin, int64_t end) {
    td_entries_find(context, begin, end);
}

static td_status find_locked(td_kernel *kernel, const td_table *table) {
    if (table->is_static && table->entries.count == 0) {
        return td_fail(TD_FAILED_PRECONDITION,
                       "Table not initialized. Run the initializer of \"%s\" first",
                       table->resource.name);
    }
    td_lookup lookup = {&table->entries, &kernel->inputs[KEYS], &kernel->inputs[VALUES],
                        &kernel->outputs[0]};
    return td_kernel_for(kernel, td_value_count(lookup.keys), grain_of(table), find_range, &lookup);
}

static td_status find_run(td_kernel *kernel) {
    return read_table(kernel, find_locked);
}

static td_status export_shape(td_kernel *kernel) {
    kernel->outputs[TD_TABLE_KEY].shape.rank = TD_UNKNOWN_SIZE;
    kernel->outputs[TD_TABLE_VALUE].shape.rank = TD_UNKNOWN_SIZE;
    return check_dtypes(kernel, kernel->outputs, TD_TABLE_COMPONENT_COUNT);
}

static void export_range(void *context, int64_t begin, int64_t end) {
    const td_kernel *kernel = context;
    td_entries_export(&table_of(kernel)->entries, begin, end, &kernel->outputs[TD_TABLE_KEY],
                      &kernel->outputs[TD_TABLE_VALUE]);
}

static td_status export_locked(td_kernel *kernel, const td_table *table) {
    int64_t count = table->entries.count;
    if (table->is_static && count == 0) {
        return td_fail(TD_ABORTED,
                       "HashTable is not initialized. Run the initializer of \"%s\" first",
                       table->resource.name);
    }
    TD_TRY(td_state_afford(kernel, (double)count * entry_cost(table)));
    td_shape keys = {1, {count}}, values;
    TD_TRY(shape_of_values(table, &keys, &values));
    TD_TRY(td_kernel_allocate(kernel, TD_TABLE_KEY, &keys));
    TD_TRY(td_kernel_allocate(kernel, TD_TABLE_VALUE, &values));
    return td_kernel_for(kernel, count, grain_of(table), export_range, kernel);
}

static td_status export_run(td_kernel *kernel) {
    return read_table(kernel, export_locked);
}

#define KEY "index|string"
#define PAIRS ", keys: Tin, values: Tout", NULL, "Tin: " KEY ", Tout: any"
#define DECLARE(name, summary, handle, inputs, outputs, attrs, shape, run, cost)                   \
    {                                                                                              \
        name, summary, "table_handle: " handle inputs, outputs, attrs,                             \
            TD_OP_STATEFUL | TD_OP_STOPS_GRADIENT, shape, {run}, cost                              \
    }
#define FORMS(name, summary, ...)                                                                  \
    DECLARE(name "V2", summary, "resource", __VA_ARGS__),                                          \
        DECLARE(name, "The older form of " name "V2.", "ref string", __VA_ARGS__)

static const td_op ops[] = {
    FORMS("LookupTableFind", "The value of each key, or a default.",
          ", keys: Tin, default_value: Tout", "values: Tout", "Tin: " KEY ", Tout: any", find_shape,
          find_run, keys_cost),
    FORMS("LookupTableInsert", "Adds keys to a mutable table, or replaces their values.", PAIRS,
          pairs_shape, insert_run, keys_cost),
    DECLARE("LookupTableRemoveV2", "Removes keys from a mutable table.", "resource", ", keys: Tin",
            NULL, "Tin: " KEY, check_inputs, remove_run, keys_cost),
    FORMS("LookupTableSize", "The number of keys in a table.", "", "size: int64", NULL,
          check_inputs, size_run, td_cost_constant),
    FORMS("LookupTableExport", "Every key and value of a table.", "",
          "keys: Tkeys, values: Tvalues", "Tkeys: " KEY ", Tvalues: any", export_shape, export_run,
          td_cost_constant),
    FORMS("LookupTableImport", "Replaces a mutable table's contents, or fills a static one.", PAIRS,
          pairs_shape, import_run, keys_cost),
    FORMS("InitializeTable", "Fills a static table.", ", keys: Tkey, values: Tval", NULL,
          "Tkey: " KEY ", Tval: any", initialise_shape, import_run, keys_cost),
};

TD_OP_FAMILY(lookup, "Using hash tables", ops);

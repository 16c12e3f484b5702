/* A table is stored in batches of rows, each a tensor of keys and one of values. Rows keep their
 * places, so the batches that no change has touched are found on the disk already. */
#include "handles/snapshot/object.h"
#include "handles/table.h"

#include <stdlib.h>

enum {
    /* About 4 MiB: few enough files for a large table, and little to write for a small change. */
    PAGES_PER_BATCH = 256,
    MOST_ROW_GROWTH = 4, /* from the disk to memory, where keys are wider and rows padded */
};

typedef struct table_details {
    td_shadow *shadow; /* the table's, while it is cast */
    const td_value *default_value;
} table_details;

static uint64_t revision(td_resource *resource) {
    return ((td_table *)resource)->revision + (resource->default_value != NULL);
}

static td_status capture(td_object *object, td_memory *staging) {
    (void)staging;
    td_table *table = (td_table *)object->resource;
    TD_TRY(td_object_allocate(object, 0, sizeof(table_details)));
    table_details *details = object->details;
    details->default_value = table->resource.default_value;
    td_table_exclude_writers(table);
    td_status status = td_shadow_cast(&table->shadow, &table->entries);
    td_table_unlock(table);
    details->shadow = status == TD_OK ? &table->shadow : NULL;
    return status;
}

static void release(td_object *object) {
    td_table *table = (td_table *)object->resource;
    if (((table_details *)object->details)->shadow) {
        td_table_exclude_writers(table);
        td_shadow_detach(&table->shadow);
        td_table_unlock(table);
        td_shadow_clear(&table->shadow);
    }
}

static td_component batch_of(const td_component *row, int64_t count) {
    td_component batch = {row->dtype, {row->shape.rank + 1, {count}}};
    for (int axis = 0; axis < row->shape.rank; axis++) {
        batch.shape.dims[axis + 1] = row->shape.dims[axis];
    }
    return batch;
}

/* The lock is held for one page at a time. */
static td_status read_batch(td_table *table, int64_t begin, int64_t count, td_memory *staging,
                            td_value *out_columns) {
    for (int i = 0; i < TD_TABLE_COMPONENT_COUNT; i++) {
        td_component batch = batch_of(&table->components[i], count);
        TD_TRY(td_value_init(&out_columns[i], staging, batch.dtype, &batch.shape));
    }
    for (int64_t done = 0; done < count; done += table->shadow.page_rows) {
        td_table_exclude_writers(table);
        td_status status =
            td_shadow_export_page(&table->shadow, begin + done, done, &out_columns[TD_TABLE_KEY],
                                  &out_columns[TD_TABLE_VALUE]);
        td_table_unlock(table);
        TD_TRY(status);
    }
    return TD_OK;
}

static void encode(td_object *object, td_encoder *body) {
    td_table *table = (td_table *)object->resource;
    const table_details *details = object->details;
    const td_entries *entries = &details->shadow->entries;
    td_encode_byte(body, table->is_static);
    td_encode_component(body, &table->components[TD_TABLE_KEY]);
    td_encode_component(body, &table->components[TD_TABLE_VALUE]);
    td_encode_byte(body, details->default_value != NULL);
    if (details->default_value) {
        td_encode_tensor(body, details->default_value);
    }
    td_encode_number(body, entries->count);
    td_encode_number(body, (int64_t)entries->text_live);
    int64_t batch_rows = details->shadow->page_rows * PAGES_PER_BATCH;
    for (int64_t begin = 0; begin < entries->count && td_encoder_is_ok(body); begin += batch_rows) {
        int64_t count = entries->count - begin < batch_rows ? entries->count - begin : batch_rows;
        td_value columns[TD_TABLE_COMPONENT_COUNT] = {0};
        td_encoder_check(body, read_batch(table, begin, count, body->writing->staging, columns));
        td_encode_tensor(body, &columns[TD_TABLE_KEY]);
        td_encode_tensor(body, &columns[TD_TABLE_VALUE]);
        td_values_deinit(columns, TD_TABLE_COMPONENT_COUNT);
    }
}

static td_status create(td_decoder *body, const char *name, td_resource **out_resource) {
    bool is_static;
    td_component key, value;
    TD_TRY(td_decode_flag(body, &is_static));
    TD_TRY(td_decode_component(body, &key));
    TD_TRY(td_decode_component(body, &value));
    if (!td_dtype_in(key.dtype, TD_INDICES | TD_DTYPE_BIT(TD_STRING)) || key.shape.rank != 0 ||
        !td_shape_is_a_row(&value.shape) || value.shape.rank > (is_static ? 0 : 1)) {
        return td_damaged("a table cannot have such keys and values");
    }
    return td_table_create(name, body->reading->site->host, key.dtype, &value, is_static,
                           out_resource);
}

static td_status decode_default(td_decoder *body, td_table *table) {
    bool has_default;
    TD_TRY(td_decode_flag(body, &has_default));
    if (!has_default) {
        return TD_OK;
    }
    td_value *value = malloc(sizeof *value);
    if (!value) {
        return td_out_of_memory();
    }
    table->resource.default_value = value;
    return td_decode_tensor(body, &table->components[TD_TABLE_VALUE], TD_NEEDS_HOST, value);
}

static td_status decode_batch(td_decoder *body, td_table *table, td_value *keys, td_value *values) {
    enum { NEEDS = TD_NEEDS_STAGING | TD_NEEDS_OWN_BUFFER };
    td_component pattern = batch_of(&table->components[TD_TABLE_KEY], TD_UNKNOWN_SIZE);
    TD_TRY(td_decode_tensor(body, &pattern, NEEDS, keys));
    pattern = batch_of(&table->components[TD_TABLE_VALUE], td_value_count(keys));
    TD_TRY(td_decode_tensor(body, &pattern, NEEDS, values));
    return td_entries_append(&table->entries, keys, values)
               ? TD_OK
               : td_damaged("a key is there twice, or it has more than it says");
}

/* Checks the sizes against the batches that follow, before they are allocated. */
static td_status reserve(const td_decoder *body, td_table *table, int64_t count, size_t text_size) {
    uint64_t stored;
    TD_TRY(td_measure_tensors(*body, &stored));
    if ((size_t)count * table->layout.row_size / MOST_ROW_GROWTH > stored || text_size > stored) {
        return td_damaged("it does not hold what it says");
    }
    return td_entries_reserve(&table->entries, count, text_size);
}

/* It is made just large enough, so it takes no more memory than it did. */
static td_status decode(td_decoder *body, const char *name, td_resource **out_resource) {
    TD_TRY(create(body, name, out_resource));
    td_table *table = (td_table *)*out_resource;
    TD_TRY(decode_default(body, table));
    int64_t count, text_size, most = TD_MAX_COUNT / (int64_t)table->layout.row_size;
    TD_TRY(td_decode_number(body, 0, most < TD_MAX_ENTRIES ? most : TD_MAX_ENTRIES, &count));
    TD_TRY(td_decode_number(body, 0, TD_MAX_COUNT, &text_size));
    TD_TRY(count ? reserve(body, table, count, (size_t)text_size) : TD_OK);
    while (table->entries.count < count) {
        td_value columns[TD_TABLE_COMPONENT_COUNT] = {0};
        td_status status =
            decode_batch(body, table, &columns[TD_TABLE_KEY], &columns[TD_TABLE_VALUE]);
        td_values_deinit(columns, TD_TABLE_COMPONENT_COUNT);
        TD_TRY(status);
    }
    if (table->entries.count != count || table->entries.text_live != (size_t)text_size) {
        return td_damaged("it does not hold what it says");
    }
    table->count = (size_t)count;
    table->bytes = td_entries_bytes(&table->entries);
    return TD_OK;
}

const td_kind td_table_kind = {TD_RECORD_TABLE, encode,  &td_table_type, revision,
                               capture,         release, decode};

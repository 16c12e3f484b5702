#include "handles/table.h"

#include "proto/base/entropy.h"
#include "proto/base/error.h"

#include <inttypes.h>
#include <stdlib.h>

enum { KEY_BYTES_SHOWN = 100 };

static void publish(td_table *table) {
    table->count = (size_t)table->entries.count;
    table->bytes = td_entries_bytes(&table->entries);
}

/* If the lock is taken, whoever gives it up last comes here again. */
static void retire(td_resource *resource) {
    td_table *table = (td_table *)resource;
    if (pthread_rwlock_trywrlock(&table->lock) == 0) {
        td_entries_clear(&table->entries);
        publish(table);
        pthread_rwlock_unlock(&table->lock);
    }
}

static void destroy(td_resource *resource) {
    td_table *table = (td_table *)resource;
    td_entries_clear(&table->entries);
    pthread_rwlock_destroy(&table->lock);
    free(table);
}

static void summarise(td_resource *resource, td_summary *summary) {
    const td_table *table = (td_table *)resource;
    summary->dtype = table->components[TD_TABLE_KEY].dtype;
    summary->shape = table->components[TD_TABLE_KEY].shape;
    summary->device = table->layout.memory->device;
    summary->bytes = table->bytes;
    summary->item_count = table->count;
}

const td_resource_type td_table_type = {"table", retire, destroy, summarise};

td_status td_table_create(const char *name, td_memory *memory, td_dtype key_dtype,
                          const td_component *value, bool is_static, td_resource **out_resource) {
    td_table *table = malloc(sizeof *table);
    if (!table) {
        return td_out_of_memory();
    }
    td_entry_layout layout = td_entry_layout_of(memory, key_dtype, value->dtype,
                                                td_shape_count(&value->shape), td_entropy_seed());
    layout.shadow = &table->shadow;
    /* By default, readers that overlap could keep a writer out for ever. */
    *table = (td_table){.components = {{key_dtype}, *value},
                        .is_static = is_static,
                        .layout = layout,
                        .lock = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP,
                        .entries = {layout}};
    td_status status = td_resource_init(&table->resource, &td_table_type, name);
    if (status != TD_OK) {
        free(table);
        return status;
    }
    table->resource.components = table->components;
    table->resource.component_count = TD_TABLE_COMPONENT_COUNT;
    *out_resource = &table->resource;
    return TD_OK;
}

td_status td_table_check_alive(const td_table *table) {
    return table->resource.is_deleted
               ? td_fail(TD_NOT_FOUND, "table \"%s\" does not exist: it was deleted",
                         table->resource.name)
               : TD_OK;
}

void td_table_unlock(td_table *table) {
    pthread_rwlock_unlock(&table->lock);
    if (table->resource.is_deleted) {
        retire(&table->resource);
    }
}

static td_status lock_with(td_table *table, int (*take)(pthread_rwlock_t *)) {
    if (take(&table->lock) != 0) {
        return TD_DEFERRED;
    }
    td_status status = td_table_check_alive(table);
    if (status != TD_OK) {
        td_table_unlock(table);
    }
    return status;
}

td_status td_table_lock_shared(td_table *table, bool may_block) {
    return lock_with(table, may_block ? pthread_rwlock_rdlock : pthread_rwlock_tryrdlock);
}

void td_table_exclude_writers(td_table *table) {
    pthread_rwlock_rdlock(&table->lock);
}

static td_status begin_change(td_table *table, bool may_block) {
    return lock_with(table, may_block ? pthread_rwlock_wrlock : pthread_rwlock_trywrlock);
}

static td_status end_change(td_table *table, td_status status) {
    table->revision++;
    publish(table);
    td_table_unlock(table);
    return status;
}

static td_status check_mutable(const td_table *table, const char *verb) {
    return table->is_static ? td_fail(TD_UNIMPLEMENTED,
                                      "%s not supported by InitializableLookupTable "
                                      "implementations: table \"%s\" is static",
                                      verb, table->resource.name)
                            : TD_OK;
}

td_status td_table_insert(td_table *table, const td_value *keys, const td_value *values,
                          const td_cancel *cancel, bool may_block) {
    TD_TRY(check_mutable(table, "Insert"));
    TD_TRY(begin_change(table, may_block));
    return end_change(table, td_entries_insert(&table->entries, keys, values, cancel, may_block));
}

td_status td_table_remove(td_table *table, const td_value *keys, bool may_block) {
    TD_TRY(check_mutable(table, "Remove"));
    TD_TRY(begin_change(table, may_block));
    return end_change(table, td_entries_remove(&table->entries, keys, may_block));
}

/* A static table takes a key twice only with the same value. */
static td_status check_repeats(const td_entries *entries, const td_value *keys,
                               const td_value *values) {
    int64_t at = entries->count < td_value_count(keys)
                     ? td_entries_find_mismatch(entries, keys, values)
                     : -1;
    if (at < 0) {
        return TD_OK;
    }
    if (keys->dtype == TD_STRING) {
        td_string key = ((const td_string *)td_value_data(keys))[at];
        td_error_format("Key \"%.*s\"",
                        key.size < KEY_BYTES_SHOWN ? (int)key.size : KEY_BYTES_SHOWN,
                        key.size ? key.data : "");
    } else {
        td_error_format("Key %" PRId64, td_value_index(keys, at));
    }
    return td_annotate(TD_FAILED_PRECONDITION,
                       "HashTable has different value for same key. At position %" PRId64, at);
}

/* Every worker may run a shared table's initialiser. As in TensorFlow, the later ones do nothing,
 * and only their number of keys is checked. */
static td_status check_refill(const td_table *table, size_t count, const td_value *keys) {
    if (count != (size_t)td_value_count(keys)) {
        return td_fail(TD_FAILED_PRECONDITION,
                       "Table was already initialized with different data. \"%s\" has %zu keys, "
                       "not %" PRId64,
                       table->resource.name, count, td_value_count(keys));
    }
    return TD_OK;
}

/* On success, `fresh` is left with whichever entries the table does not keep. */
static td_status install(td_table *table, td_entries *fresh, const td_value *keys, bool may_block) {
    TD_TRY(begin_change(table, may_block));
    if (table->is_static && table->count) {
        return end_change(table, check_refill(table, table->count, keys));
    }
    td_entries old = table->entries;
    table->entries = *fresh;
    *fresh = old;
    return end_change(table, TD_OK);
}

td_status td_table_import(td_table *table, const td_value *keys, const td_value *values,
                          const td_cancel *cancel, bool may_block) {
    size_t count = table->count;
    if (table->is_static && td_value_count(keys) == 0) {
        return td_invalid("keys and values cannot be empty tensors.");
    }
    if (table->is_static && count) {
        return check_refill(table, count, keys);
    }
    td_entries fresh = {table->layout};
    td_status status = td_entries_insert(&fresh, keys, values, cancel, true);
    if (status == TD_OK && table->is_static) {
        status = check_repeats(&fresh, keys, values);
    }
    status = status == TD_OK ? td_cancel_check(cancel) : status;
    status = status == TD_OK ? install(table, &fresh, keys, may_block) : status;
    td_entries_clear(&fresh);
    return status;
}

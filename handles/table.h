/* A hash table as a resource: its entries, behind a lock that readers share. Any thread.
 *
 * The lock may be held for long, so a caller that may not block only tries it, and gets
 * TD_DEFERRED. Tensors are in host memory, and the caller has checked them against `components`. */
#pragma once

#include "handles/resource.h"
#include "handles/shadow.h"

#include <pthread.h>

enum { TD_TABLE_KEY, TD_TABLE_VALUE, TD_TABLE_COMPONENT_COUNT };

typedef struct td_table {
    td_resource resource;
    td_component components[TD_TABLE_COMPONENT_COUNT];
    bool is_static; /* filled once, by an import */
    td_entry_layout layout;
    /* As of the last change, to be read with no lock. A static table has a count once it is
     * filled. */
    atomic_size_t count, bytes;
    _Atomic uint64_t revision; /* counts changes */

    pthread_rwlock_t lock;
    td_entries entries;
    td_shadow shadow; /* a snapshot's */
} td_table;

extern const td_resource_type td_table_type;

/* `value` has a checked shape. */
TD_CHECKED td_status td_table_create(const char *name, td_memory *memory, td_dtype key_dtype,
                                     const td_component *value, bool is_static,
                                     td_resource **out_resource);

/* Fails if it was deleted. */
TD_CHECKED td_status td_table_check_alive(const td_table *table);

/* On success, `entries` may be read until td_table_unlock. */
TD_CHECKED td_status td_table_lock_shared(td_table *table, bool may_block);
/* The same, but it waits, and takes a table that was deleted. */
void td_table_exclude_writers(td_table *table);
void td_table_unlock(td_table *table);

/* Each of these changes all or nothing. */
TD_CHECKED td_status td_table_insert(td_table *table, const td_value *keys, const td_value *values,
                                     const td_cancel *cancel, bool may_block);
TD_CHECKED td_status td_table_remove(td_table *table, const td_value *keys, bool may_block);
/* Replaces the contents, or fills a static table. Readers go on while the new ones are built. */
TD_CHECKED td_status td_table_import(td_table *table, const td_value *keys, const td_value *values,
                                     const td_cancel *cancel, bool may_block);

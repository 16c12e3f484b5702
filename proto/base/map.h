/* An intrusive hash map from bytes to entries: uthash, behind functions. No locking. */
#pragma once

#include "proto/base/list.h"

#include <tensord/status.h>

#define HASH_NONFATAL_OOM 1
#include <uthash.h>

typedef struct td_map_entry {
    UT_hash_handle hh;
} td_map_entry;

/* Zeroed is empty, and an empty map owns no memory. */
typedef struct td_map {
    td_map_entry *head;
} td_map;

/* The key is not copied, and must not be in the map yet. */
TD_CHECKED td_status td_map_insert(td_map *map, td_map_entry *entry, const void *key, size_t size);
td_map_entry *td_map_find(const td_map *map, const void *key, size_t size);
void td_map_remove(td_map *map, td_map_entry *entry);
/* Forgets every entry. The first must not have been freed yet. */
void td_map_clear(td_map *map);
size_t td_map_count(const td_map *map);

/* Entries are visited in the order of their insertion. Both give NULL at the end. */
td_map_entry *td_map_first(const td_map *map);
static inline td_map_entry *td_map_next(const td_map_entry *entry) {
    return entry->hh.next;
}

/* An intrusive hash map from bytes to entries. It grows and shrinks a bucket at a time, so no call
 * pauses to rehash, however many entries there are. No locking. */
#pragma once

#include "proto/base/list.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <tensord/status.h>

typedef struct td_map_entry {
    void *next_in_bucket;
    const void *key;
    uint32_t key_size, hash;
    struct td_map_entry *previous, *next; /* in the order of insertion */
} td_map_entry;

/* Zeroed is empty, and an empty map owns no memory. */
typedef struct td_map {
    td_map_entry *head;
    struct td_map_table *table;
} td_map;

/* The key is not copied, must be under 4 GiB, and must not be in the map yet. */
TD_CHECKED td_status td_map_insert(td_map *map, td_map_entry *entry, const void *key, size_t size);
td_map_entry *td_map_find(const td_map *map, const void *key, size_t size);
void td_map_remove(td_map *map, td_map_entry *entry);
/* Forgets every entry, and touches none. */
void td_map_clear(td_map *map);
size_t td_map_count(const td_map *map);

/* Entries are visited in the order of their insertion. Both give NULL at the end. */
td_map_entry *td_map_first(const td_map *map);
static inline td_map_entry *td_map_next(const td_map_entry *entry) {
    return entry->next;
}

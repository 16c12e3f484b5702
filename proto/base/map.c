#define XXH_INLINE_ALL
#include <xxhash.h>

#define HASH_FUNCTION(key, size, hash) ((hash) = (unsigned)XXH3_64bits(key, size))
#include "proto/base/map.h"

#include "proto/base/error.h"

td_status td_map_insert(td_map *map, td_map_entry *entry, const void *key, size_t size) {
    HASH_ADD_KEYPTR(hh, map->head, key, size, entry);
    return entry->hh.tbl ? TD_OK : td_out_of_memory();
}

td_map_entry *td_map_find(const td_map *map, const void *key, size_t size) {
    td_map_entry *entry;
    HASH_FIND(hh, map->head, key, size, entry);
    return entry;
}

void td_map_remove(td_map *map, td_map_entry *entry) {
    HASH_DELETE(hh, map->head, entry);
}

size_t td_map_count(const td_map *map) {
    return HASH_COUNT(map->head);
}

void td_map_clear(td_map *map) {
    HASH_CLEAR(hh, map->head);
}

td_map_entry *td_map_first(const td_map *map) {
    return map->head;
}

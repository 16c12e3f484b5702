#include "handles/snapshot/originals.h"

#include "proto/base/error.h"

#include <stdlib.h>

typedef struct original {
    td_map_entry by_key;
    td_contents_key key;
    td_buffer *buffer;
} original;

void td_originals_deinit(td_originals *originals) {
    td_map_entry *at = td_map_first(&originals->entries);
    td_map_clear(&originals->entries);
    while (at) {
        original *entry = TD_CONTAINER(at, original, by_key);
        at = td_map_next(at);
        td_buffer_release(entry->buffer);
        free(entry);
    }
}

td_buffer *td_originals_find(const td_originals *originals, const td_contents_key *key) {
    td_map_entry *found = td_map_find(&originals->entries, key, sizeof *key);
    return found ? TD_CONTAINER(found, original, by_key)->buffer : NULL;
}

td_status td_originals_add(td_originals *originals, const td_contents_key *key, td_buffer *buffer) {
    original *entry = malloc(sizeof *entry);
    if (!entry) {
        return td_out_of_memory();
    }
    *entry = (original){.key = *key, .buffer = buffer};
    td_status status = td_map_insert(&originals->entries, &entry->by_key, &entry->key, sizeof *key);
    if (status != TD_OK) {
        free(entry);
        return status;
    }
    td_buffer_retain(buffer); /* NOLINT(clang-analyzer-unix.Malloc): the map has the entry */
    return TD_OK;
}

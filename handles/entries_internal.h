/* The layout of td_entries: entries_find.c looks up, entries.c changes, entries_room.c allocates.
 */
#pragma once

#include "handles/entries.h"

#include <string.h>

/* With the hash at hand, the index is searched, grown and mended without reading any key. */
typedef struct td_entry_slot {
    uint32_t hash;
    uint32_t number; /* its row's, from 1; 0 in an empty slot */
} td_entry_slot;

static inline td_entry_slot *td_entries_slots(const td_entries *entries) {
    return entries->parts[TD_ENTRIES_INDEX]->data;
}

static inline uint32_t td_entries_mask(const td_entries *entries) {
    return (uint32_t)(entries->parts[TD_ENTRIES_INDEX]->size / sizeof(td_entry_slot) - 1);
}

/* An integer key is widened to int64. Strings are td_strings that point into the text. */
static inline void *td_entries_row(const td_entries *entries, int64_t row) {
    return (char *)entries->parts[TD_ENTRIES_ROWS]->data + (size_t)row * entries->layout.row_size;
}

/* A row's strings are adjacent: its key, its value, or both. */
static inline int64_t td_entries_strings_per_row(const td_entries *entries) {
    return (entries->layout.key_dtype == TD_STRING) + entries->layout.value_strings;
}

static inline td_string *td_entries_strings(const td_entries *entries, int64_t row) {
    size_t offset = entries->layout.key_dtype == TD_STRING ? 0 : entries->layout.key_size;
    return (td_string *)((char *)td_entries_row(entries, row) + offset);
}

/* Copies the bytes of strings to the end of the text, which has room, and points them there. */
static inline void td_entries_adopt(td_entries *entries, td_string *strings, int64_t count) {
    for (td_string *string = strings; string < strings + count; string++) {
        if (string->size == 0) {
            string->data = "";
            continue;
        }
        char *end = (char *)entries->parts[TD_ENTRIES_TEXT]->data + entries->text_end;
        string->data = memcpy(end, string->data, string->size);
        entries->text_end += string->size;
        entries->text_live += string->size;
    }
}

/* Room for more. */
typedef struct td_entries_demand {
    int64_t count;
    size_t text_size;
} td_entries_demand;

bool td_entries_has_room(const td_entries *entries, td_entries_demand demand);

/* Whether resizing would give much memory back. */
bool td_entries_is_slack(const td_entries *entries);

/* Replaces each part that is too small for the demand, or far too large. All or nothing. */
TD_CHECKED td_status td_entries_resize(td_entries *entries, td_entries_demand demand,
                                       bool may_block);

/* The contents of a table: a hash map that works on whole tensors of keys. No locking.
 *
 * Entries are packed in rows of a key and its value, and an open-addressed index leads to them. So
 * a wide value costs nothing in empty slots, and the order of an export does not depend on the
 * seed. The bytes of all strings share one buffer.
 *
 * Tensors are in host memory, and the caller has checked their dtypes and shapes. */
#pragma once

#include "handles/value.h"

#define TD_MAX_ENTRIES ((int64_t)1 << 31)

typedef enum td_entries_part {
    TD_ENTRIES_INDEX,
    TD_ENTRIES_ROWS,
    TD_ENTRIES_TEXT,
    TD_ENTRIES_PART_COUNT,
} td_entries_part;

typedef struct td_shadow td_shadow;

/* What never changes. */
typedef struct td_entry_layout {
    td_memory *memory;
    uint64_t seed;
    td_dtype key_dtype;
    size_t key_size, value_size, row_size;
    int64_t value_strings; /* in each value */
    td_shadow *shadow;     /* see shadow.h; may be NULL */
} td_entry_layout;

/* With only its layout set, it is empty and owns no memory. */
typedef struct td_entries {
    td_entry_layout layout;
    int64_t count;
    td_buffer *parts[TD_ENTRIES_PART_COUNT];
    size_t text_end, text_live; /* they differ by the strings that were replaced or removed */
} td_entries;

/* Keys are int32, int64 or strings. Each value is `width` elements. */
td_entry_layout td_entry_layout_of(td_memory *memory, td_dtype key_dtype, td_dtype value_dtype,
                                   int64_t width, uint64_t seed);

/* Leaves it empty, and usable. */
void td_entries_clear(td_entries *entries);

size_t td_entries_bytes(const td_entries *entries);

/* One look-up, which threads may share by ranges of keys. */
typedef struct td_lookup {
    const td_entries *entries;
    const td_value *keys;
    const td_value *defaults; /* one value, or one for each key */
    td_value *values;         /* strings are left pointing into the entries or the defaults */
} td_lookup;

void td_entries_find(const td_lookup *lookup, int64_t begin, int64_t end);

/* These two change all or nothing. Unless they `may_block`, they return TD_DEFERRED rather than
 * move many entries. */

/* Of a repeated key's values, the last stays. `cancel` may be NULL. */
TD_CHECKED td_status td_entries_insert(td_entries *entries, const td_value *keys,
                                       const td_value *values, const td_cancel *cancel,
                                       bool may_block);
/* Ignores absent keys, and never fails for want of memory. */
TD_CHECKED td_status td_entries_remove(td_entries *entries, const td_value *keys, bool may_block);

/* Gives empty entries just enough room for so many rows, and so many bytes of strings. */
TD_CHECKED td_status td_entries_reserve(td_entries *entries, int64_t count, size_t text_size);
/* Inserts into that room. Returns false if they do not fit, or a key is not new. */
bool td_entries_append(td_entries *entries, const td_value *keys, const td_value *values);

/* The position of the first key that is absent or has another value, or -1. */
int64_t td_entries_find_mismatch(const td_entries *entries, const td_value *keys,
                                 const td_value *values);

/* Copies a range of rows to the same positions in two tensors. Strings are left pointing into the
 * entries. */
void td_entries_export(const td_entries *entries, int64_t begin, int64_t end, td_value *keys,
                       td_value *values);

/* A table's rows as they were at one moment, for a reader that takes its time.
 *
 * Casting it copies nothing: it shares the buffers of the rows and of their text, which only ever
 * grows at its end. A writer saves a page of rows before it first changes one that is still to be
 * read. Writers must be kept out during each call but the last. */
#pragma once

#include "handles/entries.h"

/* Zeroed is one that is not cast. */
struct td_shadow {
    /* NULL unless it is cast. Entries that are being built for an import read it with no lock. */
    _Atomic(const td_buffer *) rows;
    td_entries entries; /* with no index */
    int64_t page_rows;

    /* Private. */
    td_buffer **saved_pages;
    int64_t first_unread;
    bool has_lost_page;
};

TD_CHECKED td_status td_shadow_cast(td_shadow *shadow, const td_entries *entries);

void td_shadow_save_page(td_shadow *shadow, int64_t row);

/* Before a row is written. If there is no memory to save it, the reader fails, not the writer. */
static inline void td_entries_touch(const td_entries *entries, int64_t row) {
    td_shadow *shadow = entries->layout.shadow;
    if (shadow && atomic_load_explicit(&shadow->rows, memory_order_relaxed) ==
                      entries->parts[TD_ENTRIES_ROWS]) {
        td_shadow_save_page(shadow, row);
    }
}

/* Copies the page that starts at `row` to two tensors, from `position` on. Pages are read once, in
 * order. Strings are left pointing into the shadow. */
TD_CHECKED td_status td_shadow_export_page(td_shadow *shadow, int64_t row, int64_t position,
                                           td_value *keys, td_value *values);

/* Writers forget it. */
void td_shadow_detach(td_shadow *shadow);
/* After that, frees what it kept. */
void td_shadow_clear(td_shadow *shadow);

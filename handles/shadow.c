#include "handles/shadow.h"

#include "handles/account.h"
#include "handles/entries_internal.h"
#include "proto/base/error.h"

#include <stdlib.h>

/* Saving this much costs a writer about a microsecond, and it is still on the heap. */
enum { PAGE_SIZE = (16 << 10) - 1 };

static int64_t page_count(const td_shadow *shadow) {
    return (shadow->entries.count + shadow->page_rows - 1) / shadow->page_rows;
}

static int64_t rows_in(const td_shadow *shadow, int64_t page) {
    int64_t left = shadow->entries.count - page * shadow->page_rows;
    return left < shadow->page_rows ? left : shadow->page_rows;
}

td_status td_shadow_cast(td_shadow *shadow, const td_entries *entries) {
    size_t row_size = entries->layout.row_size;
    shadow->entries =
        (td_entries){entries->layout, entries->count, .text_live = entries->text_live};
    shadow->page_rows = row_size < PAGE_SIZE ? (int64_t)(PAGE_SIZE / row_size) : 1;
    shadow->first_unread = 0;
    shadow->has_lost_page = false;
    shadow->saved_pages = calloc((size_t)page_count(shadow) + 1, sizeof(td_buffer *));
    if (!shadow->saved_pages) {
        return td_out_of_memory();
    }
    for (int part = TD_ENTRIES_ROWS; part <= TD_ENTRIES_TEXT; part++) {
        shadow->entries.parts[part] =
            entries->parts[part] ? td_buffer_retain(entries->parts[part]) : NULL;
    }
    shadow->rows = entries->parts[TD_ENTRIES_ROWS];
    return TD_OK;
}

void td_shadow_save_page(td_shadow *shadow, int64_t row) {
    const td_entries *entries = &shadow->entries;
    int64_t page = row / shadow->page_rows;
    if (row >= entries->count || row < shadow->first_unread || shadow->saved_pages[page] ||
        shadow->has_lost_page) {
        return;
    }
    size_t size = (size_t)rows_in(shadow, page) * entries->layout.row_size;
    td_account *writer = td_account_enter(NULL); /* the page is not of its session's making */
    td_status status = td_buffer_allocate(entries->layout.memory, size, &shadow->saved_pages[page]);
    td_account_enter(writer);
    if (status == TD_OK) {
        memcpy(shadow->saved_pages[page]->data, td_entries_row(entries, page * shadow->page_rows),
               size);
    } else {
        shadow->has_lost_page = true;
    }
}

/* For td_entries_export, which goes by nothing but where the bytes are. */
static td_buffer window(const void *base, size_t offset) {
    return (td_buffer){.data = (char *)base + offset};
}

td_status td_shadow_export_page(td_shadow *shadow, int64_t row, int64_t position, td_value *keys,
                                td_value *values) {
    if (shadow->has_lost_page) {
        return td_fail(TD_RESOURCE_EXHAUSTED, "the memory limit left no room to keep the rows that "
                                              "were changed while the table was being saved");
    }
    const td_entry_layout *layout = &shadow->entries.layout;
    int64_t page = row / shadow->page_rows;
    td_buffer **saved = &shadow->saved_pages[page];
    td_buffer from = window(*saved ? (*saved)->data : td_entries_row(&shadow->entries, row), 0);
    td_buffer to_keys = window(td_value_data(keys), (size_t)position * td_dtype_size(keys->dtype));
    td_buffer to_values = window(td_value_data(values), (size_t)position * layout->value_size);
    td_entries_export(&(td_entries){*layout, .parts[TD_ENTRIES_ROWS] = &from}, 0,
                      rows_in(shadow, page), &(td_value){.buffer = &to_keys},
                      &(td_value){.buffer = &to_values});
    td_buffer_release(*saved);
    *saved = NULL;
    shadow->first_unread = row + shadow->page_rows;
    return TD_OK;
}

void td_shadow_detach(td_shadow *shadow) {
    shadow->rows = NULL;
}

void td_shadow_clear(td_shadow *shadow) {
    for (int64_t page = 0; page < page_count(shadow); page++) {
        td_buffer_release(shadow->saved_pages[page]);
    }
    free(shadow->saved_pages);
    shadow->saved_pages = NULL;
    td_entries_clear(&shadow->entries);
}

/* Growing and shrinking the buffers of td_entries. */
#include "handles/entries_internal.h"
#include "handles/shadow.h"
#include "proto/base/error.h"

#include <inttypes.h>

enum {
    /* Linear probing slows sharply past half full, and slots are small beside rows. */
    SLOTS_PER_ENTRY = 2,
    /* A part shrinks at this many times its need: far enough from where it grows that no mix of
     * inserts and removals has it resized often. */
    SLACK_FACTOR = 6,
    SMALLEST_PART = 128,
    /* Moving this many bytes is short enough for a thread that may not block. */
    QUICK_BYTES = 16 << 10,
};

td_entry_layout td_entry_layout_of(td_memory *memory, td_dtype key_dtype, td_dtype value_dtype,
                                   int64_t width, uint64_t seed) {
    size_t key_size = key_dtype == TD_STRING ? sizeof(td_string) : sizeof(int64_t);
    size_t value_size = (size_t)width * td_dtype_size(value_dtype);
    size_t padding = -value_size % sizeof(int64_t);
    return (td_entry_layout){.memory = memory,
                             .seed = seed,
                             .key_dtype = key_dtype,
                             .key_size = key_size,
                             .value_size = value_size,
                             .row_size = key_size + value_size + padding,
                             .value_strings = value_dtype == TD_STRING ? width : 0};
}

static void release_parts(td_buffer **parts) {
    for (int part = 0; part < TD_ENTRIES_PART_COUNT; part++) {
        td_buffer_release(parts[part]);
        parts[part] = NULL;
    }
}

void td_entries_clear(td_entries *entries) {
    release_parts(entries->parts);
    *entries = (td_entries){entries->layout};
}

static size_t size_of(const td_entries *entries, td_entries_part part) {
    return entries->parts[part] ? entries->parts[part]->size : 0;
}

size_t td_entries_bytes(const td_entries *entries) {
    return size_of(entries, TD_ENTRIES_INDEX) + size_of(entries, TD_ENTRIES_ROWS) +
           size_of(entries, TD_ENTRIES_TEXT);
}

/* Nothing here overflows: the entries and the demand both stand for bytes that are in memory. */
static size_t need_of(const td_entries *entries, td_entries_part part, td_entries_demand demand) {
    size_t count = (size_t)(entries->count + demand.count);
    switch (part) {
    case TD_ENTRIES_INDEX:
        return count * SLOTS_PER_ENTRY * sizeof(td_entry_slot);
    case TD_ENTRIES_ROWS:
        return count * entries->layout.row_size;
    default:
        /* Packing the text visits empty strings too. A byte for each keeps that rare. */
        return entries->text_live + demand.text_size +
               count * (size_t)td_entries_strings_per_row(entries);
    }
}

static bool is_short(const td_entries *entries, td_entries_part part, td_entries_demand demand) {
    size_t need = part == TD_ENTRIES_TEXT ? entries->text_end + demand.text_size
                                          : need_of(entries, part, demand);
    return need > size_of(entries, part);
}

static bool is_slack(const td_entries *entries, td_entries_part part, td_entries_demand demand) {
    size_t size = size_of(entries, part);
    return size > SMALLEST_PART && size / SLACK_FACTOR > need_of(entries, part, demand);
}

bool td_entries_has_room(const td_entries *entries, td_entries_demand demand) {
    return !is_short(entries, TD_ENTRIES_INDEX, demand) &&
           !is_short(entries, TD_ENTRIES_ROWS, demand) &&
           !is_short(entries, TD_ENTRIES_TEXT, demand);
}

bool td_entries_is_slack(const td_entries *entries) {
    td_entries_demand none = {0};
    return is_slack(entries, TD_ENTRIES_INDEX, none) || is_slack(entries, TD_ENTRIES_ROWS, none) ||
           is_slack(entries, TD_ENTRIES_TEXT, none);
}

static size_t new_size(const td_entries *entries, td_entries_part part, td_entries_demand demand) {
    size_t need = need_of(entries, part, demand);
    if (need <= SMALLEST_PART) {
        return SMALLEST_PART;
    }
    if (part == TD_ENTRIES_INDEX) {
        return (size_t)2 << (63 - __builtin_clzll(need - 1));
    }
    /* A table that is filled at once, as a vocabulary is, may never grow. */
    return entries->count ? need + need / 2 : need;
}

static void move_index(td_entries *entries, const td_buffer *old) {
    td_entry_slot *slots = td_entries_slots(entries);
    uint32_t mask = td_entries_mask(entries);
    memset(slots, 0, size_of(entries, TD_ENTRIES_INDEX));
    for (size_t i = 0; old && i < old->size / sizeof *slots; i++) {
        td_entry_slot slot = ((const td_entry_slot *)old->data)[i];
        if (slot.number) {
            uint32_t at = slot.hash & mask;
            while (slots[at].number) {
                at = (at + 1) & mask;
            }
            slots[at] = slot;
        }
    }
}

/* Fills a part's new buffer. */
static void move_part(td_entries *entries, td_entries_part part, const td_buffer *old) {
    if (part == TD_ENTRIES_INDEX) {
        move_index(entries, old);
    } else if (part == TD_ENTRIES_TEXT) {
        entries->text_end = entries->text_live = 0;
        for (int64_t row = 0; row < entries->count; row++) {
            td_entries_touch(entries, row);
            td_entries_adopt(entries, td_entries_strings(entries, row),
                             td_entries_strings_per_row(entries));
        }
    } else if (old) {
        memcpy(entries->parts[part]->data, old->data,
               (size_t)entries->count * entries->layout.row_size);
    }
}

td_status td_entries_resize(td_entries *entries, td_entries_demand demand, bool may_block) {
    if (entries->count + demand.count > TD_MAX_ENTRIES) {
        return td_fail(TD_RESOURCE_EXHAUSTED, "a table holds at most %" PRId64 " keys",
                       TD_MAX_ENTRIES);
    }
    if (!may_block && td_entries_bytes(entries) > QUICK_BYTES) {
        return TD_DEFERRED;
    }
    td_buffer *spare[TD_ENTRIES_PART_COUNT] = {0};
    td_status status = TD_OK;
    for (int part = 0; status == TD_OK && part < TD_ENTRIES_PART_COUNT; part++) {
        if (is_short(entries, part, demand) || is_slack(entries, part, demand)) {
            status = td_buffer_allocate(entries->layout.memory, new_size(entries, part, demand),
                                        &spare[part]);
        }
    }
    for (int part = 0; status == TD_OK && part < TD_ENTRIES_PART_COUNT; part++) {
        if (spare[part]) {
            td_buffer *old = entries->parts[part];
            entries->parts[part] = spare[part];
            spare[part] = old;
            move_part(entries, part, old);
        }
    }
    release_parts(spare);
    return status;
}

td_status td_entries_reserve(td_entries *entries, int64_t count, size_t text_size) {
    return td_entries_resize(entries, (td_entries_demand){count, text_size}, true);
}

/* Changing and exporting td_entries. Keys go in batches: each step from a hash to its slot, row and
 * text is prefetched for the whole batch, so that the cache misses overlap. */
#include "handles/entries_probe.h"
#include "handles/shadow.h"
#include "proto/base/error.h"

enum {
    BATCH = 64,                 /* long enough to hide a miss, and its lines stay in the L1 cache */
    CACHED_BYTES = 128 << 10,   /* smaller entries are not worth prefetching */
    KEYS_PER_CANCEL = 64 << 10, /* about a millisecond's worth */
};

typedef struct key_batch {
    int count;
    any_key keys[BATCH];
    uint32_t hashes[BATCH];
} key_batch;

static inline td_entry_slot *slot_of(const td_entries *entries, const key_batch *batch, int i) {
    return probe(entries, &batch->keys[i], batch->hashes[i]);
}

/* NULL if the key is absent. */
static inline const void *find_value(const td_entries *entries, const key_batch *batch, int i) {
    const td_entry_slot *slot = entries->count ? slot_of(entries, batch, i) : NULL;
    return slot && slot->number ? value_of(entries, slot) : NULL;
}

/* Most keys are within two slots of their own. Looking no further needs no branch to be guessed;
 * for the rest it gives the first row, which stays in the cache. */
static inline const char *likely_row(const td_entries *entries, uint32_t hash) {
    const td_entry_slot *slots = td_entries_slots(entries);
    uint32_t mask = td_entries_mask(entries), number = 0;
    for (uint32_t step = 0; step < 3; step++) {
        td_entry_slot slot = slots[(hash + step) & mask];
        uint32_t candidate = slot.number & -(uint32_t)(slot.hash == hash);
        number = candidate > number ? candidate : number;
    }
    return td_entries_row(entries, number - (number > 0));
}

/* Inlined by force, or a compiler finds that it has no effect and drops the call. */
static inline __attribute__((always_inline)) void prefetch(const td_entries *entries,
                                                           const key_batch *batch) {
    for (int i = 0; i < batch->count; i++) {
        __builtin_prefetch(&td_entries_slots(entries)[batch->hashes[i] & td_entries_mask(entries)]);
    }
    const char *rows[BATCH];
    for (int i = 0; i < batch->count; i++) {
        rows[i] = likely_row(entries, batch->hashes[i]);
        prefetch_row(rows[i], entries->layout.row_size);
    }
    for (int i = 0; has_text_keys(entries) && i < batch->count; i++) {
        __builtin_prefetch(((const td_string *)rows[i])->data);
    }
}

/* Takes as many keys as fit, from `begin` on. */
static void load_batch(const td_entries *entries, const td_value *keys, int64_t begin, int64_t end,
                       key_batch *out_batch) {
    int count = end - begin < BATCH ? (int)(end - begin) : BATCH;
    out_batch->count = count;
    for (int i = 0; i < count; i++) {
        any_key *key = &out_batch->keys[i];
        if (has_text_keys(entries)) {
            key->text = ((const td_string *)td_value_data(keys))[begin + i];
            out_batch->hashes[i] = hash_text(entries->layout.seed, &key->text);
        } else {
            key->number = td_value_index(keys, begin + i);
            out_batch->hashes[i] = hash_number(entries->layout.seed, key->number);
        }
    }
    if (entries->count && td_entries_bytes(entries) > CACHED_BYTES) {
        prefetch(entries, out_batch);
    }
}

static size_t text_size(const td_string *strings, int64_t count) {
    size_t size = 0;
    for (int64_t i = 0; i < count; i++) {
        size += strings[i].size;
    }
    return size;
}

static size_t text_size_of(const td_value *tensor) {
    return tensor->dtype == TD_STRING ? text_size(td_value_data(tensor), td_value_count(tensor))
                                      : 0;
}

/* Takes the keys that are present out of the demand. */
static td_status discount_present(const td_entries *entries, const td_value *keys,
                                  const td_cancel *cancel, td_entries_demand *demand) {
    key_batch batch;
    for (int64_t start = 0, end = td_value_count(keys); start < end; start += BATCH) {
        if (start % KEYS_PER_CANCEL == 0) {
            TD_TRY(td_cancel_check(cancel));
        }
        load_batch(entries, keys, start, end, &batch);
        for (int i = 0; i < batch.count; i++) {
            if (find_value(entries, &batch, i)) {
                demand->count--;
                demand->text_size -= has_text_keys(entries) ? batch.keys[i].text.size : 0;
            }
        }
    }
    return TD_OK;
}

/* Overwriting must not make a table grow, nor fail when memory is full. So if there is no room for
 * every key to be new, it finds out which are. */
static td_status reserve(td_entries *entries, const td_value *keys, const td_value *values,
                         const td_cancel *cancel, bool may_block) {
    td_entries_demand demand = {td_value_count(keys), text_size_of(keys) + text_size_of(values)};
    if (entries->count && !td_entries_has_room(entries, demand)) {
        TD_TRY(discount_present(entries, keys, cancel, &demand));
    }
    return td_entries_has_room(entries, demand) ? TD_OK
                                                : td_entries_resize(entries, demand, may_block);
}

/* Gives memory back if it can. What it cannot do now is left to the next change. */
static td_status trim(td_entries *entries, bool may_block) {
    if (entries->count == 0) {
        td_entries_clear(entries);
    } else if (td_entries_is_slack(entries) &&
               td_entries_resize(entries, (td_entries_demand){0}, may_block) == TD_DEFERRED) {
        return TD_DEFERRED;
    }
    return TD_OK;
}

static void put(td_entries *entries, const key_batch *batch, int i, const void *value) {
    const td_entry_layout *layout = &entries->layout;
    td_entry_slot *slot = slot_of(entries, batch, i);
    td_entries_touch(entries, slot->number ? slot->number - 1 : entries->count);
    if (slot->number) {
        entries->text_live -= text_size(value_of(entries, slot), layout->value_strings);
    } else {
        *slot = (td_entry_slot){batch->hashes[i], (uint32_t)++entries->count};
        copy_value(row_of(entries, slot), &batch->keys[i], layout->key_size);
        td_entries_adopt(entries, row_of(entries, slot), has_text_keys(entries));
    }
    copy_value(value_of(entries, slot), value, layout->value_size);
    td_entries_adopt(entries, value_of(entries, slot), layout->value_strings);
}

static void put_all(td_entries *entries, const td_value *keys, const td_value *values) {
    key_batch batch;
    for (int64_t start = 0, end = td_value_count(keys); start < end; start += BATCH) {
        load_batch(entries, keys, start, end, &batch);
        for (int i = 0; i < batch.count; i++) {
            put(entries, &batch, i, value_at(entries, values, start + i));
        }
    }
}

bool td_entries_append(td_entries *entries, const td_value *keys, const td_value *values) {
    td_entries_demand demand = {td_value_count(keys), text_size_of(keys) + text_size_of(values)};
    int64_t total = entries->count + demand.count;
    if (td_entries_has_room(entries, demand)) {
        put_all(entries, keys, values);
    }
    return entries->count == total;
}

td_status td_entries_insert(td_entries *entries, const td_value *keys, const td_value *values,
                            const td_cancel *cancel, bool may_block) {
    TD_TRY(trim(entries, may_block));
    TD_TRY(reserve(entries, keys, values, cancel, may_block));
    put_all(entries, keys, values);
    trim(entries, may_block);
    return TD_OK;
}

/* Moves back the later slots that a search would reach through this one, so that no tombstone is
 * needed. */
static void vacate(td_entries *entries, td_entry_slot *slot) {
    td_entry_slot *slots = td_entries_slots(entries);
    uint32_t mask = td_entries_mask(entries), gap = (uint32_t)(slot - slots);
    for (uint32_t at = (gap + 1) & mask; slots[at].number; at = (at + 1) & mask) {
        if (((at - slots[at].hash) & mask) >= ((at - gap) & mask)) {
            slots[gap] = slots[at];
            gap = at;
        }
    }
    slots[gap] = (td_entry_slot){0};
}

/* The last row takes the place of this one. */
static void drop_row(td_entries *entries, uint32_t number) {
    entries->text_live -=
        text_size(td_entries_strings(entries, number - 1), td_entries_strings_per_row(entries));
    uint32_t last = (uint32_t)entries->count--;
    if (number == last) {
        return;
    }
    const void *row = td_entries_row(entries, last - 1);
    td_entries_touch(entries, number - 1);
    memcpy(td_entries_row(entries, number - 1), row, entries->layout.row_size);
    td_entry_slot *slots = td_entries_slots(entries);
    uint32_t mask = td_entries_mask(entries);
    uint32_t at = has_text_keys(entries) ? hash_text(entries->layout.seed, row)
                                         : hash_number(entries->layout.seed, *(const int64_t *)row);
    while (slots[at & mask].number != last) {
        at++;
    }
    slots[at & mask].number = number;
}

td_status td_entries_remove(td_entries *entries, const td_value *keys, bool may_block) {
    TD_TRY(trim(entries, may_block));
    key_batch batch;
    for (int64_t start = 0, end = td_value_count(keys); entries->count && start < end;
         start += BATCH) {
        load_batch(entries, keys, start, end, &batch);
        for (int i = 0; i < batch.count; i++) {
            td_entry_slot *slot = slot_of(entries, &batch, i);
            uint32_t number = slot->number;
            if (number) {
                vacate(entries, slot);
                drop_row(entries, number);
            }
        }
    }
    trim(entries, may_block);
    return TD_OK;
}

static bool is_same_value(const td_entry_layout *layout, const void *a, const void *b) {
    for (int64_t i = 0; i < layout->value_strings; i++) {
        if (!is_same_text((const td_string *)a + i, (const td_string *)b + i)) {
            return false;
        }
    }
    return layout->value_strings || memcmp(a, b, layout->value_size) == 0;
}

int64_t td_entries_find_mismatch(const td_entries *entries, const td_value *keys,
                                 const td_value *values) {
    key_batch batch;
    for (int64_t start = 0, end = td_value_count(keys); start < end; start += BATCH) {
        load_batch(entries, keys, start, end, &batch);
        for (int i = 0; i < batch.count; i++) {
            const void *value = find_value(entries, &batch, i);
            if (!value ||
                !is_same_value(&entries->layout, value, value_at(entries, values, start + i))) {
                return start + i;
            }
        }
    }
    return -1;
}

void td_entries_export(const td_entries *entries, int64_t begin, int64_t end, td_value *keys,
                       td_value *values) {
    const td_entry_layout *layout = &entries->layout;
    for (int64_t i = begin; i < end; i++) {
        const char *row = td_entries_row(entries, i);
        if (layout->key_dtype == TD_INT32) {
            ((int32_t *)td_value_data(keys))[i] = (int32_t) * (const int64_t *)row;
        } else {
            copy_value((char *)td_value_data(keys) + (size_t)i * layout->key_size, row,
                       layout->key_size);
        }
        copy_value(value_at(entries, values, i), row + layout->key_size, layout->value_size);
    }
}

/* Looking up many keys. A key leads to a slot, that to a row, and that perhaps to a text, and each
 * may miss the cache. So keys go down a pipeline: each stage prefetches what the next will read,
 * and runs well ahead of it, which keeps the memory busy all the time. */
#include "handles/entries_probe.h"

/* The stages are inlined by force, so that what is constant in a `form` folds away. */
#define STAGE static inline __attribute__((always_inline))

enum {
    LAG = 32,       /* keys between two stages: enough to cover a miss */
    RING = 4 * LAG, /* a power of two that holds the keys under way */
    REACH = 2,      /* slots past its own within which nearly every search ends */
};

/* What a loop is compiled for. */
typedef struct form {
    td_dtype key_dtype;
    size_t value_size, row_size;
} form;

/* These are copies, which the compiler can see that no store of a value changes. */
typedef struct search {
    const td_entries *entries;
    uint64_t seed;
    const td_entry_slot *slots;
    uint32_t mask;
    const char *rows;
    const void *keys;
    const char *defaults;
    size_t default_step;
    char *values;
} search;

STAGE any_key key_at(const search *job, form kind, int64_t i) {
    any_key key;
    if (kind.key_dtype == TD_STRING) {
        key.text = ((const td_string *)job->keys)[i];
    } else {
        key.number = kind.key_dtype == TD_INT32 ? ((const int32_t *)job->keys)[i]
                                                : ((const int64_t *)job->keys)[i];
    }
    return key;
}

STAGE uint32_t hash_at(const search *job, form kind, int64_t i) {
    any_key key = key_at(job, kind, i);
    return kind.key_dtype == TD_STRING ? hash_text(job->seed, &key.text)
                                       : hash_number(job->seed, key.number);
}

/* The number of the first row whose key has this hash, or 0. */
STAGE uint32_t candidate(const search *job, uint32_t hash) {
    uint32_t at = hash;
    while (job->slots[at & job->mask].hash != hash && job->slots[at & job->mask].number) {
        at++;
    }
    return job->slots[at & job->mask].number;
}

/* With no candidate it is the first row, which stays in the cache: that saves a branch. */
STAGE const char *row_numbered(const search *job, form kind, uint32_t number) {
    return job->rows + (number - (number > 0)) * kind.row_size;
}

/* For a key whose candidate has another key of the same hash. */
static __attribute__((noinline, cold)) const char *
search_again(const td_entries *entries, any_key key, uint32_t hash, const char *fallback) {
    const td_entry_slot *slot = probe(entries, &key, hash);
    return slot->number ? value_of(entries, slot) : fallback;
}

STAGE void deliver(const search *job, form kind, int64_t i, uint32_t hash, uint32_t number) {
    bool has_text = kind.key_dtype == TD_STRING;
    any_key key = key_at(job, kind, i);
    const char *row = row_numbered(job, kind, number);
    const char *fallback = job->defaults + (size_t)i * job->default_step;
    bool is_found = has_text ? is_same_text((const td_string *)row, &key.text)
                             : *(const int64_t *)row == key.number;
    /* Not a branch, which would be guessed wrongly for absent keys. */
    const char *choices[] = {fallback, row + (has_text ? sizeof key.text : sizeof key.number)};
    const char *value = choices[is_found];
    if (is_found < (number > 0)) {
        value = search_again(job->entries, key, hash, fallback);
    }
    copy_value(job->values + (size_t)i * kind.value_size, value, kind.value_size);
}

STAGE void run_pipeline(search job, form kind, int64_t begin, int64_t end) {
    uint32_t hashes[RING] = {0}, numbers[RING] = {0};
    bool has_text = kind.key_dtype == TD_STRING;
    /* Unsigned, so that a stage which has yet to get its first key is out of range too. */
    uint64_t count = (uint64_t)(end - begin), lag = count < LAG ? count : LAG;
    uint64_t depth = (has_text ? 3 : 2) * lag;
    for (uint64_t lead = 0; lead < count + depth; lead++) {
        if (lead < count) {
            uint32_t hash = hashes[lead % RING] = hash_at(&job, kind, begin + (int64_t)lead);
            __builtin_prefetch(&job.slots[hash & job.mask]);
            __builtin_prefetch(&job.slots[(hash + REACH) & job.mask]);
        }
        uint64_t i = lead - lag;
        if (i < count) {
            numbers[i % RING] = candidate(&job, hashes[i % RING]);
            prefetch_row(row_numbered(&job, kind, numbers[i % RING]), kind.row_size);
        }
        i -= lag;
        if (has_text && i < count) {
            const td_string *text = (const td_string *)row_numbered(&job, kind, numbers[i % RING]);
            prefetch_row(text->data, text->size ? text->size : 1);
        }
        i = lead - depth;
        if (i < count) {
            deliver(&job, kind, begin + (int64_t)i, hashes[i % RING], numbers[i % RING]);
        }
    }
}

/* Ids that lead to one number are the commonest large tables, and have the least other work to hide
 * the loop's own behind. */
static void search_range(const search *job, int64_t begin, int64_t end) {
    enum { SCALAR_ROW = 2 * sizeof(int64_t) };
    const td_entry_layout *layout = &job->entries->layout;
    size_t size = layout->value_size;
    if (layout->key_dtype == TD_STRING) {
        run_pipeline(*job, (form){TD_STRING, size, layout->row_size}, begin, end);
    } else if (layout->key_dtype == TD_INT32) {
        run_pipeline(*job, (form){TD_INT32, size, layout->row_size}, begin, end);
    } else if (size == sizeof(int64_t)) {
        run_pipeline(*job, (form){TD_INT64, sizeof(int64_t), SCALAR_ROW}, begin, end);
    } else if (size == sizeof(int32_t)) {
        run_pipeline(*job, (form){TD_INT64, sizeof(int32_t), SCALAR_ROW}, begin, end);
    } else {
        run_pipeline(*job, (form){TD_INT64, size, layout->row_size}, begin, end);
    }
}

void td_entries_find(const td_lookup *lookup, int64_t begin, int64_t end) {
    const td_entries *entries = lookup->entries;
    size_t size = entries->layout.value_size;
    const char *defaults = td_value_data(lookup->defaults);
    size_t default_step = td_value_size(lookup->defaults) > size ? size : 0;
    if (entries->count == 0) {
        for (int64_t i = begin; i < end; i++) {
            copy_value(value_at(entries, lookup->values, i), defaults + (size_t)i * default_step,
                       size);
        }
        return;
    }
    search job = {.entries = entries,
                  .seed = entries->layout.seed,
                  .slots = td_entries_slots(entries),
                  .mask = td_entries_mask(entries),
                  .rows = td_entries_row(entries, 0),
                  .keys = td_value_data(lookup->keys),
                  .defaults = defaults,
                  .default_step = default_step,
                  .values = td_value_data(lookup->values)};
    search_range(&job, begin, end);
}

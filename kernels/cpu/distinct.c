/* The table is open-addressed, and grows so that few distinct elements stay in the cache however
 * many there are in all. Elements go in batches: all keys and prefetches, then all probes. */
#include "kernels/cpu/distinct.h"

#include "kernels/string_compare.h"

#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

enum {
    BATCH = 64,
    /* Elements between looks at the clock: milliseconds, if every probe misses the cache. */
    CANCEL_INTERVAL = 1 << 16,
    LARGEST_FIRST_TABLE = 1 << 14,
    GROWTH = 4,
};

typedef struct table_slot {
    uint64_t key;   /* a number's bits, or a string's hash */
    int64_t number; /* from 1, in the order of first appearance; 0 in a free slot */
} table_slot;

typedef struct element_table {
    td_kernel *kernel;
    const td_string *strings; /* of the value whose elements were added, or NULL for numbers */
    td_positions firsts;
    table_slot *slots;
    uint64_t mask;
    uint64_t seed; /* so that no fixed input always collides; results do not depend on it */
} element_table;

typedef struct key_batch {
    int count;
    uint64_t keys[BATCH], hashes[BATCH];
    bool is_nan[BATCH];
} key_batch;

static uint64_t hash_key(const element_table *table, uint64_t key) {
    return XXH3_64bits_withSeed(&key, sizeof key, table->seed);
}

/* 0 for a dtype that has none. */
static uint64_t infinity_bits(td_dtype dtype) {
    static const uint64_t bits[TD_DTYPE_LIMIT] = {
        [TD_FLOAT16] = 0x7c00,
        [TD_BFLOAT16] = 0x7f80,
        [TD_FLOAT32] = 0x7f800000,
        [TD_FLOAT64] = 0x7ff0000000000000,
    };
    return bits[dtype];
}

static uint64_t load_key(const element_table *table, const void *data, size_t size, int64_t index) {
    switch (size) {
    case 1:
        return ((const uint8_t *)data)[index];
    case 2:
        return ((const uint16_t *)data)[index];
    case 4:
        return ((const uint32_t *)data)[index];
    case 8:
        return ((const uint64_t *)data)[index];
    default: {
        td_string text = ((const td_string *)data)[index];
        return XXH3_64bits_withSeed(text.data, text.size, table->seed);
    }
    }
}

static td_status load_batch(const element_table *table, const td_value *vector, int64_t start,
                            key_batch *out_batch) {
    size_t size = td_dtype_size(vector->dtype);
    uint64_t infinity = infinity_bits(vector->dtype);
    uint64_t sign = infinity ? (uint64_t)1 << (8 * size - 1) : 0;
    int64_t left = td_value_count(vector) - start;
    out_batch->count = left < BATCH ? (int)left : BATCH;
    for (int i = 0; i < out_batch->count; i++) {
        uint64_t key = load_key(table, td_value_data(vector), size, start + i);
        out_batch->is_nan[i] = infinity && (key & ~sign) > infinity;
        out_batch->keys[i] = key == sign ? 0 : key;
        out_batch->hashes[i] = hash_key(table, out_batch->keys[i]);
        __builtin_prefetch(&table->slots[out_batch->hashes[i] & table->mask]);
    }
    bool is_due = table->strings || (start + BATCH) % CANCEL_INTERVAL == 0;
    return is_due ? td_cancel_check(table->kernel->cancel) : TD_OK;
}

static bool holds_text(const element_table *table, const table_slot *slot, const td_string *text) {
    return td_string_equal(table->strings[table->firsts.items[slot->number - 1]], *text);
}

/* The slot that holds an element of the batch, or else the free one where it belongs. `strings`
 * are those of the batch. */
static inline table_slot *probe(const element_table *table, const key_batch *batch, int i,
                                const td_string *strings) {
    for (uint64_t at = batch->hashes[i];; at++) {
        table_slot *slot = &table->slots[at & table->mask];
        if (slot->number == 0 ||
            (slot->key == batch->keys[i] && (!strings || holds_text(table, slot, &strings[i])))) {
            return slot;
        }
    }
}

static td_status resize(element_table *table, int64_t capacity) {
    table_slot *slots;
    TD_TRY(td_kernel_temporary(table->kernel, capacity, sizeof *slots, &slots));
    memset(slots, 0, (size_t)capacity * sizeof *slots);
    uint64_t mask = (uint64_t)capacity - 1;
    for (uint64_t old = 0; table->slots && old <= table->mask; old++) {
        if (table->slots[old].number != 0) {
            uint64_t at = hash_key(table, table->slots[old].key);
            while (slots[at & mask].number != 0) {
                at++;
            }
            slots[at & mask] = table->slots[old];
        }
        if ((old + 1) % CANCEL_INTERVAL == 0) {
            TD_TRY(td_cancel_check(table->kernel->cancel));
        }
    }
    table->slots = slots;
    table->mask = mask;
    return TD_OK;
}

static const td_string *strings_from(const td_value *vector, int64_t start) {
    return vector->dtype == TD_STRING ? (const td_string *)td_value_data(vector) + start : NULL;
}

static void add_batch(element_table *table, const key_batch *batch, int64_t start,
                      td_value *ordinals) {
    const td_string *strings = table->strings ? table->strings + start : NULL;
    for (int i = 0; i < batch->count; i++) {
        table_slot unlisted = {0};
        table_slot *slot = batch->is_nan[i] ? &unlisted : probe(table, batch, i, strings);
        if (slot->number == 0) {
            table->firsts.items[table->firsts.count++] = start + i;
            *slot = (table_slot){batch->keys[i], table->firsts.count};
        }
        if (ordinals && ordinals->dtype == TD_INT32) {
            ((int32_t *)td_value_data(ordinals))[start + i] = (int32_t)(slot->number - 1);
        } else if (ordinals) {
            ((int64_t *)td_value_data(ordinals))[start + i] = slot->number - 1;
        }
    }
}

/* `ordinals` may be NULL. The table is kept at most half full between batches. */
static td_status build_table(td_kernel *kernel, const td_value *vector, td_value *ordinals,
                             element_table *out_table) {
    int64_t count = td_value_count(vector), capacity = 4 * BATCH;
    *out_table = (element_table){kernel, strings_from(vector, 0), .seed = (uint64_t)td_now()};
    TD_TRY(td_kernel_temporary(kernel, count, sizeof(int64_t), &out_table->firsts.items));
    while (capacity < 2 * count && capacity < LARGEST_FIRST_TABLE) {
        capacity *= 2;
    }
    TD_TRY(resize(out_table, capacity));
    for (int64_t start = 0; start < count; start += BATCH) {
        key_batch batch;
        TD_TRY(load_batch(out_table, vector, start, &batch));
        add_batch(out_table, &batch, start, ordinals);
        if (2 * out_table->firsts.count > capacity) {
            capacity *= GROWTH;
            TD_TRY(resize(out_table, capacity));
        }
    }
    return TD_OK;
}

td_status td_find_distinct(td_kernel *kernel, const td_value *x, td_value *ordinals,
                           td_positions *out_firsts) {
    element_table table;
    TD_TRY(build_table(kernel, x, ordinals, &table));
    *out_firsts = table.firsts;
    return TD_OK;
}

td_status td_find_missing(td_kernel *kernel, const td_value *x, const td_value *y,
                          td_positions *out_missing) {
    element_table table;
    TD_TRY(build_table(kernel, y, NULL, &table));
    int64_t count = td_value_count(x);
    td_positions missing = {0};
    TD_TRY(td_kernel_temporary(kernel, count, sizeof *missing.items, &missing.items));
    for (int64_t start = 0; start < count; start += BATCH) {
        key_batch batch;
        TD_TRY(load_batch(&table, x, start, &batch));
        for (int i = 0; i < batch.count; i++) {
            /* No NaN is in the table, so none is found. */
            missing.items[missing.count] = start + i;
            missing.count += probe(&table, &batch, i, strings_from(x, start))->number == 0;
        }
    }
    *out_missing = missing;
    return TD_OK;
}

/* The way from a key to its row, which look-ups and changes of td_entries share. */
#pragma once

#include "handles/entries_internal.h"
#include "proto/base/processor.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

enum {
    PREFETCHED_ROW_BYTES = 256, /* the processor follows a longer row by itself */
};

/* Laid out as at the start of a row. */
typedef union any_key {
    int64_t number;
    td_string text;
} any_key;

static inline bool has_text_keys(const td_entries *entries) {
    return entries->layout.key_dtype == TD_STRING;
}

/* The seed is secret, so that no client can choose keys that collide. */
static inline uint32_t hash_text(uint64_t seed, const td_string *text) {
    return (uint32_t)XXH3_64bits_withSeed(text->data, text->size, seed);
}

static inline uint32_t hash_number(uint64_t seed, int64_t number) {
    return (uint32_t)XXH3_64bits_withSeed(&number, sizeof number, seed);
}

static inline bool is_same_text(const td_string *a, const td_string *b) {
    return a->size == b->size && (a->size == 0 || memcmp(a->data, b->data, a->size) == 0);
}

static inline void *row_of(const td_entries *entries, const td_entry_slot *slot) {
    return td_entries_row(entries, slot->number - 1);
}

static inline void *value_of(const td_entries *entries, const td_entry_slot *slot) {
    return (char *)row_of(entries, slot) + entries->layout.key_size;
}

/* The key's slot, or the empty one where it belongs. */
static inline td_entry_slot *probe(const td_entries *entries, const any_key *key, uint32_t hash) {
    td_entry_slot *slots = td_entries_slots(entries);
    uint32_t mask = td_entries_mask(entries);
    for (uint32_t at = hash;; at++) {
        td_entry_slot *slot = &slots[at & mask];
        if (!slot->number) {
            return slot;
        }
        if (slot->hash == hash &&
            (has_text_keys(entries) ? is_same_text(row_of(entries, slot), &key->text)
                                    : *(const int64_t *)row_of(entries, slot) == key->number)) {
            return slot;
        }
    }
}

/* Inlined by force, or a compiler finds that it has no effect and drops the call. */
static inline __attribute__((always_inline)) void prefetch_row(const char *row, size_t size) {
    size_t span = size < PREFETCHED_ROW_BYTES ? size : PREFETCHED_ROW_BYTES;
    for (size_t offset = 0; offset < span; offset += TD_CACHE_LINE) {
        __builtin_prefetch(row + offset);
    }
    __builtin_prefetch(row + span - 1);
}

static inline char *value_at(const td_entries *entries, const td_value *values, int64_t index) {
    return (char *)td_value_data(values) + (size_t)index * entries->layout.value_size;
}

/* A call would cost more than the rest of a scalar's look-up. */
static inline void copy_value(void *to, const void *from, size_t size) {
    if (size == sizeof(int64_t)) {
        memcpy(to, from, sizeof(int64_t));
    } else if (size == sizeof(int32_t)) {
        memcpy(to, from, sizeof(int32_t));
    } else {
        memcpy(to, from, size);
    }
}

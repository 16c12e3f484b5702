#include "proto/base/slots.h"

#include "proto/base/error.h"

#include <assert.h>
#include <stdlib.h>

/* A number is a slot's generation in the high half and its index in the low half. */
struct td_slot {
    void *item;
    uint32_t generation;
    uint32_t next_free;
};

void td_slots_deinit(td_slots *table) {
    free(table->slots);
    *table = (td_slots){0};
}

static td_status grow(td_slots *table) {
    uint32_t capacity = table->capacity ? table->capacity * 2 : 16;
    struct td_slot *slots = capacity ? reallocarray(table->slots, capacity, sizeof *slots) : NULL;
    if (!slots) {
        return td_out_of_memory();
    }
    table->slots = slots;
    table->capacity = capacity;
    return TD_OK;
}

td_status td_slots_add(td_slots *table, void *item, uint64_t *out_number) {
    uint32_t index;
    if (table->first_free) {
        index = table->first_free - 1;
        table->first_free = table->slots[index].next_free;
    } else {
        if (table->used == table->capacity) {
            TD_TRY(grow(table));
        }
        index = table->used++;
        table->slots[index].generation = 0;
    }
    struct td_slot *slot = &table->slots[index];
    slot->item = item;
    slot->generation++;
    table->count++;
    *out_number = (uint64_t)slot->generation << 32 | index;
    return TD_OK;
}

void *td_slots_find(const td_slots *table, uint64_t number) {
    uint32_t index = (uint32_t)number;
    if (index >= table->used || table->slots[index].generation != number >> 32) {
        return NULL;
    }
    return table->slots[index].item;
}

void td_slots_remove(td_slots *table, uint64_t number) {
    assert(td_slots_find(table, number));
    uint32_t index = (uint32_t)number;
    struct td_slot *slot = &table->slots[index];
    slot->item = NULL;
    table->count--;
    if (slot->generation < UINT32_MAX) { /* a slot that has used up its numbers retires */
        slot->next_free = table->first_free;
        table->first_free = index + 1;
    }
}

void *td_slots_next(const td_slots *table, uint32_t *cursor) {
    while (*cursor < table->used) {
        void *item = table->slots[(*cursor)++].item;
        if (item) {
            return item;
        }
    }
    return NULL;
}

#include "proto/base/slots.h"

#include "proto/base/grow.h"

#include <assert.h>
#include <stdbool.h>

/* Slots come in pages of 8 KiB, so growing copies none, and an emptied table gives memory back. */
enum { PAGE_SLOTS = 512, MAX_PAGES = UINT32_MAX / PAGE_SLOTS };

/* A number is a slot's generation in the high half and its index in the low half. */
struct td_slot {
    void *item;
    uint32_t generation;
    uint16_t next_free;
};

/* Each link, here and in a slot, is an index plus one. */
struct td_slot_page {
    struct td_slot *slots; /* NULL while it has no item */
    uint32_t generation;   /* the last that any of its slots was given */
    uint32_t next_vacant;
    uint16_t count, used, first_free;
};

void td_slots_deinit(td_slots *table) {
    for (size_t i = 0; i < table->page_count; i++) {
        free(table->pages[i].slots);
    }
    free(table->pages);
    free(table->spare);
    *table = (td_slots){0};
}

/* A page that has used up its numbers retires. */
static bool is_vacant(const struct td_slot_page *page) {
    return page->count < PAGE_SLOTS && page->generation < UINT32_MAX;
}

/* Leaves a vacant page first in line, with its slots. */
static td_status make_room(td_slots *table) {
    if (!table->first_vacant) {
        TD_TRY(table->page_count < MAX_PAGES
                   ? td_grow(&table->pages, &table->page_capacity, table->page_count + 1)
                   : td_out_of_memory());
        table->pages[table->page_count++] = (struct td_slot_page){0};
        table->first_vacant = (uint32_t)table->page_count;
    }
    struct td_slot_page *page = &table->pages[table->first_vacant - 1];
    if (!page->slots) {
        page->slots = table->spare ? table->spare : malloc(PAGE_SLOTS * sizeof *page->slots);
        page->first_free = 0;
        table->spare = NULL;
    }
    return page->slots ? TD_OK : td_out_of_memory();
}

td_status td_slots_add(td_slots *table, void *item, uint64_t *out_number) {
    TD_TRY(make_room(table));
    uint32_t page_index = table->first_vacant - 1;
    struct td_slot_page *page = &table->pages[page_index];
    uint32_t place = page->first_free ? page->first_free - 1U : page->used++;
    page->first_free = page->first_free ? page->slots[place].next_free : 0;
    page->slots[place] = (struct td_slot){item, ++page->generation};
    page->count++;
    table->count++;
    if (!is_vacant(page)) {
        table->first_vacant = page->next_vacant;
    }
    *out_number = (uint64_t)page->generation << 32 | (page_index * PAGE_SLOTS + place);
    return TD_OK;
}

void *td_slots_find(const td_slots *table, uint64_t number) {
    uint32_t page_index = (uint32_t)number / PAGE_SLOTS, place = number % PAGE_SLOTS;
    if (page_index >= table->page_count || place >= table->pages[page_index].used) {
        return NULL;
    }
    const struct td_slot *slot = &table->pages[page_index].slots[place];
    return slot->generation == number >> 32 ? slot->item : NULL;
}

void td_slots_remove(td_slots *table, uint64_t number) {
    assert(td_slots_find(table, number));
    uint32_t page_index = (uint32_t)number / PAGE_SLOTS, place = number % PAGE_SLOTS;
    struct td_slot_page *page = &table->pages[page_index];
    bool was_vacant = is_vacant(page);
    page->slots[place] = (struct td_slot){.next_free = page->first_free};
    page->first_free = (uint16_t)(place + 1);
    page->count--;
    table->count--;
    if (!was_vacant && is_vacant(page)) {
        page->next_vacant = table->first_vacant;
        table->first_vacant = page_index + 1;
    }
    if (page->count == 0) {
        free(table->spare);
        table->spare = page->slots;
        page->slots = NULL;
        page->used = 0;
    }
}

void *td_slots_next(const td_slots *table, uint32_t *cursor) {
    while (*cursor / PAGE_SLOTS < table->page_count) {
        const struct td_slot_page *page = &table->pages[*cursor / PAGE_SLOTS];
        uint32_t place = *cursor % PAGE_SLOTS;
        *cursor += place < page->used ? 1 : PAGE_SLOTS - place;
        if (place < page->used && page->slots[place].item) {
            return page->slots[place].item;
        }
    }
    return NULL;
}

/* A table that gives each pointer a number which is never given again, so a stale number finds
 * nothing. Every operation takes constant time, and a walk can pause and resume. No locking. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <tensord/status.h>

/* Zeroed is empty. */
typedef struct td_slots {
    struct td_slot_page *pages;
    size_t page_count, page_capacity;
    struct td_slot *spare; /* of the page that was emptied last */
    uint32_t first_vacant; /* among the pages: an index plus one */
    uint32_t count;        /* of pointers in the table */
} td_slots;

void td_slots_deinit(td_slots *table);

/* Numbers are never 0. */
TD_CHECKED td_status td_slots_add(td_slots *table, void *item, uint64_t *out_number);
void *td_slots_find(const td_slots *table, uint64_t number);
/* The number must be in the table. */
void td_slots_remove(td_slots *table, uint64_t number);

/* The next pointer of a walk, or NULL at its end. A walk starts with `*cursor` at 0, and meets
 * once each pointer that is in the table throughout. */
void *td_slots_next(const td_slots *table, uint32_t *cursor);

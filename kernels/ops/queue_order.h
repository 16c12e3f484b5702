/* The order in which elements leave each kind of queue. For whoever has the queue's contents. */
#pragma once

#include "handles/queue.h"

typedef struct td_queue_order {
    /* Moves the `count` elements that leave next to the end, the first of them last. NULL if the
     * oldest leave, which are at the start already. */
    void (*choose)(const td_queue_rules *rules, td_queue_contents *contents, int64_t count);
    /* Undoes that. */
    void (*put_back)(const td_queue_rules *rules, td_queue_contents *contents, int64_t count);
    /* Finds a place for the element at `position`, among those before it. May be NULL. */
    void (*admit)(td_ring *ring, int64_t position);
} td_queue_order;

extern const td_queue_order td_oldest_first, td_shuffled, td_by_priority;

/* td_ring_push, in the queue's order. */
void td_queue_push(const td_queue *queue, td_ring *ring, td_buffer *element);

void td_queue_choose(const td_queue *queue, td_queue_contents *contents, int64_t count);
/* The values of one of the chosen elements. */
const td_value *td_queue_chosen(const td_queue *queue, const td_queue_contents *contents,
                                int64_t index);
/* One of these follows a choice. */
void td_queue_drop_chosen(const td_queue *queue, td_queue_contents *contents, int64_t count);
void td_queue_put_back(const td_queue *queue, td_queue_contents *contents, int64_t count);

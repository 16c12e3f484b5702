#include "kernels/ops/queue_order.h"

#include "kernels/formulas/philox.h"

const td_queue_order td_oldest_first = {0};

/* TensorFlow's draw: each takes one word of the stream, and the last element fills the gap. */
static void swap_drawn(const td_queue_rules *rules, td_ring *ring, uint64_t draw, int64_t size) {
    td_philox_stream stream = {rules->seeds[0], rules->seeds[1]};
    td_philox_block block = td_philox(stream, draw / TD_PHILOX_WORDS);
    uint32_t words[TD_PHILOX_WORDS] = {block.a, block.b, block.c, block.d};
    td_ring_swap(ring, words[draw % TD_PHILOX_WORDS] % size, size - 1);
}

static void shuffle(const td_queue_rules *rules, td_queue_contents *contents, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        swap_drawn(rules, &contents->ring, contents->draws++, contents->ring.count - i);
    }
}

static void unshuffle(const td_queue_rules *rules, td_queue_contents *contents, int64_t count) {
    for (int64_t i = count - 1; i >= 0; i--) {
        swap_drawn(rules, &contents->ring, --contents->draws, contents->ring.count - i);
    }
}

const td_queue_order td_shuffled = {shuffle, unshuffle};

/* The ring is a binary heap on component 0, the least first. */
static bool goes_after(const td_ring *ring, int64_t a, int64_t b) {
    return td_value_index(td_element_values(td_ring_at(ring, a)), 0) >
           td_value_index(td_element_values(td_ring_at(ring, b)), 0);
}

static void sift_up(td_ring *ring, int64_t position) {
    for (; position > 0 && goes_after(ring, (position - 1) / 2, position);
         position = (position - 1) / 2) {
        td_ring_swap(ring, (position - 1) / 2, position);
    }
}

/* The element that replaces the root came from the bottom and probably belongs there, so it sinks
 * all the way with half the comparisons, and then rises. */
static void pop_least(const td_queue_rules *rules, td_queue_contents *contents, int64_t count) {
    (void)rules;
    td_ring *ring = &contents->ring;
    for (int64_t size = ring->count - 1; size >= ring->count - count; size--) {
        td_ring_swap(ring, 0, size);
        int64_t position = 0;
        for (int64_t child; (child = 2 * position + 1) < size; position = child) {
            child += child + 1 < size && !goes_after(ring, child + 1, child);
            td_ring_swap(ring, position, child);
        }
        sift_up(ring, position);
    }
}

static void push_again(const td_queue_rules *rules, td_queue_contents *contents, int64_t count) {
    (void)rules;
    for (int64_t i = contents->ring.count - count; i < contents->ring.count; i++) {
        sift_up(&contents->ring, i);
    }
}

const td_queue_order td_by_priority = {pop_least, push_again, sift_up};

void td_queue_push(const td_queue *queue, td_ring *ring, td_buffer *element) {
    td_ring_push(ring, element);
    if (queue->rules.order->admit) {
        queue->rules.order->admit(ring, ring->count - 1);
    }
}

void td_queue_choose(const td_queue *queue, td_queue_contents *contents, int64_t count) {
    if (queue->rules.order->choose) {
        queue->rules.order->choose(&queue->rules, contents, count);
    }
}

const td_value *td_queue_chosen(const td_queue *queue, const td_queue_contents *contents,
                                int64_t index) {
    const td_ring *ring = &contents->ring;
    return td_element_values(
        td_ring_at(ring, queue->rules.order->choose ? ring->count - 1 - index : index));
}

void td_queue_drop_chosen(const td_queue *queue, td_queue_contents *contents, int64_t count) {
    (queue->rules.order->choose ? td_ring_drop_last : td_ring_drop_first)(&contents->ring, count);
}

void td_queue_put_back(const td_queue *queue, td_queue_contents *contents, int64_t count) {
    if (queue->rules.order->put_back) {
        queue->rules.order->put_back(&queue->rules, contents, count);
    }
}

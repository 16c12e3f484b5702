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

/* A queue of tuples of tensors: its capacity, its closing, and whose turn it is. Any thread.
 *
 * An op first awaits its turn, which it then keeps until it ends (see line.h). It does its copying
 * with no lock, and the queue changes only at the end, when nothing more can fail. Which elements
 * a dequeue takes is up to its op. */
#pragma once

#include "handles/line.h"
#include "handles/resource.h"
#include "handles/ring.h"

/* TensorFlow gives sizes as int32. */
#define TD_QUEUE_UNBOUNDED INT32_MAX

/* What a queue is made with. It never changes. */
typedef struct td_queue_rules {
    const struct td_queue_order *order; /* the ops' */
    const char *title;                  /* "FIFOQueue", which begins its errors */
    int64_t capacity, min_after_dequeue;
    int64_t seeds[2];
    bool has_shapes;
} td_queue_rules;

/* What one op at a time may check out. */
typedef struct td_queue_contents {
    td_ring ring;
    uint64_t draws; /* the random numbers used so far */
} td_queue_contents;

typedef struct td_queue {
    td_resource resource;
    td_queue_rules rules;
    _Atomic uint64_t revision; /* counts changes */

    /* Private. */
    pthread_mutex_t mutex;
    pthread_cond_t checked_in;
    td_line enqueuers, dequeuers; /* a dequeuer's `demand` is how many elements it wants */
    td_queue_contents contents;   /* while they are checked out, only the counts are of use */
    bool is_checked_out, is_closed, has_cancelled_enqueues;
    td_component components[];
} td_queue;

extern const td_resource_type td_queue_type;

TD_CHECKED td_status td_queue_create(const char *name, const td_queue_rules *rules,
                                     const td_component *components, int component_count,
                                     td_resource **out_resource);

/* Each returns TD_PARKED until it is the waiter's turn, and it can go on. */

/* Gives how many elements fit: at least one. Fails if the queue is closed. */
TD_CHECKED td_status td_queue_await_room(td_queue *queue, td_waiter *waiter, int64_t *out_room);
/* Gives `wanted`, or with `allows_fewer` the rest of a closed queue. Fails with OutOfRange if they
 * will never come. */
TD_CHECKED td_status td_queue_await_elements(td_queue *queue, td_waiter *waiter, int64_t wanted,
                                             bool allows_fewer, int64_t *out_count);
/* Waits behind the enqueues that came earlier, unless it cancels them. */
TD_CHECKED td_status td_queue_close(td_queue *queue, td_waiter *waiter, bool cancels_enqueues);

/* Lends the contents to an op whose turn it is. Without `may_block` it returns TD_DEFERRED if
 * another op has them. */
TD_CHECKED td_status td_queue_check_out(td_queue *queue, const td_waiter *waiter, bool may_block,
                                        td_queue_contents *out_contents);
void td_queue_check_in(td_queue *queue, td_waiter *waiter, td_queue_contents *contents);

/* Shows the contents to one who has no turn, and keeps ops from them meanwhile. It may block. */
typedef td_status td_queue_inspector(void *context, const td_queue_contents *contents,
                                     bool is_closed);
TD_CHECKED td_status td_queue_inspect(td_queue *queue, td_queue_inspector *inspect, void *context);

/* As in TensorFlow, this leaves out what a waiting dequeue has gathered. */
int64_t td_queue_size(td_queue *queue);
bool td_queue_is_closed(td_queue *queue);

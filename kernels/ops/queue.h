/* The kernels that move elements into and out of a queue, for the ops in queue.c. */
#pragma once

#include "handles/queue.h"
#include "kernels/ops/state.h"

/* Roughly what one tensor of an element takes to make or to free, apart from its bytes. */
enum { TD_QUEUE_TENSOR_NANOSECONDS = 60 };

/* An op's `data` points at one of these. */
typedef enum td_queue_amount { TD_QUEUE_ONE, TD_QUEUE_MANY, TD_QUEUE_UP_TO } td_queue_amount;

static inline td_queue_amount td_queue_amount_of(const td_kernel *kernel) {
    return *(const td_queue_amount *)kernel->op->data;
}

/* The queue of input 0, if `values` have the number and dtypes of its components. The op's first
 * attribute is `timeout_ms`. */
TD_CHECKED td_status td_queue_for(const td_kernel *kernel, const td_value *values, int count,
                                  td_queue **out_queue);

TD_CHECKED td_status td_enqueue_run(td_kernel *kernel);
TD_CHECKED td_status td_dequeue_shape(td_kernel *kernel);
TD_CHECKED td_status td_dequeue_run(td_kernel *kernel);

/* For a queue that a snapshot describes: sets its `order` and `title`, and fails if no op could
 * have made it. */
TD_CHECKED td_status td_queue_complete_rules(const char *title, const td_component *components,
                                             int count, td_queue_rules *rules);

#include "handles/queue.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static void retire(td_resource *resource) {
    td_queue *queue = (td_queue *)resource;
    td_ring ring = {0};
    pthread_mutex_lock(&queue->mutex);
    if (!queue->is_checked_out) {
        ring = queue->contents.ring;
        queue->contents.ring = (td_ring){0};
    }
    td_line_wake_all(&queue->enqueuers);
    td_line_wake_all(&queue->dequeuers);
    pthread_mutex_unlock(&queue->mutex);
    td_ring_deinit(&ring);
}

static void destroy(td_resource *resource) {
    td_queue *queue = (td_queue *)resource;
    td_ring_deinit(&queue->contents.ring);
    pthread_cond_destroy(&queue->checked_in);
    pthread_mutex_destroy(&queue->mutex);
    free(queue);
}

static void summarise(td_resource *resource, td_summary *summary) {
    td_queue *queue = (td_queue *)resource;
    summary->dtype = queue->components[0].dtype;
    summary->shape = queue->components[0].shape;
    pthread_mutex_lock(&queue->mutex);
    summary->bytes = queue->contents.ring.bytes;
    summary->item_count = queue->contents.ring.count;
    summary->waiter_count = queue->enqueuers.count + queue->dequeuers.count;
    pthread_mutex_unlock(&queue->mutex);
}

static bool is_slow_to_empty(td_resource *resource) {
    td_queue *queue = (td_queue *)resource;
    pthread_mutex_lock(&queue->mutex);
    int64_t count = queue->contents.ring.count;
    pthread_mutex_unlock(&queue->mutex);
    return count * resource->component_count > TD_MOST_FREED_AT_ONCE;
}

const td_resource_type td_queue_type = {"queue", retire, destroy, summarise,
                                        .is_slow_to_empty = is_slow_to_empty};

td_status td_queue_create(const char *name, const td_queue_rules *rules,
                          const td_component *components, int component_count,
                          td_resource **out_resource) {
    td_queue *queue = malloc(sizeof *queue + component_count * sizeof *components);
    if (!queue) {
        return td_out_of_memory();
    }
    *queue = (td_queue){.rules = *rules,
                        .mutex = PTHREAD_MUTEX_INITIALIZER,
                        .checked_in = PTHREAD_COND_INITIALIZER};
    td_status status = td_resource_init(&queue->resource, &td_queue_type, name);
    if (status != TD_OK) {
        free(queue);
        return status;
    }
    td_line_init(&queue->enqueuers, &queue->mutex);
    td_line_init(&queue->dequeuers, &queue->mutex);
    memcpy(queue->components, components, component_count * sizeof *components);
    queue->resource.components = queue->components;
    queue->resource.component_count = component_count;
    *out_resource = &queue->resource;
    return TD_OK;
}

/* ---- With the lock ---- */

static int64_t first_demand(const td_queue *queue) {
    const td_waiter *first = td_line_first(&queue->dequeuers);
    return first ? first->demand : 0;
}

/* How many elements may leave now. */
static int64_t available(const td_queue *queue) {
    int64_t count = queue->contents.ring.count;
    int64_t kept = queue->is_closed ? 0 : queue->rules.min_after_dequeue;
    return count > kept ? count - kept : 0;
}

/* TensorFlow's dequeue takes elements as they come, which makes room for more. Here they stay until
 * it has them all, so the capacity widens by as many. */
static int64_t room(const td_queue *queue) {
    int64_t limit = queue->rules.capacity + first_demand(queue);
    return (limit < TD_QUEUE_UNBOUNDED ? limit : TD_QUEUE_UNBOUNDED) - queue->contents.ring.count;
}

/* Fails if the waiter's op was ended from outside, whether or not it is its turn. */
static td_status check_interruption(const td_queue *queue, const td_waiter *waiter) {
    if (queue->resource.is_deleted) {
        return td_fail(TD_CANCELLED, "queue \"%s\" was deleted during the run",
                       queue->resource.name);
    }
    if (queue->has_cancelled_enqueues && td_line_has(&queue->enqueuers, waiter)) {
        return td_fail(TD_CANCELLED, "Enqueue operation was cancelled: %s '%s' is closed.",
                       queue->rules.title, queue->resource.name);
    }
    return TD_OK;
}

static td_status await_room(td_queue *queue, td_waiter *waiter, int64_t *out_room) {
    TD_TRY(check_interruption(queue, waiter));
    if (queue->is_closed) {
        return td_fail(TD_CANCELLED, "%s '%s' is closed.", queue->rules.title,
                       queue->resource.name);
    }
    td_line_join(&queue->enqueuers, waiter);
    *out_room = room(queue);
    bool can_go = td_line_is_first(&queue->enqueuers, waiter) && *out_room > 0;
    return can_go ? TD_OK : td_line_wait(&queue->enqueuers, waiter);
}

static td_status await_elements(td_queue *queue, td_waiter *waiter, bool allows_fewer,
                                int64_t *out_count) {
    TD_TRY(check_interruption(queue, waiter));
    td_line_join(&queue->dequeuers, waiter);
    if (!td_line_is_first(&queue->dequeuers, waiter)) {
        return td_line_wait(&queue->dequeuers, waiter);
    }
    int64_t count = available(queue);
    /* An enqueue that has the contents is past cancelling, so its elements are still to come. */
    bool has_ended = queue->is_closed && !queue->is_checked_out;
    if (count >= waiter->demand || (has_ended && allows_fewer && count > 0)) {
        *out_count = count < waiter->demand ? count : waiter->demand;
        return TD_OK;
    }
    if (has_ended) {
        return td_fail(TD_OUT_OF_RANGE,
                       "%s '%s' is closed and has insufficient elements (requested %" PRId64
                       ", current size %" PRId64 ")",
                       queue->rules.title, queue->resource.name, waiter->demand, count);
    }
    td_line_wake(&queue->enqueuers);
    return td_line_wait(&queue->dequeuers, waiter);
}

static td_status close_queue(td_queue *queue, td_waiter *waiter, bool cancels_enqueues) {
    TD_TRY(check_interruption(queue, waiter));
    if (cancels_enqueues) {
        queue->has_cancelled_enqueues = true;
    } else if (queue->is_closed) {
        return td_fail(TD_CANCELLED, "Queue '%s' is already closed.", queue->resource.name);
    } else if (!td_line_is_first(&queue->enqueuers, waiter)) {
        return td_line_wait(&queue->enqueuers, waiter);
    }
    queue->is_closed = true;
    queue->revision++;
    td_line_wake_all(&queue->enqueuers);
    td_line_wake(&queue->dequeuers);
    return TD_OK;
}

static td_status check_out(td_queue *queue, const td_waiter *waiter, bool may_block,
                           td_queue_contents *out_contents) {
    while (queue->is_checked_out) {
        if (!may_block) {
            return TD_DEFERRED;
        }
        pthread_cond_wait(&queue->checked_in, &queue->mutex);
    }
    TD_TRY(check_interruption(queue, waiter));
    queue->is_checked_out = true;
    *out_contents = queue->contents;
    return TD_OK;
}

static void check_in_and_unlock(td_queue *queue, td_queue_contents *contents) {
    bool is_deleted = queue->resource.is_deleted;
    queue->contents = is_deleted ? (td_queue_contents){0} : *contents;
    queue->is_checked_out = false;
    pthread_cond_broadcast(&queue->checked_in);
    pthread_mutex_unlock(&queue->mutex);
    if (is_deleted) {
        td_ring_deinit(&contents->ring);
    }
}

/* ---- Taking the lock ---- */

td_status td_queue_await_room(td_queue *queue, td_waiter *waiter, int64_t *out_room) {
    pthread_mutex_lock(&queue->mutex);
    td_status status = await_room(queue, waiter, out_room);
    pthread_mutex_unlock(&queue->mutex);
    return status;
}

td_status td_queue_await_elements(td_queue *queue, td_waiter *waiter, int64_t wanted,
                                  bool allows_fewer, int64_t *out_count) {
    pthread_mutex_lock(&queue->mutex);
    waiter->demand = wanted;
    td_status status = await_elements(queue, waiter, allows_fewer, out_count);
    pthread_mutex_unlock(&queue->mutex);
    return status;
}

td_status td_queue_close(td_queue *queue, td_waiter *waiter, bool cancels_enqueues) {
    pthread_mutex_lock(&queue->mutex);
    td_status status = close_queue(queue, waiter, cancels_enqueues);
    pthread_mutex_unlock(&queue->mutex);
    return status;
}

td_status td_queue_check_out(td_queue *queue, const td_waiter *waiter, bool may_block,
                             td_queue_contents *out_contents) {
    pthread_mutex_lock(&queue->mutex);
    td_status status = check_out(queue, waiter, may_block, out_contents);
    pthread_mutex_unlock(&queue->mutex);
    return status;
}

void td_queue_check_in(td_queue *queue, td_waiter *waiter, td_queue_contents *contents) {
    pthread_mutex_lock(&queue->mutex);
    if (td_line_has(&queue->enqueuers, waiter)) {
        td_line_wake(&queue->dequeuers);
    } else if (contents->ring.count < queue->contents.ring.count) {
        waiter->demand = 0;
        td_line_wake(&queue->enqueuers);
    }
    queue->revision++;
    check_in_and_unlock(queue, contents);
}

td_status td_queue_inspect(td_queue *queue, td_queue_inspector *inspect, void *context) {
    td_queue_contents contents;
    pthread_mutex_lock(&queue->mutex);
    td_status status = check_out(queue, &(td_waiter){0}, true, &contents);
    bool is_closed = queue->is_closed;
    pthread_mutex_unlock(&queue->mutex);
    TD_TRY(status);
    status = inspect(context, &contents, is_closed);
    pthread_mutex_lock(&queue->mutex);
    if (queue->is_closed) { /* a dequeue may have taken this for a last enqueue */
        td_line_wake(&queue->dequeuers);
    }
    check_in_and_unlock(queue, &contents);
    return status;
}

int64_t td_queue_size(td_queue *queue) {
    pthread_mutex_lock(&queue->mutex);
    int64_t demand = first_demand(queue), count = available(queue);
    int64_t size = queue->contents.ring.count - (demand < count ? demand : count);
    pthread_mutex_unlock(&queue->mutex);
    return size;
}

bool td_queue_is_closed(td_queue *queue) {
    pthread_mutex_lock(&queue->mutex);
    bool is_closed = queue->is_closed;
    pthread_mutex_unlock(&queue->mutex);
    return is_closed;
}

/* The share of the pool that works while no call waits for it: for input pipelines, and to free
 * what is long. Any thread.
 *
 * It is only ever an optimisation: whoever is refused a thread does the work itself. So no errand
 * queues for one, and pipelines cannot starve each other or the calls of clients. */
#pragma once

#include "handles/ring.h"
#include "kernels/cpu/pool.h"

enum { TD_MAX_BACKGROUND_THREADS = TD_POOL_MAX_EXTRA_THREADS / 2 };

/* Until this is called, all work is refused. */
void td_background_open(td_pool *pool);
/* Cancels the work that is under way, and refuses any more. Call it before destroying the pool. */
void td_background_close(void);

typedef struct td_errand {
    void (*run)(void *context);
    void (*end)(void *context); /* follows `run`, and may free `cancel` */
    void *context;
    td_cancel *cancel;
} td_errand;

/* False if there is no thread to spare. Does not block. */
bool td_background_start(td_errand errand);

/* Has a worker call `destroy`. False if that is left to the caller. Does not block. */
bool td_background_destroy(void (*destroy)(void *object), void *object);

/* The daemon's loop thread, which must leave long work to others, marks itself. */
void td_mark_loop_thread(void);
bool td_is_loop_thread(void);

/* td_ring_deinit, which leaves a long ring to another thread. */
void td_background_discard(td_ring *ring);

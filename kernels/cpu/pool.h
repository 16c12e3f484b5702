/* The daemon's one set of compute threads. Any thread may call it.
 *
 * They run tasks, and while fewer than `threads` of them are busy the idle ones help with parallel
 * loops. A task never waits behind a long one: it gets a further thread, and the system shares the
 * cores between them. Only past TD_POOL_MAX_EXTRA_THREADS do tasks queue. An idle pool sleeps. */
#pragma once

#include "proto/base/cancel.h"
#include "proto/base/list.h"

enum { TD_POOL_MAX_THREADS = 1024, TD_POOL_MAX_EXTRA_THREADS = 64 };

typedef struct td_pool td_pool;

/* In the caller's storage, which `run` may free. */
typedef struct td_task {
    void (*run)(struct td_task *task);
    td_list link; /* free for the owner's use while the task is not submitted */
} td_task;

TD_CHECKED td_status td_pool_create(int threads, td_pool **out_pool);
/* Waits for every task, and for those that they submit. */
void td_pool_destroy(td_pool *pool);

int td_pool_threads(const td_pool *pool);

/* Neither fails nor blocks. */
void td_pool_submit(td_pool *pool, td_task *task);

typedef void td_range_function(void *context, int64_t begin, int64_t end);

/* A grain for a loop whose results do not depend on it, given the least work worth waking a thread
 * for. A thread that is still awake from the last loop is worth a far smaller share. */
int64_t td_pool_grain(const td_pool *pool, int64_t count, int64_t waking_grain);

/* Calls `function` on pieces that cover [0, count), from this thread and any helpers, and returns
 * when all are done. Pieces start at multiples of `grain`, the least work worth waking a thread
 * for; a loop of one grain is a plain call. Between pieces it stops if `cancel`, which may be NULL,
 * says so. The caller never waits for a helper that has not begun. */
TD_CHECKED td_status td_pool_for(td_pool *pool, const td_cancel *cancel, int64_t count,
                                 int64_t grain, td_range_function *function, void *context);

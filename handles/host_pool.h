/* Pages that other processes can map, cut from a few large, sparse, size-sealed memfds: the arenas.
 *
 * Fresh shared pages take a copy about ten times slower than used ones, so freed pages stay in
 * memory, "warm", until td_host_pool_trim finds them idle. A large buffer's fresh pages are laid
 * out so that they can be huge. Any thread. */
#pragma once

#include "handles/memory.h"

typedef struct td_host_pool td_host_pool;

/* Tells the owner that td_host_pool_trim has work. It must not block or call the pool. */
typedef struct td_wakeup {
    void (*call)(void *context);
    void *context;
} td_wakeup;

/* Warm pages are given up early if they and those in use would pass `limit`. */
TD_CHECKED td_status td_host_pool_create(size_t limit, td_wakeup wakeup, td_host_pool **out_pool);

/* Pages that are still allocated are left untouched for the processes that have them mapped. */
void td_host_pool_destroy(td_host_pool *pool);

/* Sets the buffer's `data` and `block`. */
TD_CHECKED td_status td_host_pool_allocate(td_host_pool *pool, size_t size, td_buffer *buffer);
void td_host_pool_free(td_host_pool *pool, const td_buffer *buffer);
td_region td_host_pool_region(const td_buffer *buffer);
/* Of the buffer's pages. */
size_t td_host_pool_size(const td_buffer *buffer);

/* Returns idle pages to the system, which is slow. Returns when to call it next, or TD_NEVER. */
int64_t td_host_pool_trim(td_host_pool *pool, int64_t now);

size_t td_host_pool_warm_bytes(td_host_pool *pool);

typedef struct td_arena {
    int descriptor; /* the pool's */
    size_t size;
} td_arena;

/* Arenas are numbered from 0 and last as long as the pool. */
td_arena td_host_pool_arena(td_host_pool *pool, uint32_t id);

/* The machine's own memory, which every CPU device draws on. Any thread. */
#pragma once

#include "handles/host_pool.h"

/* From this size a buffer gets shared pages: below it, copying costs less than pinning, and
 * rounding up to pages would waste over a quarter. */
enum { TD_SHARED_MINIMUM = 16 << 10 };

/* Called with each large buffer whose pages are not in memory, unless it is for a client to fill.
 */
typedef struct td_page_maker {
    void (*call)(void *context, void *data, size_t size); /* may be NULL */
    void *context;
} td_page_maker;

typedef struct td_host {
    td_quota quota;
    td_host_pool *pool;
    td_page_maker page_maker;
    atomic_bool is_leaving;
} td_host;

/* `wakeup` asks for a call to td_host_trim. */
TD_CHECKED td_status td_host_init(td_host *host, size_t limit, td_wakeup wakeup);
void td_host_deinit(td_host *host);

/* Returns idle memory to the system. Returns when to call it next, or TD_NEVER. */
int64_t td_host_trim(td_host *host, int64_t now);

/* From now on, freed pages are neither reused nor cleared. An exiting daemon calls this before it
 * drops the pins, so that its clients' views outlive it. */
void td_host_leave(td_host *host);

/* A memory with a name and a count of its own. `device` is not copied. */
void td_host_memory_init(td_memory *memory, td_host *host, const char *device);

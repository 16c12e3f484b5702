/* Makes the pages of a large, fresh host buffer before its first use, on all the pool's threads. */
#pragma once

#include "handles/host_memory.h"
#include "kernels/cpu/pool.h"

void td_fresh_pages_install(td_host *host, td_pool *pool);

/* Once `cancel` says so, this thread's allocations leave their pages to be made by faults. NULL
 * never does. */
void td_fresh_pages_heed(const td_cancel *cancel);

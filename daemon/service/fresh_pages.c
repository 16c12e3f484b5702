#include "daemon/service/fresh_pages.h"

#include "kernels/data/background.h"
#include "proto/base/pages.h"

enum {
    /* A call for huge pages has a fixed cost of about half of one. */
    GRAIN = 4 * TD_HUGE_PAGE,
    /* Not every thread can be cancelled, and this much takes about a tenth of a second. The rest
     * of a buffer is left to its faults. */
    MOST_BYTES = 1 << 30,
};

static _Thread_local const td_cancel *heeded;

static void make_some(void *data, int64_t begin, int64_t end) {
    td_pages_make((char *)data + begin, end - begin, end - begin);
}

/* The loop thread allocates only what others will fill, and they make the pages as they go. */
static void make_all(void *pool, void *data, size_t size) {
    if (!td_is_loop_thread()) {
        int64_t wanted = size < MOST_BYTES ? (int64_t)size : MOST_BYTES;
        (void)!td_pool_for(pool, heeded, wanted, GRAIN, make_some, data);
    }
}

void td_fresh_pages_install(td_host *host, td_pool *pool) {
    host->page_maker = (td_page_maker){make_all, pool};
}

void td_fresh_pages_heed(const td_cancel *cancel) {
    heeded = cancel;
}

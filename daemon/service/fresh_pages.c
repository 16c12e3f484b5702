#include "daemon/service/fresh_pages.h"

#include "proto/base/pages.h"

enum {
    /* A call for huge pages has a fixed cost of about half of one. */
    GRAIN = 4 * TD_HUGE_PAGE,
    /* An allocation cannot be cancelled, and this much takes about a tenth of a second. The rest
     * of a buffer is left to its faults. */
    MOST_BYTES = 1 << 30,
};

static _Thread_local bool is_loop_thread;

static void make_some(void *data, int64_t begin, int64_t end) {
    td_pages_make((char *)data + begin, end - begin, end - begin);
}

/* The loop thread allocates only what others will fill, and they make the pages as they go. */
static void make_all(void *pool, void *data, size_t size) {
    if (!is_loop_thread) {
        td_status never_cancelled = td_pool_for(
            pool, NULL, size < MOST_BYTES ? (int64_t)size : MOST_BYTES, GRAIN, make_some, data);
        (void)never_cancelled;
    }
}

static void mark_loop_thread(td_task *task) {
    (void)task;
    is_loop_thread = true;
}

/* Until the loop runs, its thread may take its time: it restores the last snapshot. */
void td_service_make_fresh_pages(td_service *service) {
    static td_task marking = {mark_loop_thread};
    td_loop_post(service->loop, &marking);
    service->host.page_maker = (td_page_maker){make_all, service->pool};
}

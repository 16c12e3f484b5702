#include "daemon/service/idle.h"

#include "daemon/log.h"

static bool is_idle(td_service *service) {
    return service->sessions == 0 && td_pins_count(&service->pins) == 0 &&
           td_store_count(service->runtime.store).names == 0;
}

/* A connection counts as a session from the turn that accepts it, and is first read on the next.
 * So a client that comes too late is never welcomed: it sees a hang-up, with nothing to lose. */
static void on_time_up(uv_timer_t *countdown) {
    if (is_idle(TD_CONTAINER(countdown, td_idle_watch, countdown)->service)) {
        td_log(TD_LOG_INFO, "idle, with no sessions, no pins and nothing named");
        uv_stop(countdown->loop);
    }
}

static void look(uv_prepare_t *before_sleep) {
    td_idle_watch *watch = TD_CONTAINER(before_sleep, td_idle_watch, before_sleep);
    if (!is_idle(watch->service)) {
        uv_timer_stop(&watch->countdown);
    } else if (!uv_is_active((uv_handle_t *)&watch->countdown)) {
        uv_update_time(before_sleep->loop);
        uv_timer_start(&watch->countdown, on_time_up, watch->limit / TD_MILLISECOND, 0);
    }
}

void td_idle_watch_open(td_idle_watch *watch, td_service *service, int64_t limit) {
    *watch = (td_idle_watch){.service = service, .limit = limit};
    uv_prepare_init(&service->loop->uv, &watch->before_sleep);
    uv_timer_init(&service->loop->uv, &watch->countdown);
    if (limit != TD_NEVER) {
        uv_prepare_start(&watch->before_sleep, look);
    }
}

void td_idle_watch_close(td_idle_watch *watch) {
    uv_close((uv_handle_t *)&watch->before_sleep, NULL);
    uv_close((uv_handle_t *)&watch->countdown, NULL);
}

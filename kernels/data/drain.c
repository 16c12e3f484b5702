#include "kernels/data/drain.h"

/* Cancellation wakes no one, so a wait looks for it this often. */
#define POLL_INTERVAL (10 * TD_MILLISECOND)

static void poke(void *context) {
    sem_post(context);
}

td_status td_drain_init(td_drain *drain, const td_value *dataset, const td_scope *scope,
                        const td_cancel *cancel) {
    *drain = (td_drain){.effort = {cancel, .may_block = true, .call_depth = scope->call_depth}};
    sem_init(&drain->pokes, 0, 0);
    td_dataset *drained;
    TD_TRY(td_dataset_from(dataset, &drained));
    return td_cursor_open_root(drained, scope, (td_wakeup){poke, &drain->pokes}, &drain->cursor);
}

void td_drain_deinit(td_drain *drain) {
    td_cursor_close(&drain->cursor);
    sem_destroy(&drain->pokes);
}

td_status td_drain_next(td_drain *drain, td_buffer **out_element) {
    for (;;) {
        td_status status = td_cursor_next(drain->cursor, &drain->effort, out_element);
        if (!td_is_pause(status)) {
            return status;
        }
        TD_TRY(td_cancel_check(drain->effort.cancel));
        struct timespec until = td_timespec(td_now() + POLL_INTERVAL);
        sem_clockwait(&drain->pokes, CLOCK_MONOTONIC, &until);
    }
}

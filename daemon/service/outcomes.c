#include "daemon/service/outcomes.h"

#include "daemon/log.h"
#include "proto/base/clock.h"

/* clang-format off */
const int64_t td_latency_bounds[TD_LATENCY_BUCKETS] = {
    10 * TD_MICROSECOND, 30 * TD_MICROSECOND, 100 * TD_MICROSECOND, 300 * TD_MICROSECOND,
    TD_MILLISECOND, 3 * TD_MILLISECOND, 10 * TD_MILLISECOND, 30 * TD_MILLISECOND,
    100 * TD_MILLISECOND, 300 * TD_MILLISECOND, TD_SECOND, 3 * TD_SECOND,
    10 * TD_SECOND, 30 * TD_SECOND, 100 * TD_SECOND, TD_NEVER,
};
/* clang-format on */

void td_outcomes_note(td_outcomes *outcomes, td_status status, bool is_run, int64_t began) {
    if (is_run) {
        int64_t time = td_now() - began;
        int bucket = 0;
        while (time > td_latency_bounds[bucket]) {
            bucket++;
        }
        outcomes->runs[bucket]++;
        outcomes->run_microseconds += (time + TD_MICROSECOND / 2) / TD_MICROSECOND;
    }
    if (status != TD_OK) {
        outcomes->failures[status <= TD_UNAUTHENTICATED ? status : TD_UNKNOWN]++;
        /* Any other failure is the client's to deal with, and may be routine for it. */
        td_log(status == TD_INTERNAL ? TD_LOG_ERROR : TD_LOG_DEBUG, "a %s failed: %s: %s",
               is_run ? "run" : "call", td_status_name(status), td_error_message());
    }
}

#include "proto/base/cancel.h"

#include "proto/base/error.h"

td_status td_cancel_check(const td_cancel *cancel) {
    if (!cancel) {
        return TD_OK;
    }
    if (atomic_load_explicit(&cancel->requested, memory_order_relaxed)) {
        return td_fail(TD_CANCELLED, "the call was cancelled");
    }
    if (cancel->deadline != TD_NEVER && td_now() >= cancel->deadline) {
        return td_fail(TD_DEADLINE_EXCEEDED, "the call's deadline passed");
    }
    return TD_OK;
}

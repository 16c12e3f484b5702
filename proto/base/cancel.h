/* Asks long work to stop. Any thread may request it; the work polls. */
#pragma once

#include "proto/base/clock.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <tensord/status.h>

typedef struct td_cancel {
    atomic_bool requested;
    int64_t deadline; /* TD_NEVER for none */
} td_cancel;

/* Cancelled or DeadlineExceeded once the work should stop. NULL never stops. */
TD_CHECKED td_status td_cancel_check(const td_cancel *cancel);

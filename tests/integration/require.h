/* Assertions for threads under ThreadSanitizer. Check's own take a lock, which would order the
 * threads and so hide races. */
#pragma once

#include "tests/support/suite.h"

#define require(condition)                                                                         \
    ((condition) ? (void)0 : ck_abort_msg("%s: %s", #condition, td_error_message()))
#define require_ok(call) require((call) == TD_OK)

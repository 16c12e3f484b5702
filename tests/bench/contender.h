/* tensord's side of the exchange that contest.py describes. */
#pragma once

#include <tensord/tensord.h>

/* What doing the work once took, and the number by which it is checked. */
typedef struct attempt {
    int64_t nanoseconds;
    double result;
} attempt;

typedef td_status contest_work(void *context, attempt *out_attempt);

/* Takes turns until the input ends. A turn's result is the mean of its attempts'. */
TD_CHECKED td_status contest_serve(contest_work *work, void *context);
/* The same, for a peer. */
TD_CHECKED td_status contest_serve_as(const char *version, contest_work *work, void *context);

/* The exit status for main, after a word on any failure. */
int contest_exit_status(td_status status);

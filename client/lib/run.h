/* What the library itself needs of a run that is under way. */
#pragma once

#include <tensord/run.h>

/* Succeeds once td_call_finish would return at once. Fails only if it is interrupted. */
TD_CHECKED td_status td_call_wait(td_call *call);

/* Cancels the run and ends the call, and does not wait. */
void td_call_abandon(td_call *call);

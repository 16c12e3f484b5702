/* What the library itself needs of a run that is under way. */
#pragma once

#include <tensord/run.h>

/* td_run_start for a step that feeds no draft. If it is interrupted with the request on its way, it
 * fails and still gives the call; after any other failure that is NULL. */
TD_CHECKED td_status td_call_start(td_graph *graph, const td_step *step, td_call **out_call);

/* Succeeds once td_call_finish would return at once. Fails only if it is interrupted. */
TD_CHECKED td_status td_call_settle(td_call *call);

/* Cancels the run and ends the call, and does not wait. */
void td_call_abandon(td_call *call);

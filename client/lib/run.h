/* What the library itself needs of a run that is under way. */
#pragma once

#include <tensord/run.h>

/* td_run_start for a step that feeds no draft. If it is interrupted with the request on its way, it
 * fails and still gives the call; after any other failure that is NULL. */
TD_CHECKED td_status td_call_start(td_graph *graph, const td_step *step, td_call **out_call);

/* Succeeds once td_call_finish would return at once. Fails only if it is interrupted. */
TD_CHECKED td_status td_call_settle(td_call *call);

/* td_call_finish for a step with no trace. If the results have come, and there is no memory to take
 * them, the call goes on and can be asked again. Otherwise it sets `*call` to NULL. */
TD_CHECKED td_status td_call_collect(td_call **call, td_tensor **out_results);

/* Cancels the run and ends the call, and does not wait. */
void td_call_abandon(td_call *call);

/* What steps, callables and the rounds of partial runs have in common. */
#pragma once

#include "daemon/service/master/call.h"

/* Fills `call->feeds`. After TD_DEFERRED it goes on where it stopped. */
TD_CHECKED td_status td_master_read_feeds(td_master_call *call, td_names names,
                                          Td__TensorProto *const *tensors);

/* Makes `execution` the call's, and gives it the feeds: at these positions or, with NULL, in order.
 * `options` may be NULL. */
TD_CHECKED td_status td_master_begin_run(td_master_call *call, td_execution *execution,
                                         const size_t *positions, const Td__RunOptions *options);

/* The same, on a new execution of the session's graph. */
TD_CHECKED td_status td_master_begin_whole_run(td_master_call *call, const td_plan_request *wanted,
                                               const Td__RunOptions *options);

/* Takes the run to its end. The tensors, one for each fetch, borrow the execution's values. */
TD_CHECKED td_status td_master_finish_run(td_master_call *call, Td__TensorProto ***out_tensors,
                                          Td__RunMetadata **out_metadata);

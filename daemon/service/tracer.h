/* Records a run's steps as the native protocol's Trace. It belongs to the run's request. */
#pragma once

#include "daemon/graph/execution.h"
#include "proto/frame.h"
#include "proto/tensord.pb-c.h"

/* Encoded sizes, from above. The rest of the message is left for the fetches. */
enum { TD_TRACE_EVENT_SIZE = 128, TD_MAX_TRACE_SIZE = TD_MAX_MESSAGE_SIZE / 4 * 3 };

size_t td_trace_step_size(const td_step *step);
/* All but its times. NULL if memory runs out. */
Td__TraceEvent *td_trace_describe_step(const td_step *step, const td_kernel *kernel,
                                       td_scratch *scratch);

typedef struct td_tracer {
    td_observer observer; /* first, so that it can find the rest */
    td_scratch *scratch;
    Td__Trace trace;
} td_tracer;

/* Observes the execution's agenda, and keeps the events in `scratch`. Fails if they might not fit
 * in a reply. */
TD_CHECKED td_status td_tracer_init(td_tracer *tracer, td_execution *execution,
                                    td_scratch *scratch);

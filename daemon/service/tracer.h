/* Records a run's steps as the native protocol's Trace. It belongs to the run's request. */
#pragma once

#include "daemon/graph/execution.h"
#include "proto/tensord.pb-c.h"

typedef struct td_tracer {
    td_observer observer; /* first, so that it can find the rest */
    td_scratch *scratch;
    Td__Trace trace;
} td_tracer;

/* Observes the execution's agenda, and keeps the events in `scratch`. Fails if they might not fit
 * in a reply. */
TD_CHECKED td_status td_tracer_init(td_tracer *tracer, td_execution *execution,
                                    td_scratch *scratch);

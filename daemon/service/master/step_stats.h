/* Records a run's steps as TensorFlow's step statistics, which its `timeline` can draw. */
#pragma once

#include "daemon/graph/execution.h"
#include "proto/master.pb-c.h"

typedef struct td_step_stats {
    td_observer observer; /* first, so that it can find the rest */
    td_scratch *scratch;
    int64_t clock_offset; /* from td_now to the time of day */
    Td__NodeExecStats **nodes;
    const td_device **devices; /* of each of those */
    size_t count;
} td_step_stats;

/* Everything goes in `scratch`. */
TD_CHECKED td_status td_step_stats_init(td_step_stats *stats, td_scratch *scratch,
                                        size_t step_count);
TD_CHECKED td_status td_step_stats_finish(const td_step_stats *stats, const td_devices *devices,
                                          Td__RunMetadata **out_metadata);

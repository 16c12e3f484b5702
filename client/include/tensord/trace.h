/* What runs did, step by step. Ask for one of your own with td_step's `out_trace`, or record those
 * of other sessions. A trace never changes. */
#ifndef TENSORD_TRACE_H
#define TENSORD_TRACE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <tensord/dtype.h>
#include <tensord/session.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct td_trace td_trace;

typedef struct td_trace_output {
    td_dtype dtype; /* TD_RESOURCE for a variable; TD_NO_DTYPE on a branch that was not taken */
    int rank;
    const int64_t *shape;
    uint64_t bytes;
} td_trace_output;

/* One step. Constants that were folded have none. A recording also has an event for each whole run
 * that ended, whose node, op and device are empty. */
typedef struct td_trace_event {
    const char *node; /* "a+b" for two that were fused */
    const char *op;
    const char *device; /* where it ran */
    double start;       /* on CLOCK_MONOTONIC */
    double duration;
    size_t output_count;
    const td_trace_output *const *outputs;
    uint64_t session, run; /* in a recording: a session's id, and its count of runs */
} td_trace_event;

/* Records the runs of the session with this id or, with 0, of all. It ends after `duration`, which
 * may be TD_FOREVER; when the trace is full; or at an interrupt, which here is no failure. */
TD_API TD_CHECKED td_status td_trace_record(td_session *session, uint64_t id, double duration,
                                            td_trace **out_trace);
/* Whether the recording ended for want of room. */
TD_API bool td_trace_is_full(const td_trace *trace);

/* In the order in which they ran, and NULL past the last. They last as long as the trace. */
TD_API const td_trace_event *td_trace_event_at(const td_trace *trace, size_t index);

/* Writes and flushes Chrome's trace format, which Perfetto draws with a track for each device. A
 * recording has a group of tracks for each session, in which steps lie under their runs. */
TD_API TD_CHECKED td_status td_trace_write_json(const td_trace *trace, FILE *file);

TD_API void td_trace_destroy(td_trace *trace);

#ifdef __cplusplus
}
#endif

#endif

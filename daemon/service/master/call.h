/* One call of the MasterService: a job whose attempts call its method. */
#pragma once

#include "daemon/service/master/master.h"
#include "daemon/service/master/step_stats.h"

typedef struct td_master_call {
    td_job job; /* first, so that an attempt can find the rest */
    td_master *master;
    td_grpc_call *stream;
    td_scratch scratch;
    void *request, *response;   /* of the method's types */
    td_master_session *session; /* see td_master_call_open */

    /* What a run keeps from one attempt to the next. */
    td_value *feeds;
    size_t feeds_read;
    td_execution own_execution;
    td_execution *execution; /* once the run has begun: its own, or a partial run's */
    td_step_stats trace;
    uint64_t *holds; /* on the handles in the response, to give back if it fails after all */
    size_t hold_count;
    /* Called last, when the response no longer needs the execution's values. */
    void (*clean_up)(struct td_master_call *call, td_status status);
    void *kept; /* the callable or partial run that is in use */

    /* Private. */
    const struct td_master_method *method;
    td_packet *packet;
    td_error outcome;
    td_task answer;
} td_master_call;

extern const td_grpc_handler td_master_handler;

/* Each fills in `call->response`. */
typedef td_status td_master_function(td_master_call *call);

td_master_function td_master_create_session, td_master_extend_session, td_master_close_session,
    td_master_reset, td_master_list_devices;
td_master_function td_master_run_step, td_master_partial_run_setup;
td_master_function td_master_make_callable, td_master_run_callable, td_master_release_callable;

/* Finds the call's session, and makes the call one of its jobs. Does nothing the second time. */
TD_CHECKED td_status td_master_call_open(td_master_call *call, const char *session,
                                         int64_t request_id);

TD_CHECKED td_status td_master_check_response_size(size_t size);

/* One of TensorFlow's timeouts, in nanoseconds. */
static inline uint64_t td_milliseconds(int64_t count) {
    return count > 0 && count < TD_NEVER / TD_MILLISECOND ? (uint64_t)count * TD_MILLISECOND : 0;
}

/* RunStep, and the partial runs that are made of several. */
#include "daemon/graph/partial.h"
#include "daemon/service/master/run.h"
#include "proto/message.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

typedef struct partial_run {
    td_kept kept;
    td_partial partial;
    uint64_t number;
    bool is_in_use; /* needs the session's lock */
} partial_run;

static void destroy_partial_run(td_kept *kept) {
    td_partial_deinit(&((partial_run *)kept)->partial);
    free(kept);
}

td_status td_master_partial_run_setup(td_master_call *call) {
    const Td__PartialRunSetupRequest *request = call->request;
    Td__PartialRunSetupResponse *response = call->response;
    TD_TRY(td_job_leave_loop(&call->job));
    TD_TRY(td_master_call_open(call, request->session_handle, request->request_id));
    enum { HANDLE_SIZE = 24 };
    char *handle = td_scratch_allocate(&call->scratch, HANDLE_SIZE);
    partial_run *run = handle ? calloc(1, sizeof *run) : NULL;
    if (!run) {
        return td_out_of_memory();
    }
    run->kept.destroy = destroy_partial_run;
    td_master_session *session = call->session;
    td_plan_request wanted = {{request->feed, request->n_feed},
                              {request->fetch, request->n_fetch},
                              {request->target, request->n_target}};
    td_status status = td_partial_init(&run->partial, session->program, &wanted, &session->holder);
    if (status != TD_OK) {
        destroy_partial_run(&run->kept);
        return status;
    }
    uint64_t number;
    TD_TRY(td_master_session_keep(session, &session->partial_runs, &run->kept, "partial runs",
                                  &number));
    snprintf(handle, HANDLE_SIZE, "%" PRIu64, number);
    response->partial_run_handle = handle;
    return TD_OK;
}

/* A round that was refused before it began leaves the run as it was; any other failure ends it. */
static void end_round(td_master_call *call, td_status status) {
    td_master_session *session = call->session;
    partial_run *run = call->kept;
    bool is_over = call->execution && (status != TD_OK || td_partial_is_complete(&run->partial));
    pthread_mutex_lock(&session->mutex);
    run->is_in_use = false;
    if (is_over) {
        td_slots_remove(&session->partial_runs, run->number);
    }
    pthread_mutex_unlock(&session->mutex);
    if (is_over) {
        destroy_partial_run(&run->kept);
    }
}

static td_status borrow_partial_run(td_master_call *call, const char *handle) {
    td_master_session *session = call->session;
    uint64_t number = strtoull(handle, NULL, 10);
    td_status status = TD_OK;
    pthread_mutex_lock(&session->mutex);
    partial_run *run = td_slots_find(&session->partial_runs, number);
    if (!run) {
        status = td_invalid("Must run 'setup' before performing partial runs: \"%s\" is over, or "
                            "never began",
                            handle);
    } else if (run->is_in_use) {
        status =
            td_fail(TD_FAILED_PRECONDITION, "another call is using partial run \"%s\"", handle);
    } else {
        run->is_in_use = true;
        run->number = number;
        call->kept = run;
        call->clean_up = end_round;
    }
    pthread_mutex_unlock(&session->mutex);
    return status;
}

static td_status begin_round(td_master_call *call, const td_plan_request *wanted) {
    const Td__RunStepRequest *request = call->request;
    TD_TRY(td_job_leave_loop(&call->job));
    size_t *positions = td_scratch_array(&call->scratch, wanted->feeds.count, sizeof *positions);
    if (!positions) {
        return td_out_of_memory();
    }
    TD_TRY(borrow_partial_run(call, request->partial_run_handle));
    td_partial *partial = &((partial_run *)call->kept)->partial;
    TD_TRY(td_partial_begin_round(partial, &(td_plan_request){wanted->feeds, wanted->fetches},
                                  positions));
    return td_master_begin_run(call, &partial->execution, positions, request->options);
}

static td_status begin_step(td_master_call *call) {
    const Td__RunStepRequest *request = call->request;
    TD_TRY(td_master_call_open(call, request->session_handle, request->request_id));
    char **names = td_scratch_array(&call->scratch, request->n_feed, sizeof *names);
    Td__TensorProto **tensors = td_scratch_array(&call->scratch, request->n_feed, sizeof *tensors);
    if (!names || !tensors) {
        return td_out_of_memory();
    }
    for (size_t i = 0; i < request->n_feed; i++) {
        names[i] = request->feed[i]->name;
        tensors[i] = request->feed[i]->tensor;
    }
    td_plan_request wanted = {{names, request->n_feed},
                              {request->fetch, request->n_fetch},
                              {request->target, request->n_target}};
    TD_TRY(td_master_read_feeds(call, wanted.feeds, tensors));
    return *request->partial_run_handle
               ? begin_round(call, &wanted)
               : td_master_begin_whole_run(call, &wanted, request->options);
}

td_status td_master_run_step(td_master_call *call) {
    const Td__RunStepRequest *request = call->request;
    Td__RunStepResponse *response = call->response;
    if (!call->execution) {
        TD_TRY(begin_step(call));
    }
    Td__TensorProto **tensors;
    TD_TRY(td_master_finish_run(call, &tensors, &response->metadata));
    response->tensor = td_message_create_array(&td__named_tensor_proto__descriptor,
                                               request->n_fetch, &call->scratch);
    if (!response->tensor) {
        return td_out_of_memory();
    }
    response->n_tensor = request->n_fetch;
    for (size_t i = 0; i < request->n_fetch; i++) {
        response->tensor[i]->name = request->fetch[i];
        response->tensor[i]->tensor = tensors[i];
    }
    return TD_OK;
}

/* Callables: feeds, fetches, targets and options that are sent once and run by number. */
#include "daemon/graph/plan_cache.h"
#include "daemon/service/master/run.h"

#include <inttypes.h>
#include <stdlib.h>

typedef struct callable {
    td_kept kept;
    atomic_int references; /* the session's, and each call's */
    td_scratch scratch;
    td_plan_request wanted;
    Td__RunOptions options;
} callable;

static void destroy(callable *self) {
    td_scratch_deinit(&self->scratch);
    free(self);
}

static void release(td_kept *kept) {
    callable *self = (callable *)kept;
    if (--self->references == 0) {
        destroy(self);
    }
}

static td_status prepare(callable *self, td_program *program, const Td__CallableOptions *options) {
    if (options->n_tensor_connection > 0) {
        return td_fail(TD_UNIMPLEMENTED, "a callable's tensor_connection is not supported");
    }
    if (options->run_options) {
        self->options.trace_level = options->run_options->trace_level;
        self->options.timeout_in_ms = options->run_options->timeout_in_ms;
    }
    td_plan_request wanted = {{options->feed, options->n_feed},
                              {options->fetch, options->n_fetch},
                              {options->target, options->n_target}};
    td_plan *plan;
    td_status status = td_plan_cache_get(program, &wanted, true, &plan);
    TD_TRY(status == TD_NOT_FOUND ? TD_INVALID_ARGUMENT : status); /* as TensorFlow has it */
    td_plan_release(plan);
    return td_plan_request_copy(&wanted, &self->scratch, &self->wanted);
}

td_status td_master_make_callable(td_master_call *call) {
    static const Td__CallableOptions nothing = TD__CALLABLE_OPTIONS__INIT;
    const Td__MakeCallableRequest *request = call->request;
    Td__MakeCallableResponse *response = call->response;
    TD_TRY(td_job_leave_loop(&call->job));
    TD_TRY(td_master_call_open(call, request->session_handle, request->request_id));
    td_master_session *session = call->session;
    callable *self = malloc(sizeof *self);
    if (!self) {
        return td_out_of_memory();
    }
    *self = (callable){{release}, 1, .options = TD__RUN_OPTIONS__INIT};
    td_status status =
        prepare(self, session->program, request->options ? request->options : &nothing);
    if (status != TD_OK) {
        destroy(self);
        return status;
    }
    uint64_t number;
    TD_TRY(td_master_session_keep(session, &session->callables, &self->kept, "callables", &number));
    response->handle = (int64_t)number;
    return TD_OK;
}

static void let_go(td_master_call *call, td_status status) {
    (void)status;
    release(call->kept);
}

/* Gives the call a reference: the session's own, if `remove`. */
static td_status borrow(td_master_call *call, int64_t handle, bool remove) {
    td_master_session *session = call->session;
    pthread_mutex_lock(&session->mutex);
    callable *self = td_slots_find(&session->callables, (uint64_t)handle);
    if (self && remove) {
        td_slots_remove(&session->callables, (uint64_t)handle);
    } else if (self) {
        self->references++;
    }
    pthread_mutex_unlock(&session->mutex);
    if (!self) {
        return td_invalid("No such callable handle: %" PRId64, handle);
    }
    call->kept = self;
    call->clean_up = let_go;
    return TD_OK;
}

td_status td_master_run_callable(td_master_call *call) {
    const Td__RunCallableRequest *request = call->request;
    Td__RunCallableResponse *response = call->response;
    TD_TRY(td_master_call_open(call, request->session_handle, request->request_id));
    if (!call->kept) {
        TD_TRY(borrow(call, request->handle, false));
    }
    const callable *self = call->kept;
    if (request->n_feed != self->wanted.feeds.count) {
        return td_invalid("Expected %zu feed tensors, but got %zu", self->wanted.feeds.count,
                          request->n_feed);
    }
    if (!call->execution) {
        TD_TRY(td_master_read_feeds(call, self->wanted.feeds, request->feed));
        TD_TRY(td_master_begin_whole_run(call, &self->wanted, &self->options));
    }
    response->n_fetch = self->wanted.fetches.count;
    return td_master_finish_run(call, &response->fetch, &response->metadata);
}

td_status td_master_release_callable(td_master_call *call) {
    const Td__ReleaseCallableRequest *request = call->request;
    TD_TRY(td_master_call_open(call, request->session_handle, 0));
    return borrow(call, request->handle, true);
}

#include "daemon/service/master/call.h"

#include "proto/message.h"

#include <stdlib.h>
#include <string.h>

#define SERVICE_PATH "/tensorflow.MasterService/"

/* Most of a request this large is a feed's bytes, which are quick to unpack. */
enum { MAX_REQUEST_ON_LOOP = 64 << 10 };
/* A response up to this size has its packet from the start, so a call that has made a session or
 * extended one cannot then fail. */
enum { SMALL_RESPONSE = 256 };

struct td_master_method {
    const char *name;
    const ProtobufCMessageDescriptor *request, *response;
    td_master_function *function;
};

/* clang-format off */
#define METHOD(name, stem, response) \
    {name, &td__##stem##_request__descriptor, &td__##response##_response__descriptor, td_master_##stem}
/* clang-format on */

static const struct td_master_method methods[] = {
    METHOD("RunStep", run_step, run_step),
    METHOD("RunCallable", run_callable, run_callable),
    METHOD("CreateSession", create_session, create_session),
    METHOD("ExtendSession", extend_session, extend_session),
    METHOD("CloseSession", close_session, empty),
    METHOD("PartialRunSetup", partial_run_setup, partial_run_setup),
    METHOD("MakeCallable", make_callable, make_callable),
    METHOD("ReleaseCallable", release_callable, empty),
    METHOD("ListDevices", list_devices, list_devices),
    METHOD("Reset", reset, empty),
};

td_status td_master_call_open(td_master_call *call, const char *session, int64_t request_id) {
    if (call->session) {
        return TD_OK;
    }
    td_master_session *found;
    TD_TRY(
        td_master_find(call->master, session, call->stream->connection, &call->job.cancel, &found));
    call->session = found;
    td_account_enter(found->account);
    TD_TRY(td_master_session_check_request(call->session, request_id));
    return td_job_join(&call->job, &call->session->jobs);
}

static td_status dispatch(td_job *job) {
    td_master_call *call = (td_master_call *)job;
    if (!call->packet) {
        TD_TRY(
            td_packet_create(NULL, TD_GRPC_PREFIX_SIZE + SMALL_RESPONSE, SIZE_MAX, &call->packet));
    }
    if (!call->request) {
        td_packet *bytes = call->stream->request;
        TD_TRY(bytes->size > MAX_REQUEST_ON_LOOP ? td_job_leave_loop(job) : TD_OK);
        TD_TRY(td_message_unpack(call->method->request, bytes->bytes, bytes->size, &call->scratch,
                                 &call->request));
        td_packet_destroy(bytes);
        call->stream->request = NULL;
    }
    call->response = td_message_create(call->method->response, &call->scratch);
    return call->response ? call->method->function(call) : td_out_of_memory();
}

static td_status attempt(td_job *job) {
    const td_master_session *session = ((td_master_call *)job)->session;
    return td_job_work(job, session ? session->account : NULL, dispatch);
}

td_status td_master_check_response_size(size_t size) {
    if (size > TD_GRPC_MAX_MESSAGE_SIZE) {
        return td_fail(TD_RESOURCE_EXHAUSTED,
                       "the response is over the limit of 2 GiB: fetch a handle, and map it");
    }
    return TD_OK;
}

static td_status pack(td_master_call *call) {
    size_t size = protobuf_c_message_get_packed_size(call->response);
    TD_TRY(td_master_check_response_size(size));
    if (size > SMALL_RESPONSE) {
        td_packet *larger;
        TD_TRY(td_annotate(td_packet_create(call->master->server.memory, TD_GRPC_PREFIX_SIZE + size,
                                            TD_GRPC_LARGE_MESSAGE, &larger),
                           "the response"));
        td_packet_destroy(call->packet);
        call->packet = larger;
    }
    call->packet->size = TD_GRPC_PREFIX_SIZE + size;
    protobuf_c_message_pack(call->response, call->packet->bytes + TD_GRPC_PREFIX_SIZE);
    return TD_OK;
}

/* A RunStep may ask for its failure in the response, where gRPC's limits on headers do not apply.
 */
static td_status pack_failure(td_master_call *call, td_status status) {
    const Td__RunStepRequest *request = call->request;
    if (call->method->function != td_master_run_step || !request ||
        !request->store_errors_in_response_body) {
        return status;
    }
    Td__RunStepResponse response = TD__RUN_STEP_RESPONSE__INIT;
    response.status_code = status;
    response.status_error_message = (char *)td_error_message();
    call->response = &response;
    status = pack(call);
    call->response = NULL;
    return status;
}

static void answer(td_task *task) {
    td_master_call *call = TD_CONTAINER(task, td_master_call, answer);
    td_loop *loop = call->job.service->loop;
    td_grpc_answer(call->stream, td_error_raise(&call->outcome), call->packet);
    td_error_deinit(&call->outcome);
    free(call);
    td_loop_let_go(loop);
}

static void finish(td_job *job, td_status status) {
    td_master_call *call = (td_master_call *)job;
    if (status == TD_OK) {
        status = pack(call);
    } else if (status == TD_CANCELLED && call->session && call->session->entry.is_killed) {
        status = td_roster_blame_killer(&call->session->entry, status);
    }
    td_error_keep(&call->outcome, status == TD_OK ? TD_OK : pack_failure(call, status));
    if (status != TD_OK && call->hold_count > 0) {
        td_store_release(job->service->runtime.store, &call->session->holder, call->holds,
                         call->hold_count);
    }
    if (call->clean_up) {
        call->clean_up(call, status);
    }
    td_values_deinit(call->feeds, call->feeds_read);
    td_execution_deinit(&call->own_execution);
    td_job_leave(job);
    td_master_session_release(call->session, job->may_block);
    td_scratch_deinit(&call->scratch);
    if (job->may_block) {
        td_loop_post(job->service->loop, &call->answer);
    } else {
        answer(&call->answer);
    }
}

static const struct td_master_method *find_method(const char *path) {
    size_t size = strlen(SERVICE_PATH);
    for (size_t i = 0; strncmp(path, SERVICE_PATH, size) == 0 && i < TD_LENGTH(methods); i++) {
        if (strcmp(path + size, methods[i].name) == 0) {
            return &methods[i];
        }
    }
    return NULL;
}

static void on_call(void *context, td_grpc_call *stream) {
    static const td_job_type type = {attempt, finish};
    td_master *master = context;
    const struct td_master_method *method = find_method(stream->path);
    td_master_call *call = method ? malloc(sizeof *call) : NULL;
    if (!call) {
        td_grpc_answer(stream,
                       method
                           ? td_out_of_memory()
                           : td_fail(TD_UNIMPLEMENTED, "tensord does not serve %s", stream->path),
                       NULL);
        return;
    }
    *call = (td_master_call){
        .master = master, .stream = stream, .method = method, .answer.run = answer};
    td_job_init(&call->job, &type, master->service, 0);
    call->job.cancel.deadline = stream->deadline;
    stream->owner = call;
    td_loop_hold(master->service->loop);
    td_job_start(&call->job);
}

static void on_cancelled(td_grpc_call *stream) {
    td_job_cancel(stream->owner);
}

static void on_disconnected(void *master, uint64_t connection) {
    td_master_disconnected(master, connection);
}

const td_grpc_handler td_master_handler = {on_call, on_cancelled, on_disconnected};

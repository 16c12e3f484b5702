#include "daemon/service/request.h"

#include "daemon/service/commands.h"
#include "daemon/service/rights.h"
#include "daemon/service/transfer.h"
#include "proto/message.h"

#include <stdlib.h>
#include <string.h>

/* Unpacking a message this large takes about as long as handing it to a worker. */
enum { MAX_MESSAGE_ON_LOOP = 16 << 10 };

/* With no heap left, a call still gets this: it may be one that frees memory, or carry releases
 * that would never come again. It is not lent to one that may wait. */
static struct spare {
    atomic_flag is_taken;
    td_request request;
    max_align_t space[(16 << 10) / sizeof(max_align_t)]; /* for the largest batch of releases */
} spare = {ATOMIC_FLAG_INIT};

static td_command *const commands[] = {
    [TD__REQUEST__CALL_HELLO] = td_command_hello,
    [TD__REQUEST__CALL_PING] = td_command_ping,
    [TD__REQUEST__CALL_ALLOCATE] = td_command_allocate,
    [TD__REQUEST__CALL_PUT] = td_command_put,
    [TD__REQUEST__CALL_GET] = td_command_get,
    [TD__REQUEST__CALL_MAP] = td_command_map,
    [TD__REQUEST__CALL_DELETE] = td_command_delete,
    [TD__REQUEST__CALL_PUBLISH] = td_command_publish,
    [TD__REQUEST__CALL_WAIT] = td_command_wait,
    [TD__REQUEST__CALL_PULL] = td_command_pull,
    [TD__REQUEST__CALL_EXTEND] = td_command_extend,
    [TD__REQUEST__CALL_GRADIENTS] = td_command_gradients,
    [TD__REQUEST__CALL_RUN] = td_command_run,
    [TD__REQUEST__CALL_DROP_GRAPH] = td_command_drop_graph,
    [TD__REQUEST__CALL_OPEN_PARTIAL] = td_command_open_partial,
    [TD__REQUEST__CALL_DROP_PARTIAL] = td_command_drop_partial,
    [TD__REQUEST__CALL_CANCEL] = td_command_cancel,
    [TD__REQUEST__CALL_LIST] = td_command_list,
    [TD__REQUEST__CALL_STATS] = td_command_stats,
    [TD__REQUEST__CALL_DEVICES] = td_command_devices,
    [TD__REQUEST__CALL_OPS] = td_command_ops,
    [TD__REQUEST__CALL_STOP] = td_command_stop,
    [TD__REQUEST__CALL_SESSIONS] = td_command_sessions,
    [TD__REQUEST__CALL_KILL] = td_command_kill,
    [TD__REQUEST__CALL_WATCH] = td_command_watch,
    [TD__REQUEST__CALL_NEXT_EVENTS] = td_command_next_events,
    [TD__REQUEST__CALL_UNWATCH] = td_command_unwatch,
    [TD__REQUEST__CALL_RECORD] = td_command_record,
    [TD__REQUEST__CALL_SNAPSHOT] = td_command_snapshot,
};

/* Zeroed, but for its scratch. NULL if even the spare is in use. */
static td_request *allocate(void) {
    td_request *request = malloc(sizeof *request);
    if (request) {
        memset(request, 0, offsetof(td_request, space));
        td_scratch_init(&request->scratch, request->space, sizeof request->space);
    } else if (!atomic_flag_test_and_set(&spare.is_taken)) {
        request = memset(&spare.request, 0, sizeof spare.request);
        td_scratch_init(&request->scratch, spare.space, sizeof spare.space);
    }
    return request;
}

static void deallocate(td_request *request) {
    td_scratch_deinit(&request->scratch);
    if (request == &spare.request) {
        atomic_flag_clear(&spare.is_taken);
    } else {
        free(request);
    }
}

static td_status unpack(td_request *request) {
    const td_frame_header *header = &request->frame.header;
    if (header->message_size > MAX_MESSAGE_ON_LOOP || header->payload_size > TD_MAX_COPY_ON_LOOP) {
        TD_TRY(td_job_leave_loop(&request->job));
    }
    TD_TRY(td_message_unpack(&td__request__descriptor, request->frame.message, header->message_size,
                             &request->scratch, &request->message));
    td_store_release(td_request_store(request), &request->client->holder, request->message->release,
                     request->message->n_release);
    if (request->message->n_unpin && request->client->shelf) {
        td_lease_unpin(&request->client->shelf->lease, request->message->unpin,
                       request->message->n_unpin);
    }
    return TD_OK;
}

static td_status dispatch(td_job *job) {
    td_request *request = (td_request *)job;
    if (!request->message) {
        TD_TRY(unpack(request));
    }
    Td__Request__CallCase call = request->message->call_case;
    if (!request->client->is_greeted && call != TD__REQUEST__CALL_HELLO) {
        return td_fail(TD_FAILED_PRECONDITION, "a session must begin with Hello");
    }
    if (call != TD__REQUEST__CALL__NOT_SET) {
        TD_TRY(request->client->is_read_only ? td_rights_check_read_only(call) : TD_OK);
        return commands[call](request);
    }
    if (request->message->base.n_unknown_fields > 0) {
        return td_fail(TD_UNIMPLEMENTED, "tensord " TD_VERSION " does not know this call");
    }
    return TD_OK;
}

td_status td_request_detach(td_request *request) {
    if (request == &spare.request) {
        return td_out_of_memory();
    }
    TD_TRY(td_job_join(&request->job, &request->client->jobs));
    if (request->has_paused) {
        request->has_paused = false;
        td_connection_resume(request->client->connection);
    }
    return TD_OK;
}

static td_status attempt(td_job *job) {
    td_request *request = (td_request *)job;
    td_status status = td_job_work(job, request->client->account, dispatch);
    if (status == TD_DEFERRED || status == TD_PARKED) {
        td_request_undo_reply(request);
        if (!job->may_block) {
            td_connection_expect_delay(request->client->connection);
        }
    }
    if (status == TD_DEFERRED && !job->group) {
        request->has_paused = true;
        td_connection_pause(request->client->connection);
    }
    return status;
}

/* Frees all that it used before it replies, so that a client's next look at the counters agrees
 * with what it was told. */
static void finish(td_job *job, td_status status) {
    td_request *request = (td_request *)job;
    td_client *client = request->client;
    td_values_deinit(request->inputs, request->inputs_read);
    td_execution_deinit(&request->execution);
    if (request->partial_run) {
        td_partial_run_leave(request->partial_run, status != TD_OK);
    }
    td_job_leave(job);
    td_request_reply(request, status);
    if (request->has_paused) {
        td_connection_resume(client->connection);
    }
    deallocate(request);
    td_client_release(client);
}

void td_request_begin(td_client *client, const td_incoming *frame) {
    static const td_job_type type = {attempt, finish};
    td_request *request = allocate();
    if (!request) {
        td_client_send_failure(client, frame->header.call, td_out_of_memory());
        return;
    }
    td_job_init(&request->job, &type, client->service, frame->header.call);
    request->client = client;
    request->frame = *frame;
    td__reply__init(&request->reply);
    client->references++;
    td_job_start(&request->job);
}

void td_request_notify(td_watcher *watcher) {
    td_job_wake(&TD_CONTAINER(watcher, td_request, watcher)->job);
}

void *td_request_result(td_request *request, Td__Reply__ResultCase result) {
    const ProtobufCFieldDescriptor *field =
        protobuf_c_message_descriptor_get_field(&td__reply__descriptor, result);
    void *message = td_message_create(field->descriptor, &request->scratch);
    if (message) {
        request->reply.result_case = result;
        memcpy((char *)&request->reply + field->offset, &message, sizeof message);
    }
    return message;
}

#include "daemon/service/request.h"

#include "daemon/service/commands.h"
#include "daemon/service/transfer.h"
#include "proto/message.h"

#include <stdlib.h>

/* Unpacking a message this large takes about as long as handing it to a worker. */
enum { MAX_MESSAGE_ON_LOOP = 16 << 10 };

/* A session's turns, beyond one for each core: room for its short runs beside its long ones. */
enum { SPARE_TURNS = TD_POOL_MAX_EXTRA_THREADS / 8 };

enum { AWAKE, ASLEEP, WOKEN };

static td_command *const commands[] = {
    [TD__REQUEST__CALL_HELLO] = td_command_hello,
    [TD__REQUEST__CALL_PING] = td_command_ping,
    [TD__REQUEST__CALL_ALLOCATE] = td_command_allocate,
    [TD__REQUEST__CALL_PUT] = td_command_put,
    [TD__REQUEST__CALL_GET] = td_command_get,
    [TD__REQUEST__CALL_DELETE] = td_command_delete,
    [TD__REQUEST__CALL_PUBLISH] = td_command_publish,
    [TD__REQUEST__CALL_WAIT] = td_command_wait,
    [TD__REQUEST__CALL_EXTEND] = td_command_extend,
    [TD__REQUEST__CALL_GRADIENTS] = td_command_gradients,
    [TD__REQUEST__CALL_RUN] = td_command_run,
    [TD__REQUEST__CALL_DROP_GRAPH] = td_command_drop_graph,
    [TD__REQUEST__CALL_CANCEL] = td_command_cancel,
    [TD__REQUEST__CALL_LIST] = td_command_list,
    [TD__REQUEST__CALL_STATS] = td_command_stats,
    [TD__REQUEST__CALL_DEVICES] = td_command_devices,
    [TD__REQUEST__CALL_OPS] = td_command_ops,
    [TD__REQUEST__CALL_STOP] = td_command_stop,
};

static td_status unpack(td_request *request) {
    const td_frame_header *header = &request->frame.header;
    if (header->message_size > MAX_MESSAGE_ON_LOOP || header->payload_size > TD_MAX_COPY_ON_LOOP) {
        TD_TRY(td_request_leave_loop(request));
    }
    TD_TRY(td_message_unpack(&td__request__descriptor, request->frame.message, header->message_size,
                             &request->scratch, &request->message));
    td_store_release(td_request_store(request), &request->client->holder, request->message->release,
                     request->message->n_release);
    return TD_OK;
}

static td_status dispatch(td_request *request) {
    if (!request->message) {
        TD_TRY(unpack(request));
    }
    Td__Request__CallCase call = request->message->call_case;
    if (!request->client->is_greeted && call != TD__REQUEST__CALL_HELLO) {
        return td_fail(TD_FAILED_PRECONDITION, "a session must begin with Hello");
    }
    if (call != TD__REQUEST__CALL__NOT_SET) {
        return commands[call](request);
    }
    if (request->message->base.n_unknown_fields > 0) {
        return td_fail(TD_UNIMPLEMENTED, "tensord " TD_VERSION " does not know this call");
    }
    return TD_OK;
}

td_status td_request_detach(td_request *request) {
    if (request->is_detached) {
        return TD_OK;
    }
    td_client *client = request->client;
    pthread_mutex_lock(&client->mutex);
    bool has_room = client->request_count < TD_MAX_CALLS;
    if (has_room) {
        client->request_count++;
        td_list_append(&client->requests, &request->link);
        request->cancel.requested = client->is_closed;
    }
    pthread_mutex_unlock(&client->mutex);
    if (!has_room) {
        return td_fail(TD_RESOURCE_EXHAUSTED, "the session is at its limit of %d calls under way",
                       TD_MAX_CALLS);
    }
    request->is_detached = true;
    request->service->calls_under_way++;
    if (request->has_paused) {
        td_connection_resume(client->connection);
    }
    return TD_OK;
}

td_status td_request_take_turn(td_request *request) {
    TD_TRY(td_cancel_check(&request->cancel));
    td_client *client = request->client;
    pthread_mutex_lock(&client->mutex);
    if (!request->has_turn && td_list_is_empty(&request->in_line)) {
        if (client->turns_taken < td_pool_threads(request->service->pool) + SPARE_TURNS) {
            client->turns_taken++;
            request->has_turn = true;
        } else {
            td_list_append(&client->line, &request->in_line);
        }
    }
    bool has_turn = request->has_turn;
    pthread_mutex_unlock(&client->mutex);
    return has_turn ? TD_OK : TD_PARKED;
}

/* Needs the client's lock. */
static void pass_turn(td_client *client) {
    td_list *link = td_list_pop(&client->line);
    if (!link) {
        client->turns_taken--;
        return;
    }
    td_request *next = TD_CONTAINER(link, td_request, in_line);
    next->has_turn = true;
    td_request_wake(next);
}

/* Frees all that it used before it replies, so that a client's next look at the counters agrees
 * with what it was told. */
static void finish(td_request *request, td_status status) {
    td_client *client = request->client;
    td_values_deinit(request->inputs, request->inputs_read);
    td_execution_deinit(&request->execution);
    if (request->is_detached) {
        pthread_mutex_lock(&client->mutex);
        td_list_remove(&request->link);
        td_list_remove(&request->in_line);
        client->request_count--;
        if (request->has_turn) {
            pass_turn(client);
        }
        pthread_mutex_unlock(&client->mutex);
        request->service->calls_under_way--;
    }
    td_request_reply(request, status);
    if (request->has_paused && !request->is_detached) {
        td_connection_resume(client->connection);
    }
    td_scratch_deinit(&request->scratch);
    free(request);
    td_client_release(client);
}

static void try_command(td_request *request);

static void continue_on_worker(td_task *task) {
    td_request *request = TD_CONTAINER(task, td_request, task);
    request->may_block = true;
    try_command(request);
}

static void continue_on_loop(td_task *task) {
    td_request *request = TD_CONTAINER(task, td_request, task);
    td_alarm_destroy(request->alarm);
    request->alarm = NULL;
    request->may_block = false;
    request->sleep = AWAKE;
    try_command(request);
}

void td_request_wake(td_request *request) {
    if (atomic_exchange(&request->sleep, WOKEN) == ASLEEP) {
        td_loop_post(request->service->loop, &request->task);
    }
}

static void on_deadline(void *request) {
    td_request_wake(request);
}

/* Only the loop thread can set an alarm, so a worker sends the request there to try again. */
static void park(td_request *request) {
    td_loop *loop = request->service->loop;
    int64_t deadline = request->cancel.deadline;
    request->task.run = continue_on_loop;
    if (!request->may_block && deadline != TD_NEVER &&
        td_alarm_create(loop, deadline, on_deadline, request, &request->alarm) != TD_OK) {
        request->cancel.requested = true;
        request->sleep = WOKEN;
    }
    if (request->may_block ||
        !atomic_compare_exchange_strong(&request->sleep, &(int){AWAKE}, ASLEEP)) {
        td_loop_post(loop, &request->task);
    }
}

static void defer(td_request *request) {
    if (!request->is_detached) {
        request->has_paused = true;
        td_connection_pause(request->client->connection);
    }
    request->task.run = continue_on_worker;
    td_pool_submit(request->service->pool, &request->task);
}

static void try_command(td_request *request) {
    td_status status = dispatch(request);
    if (status == TD_DEFERRED) {
        td_request_undo_reply(request);
        defer(request);
    } else if (status == TD_PARKED) {
        td_request_undo_reply(request);
        park(request);
    } else {
        finish(request, status);
    }
}

void td_request_begin(td_client *client, const td_incoming *frame) {
    td_request *request = malloc(sizeof *request);
    if (!request) {
        td_client_send_failure(client, frame->header.call, td_out_of_memory());
        return;
    }
    memset(request, 0, offsetof(td_request, space));
    request->client = client;
    request->service = client->service;
    request->frame = *frame;
    request->cancel.deadline = TD_NEVER;
    request->received = td_now();
    td_scratch_init(&request->scratch, request->space, sizeof request->space);
    td__reply__init(&request->reply);
    td_list_init(&request->in_line);
    client->references++;
    try_command(request);
}

void td_requests_cancel(td_client *client, const uint32_t *call) {
    pthread_mutex_lock(&client->mutex);
    client->is_closed |= !call;
    TD_LIST_EACH (link, &client->requests) {
        td_request *request = TD_CONTAINER(link, td_request, link);
        if (!call || request->frame.header.call == *call) {
            request->cancel.requested = true;
            td_request_wake(request);
        }
    }
    pthread_mutex_unlock(&client->mutex);
}

void td_request_set_timeout(td_request *request, uint64_t timeout) {
    request->cancel.deadline = td_deadline_from(request->received, timeout);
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

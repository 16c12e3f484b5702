#include "client/lib/exchange.h"

#include "proto/base/clock.h"
#include "proto/base/shape.h"
#include "proto/message.h"

#include <stdlib.h>

/* The connection's, then the packed request. */
enum { LEADING_PARTS = TD_FRAME_HEAD_PARTS + 1 };

void td_exchange_init(td_exchange *exchange, td_session *session) {
    exchange->session = session;
    td_scratch_init(&exchange->scratch, exchange->space, sizeof exchange->space);
    exchange->descriptor = -1;
    exchange->parts = NULL;
    exchange->part_count = LEADING_PARTS;
    exchange->is_awaited = false;
    exchange->pending.reply = (td_frame){0};
    exchange->reply = NULL;
}

struct iovec *td_exchange_add_payload(td_exchange *exchange, size_t count) {
    exchange->part_count = LEADING_PARTS + count;
    exchange->parts =
        td_scratch_array(&exchange->scratch, exchange->part_count, sizeof *exchange->parts);
    return exchange->parts ? exchange->parts + LEADING_PARTS : NULL;
}

static td_status transmit(td_exchange *exchange, const Td__Request *request, td_pending *pending) {
    uint8_t *message =
        td_scratch_allocate(&exchange->scratch, td__request__get_packed_size(request));
    if (!message) {
        return td_out_of_memory();
    }
    struct iovec leading[LEADING_PARTS];
    struct iovec *parts = exchange->parts ? exchange->parts : leading;
    parts[TD_FRAME_HEAD_PARTS] = (struct iovec){message, td__request__pack(request, message)};
    return td_connection_send(&exchange->session->connection, pending, parts, exchange->part_count,
                              exchange->descriptor);
}

td_status td_exchange_send(td_exchange *exchange, const Td__Request *request) {
    TD_TRY(transmit(exchange, request, &exchange->pending));
    exchange->is_awaited = true;
    return TD_OK;
}

bool td_exchange_poll(td_exchange *exchange, int64_t deadline) {
    return td_connection_wait(&exchange->session->connection, &exchange->pending, deadline);
}

void td_exchange_cancel(td_exchange *exchange) {
    Td__Cancel cancel = TD__CANCEL__INIT;
    cancel.call = exchange->pending.number;
    td_session_notify(exchange->session, TD_REQUEST(CANCEL, .cancel = &cancel));
}

/* False if the connection has ended instead. A reply that cannot be unpacked ends it, since only
 * that gives back the holds inside. A child must not touch those of its parent. */
static bool take_reply(td_exchange *exchange) {
    td_connection *connection = &exchange->session->connection;
    const td_frame *frame = &exchange->pending.reply;
    exchange->is_awaited = false;
    td_exchange_poll(exchange, TD_NEVER);
    if (!frame->bytes || connection->is_inherited) {
        return false;
    }
    if (td_message_unpack(&td__reply__descriptor, frame->bytes, frame->header.message_size,
                          &exchange->scratch, &exchange->reply) != TD_OK) {
        td_connection_lose(connection);
        return false;
    }
    return true;
}

td_status td_exchange_receive(td_exchange *exchange, Td__Reply__ResultCase expected) {
    if (!take_reply(exchange)) {
        return td_connection_check(&exchange->session->connection);
    }
    const Td__Reply *reply = exchange->reply;
    if (reply->status != TD_OK) {
        return td_fail(reply->status, "%s", reply->message);
    }
    if (expected != TD_NO_RESULT && reply->result_case != expected) {
        return td_fail(TD_INTERNAL, "the daemon's reply has the wrong kind of result");
    }
    return TD_OK;
}

td_status td_exchange_call(td_exchange *exchange, const Td__Request *request,
                           Td__Reply__ResultCase expected) {
    TD_TRY(td_exchange_send(exchange, request));
    return td_exchange_receive(exchange, expected);
}

td_status td_exchange_locate(const td_exchange *exchange, const Td__Span *span,
                             const uint8_t **out_bytes) {
    const td_frame *frame = &exchange->pending.reply;
    if (td_frame_check_span(frame->header.payload_size, span->offset, span->size) != TD_OK) {
        return td_annotate(TD_INTERNAL, "the daemon's reply");
    }
    *out_bytes = frame->bytes + frame->header.message_size + span->offset;
    return TD_OK;
}

/* The shape is unchecked, but the size only decides how soon the release is sent. */
static uint64_t rough_size(const Td__Tensor *tensor) {
    uint64_t size = td_dtype_size(tensor->dtype);
    for (size_t axis = 0; axis < tensor->n_shape; axis++) {
        size *= (uint64_t)tensor->shape[axis];
    }
    return size;
}

static void decline_tensors(td_connection *connection, Td__Tensor *const *tensors, size_t count) {
    for (size_t i = 0; i < count; i++) {
        const Td__Tensor *tensor = tensors[i];
        if (tensor->hold) {
            td_connection_release(connection, tensor->hold, rough_size(tensor));
        }
        if (tensor->contents_case == TD__TENSOR__CONTENTS_REGION && tensor->region->pin) {
            td_lease_decline(connection->lease, tensor->region);
        }
    }
}

static void decline_rest(td_connection *connection, const Td__Reply *reply) {
    if (reply->result_case == TD__REPLY__RESULT_TENSORS) {
        decline_tensors(connection, reply->tensors->tensors, reply->tensors->n_tensors);
    } else if (reply->result_case == TD__REPLY__RESULT_BUNDLE) {
        decline_tensors(connection, reply->bundle->members, reply->bundle->n_members);
    } else if (reply->result_case == TD__REPLY__RESULT_REGION && reply->region->pin) {
        td_lease_decline(connection->lease, reply->region);
    }
}

void td_exchange_settle(td_exchange *exchange) {
    if (exchange->is_awaited) {
        take_reply(exchange);
    }
}

void td_exchange_deinit(td_exchange *exchange) {
    td_exchange_settle(exchange);
    if (exchange->reply) {
        decline_rest(&exchange->session->connection, exchange->reply);
    }
    if (exchange->pending.reply.is_owned) {
        free(exchange->pending.reply.bytes);
    }
    td_scratch_deinit(&exchange->scratch);
}

td_status td_session_call(td_session *session, const Td__Request *request) {
    td_exchange exchange;
    td_exchange_init(&exchange, session);
    td_status status = td_exchange_call(&exchange, request, TD_NO_RESULT);
    td_exchange_deinit(&exchange);
    return status;
}

void td_session_notify(td_session *session, const Td__Request *request) {
    if (td_connection_is_open(&session->connection)) {
        td_exchange exchange;
        td_exchange_init(&exchange, session);
        transmit(&exchange, request, NULL);
        td_exchange_deinit(&exchange);
    }
}

#include "client/lib/exchange.h"

#include "client/lib/decline.h"
#include "proto/base/clock.h"
#include "proto/base/shape.h"
#include "proto/brief.h"
#include "proto/message.h"

#include <assert.h>
#include <stdlib.h>

/* The connection's, then the packed request. */
enum { LEADING_PARTS = TD_FRAME_HEAD_PARTS + 1 };

enum { MAX_NOTICE_SIZE = 64 }; /* each is only a number or two */

void td_exchange_init(td_exchange *exchange, td_session *session) {
    exchange->session = session;
    td_scratch_init(&exchange->scratch, exchange->space, sizeof exchange->space);
    exchange->descriptor = -1;
    exchange->parts = NULL;
    exchange->part_count = LEADING_PARTS;
    exchange->is_awaited = exchange->is_interrupted = false;
    exchange->pending.number = 0;
    exchange->pending.reply = (td_frame){0};
    exchange->reply = NULL;
}

struct iovec *td_exchange_add_payload(td_exchange *exchange, size_t count) {
    exchange->part_count = LEADING_PARTS + count;
    exchange->parts =
        td_scratch_array(&exchange->scratch, exchange->part_count, sizeof *exchange->parts);
    return exchange->parts ? exchange->parts + LEADING_PARTS : NULL;
}

/* Into `space`, or else the scratch. Gives a NULL base if memory runs out. */
static struct iovec pack(const Td__Request *request, uint8_t space[TD_BRIEF_SIZE],
                         td_scratch *scratch) {
    size_t size;
    if (td_brief_pack(&request->base, space, &size)) {
        return (struct iovec){space, size};
    }
    uint8_t *message = td_scratch_allocate(scratch, td__request__get_packed_size(request));
    return (struct iovec){message, message ? td__request__pack(request, message) : 0};
}

td_status td_exchange_send(td_exchange *exchange, const Td__Request *request) {
    struct iovec leading[LEADING_PARTS];
    struct iovec *parts = exchange->parts ? exchange->parts : leading;
    uint8_t space[TD_BRIEF_SIZE];
    parts[TD_FRAME_HEAD_PARTS] = pack(request, space, &exchange->scratch);
    if (!parts[TD_FRAME_HEAD_PARTS].iov_base) {
        return td_out_of_memory();
    }
    td_status status = td_connection_send(&exchange->session->connection, &exchange->pending, parts,
                                          exchange->part_count, exchange->descriptor);
    exchange->is_interrupted = status == TD_CANCELLED;
    exchange->is_awaited = exchange->pending.number != 0;
    return status;
}

td_status td_exchange_wait(td_exchange *exchange, int64_t deadline) {
    return td_connection_wait(&exchange->session->connection, &exchange->pending, deadline);
}

bool td_exchange_poll(td_exchange *exchange, int64_t deadline) {
    return td_exchange_wait(exchange, deadline) == TD_OK;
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
    exchange->is_interrupted = !td_exchange_poll(exchange, TD_NEVER);
    if (exchange->is_interrupted) {
        return TD_CANCELLED;
    }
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

void td_exchange_abandon(td_exchange *exchange) {
    if (!exchange->is_awaited) {
        return;
    }
    if (td_connection_abandon(&exchange->session->connection, &exchange->pending)) {
        exchange->is_awaited = false;
        td_exchange_cancel(exchange);
    } else {
        take_reply(exchange);
    }
}

void td_exchange_settle(td_exchange *exchange) {
    if (exchange->is_awaited && !exchange->is_interrupted) {
        td_exchange_poll(exchange, TD_NEVER);
    }
    td_exchange_abandon(exchange);
}

void td_exchange_deinit(td_exchange *exchange) {
    td_exchange_settle(exchange);
    if (exchange->reply) {
        td_decline_reply(&exchange->session->connection, exchange->reply);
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
    uint8_t bytes[MAX_NOTICE_SIZE];
    assert(td__request__get_packed_size(request) <= sizeof bytes);
    td_connection_post(&session->connection,
                       (struct iovec){bytes, td__request__pack(request, bytes)});
}

/* One request and its reply. The exchange gives back every hold and pin in the reply that nobody
 * has taken, by leaving 0 in its place. One thread at a time, but for poll and cancel. */
#pragma once

#include "client/lib/session.h"
#include "proto/base/scratch.h"

/* TD_REQUEST(PUT, .put = &put) */
#define TD_REQUEST(CALL, ...)                                                                      \
    (&(const Td__Request){PROTOBUF_C_MESSAGE_INIT(&td__request__descriptor),                       \
                          .call_case = TD__REQUEST__CALL_##CALL, __VA_ARGS__})

#define TD_NO_RESULT TD__REPLY__RESULT__NOT_SET

/* It must not be moved. */
typedef struct td_exchange {
    td_session *session;
    td_scratch scratch; /* for the request's messages and the reply's */
    int descriptor;     /* to send with the request, or -1 */
    struct iovec *parts;
    size_t part_count;
    bool is_awaited;     /* sent, and not received yet */
    bool is_interrupted; /* in its latest send or receive */
    td_pending pending;
    Td__Reply *reply;
    max_align_t space[2048 / sizeof(max_align_t)]; /* enough that a small call needs no heap */
} td_exchange;

/* Borrows the session. */
void td_exchange_init(td_exchange *exchange, td_session *session);
/* Cancels the call, if its reply is due, and does not wait. What that brings is given back. */
void td_exchange_abandon(td_exchange *exchange);
/* Each waits for the reply, if one is due, but abandons a call that is interrupted. */
void td_exchange_settle(td_exchange *exchange);
void td_exchange_deinit(td_exchange *exchange);

/* Gives the request a payload of `count` parts, for the caller to fill in. NULL if memory runs
 * out. */
struct iovec *td_exchange_add_payload(td_exchange *exchange, size_t count);

/* Nothing of the request or its payload is needed afterwards. */
TD_CHECKED td_status td_exchange_send(td_exchange *exchange, const Td__Request *request);
/* See td_connection_wait. */
TD_CHECKED td_status td_exchange_wait(td_exchange *exchange, int64_t deadline);
/* Whether td_exchange_receive would return at once, by the deadline. */
bool td_exchange_poll(td_exchange *exchange, int64_t deadline);
void td_exchange_cancel(td_exchange *exchange);
/* Waits, and sets `reply`. Fails with the daemon's error, or if the result is of another kind.
 * After an interrupt that leaves `is_awaited` set, here or in the send, it may be called again. */
TD_CHECKED td_status td_exchange_receive(td_exchange *exchange, Td__Reply__ResultCase expected);

/* Sends, then receives. */
TD_CHECKED td_status td_exchange_call(td_exchange *exchange, const Td__Request *request,
                                      Td__Reply__ResultCase expected);

/* Where a span of the reply's payload starts. */
TD_CHECKED td_status td_exchange_locate(const td_exchange *exchange, const Td__Span *span,
                                        const uint8_t **out_bytes);

/* A whole exchange for a call with no result. */
TD_CHECKED td_status td_session_call(td_session *session, const Td__Request *request);
/* Sends a request that asks for no reply, unless the connection has ended. Never waits. */
void td_session_notify(td_session *session, const Td__Request *request);

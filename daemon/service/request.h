/* One call of the native protocol, from its frame to its reply.
 *
 * Its command is first tried on the loop thread, where most finish. One that returns TD_DEFERRED is
 * called again on a worker, with `may_block`. One that returns TD_PARKED takes no thread, and is
 * called again after td_request_wake, cancellation or its deadline. Either way, what it had put in
 * the reply is undone first.
 *
 * A session's requests start in order: the next is not read until this one ends or detaches. */
#pragma once

#include "daemon/graph/execution.h"
#include "daemon/service/client.h"
#include "proto/base/error.h"
#include "proto/tensord.pb-c.h"

#include <stdalign.h>

/* Tensor bytes for a reply, and what the reply hands over, to take back if it is never sent. */
typedef struct td_cargo {
    struct td_cargo_item *items;
    size_t payload_size;
} td_cargo;

typedef struct td_request {
    td_client *client;
    td_service *service;
    td_incoming frame; /* its bytes are gone once it detaches */
    Td__Request *message;
    td_scratch scratch;
    td_cancel cancel;
    bool may_block;

    td_value *inputs; /* see td_request_read_inputs */
    size_t inputs_read, bytes_read;
    Td__Reply reply;
    td_cargo cargo;

    /* Commands keep these from one try to the next. */
    td_execution execution;
    bool is_computed;
    td_watcher watcher;

    /* Private. */
    td_list link;
    td_list in_line; /* this and `has_turn` need the client's lock */
    bool has_turn;
    td_task task;
    int64_t received;
    td_alarm *alarm;
    atomic_int sleep;
    bool is_detached, has_paused;
    alignas(max_align_t) char space[2048];
} td_request;

typedef td_status td_command(td_request *request);

/* Loop thread. */
void td_request_begin(td_client *client, const td_incoming *frame);

/* For a command that may take long: lets the session's next request start, and lets this one be
 * cancelled. Fails if too many are under way. */
TD_CHECKED td_status td_request_detach(td_request *request);

/* For a detached command that will keep a worker for long. A session has only a few turns, so that
 * it cannot take every worker: without one this gives TD_PARKED. A turn lasts until the reply. */
TD_CHECKED td_status td_request_take_turn(td_request *request);

/* Counts from when the request came. 0 means none. */
void td_request_set_timeout(td_request *request, uint64_t timeout);

/* Any thread, as long as the request cannot end meanwhile. */
void td_request_wake(td_request *request);

/* Cancels the client's requests with that number; with NULL, all of them from now on. Any thread.
 */
void td_requests_cancel(td_client *client, const uint32_t *call);

static inline td_store *td_request_store(const td_request *request) {
    return request->service->runtime.store;
}

/* For a command whose work grows with the data: TD_TRY(td_request_leave_loop(request)). */
TD_CHECKED static inline td_status td_request_leave_loop(const td_request *request) {
    return request->may_block ? TD_OK : TD_DEFERRED;
}

/* Makes the reply's result a new message of the type that `result` has, and returns it; NULL if
 * memory runs out. */
void *td_request_result(td_request *request, Td__Reply__ResultCase result);

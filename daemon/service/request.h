/* One call of the native protocol, from its frame to its reply.
 *
 * It is a job, whose attempts call its command. Between them, what the command had put in the reply
 * is undone.
 *
 * A session's requests start in order: the next is not read until this one ends or detaches. */
#pragma once

#include "daemon/service/client.h"
#include "daemon/service/tracer.h"
#include "proto/tensord.pb-c.h"

#include <stdalign.h>

/* Tensor bytes for a reply, and what the reply hands over, to take back if it is never sent. */
typedef struct td_cargo {
    struct td_cargo_item *items;
    size_t payload_size;
    struct td_cargo_offer *offers; /* one for each GPU chunk that the reply's regions lie in */
    size_t offer_count;
    bool has_descriptor; /* which goes with the reply itself, and is then closed */
    int descriptor;
} td_cargo;

typedef struct td_request {
    td_job job; /* first, so that an attempt can find the rest */
    td_client *client;
    td_incoming frame; /* its bytes are gone once it detaches */
    Td__Request *message;
    td_scratch scratch;

    td_value *inputs; /* see td_request_read_inputs */
    size_t inputs_read, bytes_read;
    Td__Reply reply;
    td_cargo cargo;

    /* Commands keep these from one try to the next. */
    td_execution execution;
    td_partial_run *partial_run; /* entered, if the run is a round: that has the execution */
    td_tracer tracer;
    td_watcher watcher;
    void *state; /* of any other kind, in the scratch */

    /* Private. */
    bool has_paused;
    alignas(max_align_t) char space[2048];
} td_request;

typedef td_status td_command(td_request *request);

/* Loop thread. */
void td_request_begin(td_client *client, const td_incoming *frame);

/* For a command that may take long: lets the session's next request start, and lets this one be
 * cancelled. Fails if too many are under way. */
TD_CHECKED td_status td_request_detach(td_request *request);

/* The `notify` of a request's `watcher`: wakes the request. */
void td_request_notify(td_watcher *watcher);

static inline td_store *td_request_store(const td_request *request) {
    return request->job.service->runtime.store;
}

/* Makes the reply's result a new message of the type that `result` has, and returns it; NULL if
 * memory runs out. */
void *td_request_result(td_request *request, Td__Reply__ResultCase result);

/* Runs, blocking, asynchronous and partial. */
#include "client/lib/run.h"

#include "client/lib/graph.h"
#include "client/lib/tensor.h"
#include "client/lib/trace.h"
#include "client/lib/upload.h"
#include "proto/base/clock.h"

#include <stdlib.h>

struct td_call {
    td_upload upload;
    size_t fetch_count;
    td_trace **out_trace;
};

/* It names its graph by number, so that it can outlive it. */
struct td_partial_run {
    td_session *session;
    uint32_t graph, number;
};

static td_status name_targets(const td_graph *graph, size_t count, td_output *const *targets,
                              td_scratch *scratch, char ***out_names) {
    TD_TRY(td_graph_name_outputs(graph, count, targets, "target", scratch, out_names));
    for (size_t i = 0; i < count; i++) {
        (*out_names)[i] = (char *)targets[i]->node->first.name;
    }
    return TD_OK;
}

static td_status add_feeds(td_upload *upload, const td_graph *graph, const td_step *step,
                           Td__Run *run) {
    run->n_feeds = step->feed_count;
    run->feeds = td_scratch_array(&upload->exchange.scratch, run->n_feeds, sizeof *run->feeds);
    if (!run->feeds) {
        return td_out_of_memory();
    }
    for (size_t i = 0; i < step->feed_count; i++) {
        const td_feed *feed = &step->feeds[i];
        TD_TRY(td_graph_check_output(graph, feed->output, "feed", i));
        TD_TRY(td_annotate(
            td_upload_add_named(upload, feed->output->name, feed->value, &run->feeds[i]),
            "feed \"%s\"", feed->output->name));
    }
    return TD_OK;
}

static td_status send_step(td_upload *upload, td_graph *graph, const td_step *step) {
    const td_partial_run *partial = step->partial;
    if (partial && (partial->session != graph->session || partial->graph != graph->number)) {
        return td_invalid("the partial run belongs to another graph");
    }
    TD_TRY(td_graph_flush(graph));

    td_scratch *scratch = &upload->exchange.scratch;
    Td__Run run = TD__RUN__INIT;
    run.graph = graph->number;
    run.partial = partial ? partial->number : 0;
    run.trace = step->out_trace != NULL;
    run.timeout_is_for_waits = graph->timeouts_are_for_waits;
    run.n_fetches = step->fetch_count;
    run.n_targets = step->target_count;
    TD_TRY(td_duration_from_seconds(step->timeout, "timeout", &run.timeout));
    TD_TRY(
        td_graph_name_outputs(graph, run.n_fetches, step->fetches, "fetch", scratch, &run.fetches));
    TD_TRY(name_targets(graph, run.n_targets, step->targets, scratch, &run.targets));
    TD_TRY(add_feeds(upload, graph, step, &run));
    return td_upload_send(upload, TD_REQUEST(RUN, .run = &run));
}

/* `call` is NULL if there was no memory for it. */
static td_status start(td_call *call, td_graph *graph, const td_step *step) {
    if (!graph || !step) {
        return td_invalid("the %s is NULL", graph ? "step" : "graph");
    }
    TD_TRY(td_options_check(step->size, sizeof *step, "TD_STEP"));
    td_status status = call ? TD_OK : td_out_of_memory();
    if (call) {
        call->fetch_count = step->fetch_count;
        call->out_trace = step->out_trace;
        td_upload_init(&call->upload, graph->session);
        status = send_step(&call->upload, graph, step);
        if (status != TD_OK) {
            td_upload_deinit(&call->upload);
        }
    }
    for (size_t i = 0; status != TD_OK && i < step->feed_count; i++) {
        td_input_spend(step->feeds[i].value);
    }
    return status;
}

static td_status finish(td_call *call, td_tensor **out_results) {
    td_status status = td_tensors_receive(&call->upload.exchange, call->fetch_count, out_results);
    if (status == TD_OK && call->out_trace) {
        status = td_trace_from_reply(call->upload.exchange.reply->trace, call->out_trace);
        for (size_t i = 0; status != TD_OK && out_results && i < call->fetch_count; i++) {
            td_tensor_release(out_results[i]);
            out_results[i] = NULL;
        }
    }
    td_upload_deinit(&call->upload);
    return status;
}

td_status td_run(td_graph *graph, const td_step *step, td_tensor **out_results) {
    td_call call;
    TD_TRY(start(&call, graph, step));
    return finish(&call, out_results);
}

td_status td_run_start(td_graph *graph, const td_step *step, td_call **out_call) {
    td_call *call = malloc(sizeof *call);
    td_status status = start(call, graph, step);
    if (status != TD_OK) {
        free(call);
        return status;
    }
    td_session_retain(graph->session);
    *out_call = call;
    return TD_OK;
}

bool td_call_wait(td_call *call, double timeout) {
    uint64_t duration;
    bool waits =
        timeout != TD_NO_WAIT && td_duration_from_seconds(timeout, "timeout", &duration) == TD_OK;
    int64_t deadline = !waits ? 0 : duration ? td_deadline_after(duration) : TD_NEVER;
    return td_exchange_poll(&call->upload.exchange, deadline);
}

td_status td_call_start(td_graph *graph, const td_step *step, td_call **out_call) {
    td_call *call = *out_call = malloc(sizeof *call);
    if (!call) {
        return td_out_of_memory();
    }
    call->fetch_count = step->fetch_count;
    call->out_trace = step->out_trace;
    td_upload_init(&call->upload, td_session_retain(graph->session));
    td_status status = send_step(&call->upload, graph, step);
    if (status != TD_OK && !(status == TD_CANCELLED && call->upload.exchange.is_awaited)) {
        td_call_abandon(call);
        *out_call = NULL;
    }
    return status;
}

td_status td_call_settle(td_call *call) {
    return td_exchange_wait(&call->upload.exchange, TD_NEVER);
}

td_status td_call_collect(td_call **call, td_tensor **out_results) {
    td_exchange *exchange = &(*call)->upload.exchange;
    td_status status = td_tensors_receive(exchange, (*call)->fetch_count, out_results);
    if (status != TD_RESOURCE_EXHAUSTED || !exchange->reply || exchange->reply->status != TD_OK) {
        td_call_abandon(*call);
        *call = NULL;
    }
    return status;
}

void td_call_abandon(td_call *call) {
    td_session *session = call->upload.exchange.session;
    td_exchange_abandon(&call->upload.exchange);
    td_upload_deinit(&call->upload);
    free(call);
    td_session_release(session);
}

void td_call_cancel(td_call *call) {
    td_exchange_cancel(&call->upload.exchange);
}

td_status td_call_finish(td_call *call, td_tensor **out_results) {
    if (!call) {
        return TD_OK;
    }
    td_session *session = call->upload.exchange.session;
    td_status status = finish(call, out_results);
    free(call);
    td_session_release(session);
    return status;
}

/* ---- Partial runs ---- */

static td_status open_partial(td_exchange *exchange, const td_graph *graph, Td__OpenPartial *open,
                              td_output *const *feeds, td_output *const *fetches,
                              td_output *const *targets) {
    td_scratch *scratch = &exchange->scratch;
    TD_TRY(td_graph_name_outputs(graph, open->n_feeds, feeds, "feed", scratch, &open->feeds));
    TD_TRY(
        td_graph_name_outputs(graph, open->n_fetches, fetches, "fetch", scratch, &open->fetches));
    TD_TRY(name_targets(graph, open->n_targets, targets, scratch, &open->targets));
    return td_exchange_call(exchange, TD_REQUEST(OPEN_PARTIAL, .open_partial = open), TD_NO_RESULT);
}

td_status td_partial_run_create(td_graph *graph, size_t feed_count, td_output *const *feeds,
                                size_t fetch_count, td_output *const *fetches, size_t target_count,
                                td_output *const *targets, td_partial_run **out_partial) {
    TD_TRY(td_graph_flush(graph));
    td_partial_run *partial = malloc(sizeof *partial);
    if (!partial) {
        return td_out_of_memory();
    }
    Td__OpenPartial open = TD__OPEN_PARTIAL__INIT;
    open.graph = graph->number;
    while (open.partial == 0) { /* the count may wrap, and 0 means a whole run */
        open.partial = ++graph->last_partial_run;
    }
    open.n_feeds = feed_count;
    open.n_fetches = fetch_count;
    open.n_targets = target_count;
    td_exchange exchange;
    td_exchange_init(&exchange, graph->session);
    td_status status = open_partial(&exchange, graph, &open, feeds, fetches, targets);
    td_exchange_deinit(&exchange);
    *partial = (td_partial_run){td_session_retain(graph->session), open.graph, open.partial};
    if (status != TD_OK) {
        td_partial_run_destroy(
            partial); /* the daemon may have opened it, if only the wait failed */
        return status;
    }
    *out_partial = partial;
    return TD_OK;
}

void td_partial_run_destroy(td_partial_run *partial) {
    if (partial) {
        Td__DropPartial drop = TD__DROP_PARTIAL__INIT;
        drop.graph = partial->graph;
        drop.partial = partial->number;
        td_session_notify(partial->session, TD_REQUEST(DROP_PARTIAL, .drop_partial = &drop));
        td_session_release(partial->session);
        free(partial);
    }
}

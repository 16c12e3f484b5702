/* Runs, blocking and asynchronous. */
#include "client/lib/graph.h"
#include "client/lib/tensor.h"
#include "client/lib/upload.h"
#include "proto/base/clock.h"

#include <stdlib.h>
#include <tensord/run.h>

struct td_call {
    td_upload upload;
    size_t fetch_count;
};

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
    TD_TRY(td_graph_lock(graph));
    td_status status = td_graph_send(graph);
    td_graph_unlock(graph);
    TD_TRY(status);

    td_scratch *scratch = &upload->exchange.scratch;
    Td__Run run = TD__RUN__INIT;
    run.graph = graph->number;
    run.n_fetches = step->fetch_count;
    run.n_targets = step->target_count;
    TD_TRY(td_duration_from_seconds(step->timeout, "timeout", &run.timeout));
    TD_TRY(
        td_graph_name_outputs(graph, run.n_fetches, step->fetches, "fetch", scratch, &run.fetches));
    TD_TRY(td_graph_name_outputs(graph, run.n_targets, step->targets, "target", scratch,
                                 &run.targets));
    for (size_t i = 0; i < run.n_targets; i++) {
        run.targets[i] = (char *)step->targets[i]->node->first.name;
    }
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

bool td_call_poll(td_call *call, double timeout) {
    uint64_t duration;
    bool waits = timeout > 0 && td_duration_from_seconds(timeout, "timeout", &duration) == TD_OK;
    return td_exchange_poll(&call->upload.exchange, waits ? td_deadline_after(duration) : 0);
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

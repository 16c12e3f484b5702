/* The calls that run graphs, whole or in rounds. */
#include "daemon/service/commands.h"
#include "daemon/service/transfer.h"

/* Choosing a round's steps looks at each of the plan's, and this many take a few microseconds. */
enum { MAX_PARTIAL_STEPS_ON_LOOP = 1024 };

td_status td_command_open_partial(td_request *request) {
    const Td__OpenPartial *open = request->message->open_partial;
    TD_TRY(td_job_leave_loop(&request->job));
    td_plan_request declared = {{open->feeds, open->n_feeds},
                                {open->fetches, open->n_fetches},
                                {open->targets, open->n_targets}};
    return td_client_open_partial(request->client, open->graph, open->partial, &declared);
}

td_status td_command_drop_partial(td_request *request) {
    const Td__DropPartial *drop = request->message->drop_partial;
    TD_TRY(td_job_leave_loop(&request->job));
    td_client_drop_partial(request->client, drop->graph, drop->partial);
    return TD_OK;
}

/* `positions` says which of the plan's feeds each input is; NULL if they are in its order. */
static td_status start(td_request *request, td_execution *execution, const size_t *positions) {
    const Td__Run *run = request->message->run;
    execution->cancel = &request->job.cancel;
    execution->observer = NULL;
    if (run->trace) {
        TD_TRY(td_tracer_init(&request->tracer, execution, &request->scratch));
    }
    for (size_t i = 0; i < run->n_feeds; i++) {
        TD_TRY(td_execution_feed(execution, positions ? positions[i] : i, &request->inputs[i]));
    }
    TD_TRY(td_request_reserve_tensors(request, run->n_fetches));
    if (run->timeout_is_for_waits) {
        td_job_set_patience(&request->job, run->timeout);
    } else {
        td_job_set_timeout(&request->job, run->timeout);
    }
    request->job.service->runs++;
    return td_request_detach(request);
}

static td_status begin_whole(td_request *request, td_program *program,
                             const td_plan_request *wanted) {
    TD_TRY(td_execution_init(&request->execution, program, wanted, &request->client->holder, NULL,
                             request->job.may_block));
    return start(request, &request->execution, NULL);
}

static td_status start_round(td_request *request, td_partial *partial,
                             const td_plan_request *wanted) {
    if (partial->execution.top.plan->slot_count + partial->execution.top.plan->step_count >
        MAX_PARTIAL_STEPS_ON_LOOP) {
        TD_TRY(td_job_leave_loop(&request->job));
    }
    size_t *positions = td_scratch_array(&request->scratch, wanted->feeds.count, sizeof *positions);
    if (!positions) {
        return td_out_of_memory();
    }
    TD_TRY(td_partial_begin_round(partial, wanted, positions));
    td_status status = start(request, &partial->execution, positions);
    if (status != TD_OK) {
        td_partial_undo_round(partial);
    }
    return status;
}

static td_status begin_round(td_request *request, const td_plan_request *wanted) {
    const Td__Run *run = request->message->run;
    td_partial_run *found;
    TD_TRY(td_client_find_partial(request->client, run->graph, run->partial, &found));
    TD_TRY(td_partial_run_enter(found));
    td_status status = start_round(request, &found->partial, wanted);
    if (status == TD_OK) {
        request->partial_run = found;
    } else {
        td_partial_run_leave(found, false);
    }
    return status;
}

static td_status begin_run(td_request *request, const Td__Run *run) {
    td_program *program;
    TD_TRY(td_client_find_graph(request->client, run->graph, false, &program));
    TD_TRY(td_request_read_inputs(request, run->feeds, run->n_feeds,
                                  td_service_host_memory(request->job.service)));
    char **feeds = td_scratch_array(&request->scratch, run->n_feeds, sizeof *feeds);
    if (!feeds) {
        return td_out_of_memory();
    }
    for (size_t i = 0; i < run->n_feeds; i++) {
        feeds[i] = run->feeds[i]->name;
    }
    td_plan_request wanted = {
        {feeds, run->n_feeds}, {run->fetches, run->n_fetches}, {run->targets, run->n_targets}};
    return run->partial ? begin_round(request, &wanted) : begin_whole(request, program, &wanted);
}

static td_execution *execution_of(td_request *request) {
    return request->partial_run ? &request->partial_run->partial.execution : &request->execution;
}

static td_status give_result(td_request *request, size_t fetch, Td__Tensor *tensor) {
    const td_execution *execution = execution_of(request);
    td_found found = {0};
    TD_TRY(td_execution_hold_handle(execution, fetch, &found));
    if (!found.hold) {
        found.value = td_value_share(td_execution_result(execution, fetch));
    }
    return td_request_give_tensor(request, &found, !found.hold, tensor);
}

td_status td_command_run(td_request *request) {
    const Td__Run *run = request->message->run;
    if (!execution_of(request)->top.plan) {
        TD_TRY(run->trace ? td_job_leave_loop(&request->job) : TD_OK);
        TD_TRY(begin_run(request, run));
    }
    /* What it was woken to take would be lost with the reply. */
    if (execution_of(request)->top.is_parked && !request->job.may_block &&
        td_connection_is_lost(request->client->connection)) {
        request->job.cancel.requested = true;
    }
    TD_TRY(td_job_compute(&request->job, execution_of(request)));
    if (run->trace) {
        TD_TRY(td_job_leave_loop(&request->job)); /* waiting for a turn brings a job back there */
        request->reply.trace = &request->tracer.trace;
    }
    Td__Tensor **tensors;
    TD_TRY(td_request_result_tensors(request, run->n_fetches, &tensors));
    for (size_t i = 0; i < run->n_fetches; i++) {
        TD_TRY(give_result(request, i, tensors[i]));
    }
    return TD_OK;
}

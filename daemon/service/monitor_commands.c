/* The calls that follow what other sessions do: their events, and their runs. */
#include "daemon/service/commands.h"
#include "daemon/service/recorder.h"
#include "proto/message.h"

/* ---- Events ---- */

static td_journal *journal_of(const td_request *request) {
    return td_store_journal(td_request_store(request));
}

td_status td_command_watch(td_request *request) {
    return td_journal_start(journal_of(request), &request->client->watch,
                            request->message->watch->unnamed);
}

td_status td_command_unwatch(td_request *request) {
    TD_TRY(td_job_leave_loop(&request->job));
    td_journal_stop(journal_of(request), &request->client->watch);
    return TD_OK;
}

static td_status describe_event(td_event *event, td_scratch *scratch, Td__Event *message) {
    message->action = (char *)event->action;
    message->time = event->time;
    message->kind = (char *)event->kind;
    message->name = (char *)event->name;
    message->dtype = event->dtype;
    message->shape = event->shape.dims;
    message->n_shape = event->shape.rank;
    message->bytes = event->bytes;
    message->device = (char *)(event->device ? event->device : "");
    message->version = event->version;
    message->member_count = event->member_count;
    message->is_private = event->is_private;
    message->session = event->actor.session;
    message->process = td_message_create(&td__process__descriptor, scratch);
    if (!message->process) {
        return td_out_of_memory();
    }
    message->process->pid = event->actor.process.pid;
    message->process->command = event->actor.process.command;
    return TD_OK;
}

static td_status give_events(td_request *request, const td_journal_page *page) {
    Td__Events *result = td_request_result(request, TD__REPLY__RESULT_EVENTS);
    Td__Event **events =
        td_message_create_array(&td__event__descriptor, page->count, &request->scratch);
    if (!result || !events) {
        return td_out_of_memory();
    }
    result->missed = page->missed;
    result->events = events;
    for (; result->n_events < page->count; result->n_events++) {
        TD_TRY(describe_event(&page->events[result->n_events], &request->scratch,
                              events[result->n_events]));
    }
    return TD_OK;
}

typedef struct event_wait {
    td_sleeper sleeper;
    td_journal_page page;
} event_wait;

td_status td_command_next_events(td_request *request) {
    td_journal *journal = journal_of(request);
    td_journal_reader *reader = &request->client->watch;
    event_wait *wait = request->state;
    if (!wait) {
        if (!(wait = request->state = td_scratch_array(&request->scratch, 1, sizeof *wait))) {
            return td_out_of_memory();
        }
        td_job_init_sleeper(&request->job, &wait->sleeper);
        td_job_set_timeout(&request->job, request->message->next_events->timeout);
        request->job.is_onlooker = true;
        TD_TRY(td_request_detach(request));
    }
    td_journal_forget(journal, &wait->sleeper);
    while (wait->page.count == 0 && wait->page.missed == 0) { /* it may want none of a page */
        td_status status = td_journal_await(journal, reader, &wait->sleeper);
        if (status == TD_PARKED && td_cancel_check(&request->job.cancel) != TD_OK) {
            td_journal_forget(journal, &wait->sleeper);
            return td_annotate(td_cancel_check(&request->job.cancel), "no event came");
        }
        TD_TRY(status);
        TD_TRY(td_job_leave_loop(&request->job));
        /* What a cancelled call took would be lost with its reply. */
        TD_TRY(request->job.cancel.requested ? td_cancel_check(&request->job.cancel) : TD_OK);
        TD_TRY(td_journal_read(journal, reader, &request->scratch, &wait->page));
    }
    return give_events(request, &wait->page);
}

/* ---- Runs ---- */

static td_status begin_recording(td_request *request) {
    const Td__Record *record = request->message->record;
    td_service *service = request->job.service;
    TD_TRY(record->session ? td_roster_check(&service->roster, record->session) : TD_OK);
    td_recording *recording = td_scratch_allocate(&request->scratch, sizeof *recording);
    if (!recording) {
        return td_out_of_memory();
    }
    request->job.is_onlooker = true;
    td_job_set_timeout(&request->job, record->duration);
    TD_TRY(td_request_detach(request));
    TD_TRY(td_recording_start(&service->recorder, recording, record->session,
                              td_job_wakeup(&request->job)));
    request->state = recording;
    return TD_OK;
}

td_status td_command_record(td_request *request) {
    TD_TRY(request->state ? TD_OK : begin_recording(request));
    td_recorder *recorder = &request->job.service->recorder;
    td_recording *recording = request->state;
    if (td_cancel_check(&request->job.cancel) == TD_OK &&
        !td_recording_is_full(recorder, recording)) {
        return TD_PARKED;
    }
    td_recording_stop(recorder, recording);
    TD_TRY(td_job_leave_loop(&request->job));
    td_scratch_adopt(&request->scratch, &recording->scratch);
    request->reply.trace = &recording->trace;
    return TD_OK;
}

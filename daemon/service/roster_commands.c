/* The calls that list sessions, and end them. */
#include "daemon/service/commands.h"
#include "proto/message.h"

#include <inttypes.h>
#include <sched.h>

enum { PINS_AT_ONCE = 256 }; /* that are looked at before others get the lock */

typedef struct row {
    td_map_entry by_key;
    int64_t key; /* the session's number or, for views that a fork inherited, minus the pid */
    td_process process;
    Td__Process process_message;
    Td__Session message;
} row;

typedef struct survey {
    td_request *request;
    td_map rows;
    td_status status;
} survey;

/* NULL if memory runs out. */
static Td__Session *open_row(survey *self, uint64_t session, td_process process) {
    int64_t key = session ? (int64_t)session : -(int64_t)process.pid;
    td_map_entry *entry = td_map_find(&self->rows, &key, sizeof key);
    if (entry) {
        return &TD_CONTAINER(entry, row, by_key)->message;
    }
    row *added = td_scratch_allocate(&self->request->scratch, sizeof *added);
    if (!added) {
        return NULL;
    }
    *added = (row){.key = key, process, TD__PROCESS__INIT, TD__SESSION__INIT};
    added->process_message.pid = process.pid;
    added->process_message.command = added->process.command;
    added->message.id = session;
    added->message.kind = "views";
    added->message.process = &added->process_message;
    return td_map_insert(&self->rows, &added->by_key, &added->key, sizeof key) == TD_OK
               ? &added->message
               : NULL;
}

/* The CPUs share one memory, which is given under the first. */
static td_status describe_memory(td_request *request, const td_account *account,
                                 Td__Session *message) {
    const td_devices *devices = &request->job.service->runtime.devices;
    message->memory = td_scratch_array(&request->scratch, devices->count, sizeof *message->memory);
    if (!message->memory) {
        return td_out_of_memory();
    }
    for (int i = 0; i < devices->count; i++) {
        const td_device *device = &devices->all[i];
        size_t bytes = i == 0 || device->host ? td_account_bytes(account, &device->memory) : 0;
        if (bytes == 0) {
            continue;
        }
        Td__Session__Memory *share =
            td_message_create(&td__session__memory__descriptor, &request->scratch);
        if (!share) {
            return td_out_of_memory();
        }
        share->device = (char *)device->name;
        share->bytes = bytes;
        message->memory[message->n_memory++] = share;
    }
    return TD_OK;
}

static td_status visit_session(void *context, td_roster_entry *entry) {
    survey *self = context;
    Td__Session *message = open_row(self, entry->actor.session, entry->actor.process);
    if (!message) {
        return td_out_of_memory();
    }
    message->kind = (char *)entry->kind->name;
    message->age = td_now() - entry->joined;
    message->handle_count = entry->holder->handle_count;
    message->bytes_held = entry->holder->held_bytes;
    message->run_count = entry->runs;
    message->call_count = entry->jobs->count;
    message->waiter_count = entry->jobs->blocked_count;
    message->is_caller = entry == &self->request->client->entry;
    return describe_memory(self->request, entry->account, message);
}

static void visit_pin(void *context, const td_lease *lease, const td_found *found) {
    survey *self = context;
    Td__Session *message = open_row(self, lease->session, lease->process);
    if (!message) {
        self->status = td_out_of_memory();
        return;
    }
    message->bytes_pinned += found->value.buffer->size;
    if (found->number && !td_store_has_handle(td_request_store(self->request), found->number)) {
        message->bytes_pinned_deleted += found->value.buffer->size;
    }
}

static td_status take_survey(survey *self) {
    td_request *request = self->request;
    td_service *service = request->job.service;
    TD_TRY(td_roster_walk(&service->roster, visit_session, self));
    uint32_t cursor = 0;
    while (td_pins_visit(&service->pins, &cursor, PINS_AT_ONCE, visit_pin, self)) {
        TD_TRY(self->status);
        sched_yield(); /* or this thread would have the lock again before a waiter woke */
    }
    TD_TRY(self->status);
    Td__Sessions *result = td_request_result(request, TD__REPLY__RESULT_SESSIONS);
    Td__Session **sessions =
        td_scratch_array(&request->scratch, td_map_count(&self->rows), sizeof *sessions);
    if (!result || !sessions) {
        return td_out_of_memory();
    }
    for (td_map_entry *entry = td_map_first(&self->rows); entry; entry = td_map_next(entry)) {
        sessions[result->n_sessions++] = &TD_CONTAINER(entry, row, by_key)->message;
    }
    result->sessions = sessions;
    return TD_OK;
}

td_status td_command_sessions(td_request *request) {
    TD_TRY(td_job_leave_loop(&request->job));
    TD_TRY(td_command_ping(request));
    survey self = {request};
    td_status status = take_survey(&self);
    td_map_clear(&self.rows);
    return status;
}

td_status td_command_kill(td_request *request) {
    td_roster *roster = &request->job.service->roster;
    const td_actor *caller = &request->client->entry.actor;
    uint64_t number = request->message->kill->session;
    if (number == caller->session) {
        return td_invalid("session %" PRIu64 " is the one that asks: disconnect it instead",
                          number);
    }
    td_sleeper *sleeper = request->state;
    if (!sleeper) {
        TD_TRY(td_roster_check(roster, number));
        if (!(sleeper = request->state = td_scratch_allocate(&request->scratch, sizeof *sleeper))) {
            return td_out_of_memory();
        }
        td_job_init_sleeper(&request->job, sleeper);
        request->job.is_onlooker = true;
        TD_TRY(td_request_detach(request));
    }
    td_roster_forget(roster, sleeper);
    TD_TRY(td_cancel_check(&request->job.cancel));
    return td_roster_kill(roster, number, caller->process, sleeper);
}

/* The calls that concern other sessions: listing and ending them, and following what they do. */
#include "client/lib/arguments.h"
#include "client/lib/exchange.h"
#include "client/lib/trace.h"
#include "proto/base/clock.h"

#include <tensord/inspect.h>

/* How long an interrupted recording waits for what was recorded. */
#define RECORDING_PATIENCE (10 * TD_SECOND)

static td_process_info describe_process(const Td__Process *process) {
    return process ? (td_process_info){process->pid, process->command} : (td_process_info){0, ""};
}

/* ---- Sessions ---- */

static td_status visit_session(const Td__Session *message, td_scratch *scratch,
                               td_session_visitor *visit, void *context) {
    const td_memory_info **memory = td_scratch_array(scratch, message->n_memory, sizeof *memory);
    td_memory_info *shares = td_scratch_array(scratch, message->n_memory, sizeof *shares);
    if (!memory || !shares) {
        return td_out_of_memory();
    }
    for (size_t i = 0; i < message->n_memory; i++) {
        shares[i] = (td_memory_info){message->memory[i]->device, message->memory[i]->bytes};
        memory[i] = &shares[i];
    }
    td_process_info process = describe_process(message->process);
    return visit(context, &(td_session_info){.id = message->id,
                                             .kind = message->kind,
                                             .process = &process,
                                             .age = (double)message->age / TD_SECOND,
                                             .memory_count = message->n_memory,
                                             .memory = memory,
                                             .handle_count = message->handle_count,
                                             .bytes_held = message->bytes_held,
                                             .bytes_pinned = message->bytes_pinned,
                                             .bytes_pinned_deleted = message->bytes_pinned_deleted,
                                             .run_count = message->run_count,
                                             .call_count = message->call_count,
                                             .waiter_count = message->waiter_count,
                                             .is_caller = message->is_caller});
}

td_status td_list_sessions(td_session *session, td_session_visitor *visit, void *context) {
    TD_TRY(td_lease_flush(session->connection.lease));
    Td__Empty empty = TD__EMPTY__INIT;
    td_exchange exchange;
    td_exchange_init(&exchange, session);
    td_status status = td_exchange_call(&exchange, TD_REQUEST(SESSIONS, .sessions = &empty),
                                        TD__REPLY__RESULT_SESSIONS);
    for (size_t i = 0; status == TD_OK && i < exchange.reply->sessions->n_sessions; i++) {
        status =
            visit_session(exchange.reply->sessions->sessions[i], &exchange.scratch, visit, context);
    }
    td_exchange_deinit(&exchange);
    return status;
}

td_status td_kill_session(td_session *session, uint64_t id) {
    Td__Kill kill = TD__KILL__INIT;
    kill.session = id;
    return td_session_call(session, TD_REQUEST(KILL, .kill = &kill));
}

/* ---- Events ---- */

td_status td_start_watching(td_session *session, bool with_unnamed) {
    Td__Watch watch = TD__WATCH__INIT;
    watch.unnamed = with_unnamed;
    return td_session_call(session, TD_REQUEST(WATCH, .watch = &watch));
}

td_status td_stop_watching(td_session *session) {
    Td__Empty empty = TD__EMPTY__INIT;
    return td_session_call(session, TD_REQUEST(UNWATCH, .unwatch = &empty));
}

static td_status visit_event(const Td__Event *event, td_event_visitor *visit, void *context) {
    td_process_info process = describe_process(event->process);
    return visit(context, &(td_event_info){.action = event->action,
                                           .time = (double)event->time / TD_SECOND,
                                           .kind = event->kind,
                                           .name = event->name,
                                           .dtype = event->dtype,
                                           .rank = (int)event->n_shape,
                                           .shape = event->shape,
                                           .bytes = event->bytes,
                                           .device = event->device,
                                           .version = event->version,
                                           .member_count = event->member_count,
                                           .is_private = event->is_private,
                                           .session = event->session,
                                           .process = &process});
}

td_status td_next_events(td_session *session, double timeout, td_event_visitor *visit,
                         void *context, uint64_t *out_missed) {
    Td__NextEvents next = TD__NEXT_EVENTS__INIT;
    TD_TRY(td_duration_from_seconds(timeout, "timeout", &next.timeout));
    td_exchange exchange;
    td_exchange_init(&exchange, session);
    td_status status = td_exchange_call(&exchange, TD_REQUEST(NEXT_EVENTS, .next_events = &next),
                                        TD__REPLY__RESULT_EVENTS);
    if (out_missed) {
        *out_missed = status == TD_OK ? exchange.reply->events->missed : 0;
    }
    for (size_t i = 0; status == TD_OK && i < exchange.reply->events->n_events; i++) {
        status = visit_event(exchange.reply->events->events[i], visit, context);
    }
    td_exchange_deinit(&exchange);
    return status;
}

/* ---- Runs ---- */

/* The daemon answers a cancelled recording with what it has. */
static td_status end_early(td_exchange *exchange) {
    td_interrupt interrupt = td_set_interrupt((td_interrupt){0});
    td_exchange_cancel(exchange);
    td_status status = td_exchange_poll(exchange, td_now() + RECORDING_PATIENCE)
                           ? td_exchange_receive(exchange, TD_NO_RESULT)
                           : td_fail(TD_CANCELLED, "the call was interrupted");
    td_set_interrupt(interrupt);
    return status;
}

td_status td_trace_record(td_session *session, uint64_t id, double duration, td_trace **out_trace) {
    Td__Record record = TD__RECORD__INIT;
    record.session = id;
    TD_TRY(td_duration_from_seconds(duration, "time to record", &record.duration));
    td_exchange exchange;
    td_exchange_init(&exchange, session);
    td_status status =
        td_exchange_call(&exchange, TD_REQUEST(RECORD, .record = &record), TD_NO_RESULT);
    if (exchange.is_interrupted && exchange.is_awaited) {
        status = end_early(&exchange);
    }
    if (status == TD_OK) {
        status = td_trace_from_reply(exchange.reply->trace, out_trace);
    }
    td_exchange_deinit(&exchange);
    return status;
}

/* tensorctl sessions and kill. */
#include "client/cli/sessions.h"

#include "client/cli/each.h"
#include "client/cli/table.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

static uint64_t session_memory(const td_session_info *session) {
    uint64_t bytes = 0;
    for (size_t i = 0; i < session->memory_count; i++) {
        bytes += session->memory[i]->bytes;
    }
    return bytes;
}

char *id_text(uint64_t id) {
    return id ? formatted("%" PRIu64, id) : formatted("%s", "");
}

json_t *session_json(const td_session_info *session) {
    json_t *memory = json_object();
    for (size_t i = 0; i < session->memory_count; i++) {
        json_object_set_new(memory, session->memory[i]->device,
                            count_json(session->memory[i]->bytes));
    }
    const td_process_info *process = session->process;
    json_t *record = json_object();
    const struct {
        const char *key;
        json_t *value;
    } fields[] = {
        {"id", session->id ? count_json(session->id) : json_null()},
        {"kind", text_json(session->kind)},
        {"pid", process->pid ? json_integer(process->pid) : json_null()},
        {"command", optional_text_json(process->command)},
        {"age_seconds", session->age > 0 ? json_real(session->age) : json_null()},
        {"memory", memory},
        {"handle_count", count_json(session->handle_count)},
        {"bytes_held", count_json(session->bytes_held)},
        {"bytes_pinned", count_json(session->bytes_pinned)},
        {"bytes_pinned_deleted", count_json(session->bytes_pinned_deleted)},
        {"run_count", count_json(session->run_count)},
        {"call_count", count_json(session->call_count)},
        {"waiter_count", count_json(session->waiter_count)},
    };
    for (size_t i = 0; i < sizeof fields / sizeof *fields; i++) {
        json_object_set_new(record, fields[i].key, fields[i].value);
    }
    return record;
}

/* ---- sessions ---- */

typedef struct roll {
    bool json;
    table rows;
    record_list records;
} roll;

static char *pinned_text(const td_session_info *session) {
    char *pinned = size_text(session->bytes_pinned);
    if (session->bytes_pinned_deleted == 0) {
        return pinned;
    }
    char *deleted = size_text(session->bytes_pinned_deleted);
    char *both = session->bytes_pinned_deleted == session->bytes_pinned
                     ? formatted("%s (deleted)", pinned)
                     : formatted("%s (%s deleted)", pinned, deleted);
    free(deleted);
    free(pinned);
    return both;
}

static td_status visit_session(void *context, const td_session_info *session) {
    roll *all = context;
    if (session->is_caller) {
        return TD_OK;
    }
    if (all->json) {
        record_list_add(&all->records, session_json(session));
        return TD_OK;
    }
    table *rows = &all->rows;
    table_take(rows, id_text(session->id));
    table_add(rows, session->kind);
    table_take(rows, id_text(session->process->pid));
    table_take(rows, session->age > 0 ? duration_text(session->age) : formatted("%s", ""));
    table_take(rows, size_text(session_memory(session)));
    table_take(rows, formatted("%" PRIu64, session->handle_count));
    table_take(rows, size_text(session->bytes_held));
    table_take(rows, pinned_text(session));
    table_take(rows, formatted("%" PRIu64, session->run_count));
    table_take(rows, formatted("%" PRIu64, session->call_count));
    table_take(rows, formatted("%" PRIu64, session->waiter_count));
    table_add(rows, session->process->command);
    return TD_OK;
}

static exit_code run_sessions(const invocation *call) {
    static const column columns[] = {{"ID", true},       {"KIND", false, 2},   {"PID", true},
                                     {"AGE", true, 5},   {"MEMORY", true},     {"HANDLES", true, 3},
                                     {"HELD", true, 6},  {"PINNED", true},     {"RUNS", true, 4},
                                     {"CALLS", true, 7}, {"WAITING", true, 1}, {"COMMAND"}};
    roll all = {call->json, TABLE_OF(columns)};
    record_list_init(&all.records, "sessions");
    td_status status = td_list_sessions(call->session, visit_session, &all);
    record_list_finish(&all.records, status == TD_OK && call->json);
    if (status == TD_OK && !call->json) {
        table_print(&all.rows);
    }
    table_deinit(&all.rows);
    return conclude(call, status);
}

const command sessions_command = {
    .name = "sessions",
    .summary = "List the other sessions, and what each holds and does",
    .details =
        "MEMORY is what a session allocated that is still in use, HELD the size of its "
        "handles, and PINNED what it has mapped. CALLS are under way; those that are WAITING "
        "are blocked on a queue, a barrier, an accumulator or a bundle.\n"
        "The kind \"views\" is a process that has tensors mapped without a session: its "
        "session has ended, or it inherited them.",
    .run = run_sessions,
};

/* ---- kill ---- */

/* 0 if the text is no id. */
static uint64_t parse_id(const char *text) {
    char *end;
    errno = 0;
    uint64_t id = strtoull(text, &end, 10);
    return isdigit((unsigned char)*text) && !*end && !errno && id <= INT64_MAX ? id : 0;
}

static td_status kill_one(td_session *session, const char *id, json_t **out_subject) {
    *out_subject = count_json(parse_id(id));
    return td_kill_session(session, parse_id(id));
}

static exit_code run_kill(const invocation *call) {
    for (int i = 0; i < call->operand_count; i++) {
        if (!parse_id(call->operands[i])) {
            return refuse(call, "'%s' is not an ID from 'tensorctl sessions'", call->operands[i]);
        }
    }
    return act_on_each(call, kill_one, "killed", "id");
}

const command kill_command = {
    .name = "kill",
    .operands = "ID...",
    .least_operands = 1,
    .most_operands = INT_MAX,
    .summary = "End sessions: cancel their runs and free what they hold",
    .details =
        "An ID is from 'tensorctl sessions', and is not a pid. The process is not signalled: "
        "its calls fail, and what it has mapped stays valid. Names and shared state stay too.\n"
        "It returns once the session has let go of everything.",
    .run = run_kill,
};

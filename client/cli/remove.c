/* tensorctl rm and stop: the commands that change something. */
#include "client/cli/each.h"

#include <limits.h>

static td_status remove_one(td_session *session, const char *name, json_t **out_subject) {
    *out_subject = text_json(name);
    return td_delete(session, name);
}

static exit_code run_rm(const invocation *call) {
    return act_on_each(call, remove_one, "removed", "name");
}

const command rm_command = {
    .name = "rm",
    .operands = "NAME...",
    .least_operands = 1,
    .most_operands = INT_MAX,
    .completes = {VALUE_NAME, VALUE_NAME},
    .summary = "Remove handles, names, bundles or shared state",
    .details = "They go for every holder. A process that has one mapped keeps its view.",
    .run = run_rm,
};

static exit_code run_stop(const invocation *call) {
    td_status status = td_stop_daemon(call->session);
    if (status == TD_OK && call->json) {
        print_json(json_pack("{s:b}", "stopped", true));
    }
    return conclude(call, status);
}

const command stop_command = {
    .name = "stop",
    .summary = "Stop the daemon, as SIGTERM does",
    .run = run_stop,
};

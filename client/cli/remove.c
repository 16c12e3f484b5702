/* tensorctl rm and stop: the commands that change something. */
#include "client/cli/command.h"
#include "client/cli/json.h"

#include <limits.h>

/* It goes on after a failure, as rm(1) does. A failure other than NotFound sets the exit code ahead
 * of NotFound, which a script may choose to ignore. */
static exit_code run_rm(const invocation *call) {
    exit_code code = EXIT_OK;
    json_t *removed = json_array(), *failed = json_array();
    for (int i = 0; i < call->operand_count; i++) {
        json_t *name = text_json(call->operands[i]);
        td_status status = td_delete(call->session, call->operands[i]);
        if (status == TD_OK) {
            json_array_append_new(removed, name);
            continue;
        }
        json_array_append_new(failed,
                              json_pack("{s:o, s:o}", "name", name, "error", error_json(status)));
        exit_code latest = complain(status);
        code = code == EXIT_OK || code == EXIT_NOT_FOUND ? latest : code;
    }
    json_t *document = json_pack("{s:o, s:o}", "removed", removed, "failed", failed);
    if (call->json) {
        print_json(document);
    } else {
        json_decref(document);
    }
    return code;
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

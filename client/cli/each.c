#include "client/cli/each.h"

exit_code act_on_each(const invocation *call, operand_action *act, const char *done_key,
                      const char *subject_key) {
    exit_code code = EXIT_OK;
    json_t *done = json_array(), *failed = json_array();
    for (int i = 0; i < call->operand_count; i++) {
        json_t *subject;
        td_status status = act(call->session, call->operands[i], &subject);
        if (status == TD_OK) {
            json_array_append_new(done, subject);
            continue;
        }
        json_array_append_new(
            failed, json_pack("{s:o, s:o}", subject_key, subject, "error", error_json(status)));
        exit_code latest = complain(status);
        code = code == EXIT_OK || code == EXIT_NOT_FOUND ? latest : code;
    }
    json_t *document = json_pack("{s:o, s:o}", done_key, done, "failed", failed);
    if (call->json) {
        print_json(document);
    } else {
        json_decref(document);
    }
    return code;
}

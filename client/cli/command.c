#include "client/cli/command.h"

#include "client/cli/json.h"

#include <fnmatch.h>
#include <string.h>

exit_code complain(td_status status) {
    fprintf(stderr, "tensorctl: %s\n", td_error_message());
    switch (status) {
    case TD_NOT_FOUND:
        return EXIT_NOT_FOUND;
    case TD_UNAVAILABLE:
        return EXIT_NO_DAEMON;
    default:
        return EXIT_FAILED;
    }
}

exit_code conclude(const invocation *call, td_status status) {
    if (status == TD_OK) {
        return EXIT_OK;
    }
    if (call->json) {
        print_json(json_pack("{s:o}", "error", error_json(status)));
    }
    return complain(status);
}

bool matches_pattern(const invocation *call, const char *text) {
    /* A name may itself hold the characters that a pattern gives a meaning. */
    return call->operand_count == 0 || strcmp(call->operands[0], text) == 0 ||
           fnmatch(call->operands[0], text, 0) == 0;
}

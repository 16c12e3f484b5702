#include "client/cli/command.h"

#include "client/cli/json.h"
#include "client/cli/terminal.h"

#include <fnmatch.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#define COMMAND(name) &name##_command,
const command *const commands[] = {
#include "client/cli/commands.def"
    NULL};

static char *own_message;

/* A message may quote what the user gave, so it is escaped. */
__attribute__((format(printf, 1, 0))) static char *message_text(const char *format,
                                                                va_list arguments) {
    char *raw;
    int length = vasprintf(&raw, format, arguments);
    char *text = escaped(allocated(length < 0 ? NULL : raw), length, false);
    free(raw);
    return text;
}

td_status failure(td_status status, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *message = message_text(format, arguments);
    va_end(arguments);
    free(own_message);
    own_message = message;
    return status;
}

const char *failure_message(void) {
    return own_message ? own_message : td_error_message();
}

void forget_failure(void) {
    free(own_message);
    own_message = NULL;
}

exit_code complain(td_status status) {
    bool is_interrupt = status == TD_CANCELLED && was_interrupted();
    if (!is_interrupt) {
        fflush(stdout);
        fprintf(stderr, "%stensorctl:%s %s\n", colour(stderr, COLOUR_RED),
                colour(stderr, COLOUR_PLAIN), failure_message());
    }
    forget_failure();
    switch (status) {
    case TD_NOT_FOUND:
        return EXIT_NOT_FOUND;
    case TD_UNAVAILABLE:
        return EXIT_NO_DAEMON;
    default:
        return is_interrupt ? EXIT_INTERRUPTED : EXIT_FAILED;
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

exit_code refuse(const invocation *call, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *message = message_text(format, arguments);
    va_end(arguments);
    fprintf(stderr, "%stensorctl:%s %s\nRun 'tensorctl %s%s--help' for usage.\n",
            colour(stderr, COLOUR_RED), colour(stderr, COLOUR_PLAIN), message,
            call->chosen ? call->chosen->name : "", call->chosen ? " " : "");
    free(message);
    return EXIT_USAGE;
}

bool fits_pattern(const char *pattern, const char *text) {
    /* A name may itself hold the characters that a pattern gives a meaning. */
    return strcmp(pattern, text) == 0 || fnmatch(pattern, text, 0) == 0;
}

bool matches_pattern(const invocation *call, const char *text) {
    for (int i = 0; i < call->operand_count; i++) {
        if (fits_pattern(call->operands[i], text)) {
            return true;
        }
    }
    return call->operand_count == 0;
}

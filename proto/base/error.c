#include "proto/base/error.h"

#include "proto/base/text.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static _Thread_local char message[TD_ERROR_SIZE];

const char *td_status_name(td_status status) {
    static const char *const names[] = {
        "Ok",
        "Cancelled",
        "Unknown",
        "InvalidArgument",
        "DeadlineExceeded",
        "NotFound",
        "AlreadyExists",
        "PermissionDenied",
        "ResourceExhausted",
        "FailedPrecondition",
        "Aborted",
        "OutOfRange",
        "Unimplemented",
        "Internal",
        "Unavailable",
        "DataLoss",
        "Unauthenticated",
    };
    return (unsigned)status < sizeof names / sizeof *names ? names[status] : "Unknown";
}

const char *td_error_message(void) {
    return message;
}

/* Goes through a copy, since `cause` or an argument may be the current message. */
__attribute__((format(printf, 2, 0))) static void compose(const char *cause, const char *format,
                                                          va_list arguments) {
    char text[TD_ERROR_SIZE];
    int length = vsnprintf(text, sizeof text, format, arguments);
    if (cause && length >= 0 && (size_t)length < sizeof text) {
        snprintf(text + length, sizeof text - length, ": %s", cause);
    }
    td_text_escape(text, strlen(text), message, sizeof message);
}

void td_error_format(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    compose(NULL, format, arguments);
    va_end(arguments);
}

void td_error_prefix(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    compose(message, format, arguments);
    va_end(arguments);
}

void td_error_format_errno(const char *format, ...) {
    char space[128];
    const char *cause = strerror_r(errno, space, sizeof space);
    va_list arguments;
    va_start(arguments, format);
    compose(cause, format, arguments);
    va_end(arguments);
}

void td_error_keep(td_error *error, td_status status) {
    if (status != TD_OK && error->status == TD_OK) {
        *error = (td_error){status, strdup(message)};
    }
}

td_status td_error_raise(const td_error *error) {
    if (error->status != TD_OK) {
        td_error_format("%s", error->message ? error->message : "(no memory for the message)");
    }
    return error->status;
}

void td_error_deinit(td_error *error) {
    free(error->message);
    *error = (td_error){0};
}

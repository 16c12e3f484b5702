/* Making statuses. The message belongs to the calling thread; td_error carries it to another.
 * Control characters and broken UTF-8 are escaped, so a message may quote a client's text. */
#pragma once

#include <tensord/status.h>

#define TD_PRINTF(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

/* Not a failure, and never sent to a client. A function that was told not to block returns it,
 * having changed nothing, to be called again on a thread that may. */
#define TD_DEFERRED ((td_status)31)
/* Likewise, but it waits for an event, and is to be called again when that wakes it. */
#define TD_PARKED ((td_status)30)

#define td_is_failure(status)                                                                      \
    ((status) != TD_OK && (status) != TD_DEFERRED && (status) != TD_PARKED)

enum { TD_ERROR_SIZE = 1024 }; /* a longer message is cut */

TD_PRINTF(1) void td_error_format(const char *format, ...);
TD_PRINTF(1) void td_error_prefix(const char *format, ...);
/* Formats, then appends what errno says. */
TD_PRINTF(1) void td_error_format_errno(const char *format, ...);

/* Each evaluates to `status`. They are macros so that compilers and analysers can see that. */
#define td_fail(status, ...) (td_error_format(__VA_ARGS__), (td_status)(status))
#define td_fail_errno(status, ...) (td_error_format_errno(__VA_ARGS__), (td_status)(status))
#define td_invalid(...) td_fail(TD_INVALID_ARGUMENT, __VA_ARGS__)
#define td_out_of_memory() td_fail(TD_RESOURCE_EXHAUSTED, "out of memory")

/* If `call` fails, puts "context: " before its message. Evaluates to the call's status. */
#define td_annotate(call, ...)                                                                     \
    __extension__({                                                                                \
        td_status td_annotated_ = (call);                                                          \
        if (td_is_failure(td_annotated_)) {                                                        \
            td_error_prefix(__VA_ARGS__);                                                          \
        }                                                                                          \
        td_annotated_;                                                                             \
    })

/* A failure kept for later. Zeroed means none. */
typedef struct td_error {
    td_status status;
    char *message;
} td_error;

/* Keeps `status` and this thread's message, unless `error` already holds a failure. */
void td_error_keep(td_error *error, td_status status);
/* Makes the kept message this thread's, and returns the kept status. */
TD_CHECKED td_status td_error_raise(const td_error *error);
void td_error_deinit(td_error *error);

/* Where a trace goes. It is opened first, so that a bad path wastes no run or recording, and is
 * emptied last, so that one that fails costs no earlier trace. */
#pragma once

#include <tensord/trace.h>

typedef struct trace_file {
    const char *path; /* NULL for standard output */
    FILE *file;
    bool is_new;
} trace_file;

/* "-" is standard output. */
TD_CHECKED td_status trace_file_open(const char *path, trace_file *out);

/* Writes the trace, unless `status` is a failure, and returns the first failure. */
TD_CHECKED td_status trace_file_close(const trace_file *out, td_status status,
                                      const td_trace *trace);

/* tensorctl trace: records other sessions' runs in Chrome's trace format. */
#include "client/cli/command.h"
#include "client/cli/json.h"
#include "client/cli/terminal.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

enum { DEFAULT_SECONDS = 5 };

/* The file is opened first, so that a bad path wastes no recording, and is emptied last, so that a
 * failed recording costs no earlier trace. */
typedef struct output {
    const char *path; /* NULL for standard output */
    FILE *file;
    bool is_new;
} output;

static td_status cannot_write(const output *out) {
    return failure(TD_FAILED_PRECONDITION, "cannot write %s: %s", out->path, strerror(errno));
}

static td_status open_output(const char *path, output *out) {
    if (strcmp(path, "-") == 0) {
        *out = (output){.file = stdout};
        return TD_OK;
    }
    int descriptor = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    *out = (output){path, .is_new = descriptor >= 0};
    if (descriptor < 0 && errno == EEXIST) {
        descriptor = open(path, O_WRONLY | O_CLOEXEC);
    }
    if (descriptor < 0) {
        return cannot_write(out);
    }
    out->file = allocated(fdopen(descriptor, "w"));
    return TD_OK;
}

static td_status write_output(const output *out, const td_trace *trace) {
    if (out->path && ftruncate(fileno(out->file), 0) != 0 && errno != EINVAL) { /* as for a pipe */
        return cannot_write(out);
    }
    return td_trace_write_json(trace, out->file);
}

static td_status close_output(const output *out, td_status status) {
    if (out->path && fclose(out->file) != 0 && status == TD_OK) {
        status = cannot_write(out);
    }
    if (status != TD_OK && out->is_new) {
        unlink(out->path);
    }
    return status;
}

static void summarise(const invocation *call, const output *out, const td_trace *trace) {
    uint64_t runs = 0, steps = 0;
    for (const td_trace_event *event; (event = td_trace_event_at(trace, runs + steps));) {
        ++*(*event->node ? &steps : &runs);
    }
    if (call->json && out->path) {
        print_json(json_pack("{s:o, s:o, s:o, s:b}", "file", text_json(out->path), "run_count",
                             count_json(runs), "step_count", count_json(steps), "is_full",
                             td_trace_is_full(trace)));
        return;
    }
    fprintf(out->path ? stdout : stderr, "Recorded %" PRIu64 " run%s and %" PRIu64 " step%s.%s\n",
            runs, runs == 1 ? "" : "s", steps, steps == 1 ? "" : "s",
            td_trace_is_full(trace) ? " The trace filled up, which ended it early." : "");
}

static exit_code run_trace(const invocation *call) {
    output out;
    td_status status = open_output(call->operands[0], &out);
    if (status != TD_OK) {
        return conclude(call, status);
    }
    catch_interrupts();
    if (is_terminal(stderr)) {
        fputs("Recording. Ctrl-C ends it early, and keeps the trace.\n", stderr);
    }
    td_trace *trace = NULL;
    status = td_trace_record(call->session, (uint64_t)option_number(call, "session", 0),
                             option_number(call, "duration", DEFAULT_SECONDS), &trace);
    status = close_output(&out, status == TD_OK ? write_output(&out, trace) : status);
    if (status == TD_OK) {
        summarise(call, &out, trace);
    }
    td_trace_destroy(trace);
    return conclude(call, status);
}

const command trace_command = {
    .name = "trace",
    .operands = "FILE",
    .least_operands = 1,
    .most_operands = 1,
    .completes = {VALUE_FILE},
    .summary = "Record the runs of other sessions as a Chrome trace",
    .details = "Perfetto and chrome://tracing draw the file. '-' is standard output.\n"
               "The recording ends early at Ctrl-C, or when it has about 240,000 steps. While it "
               "lasts, a traced run waits for its GPU after each step.",
    .examples = "tensorctl trace --duration 2s runs.json",
    .options =
        (const option[]){{"duration", 'd', "TIME",
                          "how long to record (default 5s); 0 is until Ctrl-C", VALUE_SECONDS},
                         {"session", 's', "ID", "record only this session", VALUE_COUNT},
                         {0}},
    .run = run_trace,
};

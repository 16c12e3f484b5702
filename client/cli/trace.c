/* tensorctl trace: records other sessions' runs in Chrome's trace format. */
#include "client/cli/command.h"
#include "client/cli/json.h"
#include "client/cli/terminal.h"
#include "client/cli/trace_file.h"

#include <inttypes.h>

enum { DEFAULT_SECONDS = 5 };

static void summarise(const invocation *call, const trace_file *out, const td_trace *trace) {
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
    trace_file out;
    td_status status = trace_file_open(call->operands[0], &out);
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
    status = trace_file_close(&out, status, trace);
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
                          "how long to record (default: 5s); 0 is until Ctrl-C", VALUE_SECONDS},
                         {"session", 's', "ID", "record only this session", VALUE_COUNT},
                         {0}},
    .run = run_trace,
};

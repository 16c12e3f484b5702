#include "client/lib/trace.h"

#include "proto/base/clock.h"
#include "proto/base/error.h"

#include <stdlib.h>
#include <string.h>

size_t td_trace_device_index(const td_trace *trace, const char *device) {
    size_t index = 0;
    while (index < trace->device_count && strcmp(trace->devices[index], device) != 0) {
        index++;
    }
    return index;
}

static const char *keep_device(td_trace *trace, const char *device) {
    size_t index = td_trace_device_index(trace, device);
    if (index == trace->device_count) {
        trace->devices[trace->device_count++] = td_scratch_string(&trace->scratch, device);
    }
    return trace->devices[index];
}

static const td_trace_output *copy_output(const Td__TraceOutput *message, td_scratch *scratch) {
    td_trace_output *output = td_scratch_allocate(scratch, sizeof *output);
    const void *shape =
        td_scratch_copy(scratch, message->shape, message->n_shape * sizeof *message->shape);
    if (!output || !shape) {
        return NULL;
    }
    *output = (td_trace_output){message->dtype, (int)message->n_shape, shape, message->bytes};
    return output;
}

static bool copy_event(td_trace *trace, const Td__TraceEvent *message, td_trace_event *event) {
    td_scratch *scratch = &trace->scratch;
    const td_trace_output **outputs =
        td_scratch_array(scratch, message->n_outputs, sizeof *outputs);
    *event = (td_trace_event){.node = td_scratch_string(scratch, message->node),
                              .op = td_scratch_string(scratch, message->op),
                              .device = keep_device(trace, message->device),
                              .start = (double)message->start / TD_SECOND,
                              .duration = (double)message->duration / TD_SECOND,
                              .output_count = message->n_outputs,
                              .outputs = outputs,
                              .session = message->session,
                              .run = message->run};
    bool is_copied = outputs && event->node && event->op && event->device;
    for (size_t i = 0; is_copied && i < message->n_outputs; i++) {
        outputs[i] = copy_output(message->outputs[i], scratch);
        is_copied = outputs[i] != NULL;
    }
    return is_copied;
}

static bool copy_session(const Td__Session *message, td_scratch *scratch,
                         td_trace_session *session) {
    const Td__Process *process = message->process;
    *session = (td_trace_session){message->id, process ? process->pid : 0,
                                  td_scratch_string(scratch, process ? process->command : "")};
    return session->command != NULL;
}

td_status td_trace_from_reply(const Td__Trace *message, td_trace **out_trace) {
    if (!message) {
        return td_fail(TD_INTERNAL, "the daemon sent no trace");
    }
    td_trace *trace = calloc(1, sizeof *trace);
    if (!trace) {
        return td_out_of_memory();
    }
    trace->event_count = message->n_events;
    trace->events = td_scratch_array(&trace->scratch, message->n_events, sizeof *trace->events);
    trace->devices = td_scratch_array(&trace->scratch, message->n_events, sizeof *trace->devices);
    trace->session_count = message->n_sessions;
    trace->sessions =
        td_scratch_array(&trace->scratch, message->n_sessions, sizeof *trace->sessions);
    trace->is_full = message->is_full;
    bool is_copied = trace->events && trace->devices && trace->sessions;
    for (size_t i = 0; is_copied && i < message->n_sessions; i++) {
        is_copied = copy_session(message->sessions[i], &trace->scratch, &trace->sessions[i]);
    }
    for (size_t i = 0; is_copied && i < message->n_events; i++) {
        is_copied = copy_event(trace, message->events[i], &trace->events[i]);
    }
    if (!is_copied) {
        td_trace_destroy(trace);
        return td_out_of_memory();
    }
    *out_trace = trace;
    return TD_OK;
}

const td_trace_event *td_trace_event_at(const td_trace *trace, size_t index) {
    return index < trace->event_count ? &trace->events[index] : NULL;
}

bool td_trace_is_full(const td_trace *trace) {
    return trace->is_full;
}

void td_trace_destroy(td_trace *trace) {
    if (trace) {
        td_scratch_deinit(&trace->scratch);
        free(trace);
    }
}

#include "client/lib/trace.h"

#include "proto/base/clock.h"
#include "proto/base/error.h"
#include "proto/base/scratch.h"

#include <errno.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

struct td_trace {
    td_scratch scratch;
    td_trace_event *events;
    size_t event_count;
    const char **devices; /* in the order of their first events */
    size_t device_count;
};

static size_t track_of(const td_trace *trace, const char *device) {
    size_t track = 0;
    while (track < trace->device_count && strcmp(trace->devices[track], device) != 0) {
        track++;
    }
    return track;
}

static const char *keep_device(td_trace *trace, const char *device) {
    size_t track = track_of(trace, device);
    if (track == trace->device_count) {
        trace->devices[trace->device_count++] = td_scratch_string(&trace->scratch, device);
    }
    return trace->devices[track];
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
                              .outputs = outputs};
    bool is_copied = outputs && event->node && event->op && event->device;
    for (size_t i = 0; is_copied && i < message->n_outputs; i++) {
        outputs[i] = copy_output(message->outputs[i], scratch);
        is_copied = outputs[i] != NULL;
    }
    return is_copied;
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
    bool is_copied = trace->events && trace->devices;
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

void td_trace_destroy(td_trace *trace) {
    if (trace) {
        td_scratch_deinit(&trace->scratch);
        free(trace);
    }
}

/* ---- JSON ---- */

/* A daemon's names are plain ASCII. Any other byte is shown as \xNN, so the JSON stays valid. */
static void write_text(FILE *file, const char *before, const char *text) {
    fprintf(file, "%s\"", before);
    for (const unsigned char *byte = (const unsigned char *)text; *byte; byte++) {
        if (*byte < ' ' || *byte > '~') {
            fprintf(file, "\\\\x%02x", *byte);
        } else if (*byte == '"' || *byte == '\\') {
            fprintf(file, "\\%c", *byte);
        } else {
            fputc(*byte, file);
        }
    }
    fputc('"', file);
}

/* Not with %f, whose decimal point follows the program's locale. */
static void write_microseconds(FILE *file, const char *before, double seconds) {
    double rounded = seconds * TD_SECOND + 0.5;
    int64_t nanoseconds = rounded < (double)INT64_MAX ? (int64_t)rounded : INT64_MAX;
    fprintf(file, "%s%" PRId64 ".%03d", before, nanoseconds / 1000, (int)(nanoseconds % 1000));
}

static void write_output(FILE *file, const td_trace_output *output) {
    if (output->dtype == TD_NO_DTYPE) {
        fputs("null", file);
        return;
    }
    write_text(file, "{\"dtype\": ", td_dtype_name(output->dtype));
    fputs(", \"shape\": [", file);
    for (int axis = 0; axis < output->rank; axis++) {
        fprintf(file, "%s%" PRId64, axis ? ", " : "", output->shape[axis]);
    }
    fprintf(file, "], \"bytes\": %" PRIu64 "}", output->bytes);
}

static void write_event(FILE *file, const td_trace_event *event, size_t track) {
    fprintf(file, ",\n{\"ph\": \"X\", \"pid\": 1, \"tid\": %zu", track + 1);
    write_text(file, ", \"name\": ", event->node);
    write_microseconds(file, ", \"ts\": ", event->start);
    write_microseconds(file, ", \"dur\": ", event->duration);
    write_text(file, ", \"args\": {\"op\": ", event->op);
    write_text(file, ", \"device\": ", event->device);
    fputs(", \"outputs\": [", file);
    for (size_t i = 0; i < event->output_count; i++) {
        fputs(i ? ", " : "", file);
        write_output(file, event->outputs[i]);
    }
    fputs("]}}", file);
}

td_status td_trace_write_json(const td_trace *trace, FILE *file) {
    if (!trace || !file) {
        return td_invalid("the %s is NULL", trace ? "file" : "trace");
    }
    fputs("{\"displayTimeUnit\": \"ns\", \"traceEvents\": [\n"
          "{\"ph\": \"M\", \"pid\": 1, \"name\": \"process_name\", "
          "\"args\": {\"name\": \"tensord\"}}",
          file);
    for (size_t track = 0; track < trace->device_count; track++) {
        fprintf(file, ",\n{\"ph\": \"M\", \"pid\": 1, \"tid\": %zu", track + 1);
        write_text(file,
                   ", \"name\": \"thread_name\", \"args\": {\"name\": ", trace->devices[track]);
        fputs("}}", file);
    }
    for (size_t i = 0; i < trace->event_count; i++) {
        write_event(file, &trace->events[i], track_of(trace, trace->events[i].device));
    }
    fputs("\n]}\n", file);
    if (fflush(file) != 0 || ferror(file)) {
        return td_fail(TD_DATA_LOSS, "cannot write the trace: %s", strerror(errno));
    }
    return TD_OK;
}

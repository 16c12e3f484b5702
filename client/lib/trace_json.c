/* A trace in Chrome's format. */
#include "client/lib/trace.h"

#include "proto/base/clock.h"
#include "proto/base/error.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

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

/* Viewers group tracks by "process", and want the events of one "thread" nested or apart. */
typedef struct track {
    uint64_t group;
    size_t number;
} track;

static void write_name(FILE *file, const char *what, track place, const char *name) {
    fprintf(file, ",\n{\"ph\": \"M\", \"pid\": %" PRIu64 ", \"tid\": %zu, \"name\": \"%s\"",
            place.group, place.number, what);
    write_text(file, ", \"args\": {\"name\": ", name);
    fputs("}}", file);
}

static void write_event(FILE *file, const td_trace_event *event, track place) {
    fprintf(file, ",\n{\"ph\": \"X\", \"pid\": %" PRIu64 ", \"tid\": %zu", place.group,
            place.number);
    write_text(file, ", \"name\": ", *event->node ? event->node : "run");
    write_microseconds(file, ", \"ts\": ", event->start);
    write_microseconds(file, ", \"dur\": ", event->duration);
    if (!*event->node) {
        fprintf(file, ", \"args\": {\"run\": %" PRIu64 "}}", event->run);
        return;
    }
    write_text(file, ", \"args\": {\"op\": ", event->op);
    write_text(file, ", \"device\": ", event->device);
    fputs(", \"outputs\": [", file);
    for (size_t i = 0; i < event->output_count; i++) {
        fputs(i ? ", " : "", file);
        write_output(file, event->outputs[i]);
    }
    fputs("]}}", file);
}

static void write_by_device(FILE *file, const td_trace *trace) {
    for (size_t i = 0; i < trace->device_count; i++) {
        write_name(file, "thread_name", (track){1, i + 1}, trace->devices[i]);
    }
    for (size_t i = 0; i < trace->event_count; i++) {
        const td_trace_event *event = &trace->events[i];
        write_event(file, event, (track){1, td_trace_device_index(trace, event->device) + 1});
    }
}

/* ---- Recordings ---- */

#define ORDER(a, b) (((a) > (b)) - ((a) < (b)))

/* A whole run starts before its steps, and so comes first. */
static int compare_events(const void *left, const void *right) {
    const td_trace_event *a = *(const td_trace_event *const *)left;
    const td_trace_event *b = *(const td_trace_event *const *)right;
    if (a->session != b->session) {
        return ORDER(a->session, b->session);
    }
    return a->run != b->run ? ORDER(a->run, b->run) : ORDER(a->start, b->start);
}

/* The tracks of one session: as many as it had runs at once. */
typedef struct lanes {
    track first;
    size_t count;
    double *ends; /* of each one's latest run */
} lanes;

static track take_lane(FILE *file, lanes *all, double start, double end) {
    size_t lane = 0;
    while (lane < all->count && all->ends[lane] > start) {
        lane++;
    }
    track place = {all->first.group, all->first.number + lane};
    if (lane == all->count) {
        all->count++;
        write_name(file, "thread_name", place, "runs");
    }
    all->ends[lane] = end;
    return place;
}

/* Writes the run that the events start with, and returns how many of them it has. */
static size_t write_run(FILE *file, lanes *all, const td_trace_event *const *events, size_t left) {
    const td_trace_event *first = events[0];
    if (first->session != all->first.group) {
        *all = (lanes){{first->session, all->first.number + all->count}, 0, all->ends};
    }
    size_t count = 0;
    double end = 0;
    for (; count < left && events[count]->session == first->session &&
           events[count]->run == first->run;
         count++) {
        double own_end = events[count]->start + events[count]->duration;
        end = own_end > end ? own_end : end;
    }
    track place = take_lane(file, all, first->start, end);
    for (size_t i = 0; i < count; i++) {
        write_event(file, events[i], place);
    }
    return count;
}

static td_status write_by_session(FILE *file, const td_trace *trace, td_scratch *scratch) {
    size_t count = trace->event_count;
    const td_trace_event **sorted = td_scratch_array(scratch, count, sizeof *sorted);
    lanes all = {{0, 1}, .ends = td_scratch_array(scratch, count, sizeof *all.ends)};
    if (!sorted || !all.ends) {
        return td_out_of_memory();
    }
    for (size_t i = 0; i < trace->session_count; i++) {
        const td_trace_session *session = &trace->sessions[i];
        char name[128];
        snprintf(name, sizeof name, "session %" PRIu64 ": %s (pid %d)", session->id,
                 session->command, session->pid);
        write_name(file, "process_name", (track){session->id}, name);
    }
    for (size_t i = 0; i < count; i++) {
        sorted[i] = &trace->events[i];
    }
    qsort(sorted, count, sizeof *sorted, compare_events);
    for (size_t done = 0; done < count;) {
        done += write_run(file, &all, sorted + done, count - done);
    }
    return TD_OK;
}

td_status td_trace_write_json(const td_trace *trace, FILE *file) {
    if (!trace || !file) {
        return td_invalid("the %s is NULL", trace ? "file" : "trace");
    }
    bool is_recording = trace->session_count > 0;
    fprintf(file,
            "{\"displayTimeUnit\": \"ns\", \"traceEvents\": [\n"
            "{\"ph\": \"M\", \"pid\": %d, \"name\": \"process_name\", "
            "\"args\": {\"name\": \"tensord\"}}",
            is_recording ? 0 : 1);
    if (is_recording) {
        td_scratch scratch = {0};
        td_status status = write_by_session(file, trace, &scratch);
        td_scratch_deinit(&scratch);
        TD_TRY(status);
    } else {
        write_by_device(file, trace);
    }
    fputs("\n]}\n", file);
    if (fflush(file) != 0 || ferror(file)) {
        return td_fail(TD_DATA_LOSS, "cannot write the trace: %s", strerror(errno));
    }
    return TD_OK;
}

/* tensorctl watch: a line for each event, as it happens. */
#include "client/cli/command.h"
#include "client/cli/json.h"
#include "client/cli/terminal.h"

#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

/* After fewer events than this it naps, so that a busy daemon answers it once for many events. */
enum { FEW_EVENTS = 256, NAP_NANOSECONDS = 10 * 1000 * 1000 };

typedef struct stream {
    const invocation *call;
    uint64_t missed; /* and not yet told */
    size_t visited;  /* in this batch */
    double left;     /* to print */
} stream;

static void tell_missed(stream *events) {
    if (events->missed && events->call->json) {
        print_json(
            json_pack("{s:s, s:o}", "action", "missed", "count", count_json(events->missed)));
    } else if (events->missed) {
        printf("%smissed %" PRIu64 " event%s: the output was not read fast enough%s\n",
               colour(stdout, COLOUR_YELLOW), events->missed, events->missed == 1 ? "" : "s",
               colour(stdout, COLOUR_PLAIN));
    }
    events->missed = 0;
}

static json_t *event_json(const td_event_info *event) {
    const td_process_info *process = event->process;
    json_t *record = json_pack("{s:o, s:f, s:o, s:o, s:o, s:o}", "action", text_json(event->action),
                               "time", event->time, "kind", text_json(event->kind), "session",
                               event->session ? count_json(event->session) : json_null(), "pid",
                               process->pid ? json_integer(process->pid) : json_null(), "command",
                               optional_text_json(process->command));
    if (*event->name) {
        json_object_set_new(record, "name", text_json(event->name));
        json_object_set_new(record, "bytes", count_json(event->bytes));
        json_object_set_new(record, "device", optional_text_json(event->device));
        json_object_set_new(record, "is_private", json_boolean(event->is_private));
    }
    if (event->dtype != TD_NO_DTYPE) {
        json_object_set_new(record, "dtype", text_json(td_dtype_name(event->dtype)));
        json_object_set_new(record, "shape", shape_json(event->rank, event->shape));
    }
    if (event->version) {
        json_object_set_new(record, "version", count_json(event->version));
        json_object_set_new(record, "member_count", count_json(event->member_count));
    }
    return record;
}

/* Prints the text, escaped and padded, and frees it. */
static void print_cell(char *text, int width) {
    char *shown = escaped(text, strlen(text), false);
    int padding = width - (int)display_width(shown);
    printf("%s%*s", shown, padding > 0 ? padding : 0, "");
    free(shown);
    free(text);
}

static void print_details(const td_event_info *event) {
    char *size = size_text(event->bytes), *shape = shape_text(event->rank, event->shape);
    printf("%s", colour(stdout, COLOUR_DIM));
    if (event->dtype != TD_NO_DTYPE) {
        print_cell(formatted("  %s%s, %s, %s", td_dtype_name(event->dtype), shape, size,
                             short_device(event->device)),
                   0);
    } else if (event->version) {
        printf("  version %" PRIu64 ", %" PRIu64 " member%s, %s", event->version,
               event->member_count, event->member_count == 1 ? "" : "s", size);
    } else if (event->bytes) {
        printf("  %s%s", size, event->is_private ? ", private" : "");
    } else if (event->is_private) {
        printf("  private");
    }
    printf("%s", colour(stdout, COLOUR_PLAIN));
    free(shape);
    free(size);
}

static colour_name colour_of(const char *action) {
    if (strcmp(action, "delete") == 0 || strcmp(action, "kill") == 0) {
        return COLOUR_RED;
    }
    if (strcmp(action, "open") == 0 || strcmp(action, "close") == 0) {
        return COLOUR_BLUE;
    }
    return strcmp(action, "expire") == 0 ? COLOUR_YELLOW : COLOUR_GREEN;
}

/* A stream cannot wait to measure its columns. These fit all but the longest. */
enum { TIME_WIDTH = 12, CLIENT_WIDTH = 24, ACTION_WIDTH = 7, KIND_WIDTH = 8 };

static void print_heading(void) {
    printf("%s%-*s  %-*s  %-*s  %-*s  NAME%s\n", colour(stdout, COLOUR_BOLD), TIME_WIDTH, "TIME",
           CLIENT_WIDTH, "SESSION", ACTION_WIDTH, "EVENT", KIND_WIDTH, "KIND",
           colour(stdout, COLOUR_PLAIN));
}

static void print_event(const td_event_info *event) {
    time_t seconds = (time_t)event->time;
    struct tm day = {0};
    localtime_r(&seconds, &day);
    printf("%02d:%02d:%02d.%03d  ", day.tm_hour, day.tm_min, day.tm_sec,
           (int)((event->time - (double)seconds) * 1000));
    const td_process_info *process = event->process;
    print_cell(!event->session ? formatted("-")
               : process->pid
                   ? formatted("%" PRIu64 " %s(%d)", event->session, process->command, process->pid)
                   : formatted("%" PRIu64 " %s", event->session, process->command),
               CLIENT_WIDTH);
    printf("  %s", colour(stdout, colour_of(event->action)));
    print_cell(formatted("%s", event->action), ACTION_WIDTH);
    printf("%s  ", colour(stdout, COLOUR_PLAIN));
    print_cell(formatted("%s", event->kind), *event->name ? KIND_WIDTH : 0);
    if (*event->name) {
        print_cell(formatted("  %s", event->name), 0);
        print_details(event);
    }
    putchar('\n');
}

static td_status visit_event(void *context, const td_event_info *event) {
    stream *events = context;
    const invocation *call = events->call;
    tell_missed(events);
    events->visited++;
    bool is_wanted = *event->name ? matches_pattern(call, event->name) : call->operand_count == 0;
    if (!is_wanted || events->left == 0) {
        return TD_OK;
    }
    events->left--;
    if (call->json) {
        print_json(event_json(event));
    } else {
        print_event(event);
    }
    return TD_OK;
}

static exit_code run_watch(const invocation *call) {
    stream events = {call, .left = option_number(call, "count", -1)};
    td_status status = td_start_watching(call->session, option_given(call, "all"));
    if (status == TD_OK && !call->json) {
        print_heading();
    }
    while (status == TD_OK && events.left != 0 && fflush(stdout) == 0) {
        if (events.visited > 0 && events.visited < FEW_EVENTS) {
            nanosleep(&(struct timespec){.tv_nsec = NAP_NANOSECONDS}, NULL);
        }
        events.visited = 0;
        status = td_next_events(call->session, TD_FOREVER, visit_event, &events, &events.missed);
        tell_missed(&events);
    }
    return conclude(call, status);
}

const command watch_command = {
    .name = "watch",
    .operands = "[PATTERN...]",
    .most_operands = INT_MAX,
    .completes = {VALUE_NAME, VALUE_NAME},
    .summary = "Print events as they happen: puts, publishes, deletions, sessions",
    .details =
        "A PATTERN is a shell pattern for names, and leaves out the events of sessions. With "
        "--json, each line is one object.\n"
        "A watcher never holds the daemon up: if it falls far behind, it says how many "
        "events it missed.",
    .examples = "tensorctl watch 'model*'\n"
                "tensorctl watch --count 1 --json checkpoint",
    .options =
        (const option[]){{"all", 'a', NULL, "include tensors that have a handle but no name"},
                         {"count", 'n', "N", "stop after N events", VALUE_COUNT},
                         {0}},
    .run = run_watch,
};

/* tensorctl top: memory and work, by device and by session, again and again. */
#include "client/cli/command.h"
#include "client/cli/screen.h"
#include "client/cli/sessions.h"
#include "client/cli/table.h"
#include "client/cli/terminal.h"

#include <inttypes.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <time.h>

/* In seconds. A rate needs two samples, and the first frame waits only this long for its second. */
static const double first_interval = 0.25;
static const double least_interval = 0.01, most_interval = 24 * 60 * 60;

enum { BAR_WIDTH = 20 };

/* A sample is the object that --json prints, and the tables are drawn from that. */
typedef struct sample {
    json_t *document;
    json_t *runs; /* of each session, by its id; of the daemon, under "" */
    double taken;
    const struct sample *previous; /* while it is being taken; NULL for the first */
} sample;

static double seconds_on(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static uint64_t count_of(const json_t *object, const char *key) {
    return (uint64_t)json_integer_value(json_object_get(object, key));
}

static const char *text_of(const json_t *object, const char *key) {
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

static double rate_of(const json_t *object) {
    return json_real_value(json_object_get(object, "runs_per_second"));
}

/* ---- Sampling ---- */

static void note_runs(sample *now, const char *key, uint64_t runs, json_t *record) {
    json_object_set_new(now->runs, key, count_json(runs));
    const sample *before = now->previous;
    double rate =
        before ? (double)(runs - count_of(before->runs, key)) / (now->taken - before->taken) : 0;
    json_object_set_new(record, "runs_per_second", json_real(round(rate * 100) / 100));
}

static td_status visit_stat(void *context, const char *name, uint64_t value) {
    sample *now = context;
    if (strcmp(name, "runs") == 0) {
        note_runs(now, "", value, now->document);
    } else if (strcmp(name, "handles") == 0 || strcmp(name, "uptime_seconds") == 0) {
        json_object_set_new(now->document, name, count_json(value));
    }
    return TD_OK;
}

static td_status visit_device(void *devices, const td_device_info *device) {
    json_array_append_new(devices,
                          json_pack("{s:o, s:o, s:o, s:o}", "name", text_json(device->name),
                                    "bytes_in_use", count_json(device->bytes_in_use),
                                    "memory_limit", count_json(device->memory_limit), "fault",
                                    optional_text_json(device->fault)));
    return TD_OK;
}

static td_status visit_session(void *context, const td_session_info *session) {
    sample *now = context;
    if (!session->is_caller) {
        json_t *record = session_json(session);
        char *key = formatted("%" PRIu64 " %s", session->id, session->kind);
        note_runs(now, key, session->run_count, record);
        free(key);
        json_array_append_new(json_object_get(now->document, "sessions"), record);
    }
    return TD_OK;
}

static void sample_deinit(sample *old) {
    json_decref(old->document);
    json_decref(old->runs);
}

/* Replaces `latest`, which is zeroed before the first. */
static td_status take_sample(td_session *session, sample *latest) {
    sample now = {
        json_pack("{s:f, s:[], s:[]}", "time", seconds_on(CLOCK_REALTIME), "devices", "sessions"),
        json_object(), seconds_on(CLOCK_MONOTONIC), latest->document ? latest : NULL};
    td_status status = td_list_stats(session, visit_stat, &now);
    if (status == TD_OK) {
        status = td_list_sessions(session, visit_session, &now);
    }
    if (status == TD_OK) {
        status = td_list_devices(session, visit_device, json_object_get(now.document, "devices"));
    }
    sample_deinit(latest);
    *latest = (sample){now.document, now.runs, now.taken};
    return status;
}

/* ---- Drawing ---- */

static char *rate_text(double rate) {
    return formatted(rate > 0 && rate < 100 ? "%.1f" : "%.0f", rate);
}

static void print_summary(const json_t *frame) {
    uint64_t sessions = 0, waiters = 0;
    size_t index;
    const json_t *session;
    json_array_foreach (json_object_get(frame, "sessions"), index, session) {
        sessions += strcmp(text_of(session, "kind"), "views") != 0;
        waiters += count_of(session, "waiter_count");
    }
    time_t now = time(NULL);
    struct tm day = {0};
    localtime_r(&now, &day);
    char *uptime = duration_text((double)count_of(frame, "uptime_seconds"));
    char *rate = rate_text(rate_of(frame));
    char *line = formatted("%02d:%02d:%02d  up %s  sessions %" PRIu64 "  handles %" PRIu64
                           "  runs/s %s  waiting %" PRIu64 "",
                           day.tm_hour, day.tm_min, day.tm_sec, uptime, sessions,
                           count_of(frame, "handles"), rate, waiters);
    int width = terminal_width(stdout);
    printf("%.*s\n\n", width ? width : INT_MAX, line);
    free(line);
    free(rate);
    free(uptime);
}

static char *bar_text(uint64_t used, uint64_t limit) {
    double share = limit ? (double)used / (double)limit : 0;
    int filled = (int)lround(fmin(share, 1) * BAR_WIDTH);
    char bar[BAR_WIDTH + 1] = {0};
    memset(bar, '.', BAR_WIDTH);
    memset(bar, '#', filled);
    return formatted("[%s] %3.0f%%", bar, 100 * share);
}

static void print_devices(const json_t *devices) {
    static const column columns[] = {{"DEVICE"}, {"IN USE", true}, {"LIMIT", true}, {"USE"}};
    table rows = TABLE_OF(columns);
    size_t index;
    const json_t *device;
    json_array_foreach (devices, index, device) {
        uint64_t used = count_of(device, "bytes_in_use"), limit = count_of(device, "memory_limit");
        const char *fault = text_of(device, "fault");
        table_add(&rows, short_device(text_of(device, "name")));
        table_take(&rows, size_text(used));
        table_take(&rows, size_text(limit));
        table_take(&rows, *fault ? formatted("FAILED: %s", fault) : bar_text(used, limit));
    }
    table_print(&rows);
    table_deinit(&rows);
    putchar('\n');
}

static bool is_gpu(const char *device) {
    return strncmp(short_device(device), "GPU:", strlen("GPU:")) == 0;
}

static uint64_t memory_of(const json_t *session, bool on_gpus) {
    uint64_t sum = 0;
    const char *device;
    json_t *bytes;
    json_object_foreach (json_object_get(session, "memory"), device, bytes) {
        sum += is_gpu(device) == on_gpus ? (uint64_t)json_integer_value(bytes) : 0;
    }
    return sum;
}

/* "0: 1.5 GiB, 2: 64.0 MiB". */
static char *gpu_text(const json_t *session) {
    builder text;
    builder_start(&text);
    const char *device, *separator = "";
    json_t *bytes;
    json_object_foreach (json_object_get(session, "memory"), device, bytes) {
        if (is_gpu(device)) {
            char *size = size_text((uint64_t)json_integer_value(bytes));
            fprintf(text.file, "%s%s: %s", separator, short_device(device) + strlen("GPU:"), size);
            separator = ", ";
            free(size);
        }
    }
    return builder_finish(&text);
}

typedef struct ranked {
    const json_t *session;
    uint64_t bytes;
    size_t index;
} ranked;

static int largest_first(const void *left, const void *right) {
    const ranked *a = left, *b = right;
    if (a->bytes != b->bytes) {
        return a->bytes > b->bytes ? -1 : 1;
    }
    return a->index < b->index ? -1 : 1;
}

/* By the most that any one measure says that a session keeps in memory. */
static ranked *rank_sessions(const json_t *sessions) {
    ranked *order = allocate(json_array_size(sessions) * sizeof *order);
    size_t index;
    const json_t *session;
    json_array_foreach (sessions, index, session) {
        uint64_t bytes = memory_of(session, false) + memory_of(session, true);
        bytes = MAX(bytes, MAX(count_of(session, "bytes_held"), count_of(session, "bytes_pinned")));
        order[index] = (ranked){session, bytes, index};
    }
    qsort(order, json_array_size(sessions), sizeof *order, largest_first);
    return order;
}

static void add_session(table *rows, const json_t *session, bool with_gpus) {
    table_take(rows, id_text(count_of(session, "id")));
    table_take(rows, id_text(count_of(session, "pid")));
    table_take(rows, size_text(memory_of(session, false)));
    table_take(rows, size_text(count_of(session, "bytes_held")));
    table_take(rows, size_text(count_of(session, "bytes_pinned")));
    table_take(rows, size_text(count_of(session, "bytes_pinned_deleted")));
    table_take(rows, rate_text(rate_of(session)));
    table_take(rows, formatted("%" PRIu64, count_of(session, "waiter_count")));
    bool has_ended = count_of(session, "id") && strcmp(text_of(session, "kind"), "views") == 0;
    table_take(rows, formatted("%s%s", text_of(session, "command"), has_ended ? " (ended)" : ""));
    if (with_gpus) {
        table_take(rows, gpu_text(session));
    }
}

/* `room` is for rows, and for the line that says how many did not fit. */
static void print_sessions(const json_t *sessions, bool with_gpus, size_t room) {
    static const column columns[] = {{"ID", true},        {"PID", true, 3},
                                     {"HOST", true},      {"HELD", true, 5},
                                     {"PINNED", true, 4}, {"DELETED", true, 2},
                                     {"RUNS/S", true},    {"WAITING", true, 1},
                                     {"COMMAND"},         {"GPU"}};
    table rows = TABLE_OF(columns);
    rows.column_count -= !with_gpus;
    size_t count = json_array_size(sessions), shown = count <= room ? count : room - 1;
    ranked *order = rank_sessions(sessions);
    for (size_t i = 0; i < shown; i++) {
        add_session(&rows, order[i].session, with_gpus);
    }
    table_print(&rows);
    if (shown < count) {
        printf("and %zu more\n", count - shown);
    }
    free(order);
    table_deinit(&rows);
}

/* With a `height` of 0, prints every session. */
static void print_frame(const json_t *frame, int height) {
    enum { OTHER_LINES = 6 }; /* the summary, two headings, two gaps and the cursor's */
    const json_t *devices = json_object_get(frame, "devices");
    int count = (int)json_array_size(devices);
    bool has_gpus = count > 0 && is_gpu(text_of(json_array_get(devices, count - 1), "name"));
    print_summary(frame);
    print_devices(devices);
    print_sessions(json_object_get(frame, "sessions"), has_gpus,
                   height ? (size_t)MAX(height - OTHER_LINES - count, 1) : SIZE_MAX);
}

/* ---- The command ---- */

static exit_code run_top(const invocation *call) {
    double interval = option_number(call, "interval", 1), frames = option_number(call, "count", -1);
    if (interval < least_interval || interval > most_interval) {
        return refuse(call, "--interval must be from 0.01s to 1d");
    }
    /* A display that ends by itself would vanish before it was read. */
    bool is_display = is_terminal(stdout) && !call->json && frames < 0;
    if (is_display) {
        screen_open();
    }
    sample latest = {0};
    td_status status = take_sample(call->session, &latest);
    for (int64_t done = 0; status == TD_OK && (double)done != frames; done++) {
        if (!screen_wait(done ? interval : fmin(interval, first_interval)) ||
            (status = take_sample(call->session, &latest)) != TD_OK) {
            break;
        }
        if (call->json) {
            print_json(json_incref(latest.document));
        } else if (is_display) {
            screen_begin_frame();
            print_frame(latest.document, terminal_height(stdout));
        } else {
            fputs(done ? "\n" : "", stdout);
            print_frame(latest.document, 0);
        }
        if (fflush(stdout) != 0) {
            break;
        }
    }
    if (is_display) {
        screen_close();
    }
    sample_deinit(&latest);
    return conclude(call, status);
}

const command top_command = {
    .name = "top",
    .summary = "Show memory and runs by device and by session, live",
    .details =
        "On a terminal it redraws until you press q. Otherwise, or with --count, it prints "
        "one frame after another. With --json, each frame is one line.\n"
        "HOST and GPU are what a session allocated that is still in use, HELD the size of its "
        "handles, and PINNED what it has mapped. DELETED is the part of PINNED whose handles "
        "are gone. The largest sessions come first.",
    .options =
        (const option[]){{"interval", 'i', "TIME", "between frames (default: 1s)", VALUE_SECONDS},
                         {"count", 'n', "N", "stop after N frames", VALUE_COUNT},
                         {0}},
    .run = run_top,
};

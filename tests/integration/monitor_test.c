/* Listing, killing, watching and recording other sessions, through the library. */
#include "tests/integration/tensors.h"

#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

enum { KEPT_EVENTS = 1 << 14, MOST_RECORDINGS = 4 };

/* ---- Sessions ---- */

typedef struct sighting {
    td_session_info info; /* without its pointers */
    char kind[16];
    uint64_t memory;
} sighting;

static td_status note_caller(void *id, const td_session_info *info) {
    *(uint64_t *)id = info->is_caller ? info->id : *(uint64_t *)id;
    return TD_OK;
}

static uint64_t id_of(td_session *other) {
    uint64_t id = 0;
    assert_ok(td_list_sessions(other, note_caller, &id));
    ck_assert_uint_gt(id, 0);
    return id;
}

static td_status note_session(void *context, const td_session_info *info) {
    sighting *seen = context;
    if (info->id == seen->info.id) {
        ck_assert_int_eq(info->process->pid, getpid());
        *seen = (sighting){*info, .memory = info->memory_count ? info->memory[0]->bytes : 0};
        snprintf(seen->kind, sizeof seen->kind, "%s", info->kind);
    }
    return TD_OK;
}

/* Its kind is empty if it is not listed. */
static sighting look_at(uint64_t id) {
    sighting seen = {{id}};
    assert_ok(td_list_sessions(session, note_session, &seen));
    return seen;
}

static void run_once(increment *graph) {
    assert_ok(td_run(graph->graph,
                     TD_STEP(TD_FEEDS({graph->x, td_input_scalar(TD_INT32, &(int32_t){1})}),
                             TD_FETCHES(graph->y)),
                     NULL));
}

START_TEST(a_session_is_listed_with_what_it_holds_pins_and_has_run) {
    td_session *other = connect_again();
    increment graph = increment_create(other);
    run_once(&graph);
    run_once(&graph);
    td_tensor *small = put_pattern(other, NULL, SMALL, 1),
              *big = put_pattern(other, "big", MEDIUM, 2);
    td_view view = map_view(big);
    uint64_t id = id_of(other);
    sighting seen = look_at(id);
    ck_assert_str_eq(seen.kind, "native");
    ck_assert(!seen.info.is_caller && seen.info.age > 0 && id > id_of(session));
    ck_assert_uint_eq(seen.info.handle_count, 2);
    ck_assert_uint_eq(seen.info.bytes_held, 4 * (SMALL + MEDIUM));
    ck_assert_uint_ge(seen.memory, seen.info.bytes_held);
    ck_assert_uint_eq(seen.info.bytes_pinned, 4 * MEDIUM);
    ck_assert_uint_eq(seen.info.bytes_pinned_deleted, 0);
    ck_assert_uint_eq(seen.info.run_count, 2);
    assert_ok(td_delete(session, "big"));
    ck_assert_uint_eq(look_at(id).info.bytes_pinned_deleted, 4 * MEDIUM);
    td_view_unmap(&view);
    td_tensor_release(small);
    td_tensor_release(big);
    td_graph_destroy(graph.graph);
    td_disconnect(other);
}
END_TEST

typedef struct blocked {
    td_session *session;
    td_status status;
    char message[256];
} blocked;

static void *take_for_ever(void *context) {
    blocked *self = context;
    td_shared *queue;
    td_tensor *element;
    self->status =
        td_queue_open(self->session, "queue", TD_QUEUE_OPTIONS(TD_COMPONENTS({TD_INT32})), &queue);
    if (self->status == TD_OK) {
        self->status = td_queue_take(queue, TD_FOREVER, 1, &element);
        snprintf(self->message, sizeof self->message, "%s", td_error_message());
        td_shared_destroy(queue);
    }
    return NULL;
}

START_TEST(a_killed_session_loses_its_runs_and_holds_but_keeps_its_views) {
    blocked victim = {connect_again()};
    uint64_t id = id_of(victim.session);
    td_tensor *tensor = put_pattern(victim.session, NULL, LARGE, 7);
    td_tensor_release(put_pattern(victim.session, "kept", SMALL, 8));
    td_view view = map_view(tensor);
    pthread_t thread;
    pthread_create(&thread, NULL, take_for_ever, &victim);
    while (look_at(id).info.waiter_count != 1) {
        usleep(1000);
    }
    ck_assert_uint_eq(look_at(id).info.call_count, 1);

    assert_ok(td_kill_session(session, id));
    ck_assert_uint_eq(stat_now("waiters"), 0);
    ck_assert_uint_eq(stat_now("sessions"), 1);
    ck_assert(!exists(td_tensor_handle(tensor)) && exists("kept"));
    pthread_join(thread, NULL);
    ck_assert_int_eq(victim.status, TD_UNAVAILABLE);
    ck_assert_msg(strstr(victim.message, "was killed by process"), "%s", victim.message);

    reuse_memory(LARGE);
    assert_view(view, LARGE, 7);
    sighting left = look_at(id);
    ck_assert_str_eq(left.kind, "views");
    ck_assert_uint_eq(left.info.bytes_pinned_deleted, 4 * LARGE);
    assert_fails(td_kill_session(session, id), TD_NOT_FOUND, "there is no session");
    td_view_unmap(&view);
    td_tensor_release(tensor);
    td_disconnect(victim.session);
}
END_TEST

START_TEST(an_idle_session_hears_at_its_next_call_that_it_was_killed) {
    td_session *other = connect_again();
    uint64_t id = id_of(other);
    assert_ok(td_kill_session(session, id));
    ck_assert_str_eq(look_at(id).kind, "");
    assert_fails(td_flush(other), TD_UNAVAILABLE, "was killed by process");
    assert_fails(td_kill_session(session, id_of(session)), TD_INVALID_ARGUMENT,
                 "the one that asks");
    td_disconnect(other);
}
END_TEST

/* ---- Events ---- */

typedef struct diary {
    char text[1024]; /* "action kind name session;" for each event, while there is room */
    char last_name[128];
    size_t count;
    uint64_t missed;
} diary;

static td_status note_event(void *context, const td_event_info *event) {
    diary *seen = context;
    size_t used = strlen(seen->text);
    snprintf(seen->text + used, sizeof seen->text - used, "%s %s %s %d;", event->action,
             event->kind, event->name, (int)event->session);
    snprintf(seen->last_name, sizeof seen->last_name, "%s", event->name);
    seen->count++;
    return TD_OK;
}

/* Reads until it has been given, or has missed, this many. */
static diary read_events(td_session *watcher, size_t count) {
    diary seen = {""};
    while (seen.count + seen.missed < count) {
        uint64_t missed;
        assert_ok(td_next_events(watcher, TD_FOREVER, note_event, &seen, &missed));
        seen.missed += missed;
    }
    return seen;
}

static void put_number(td_session *owner, const char *name, double ttl) {
    assert_ok(td_put(owner, td_input_scalar(TD_INT32, &(int32_t){1}),
                     TD_PUT_OPTIONS(.name = name, .ttl = ttl), NULL));
}

START_TEST(events_come_in_order_and_say_who_caused_them) {
    put_number(session, "before", 0);
    assert_ok(td_start_watching(session, false));
    td_session *other = connect_again();
    put_number(other, "x", 0);
    put_number(other, NULL, 0);
    assert_ok(
        td_publish(other, "model", 1, &(td_member){"w", td_input_scalar(TD_INT8, "")}, NULL, NULL));
    td_shared *queue;
    assert_ok(td_queue_open(other, "line", TD_QUEUE_OPTIONS(TD_COMPONENTS({TD_INT32})), &queue));
    assert_ok(td_delete(other, "line"));
    td_shared_destroy(queue);
    put_number(other, "brief", 1e-3);
    int id = (int)id_of(other);
    char expected[512];
    snprintf(expected, sizeof expected,
             "open session  %d;put tensor x %d;publish bundle model %d;create queue line %d;"
             "delete queue line %d;put tensor brief %d;expire tensor brief 0;",
             id, id, id, id, id, id);
    diary seen = read_events(session, 7);
    ck_assert_str_eq(seen.text, expected);

    assert_ok(td_kill_session(session, id));
    snprintf(expected, sizeof expected, "kill session  %d;close session  %d;", id, id);
    seen = read_events(session, 2);
    ck_assert_str_eq(seen.text, expected);
    td_disconnect(other);
}
END_TEST

START_TEST(only_a_watcher_that_asks_hears_of_unnamed_tensors) {
    td_session *other = connect_again();
    assert_ok(td_start_watching(session, true));
    assert_ok(td_start_watching(other, false));
    td_tensor *tensor = put_pattern(session, NULL, SMALL, 0);
    assert_ok(td_delete(session, td_tensor_handle(tensor)));
    diary seen = read_events(session, 2);
    ck_assert(strstr(seen.text, "put tensor int32;") && strstr(seen.text, "delete tensor int32;"));
    ck_assert_str_eq(seen.last_name, td_tensor_handle(tensor));
    assert_fails(td_next_events(other, 1e-3, note_event, &seen, NULL), TD_DEADLINE_EXCEEDED,
                 "no event came");
    td_tensor_release(tensor);
    td_disconnect(other);
}
END_TEST

START_TEST(a_watcher_that_falls_behind_is_told_how_many_it_missed) {
    enum { EXTRA = 100 };
    assert_ok(td_start_watching(session, false));
    for (int i = 1; i < KEPT_EVENTS + EXTRA; i++) {
        put_number(session, "x", 0);
    }
    put_number(session, "last", 0);
    diary seen = read_events(session, KEPT_EVENTS + EXTRA);
    ck_assert_uint_eq(seen.missed, EXTRA);
    ck_assert_uint_eq(seen.count, KEPT_EVENTS);
    ck_assert_str_eq(seen.last_name, "last");
}
END_TEST

static void *await_event(void *status) {
    *(td_status *)status = td_next_events(session, TD_FOREVER, note_event, &(diary){""}, NULL);
    return NULL;
}

START_TEST(watching_starts_once_and_its_end_wakes_a_reader) {
    assert_fails(td_next_events(session, TD_FOREVER, note_event, NULL, NULL),
                 TD_FAILED_PRECONDITION, "not watching");
    assert_ok(td_start_watching(session, false));
    assert_fails(td_start_watching(session, true), TD_FAILED_PRECONDITION, "watching already");
    pthread_t thread;
    td_status status;
    pthread_create(&thread, NULL, await_event, &status);
    await_stat("calls_under_way", 1);
    ck_assert_uint_eq(look_at(id_of(session)).info.waiter_count, 0);
    assert_ok(td_stop_watching(session));
    pthread_join(thread, NULL);
    ck_assert_int_eq(status, TD_FAILED_PRECONDITION);

    put_number(session, "unseen", 0);
    assert_ok(td_start_watching(session, false));
    put_number(session, "seen", 0);
    diary seen = read_events(session, 1);
    ck_assert(seen.count == 1 && strcmp(seen.last_name, "seen") == 0);
}
END_TEST

/* ---- Recordings ---- */

typedef struct recording {
    uint64_t id;
    pthread_t thread;
    _Atomic bool should_end;
    td_status status;
    td_trace *trace;
} recording;

static bool should_end(void *self) {
    return ((recording *)self)->should_end;
}

static void *record(void *context) {
    recording *self = context;
    td_set_interrupt((td_interrupt){should_end, self});
    self->status = td_trace_record(session, self->id, TD_FOREVER, &self->trace);
    return NULL;
}

/* A run may be counted for a moment after its reply, so the caller says how many others record. */
static void start_recording(recording *self, int others) {
    await_stat("calls_under_way", others);
    pthread_create(&self->thread, NULL, record, self);
    await_stat("calls_under_way", others + 1);
}

static td_trace *await_recording(recording *self) {
    pthread_join(self->thread, NULL);
    ck_assert_int_eq(self->status, TD_OK);
    return self->trace;
}

static td_trace *end_recording(recording *self) {
    self->should_end = true;
    return await_recording(self);
}

START_TEST(a_recording_has_the_steps_and_runs_of_the_sessions_that_it_asked_for) {
    td_session *other = connect_again();
    increment mine = increment_create(session), theirs = increment_create(other);
    run_once(&theirs);
    recording all = {0}, one = {id_of(other)};
    start_recording(&all, 0);
    start_recording(&one, 1);
    run_once(&mine);
    td_trace *own;
    assert_ok(td_run(theirs.graph,
                     TD_STEP(TD_FEEDS({theirs.x, td_input_scalar(TD_INT32, &(int32_t){1})}),
                             TD_FETCHES(theirs.y), .out_trace = &own),
                     NULL));
    ck_assert(td_trace_event_at(own, 0) && !td_trace_event_at(own, 1));

    td_trace *trace = end_recording(&one);
    const td_trace_event *add = td_trace_event_at(trace, 0), *run = td_trace_event_at(trace, 1);
    ck_assert(add && run && !td_trace_event_at(trace, 2) && !td_trace_is_full(trace));
    ck_assert_str_eq(add->node, td_output_name(theirs.y));
    ck_assert_str_eq(run->node, "");
    ck_assert(add->session == one.id && run->session == one.id && add->run == 2 && run->run == 2);
    ck_assert(run->start <= add->start && add->duration <= run->duration);
    td_trace *whole = end_recording(&all);
    ck_assert(td_trace_event_at(whole, 3) && !td_trace_event_at(whole, 4));
    ck_assert_uint_eq(td_trace_event_at(whole, 0)->session, id_of(session));

    td_trace_destroy(own);
    td_trace_destroy(trace);
    td_trace_destroy(whole);
    td_graph_destroy(mine.graph);
    td_graph_destroy(theirs.graph);
    td_disconnect(other);
}
END_TEST

START_TEST(a_full_recording_ends_by_itself_and_fails_no_run) {
    enum { STEPS = 100, NAME_SIZE = 1000, RUNS = 450 };
    increment graph = increment_create(session);
    for (int i = 0; i < STEPS; i++) {
        char name[NAME_SIZE + 1];
        snprintf(name, sizeof name, "n%0*d", NAME_SIZE - 1, i);
        /* Elementwise ops would be fused into one step. */
        graph.y = td_apply(graph.graph, "Size", name, TD_OUTPUTS(graph.y), 0, NULL);
    }
    recording all = {0};
    start_recording(&all, 0);
    for (int i = 0; i < RUNS; i++) {
        run_once(&graph);
    }
    td_trace *trace = await_recording(&all);
    ck_assert(td_trace_is_full(trace) && td_trace_event_at(trace, 40000));
    td_trace_destroy(trace);
    td_graph_destroy(graph.graph);
}
END_TEST

START_TEST(recordings_are_limited_and_checked) {
    td_trace *trace;
    assert_fails(td_trace_record(session, 99, 1, &trace), TD_NOT_FOUND, "there is no session 99");
    assert_fails(td_trace_record(session, 0, -1, &trace), TD_INVALID_ARGUMENT, "time to record");
    recording all[MOST_RECORDINGS] = {0};
    for (int i = 0; i < MOST_RECORDINGS; i++) {
        start_recording(&all[i], i);
    }
    assert_fails(td_trace_record(session, 0, 1, &trace), TD_RESOURCE_EXHAUSTED, "4 traces at once");
    for (int i = 0; i < MOST_RECORDINGS; i++) {
        td_trace_destroy(end_recording(&all[i]));
    }
    assert_ok(td_trace_record(session, 0, 1e-3, &trace));
    ck_assert_ptr_null(td_trace_event_at(trace, 0));
    td_trace_destroy(trace);
}
END_TEST

Suite *test_suite(void) {
    return SUITE_OF("monitor", daemon_setup, daemon_teardown,
                    a_session_is_listed_with_what_it_holds_pins_and_has_run,
                    a_killed_session_loses_its_runs_and_holds_but_keeps_its_views,
                    an_idle_session_hears_at_its_next_call_that_it_was_killed,
                    events_come_in_order_and_say_who_caused_them,
                    only_a_watcher_that_asks_hears_of_unnamed_tensors,
                    a_watcher_that_falls_behind_is_told_how_many_it_missed,
                    watching_starts_once_and_its_end_wakes_a_reader,
                    a_recording_has_the_steps_and_runs_of_the_sessions_that_it_asked_for,
                    a_full_recording_ends_by_itself_and_fails_no_run,
                    recordings_are_limited_and_checked);
}

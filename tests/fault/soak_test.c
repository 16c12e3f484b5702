/* Half an hour of mixed work leaves the daemon's memory, descriptors and threads flat. The quick
 * form does a few rounds, and checks what can be counted exactly. */
#include "tests/fault/doors/doors.h"
#include "tests/integration/child.h"
#include "tests/support/effort.h"
#include "tests/support/folder.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/param.h>
#include <unistd.h>

enum {
    PERIODS = 30,   /* of a minute each */
    CORE_SHARE = 5, /* the test and the daemon together use one part in this many of a core */
    NAMES = 64,
    TERMS = 12, /* which can be fetched in more ways than a graph keeps plans for */
    KEYS = 256,
};

/* What lasts through all the rounds. */
static customer regular;
static td_graph *graph;
static td_output *x, *terms[TERMS];
static td_shared *queue, *table;
static char state_directory[] = "/tmp/tensord-soak-XXXXXX";
static unsigned seed;

static int below(int bound) {
    return rand_r(&seed) % bound;
}

static td_session *either_session(void) {
    return below(2) ? regular.local : regular.remote;
}

/* From one element to two huge pages, with every order of size as likely. */
static size_t any_count(void) {
    return 1 + below(1 << below(21));
}

static td_input number(const int32_t *value) {
    return td_input_scalar(TD_INT32, value);
}

static void assert_int_and_release(td_tensor *tensor, int32_t expected) {
    ck_assert_int_eq(read_int(tensor), expected);
    td_tensor_release(tensor);
}

/* ---- The work ---- */

static void put_and_get(void) {
    size_t count = any_count();
    td_tensor *made = put_pattern(either_session(), NULL, count, 7);
    td_tensor *got = hold(either_session(), td_tensor_handle(made));
    td_tensor_release(made);
    assert_pattern(got, count, 7);
    td_tensor_release(got);
}

/* Some are replaced, and the rest expire. */
static void put_name_with_ttl(void) {
    static const int32_t zeros[MEDIUM];
    char name[32];
    snprintf(name, sizeof name, "brief/%d", below(2) ? below(NAMES) : below(INT32_MAX));
    assert_ok(td_put(either_session(), td_input_array(TD_INT32, TD_SHAPE(below(MEDIUM)), zeros),
                     TD_PUT_OPTIONS(.name = name, .ttl = 0.01 * (1 + below(50))), NULL));
}

static void publish_and_wait(void) {
    td_session *publisher = either_session();
    size_t count = any_count();
    td_tensor *weights = put_pattern(publisher, NULL, count, 3);
    td_member members[] = {{"weights", td_input_tensor(weights)}, {"step", number(&(int32_t){5})}};
    uint64_t version;
    td_bundle *bundle;
    assert_ok(td_publish(publisher, "model", 2, members, NULL, &version));
    td_tensor_release(weights);
    assert_ok(td_wait_bundle(either_session(), "model", version - 1, TD_FOREVER, &bundle));
    assert_pattern(td_bundle_find(bundle, "weights"), count, 3);
    td_bundle_destroy(bundle);
}

static void train_in_a_new_graph(void) {
    td_graph *fresh;
    assert_ok(td_graph_create(either_session(), &fresh));
    int64_t side = 1 + below(128);
    td_output *w = td_variable(fresh, NULL, TD_FLOAT32, TD_SHAPE(side, side)), *slope;
    td_output *ones =
        td_fill(td_ints(fresh, TD_SHAPE(side, side)), td_scalar(fresh, TD_FLOAT32, 1));
    td_output *axes = td_ints(fresh, TD_SHAPE(0, 1));
    assert_ok(td_gradients(td_sum(td_matmul(ones, w), axes), 1, &w, &slope));
    assert_ok(td_run(fresh, TD_STEP(TD_TARGETS(td_assign(w, ones))), NULL));
    td_output *total = td_cast(td_sum(td_assign_add(w, slope), axes), TD_INT32);
    td_tensor *result;
    assert_ok(td_run(fresh, TD_STEP(TD_FETCHES(total)), &result));
    assert_int_and_release(result, (int32_t)(side * side * (side + 1)));
    td_graph_destroy(fresh);
}

static void run_a_new_plan(void) {
    int picks[] = {below(TERMS), below(TERMS), below(TERMS), below(TERMS)};
    td_tensor *results[4];
    assert_ok(td_run(
        graph,
        TD_STEP(TD_FEEDS({x, number(&(int32_t){100})}),
                TD_FETCHES(terms[picks[0]], terms[picks[1]], terms[picks[2]], terms[picks[3]])),
        results));
    for (int i = 0; i < 4; i++) {
        assert_int_and_release(results[i], 100 + picks[i]);
    }
}

static void use_the_queue(void) {
    int32_t count = 1 + below(8);
    td_tensor *taken;
    for (int32_t i = 0; i < count; i++) {
        assert_ok(td_queue_put(queue, TD_INPUTS(number(&i)), TD_FOREVER));
    }
    for (int32_t i = 0; i < count; i++) {
        assert_ok(td_queue_take(queue, TD_FOREVER, 1, &taken));
        assert_int_and_release(taken, i);
    }
    ck_assert_int_eq(td_queue_take(queue, 0.001, 1, &taken), TD_DEADLINE_EXCEEDED);
}

static void use_the_table(void) {
    int32_t keys[KEYS], first = below(1 << 30);
    fill_pattern(keys, KEYS, first);
    td_input all = td_input_array(TD_INT32, TD_SHAPE(KEYS), keys);
    td_tensor *values;
    assert_ok(td_table_insert(table, all, all));
    assert_ok(td_table_lookup(table, all, &values));
    assert_pattern(values, KEYS, first);
    td_tensor_release(values);
    assert_ok(td_table_remove(table, all));
}

static void fail_and_cancel(void) {
    td_graph *fresh;
    assert_ok(td_graph_create(either_session(), &fresh));
    td_output *one = td_scalar(fresh, TD_FLOAT32, 1);
    td_output *row = td_fill(td_ints(fresh, TD_SHAPE(1, MEDIUM)), one);
    td_output *huge = td_fill(td_ints(fresh, TD_SHAPE(INT64_C(1) << 40)), one);
    td_output *misfit = td_matmul(row, row), *kept = td_get_session_handle_op(row);
    ck_assert_int_eq(td_run(fresh, TD_STEP(TD_FETCHES(kept, misfit)), NULL), TD_INVALID_ARGUMENT);
    ck_assert_int_eq(td_run(fresh, TD_STEP(TD_FETCHES(kept, huge)), NULL), TD_RESOURCE_EXHAUSTED);

    td_attribute types = td_attribute_dtypes("component_types", 1, &(td_spec){TD_INT32});
    td_output *empty = td_apply(fresh, "FIFOQueueV2", NULL, 0, NULL, TD_ATTRIBUTES(types));
    td_output *never =
        td_apply(fresh, "QueueDequeueV2", NULL, TD_OUTPUTS(empty), TD_ATTRIBUTES(types));
    td_call *call;
    assert_ok(td_run_start(fresh, TD_STEP(TD_FETCHES(kept, never)), &call));
    ck_assert(!td_call_wait(call, 0.001));
    td_call_cancel(call);
    ck_assert_int_eq(td_call_finish(call, NULL), TD_CANCELLED);
    td_graph_destroy(fresh);
}

static void come_and_go(void) {
    customer stranger;
    customer_open(&stranger);
    customer_visit(&stranger);
    customer_close(&stranger);

    grpc_client deserter; /* whose session is left to its grace time */
    grpc_open(&deserter, grpc_port);
    char *handle = grpc_create_session(&deserter, GRAPH(NODE("a", "NoOp")));
    grpc_run_step(&deserter, RUN_STEP(handle, REPEATED(fetch, char *, "b")));
    ck_assert_int_ne(deserter.status, TD_OK);
    grpc_close(&deserter);
}

static void do_round(long round) {
    customer_visit(&regular);
    put_and_get();
    put_name_with_ttl();
    publish_and_wait();
    train_in_a_new_graph();
    run_a_new_plan();
    use_the_queue();
    use_the_table();
    fail_and_cancel();
    come_and_go();
    assert_metrics_are_served();
    if (round % 16 == 0) {
        assert_ok(td_save_snapshot(session, NULL, NULL));
    }
}

/* ---- What it leaves ---- */

typedef struct usage {
    size_t heap, shared, arenas, descriptors, threads;
} usage;

static long rounds;

static int64_t time_used(void) {
    return process_time(the_daemon.pid) + process_time(getpid());
}

static void work_until(int64_t end) {
    do {
        int64_t began = td_now(), before = time_used();
        do_round(rounds++);
        int64_t rest = began + CORE_SHARE * (time_used() - before) - td_now();
        if (rest > 0 && td_now() < end) {
            usleep(rest / TD_MICROSECOND);
        }
    } while (td_now() < end);
}

/* Without waiting for freed memory to be returned, which would hide what a busy daemon keeps. */
static usage measure(void) {
    pid_t pid = the_daemon.pid;
    await_stat("sessions", 4);
    await_rest();
    return (usage){process_memory(pid, "RssAnon"), process_memory(pid, "RssShmem"),
                   process_mappings(pid, "memfd:"), process_descriptors(pid),
                   process_number(pid, "Threads")};
}

/* The least of each figure: a leak raises that, and a passing peak does not. */
static usage least_of(const usage *samples, int count) {
    usage least = *samples;
    for (const usage *at = samples; at < samples + count; at++) {
        least = (usage){MIN(least.heap, at->heap), MIN(least.shared, at->shared),
                        MIN(least.arenas, at->arenas), MIN(least.descriptors, at->descriptors),
                        MIN(least.threads, at->threads)};
    }
    return least;
}

/* The first fifth is for the caches to fill. */
static void soak(void) {
    enum { FIFTH = PERIODS / 5 };
    usage samples[PERIODS];
    int64_t start = td_now();
    for (int i = 0; i < PERIODS; i++) {
        work_until(start + 60 * TD_SECOND * (i + 1));
        usage now = samples[i] = measure();
        printf("minute %d: %ld rounds, %" PRId64
               " CPU-seconds; heap %zu KiB, shared %zu KiB in %zu "
               "mappings, %zu descriptors, %zu threads\n",
               i + 1, rounds, time_used() / TD_SECOND, now.heap >> 10, now.shared >> 10, now.arenas,
               now.descriptors, now.threads);
        fflush(stdout);
    }
    usage early = least_of(samples + FIFTH, FIFTH),
          late = least_of(samples + PERIODS - FIFTH, FIFTH);
    ck_assert(IS_SANITIZED || late.heap < early.heap + 2 * (size_t)MIB);
    ck_assert_uint_lt(late.shared, early.shared + 16 * (size_t)MIB);
    ck_assert_uint_le(late.arenas, early.arenas);
    ck_assert_uint_le(late.descriptors, early.descriptors);
    ck_assert_uint_le(late.threads,
                      early.threads + 4); /* the pool keeps those of its busiest moment */
}

static void open_lasting_things(void) {
    customer_open(&regular);
    assert_ok(td_graph_create(regular.local, &graph));
    x = td_placeholder(graph, "x", TD_INT32, 0, NULL);
    for (int i = 0; i < TERMS; i++) {
        terms[i] = td_add(x, td_scalar(graph, TD_INT32, i));
    }
    assert_ok(
        td_queue_open(regular.remote, "work", TD_QUEUE_OPTIONS(TD_COMPONENTS({TD_INT32})), &queue));
    assert_ok(td_table_open(regular.local, "rows",
                            TD_TABLE_OPTIONS(.key = TD_INT32, .value = {TD_INT32}), &table));
}

static void close_lasting_things(void) {
    td_shared_destroy(queue);
    td_shared_destroy(table);
    td_graph_destroy(graph);
    customer_close(&regular);
    assert_ok(td_delete(session, "work"));
    assert_ok(td_delete(session, "rows"));
    assert_ok(td_delete(session, "model"));
}

START_TEST(mixed_work_leaves_nothing_behind) {
    open_lasting_things();
    for (int i = 0; i < 5; i++) {
        do_round(rounds++);
    }
    if (effort(false, true)) {
        soak();
    }
    close_lasting_things();
    await_stat("sessions", 1);
    await_stat("names", 0);
    assert_ok(td_save_snapshot(session, NULL, NULL));
    await_nothing_resident();
    await_stat("calls_under_way", 0);
    await_stat("record_bytes", 0);
}

static void setup(void) {
    seed = effort_seed();
    ck_assert_ptr_nonnull(mkdtemp(state_directory));
    doors_setup("--state-dir", state_directory, "--grpc-grace", "0.1", "--memory-limit", "1G");
}

static void teardown(void) {
    daemon_teardown();
    ck_assert(folder_remove(state_directory));
}

Suite *test_suite(void) {
    return SUITE_OF("soak", setup, teardown, mixed_work_leaves_nothing_behind);
}

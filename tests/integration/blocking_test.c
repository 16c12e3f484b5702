/* Waiting for shared state, and using it from many threads and processes at once. These also run
 * under ThreadSanitizer. */
#include "tests/integration/child.h"
#include "tests/integration/tensors.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { WORKERS = 4, SMALL_STACK = 256 << 10 };

/* Check's assertions take a lock, which would order the threads and so hide races. */
#define require(condition)                                                                         \
    ((condition) ? (void)0 : ck_abort_msg("%s: %s", #condition, td_error_message()))
#define require_ok(call) require((call) == TD_OK)

static td_shared *open_queue(td_session *owner, int64_t capacity) {
    td_shared *queue;
    require_ok(td_queue_open(
        owner, "queue", TD_QUEUE_OPTIONS(TD_COMPONENTS({TD_INT32}), .capacity = capacity), &queue));
    return queue;
}

static td_status put(td_shared *queue, int32_t number, double timeout) {
    return td_queue_put(queue, TD_INPUTS(td_input_scalar(TD_INT32, &number)), timeout);
}

static td_status take(td_shared *queue, double timeout, int32_t *out_number) {
    td_tensor *element;
    TD_TRY(td_queue_take(queue, timeout, 1, &element));
    td_status status = td_tensor_read(element, TD_INT32, 1, out_number);
    td_tensor_release(element);
    return status;
}

static void assert_takes(td_shared *queue, int32_t expected) {
    int32_t number;
    assert_ok(take(queue, 0, &number));
    ck_assert_int_eq(number, expected);
}

/* ---- Threads that wait ---- */

typedef struct waiter {
    pthread_t thread;
    td_shared *queue;
    int32_t number;
    td_status status;
    _Atomic pid_t id;
} waiter;

static void *take_one(void *context) {
    waiter *self = context;
    self->status = take(self->queue, 0, &self->number);
    return NULL;
}

static void *put_one(void *context) {
    waiter *self = context;
    self->id = gettid();
    self->status = put(self->queue, self->number, 0);
    return NULL;
}

/* Returns once it is in line. */
static void start_waiter(waiter *self, void *(*function)(void *)) {
    uint64_t before = stat_now("waiters");
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, IS_SANITIZED ? 4 * SMALL_STACK : SMALL_STACK);
    ck_assert_int_eq(pthread_create(&self->thread, &attributes, function, self), 0);
    pthread_attr_destroy(&attributes);
    await_stat("waiters", before + 1);
}

static td_status finish_waiter(const waiter *self) {
    pthread_join(self->thread, NULL);
    return self->status;
}

/* The file gives a count, which process_memory takes for kibibytes. */
static size_t daemon_threads(void) {
    return process_memory(the_daemon.pid, "Threads") >> 10;
}

START_TEST(a_thousand_takes_hold_no_thread_and_are_served_in_order) {
    static waiter waiters[1000];
    td_session *other = connect_again();
    td_shared *theirs = open_queue(other, 0), *ours = open_queue(session, 0);
    for (int i = 0; i < 1000; i++) {
        waiters[i].queue = theirs;
        start_waiter(&waiters[i], take_one);
    }
    ck_assert_uint_lt(daemon_threads(), stat_now("threads") + 16);
    await_process_state(the_daemon.pid, 'S');
    td_tensor *tensor = put_pattern(other, NULL, LARGE, 1);
    assert_pattern(tensor, LARGE, 1);
    td_tensor_release(tensor);

    for (int i = 0; i < 1000; i++) {
        assert_ok(put(ours, i, 0));
    }
    for (int i = 0; i < 1000; i++) {
        assert_ok(finish_waiter(&waiters[i]));
        ck_assert_int_eq(waiters[i].number, i);
    }
    td_shared_destroy(ours);
    td_shared_destroy(theirs);
    td_disconnect(other);
}

START_TEST(puts_that_wait_for_room_go_in_order) {
    waiter waiters[5];
    td_shared *queue = open_queue(session, 1);
    assert_ok(put(queue, -1, 0));
    for (int i = 0; i < 5; i++) {
        waiters[i] = (waiter){.queue = queue, i};
        start_waiter(&waiters[i], put_one);
    }
    assert_fails(put(queue, 99, 0.01), TD_DEADLINE_EXCEEDED, "");
    for (int i = -1; i < 5; i++) {
        assert_takes(queue, i);
    }
    for (int i = 0; i < 5; i++) {
        assert_ok(finish_waiter(&waiters[i]));
    }
    assert_fails(take(queue, 0.01, &(int32_t){0}), TD_DEADLINE_EXCEEDED, "");
    td_shared_destroy(queue);
}

START_TEST(a_killed_client_gives_up_its_place_and_what_it_had_gathered) {
    child process = child_fork();
    if (process.pid == 0) {
        td_tensor *batch;
        child_hear(&process);
        (void)!td_queue_take_many(open_queue(connect_again(), 2), 5, false, 0, 1, &batch);
        child_exit();
    }
    td_shared *queue = open_queue(session, 2);
    child_tell(&process);
    await_stat("waiters", 1);
    waiter behind = {.queue = queue};
    start_waiter(&behind, take_one);
    for (int i = 0; i < 4; i++) {
        assert_ok(put(queue, i, 0));
    }
    child_kill(&process);
    assert_ok(finish_waiter(&behind));
    ck_assert_int_eq(behind.number, 0);
    for (int i = 1; i < 4; i++) {
        assert_takes(queue, i);
    }
    td_shared_destroy(queue);
}

/* The daemon hears of the element before it hears of the death. */
START_TEST(a_client_that_is_dead_by_its_turn_takes_nothing) {
    child process = child_fork();
    if (process.pid == 0) {
        child_hear(&process);
        (void)!take(open_queue(connect_again(), 0), 0, &(int32_t){0});
        child_exit();
    }
    waiter putter = {.queue = open_queue(session, 0)};
    assert_ok(put(putter.queue, 0, 0)); /* so that the next needs no plan */
    assert_takes(putter.queue, 0);
    child_tell(&process);
    await_stat("waiters", 1);
    process_pause(the_daemon.pid);
    putter.number = 7;
    ck_assert_int_eq(pthread_create(&putter.thread, NULL, put_one, &putter), 0);
    while (!putter.id) {
        sched_yield();
    }
    await_process_state(putter.id, 'S');
    child_kill(&process);
    process_resume(the_daemon.pid);
    assert_ok(finish_waiter(&putter));
    await_stat("sessions", 1);
    int64_t size;
    assert_ok(td_shared_size(putter.queue, &size));
    ck_assert_int_eq(size, 1);
    td_shared_destroy(putter.queue);
}

START_TEST(a_closed_session_ends_its_waits) {
    td_session *other = connect_again();
    waiter first = {.queue = open_queue(other, 0)}, second = {.queue = open_queue(session, 0)};
    start_waiter(&first, take_one);
    start_waiter(&second, take_one);
    td_disconnect(other);
    ck_assert_int_eq(finish_waiter(&first), TD_UNAVAILABLE);
    await_stat("waiters", 1);
    assert_ok(put(second.queue, 3, 0));
    assert_ok(finish_waiter(&second));
    ck_assert_int_eq(second.number, 3);
    td_shared_destroy(first.queue);
    td_shared_destroy(second.queue);
}

START_TEST(deleting_a_long_queue_frees_it_and_ends_its_waits) {
    enum { LENGTH = 20000 };
    static const int32_t zeros[LENGTH];
    waiter stuck = {.queue = open_queue(session, LENGTH)};
    assert_ok(td_queue_put_many(stuck.queue,
                                TD_INPUTS(td_input_array(TD_INT32, TD_SHAPE(LENGTH), zeros)), 0));
    start_waiter(&stuck, put_one);
    ck_assert_uint_gt(stat_now("bytes_in_use"), sizeof zeros);
    assert_ok(td_delete(session, "queue"));
    ck_assert_int_ne(finish_waiter(&stuck), TD_OK);
    td_shared_destroy(stuck.queue);
    await_stat("bytes_in_use", 0);
}

START_TEST(the_daemon_stops_cleanly_while_clients_wait) {
    waiter stuck = {.queue = open_queue(session, 0)};
    start_waiter(&stuck, take_one);
    daemon_stop(&the_daemon);
    ck_assert_int_ne(finish_waiter(&stuck), TD_OK);
    td_shared_destroy(stuck.queue);
}

/* ---- Crowds ---- */

typedef struct worker {
    pthread_t thread;
    int index;
    void (*work)(td_session *own, int index);
} worker;

static void *run_worker(void *context) {
    const worker *self = context;
    td_session *own;
    require_ok(td_connect(the_daemon.socket, &own));
    self->work(own, self->index);
    td_disconnect(own);
    return NULL;
}

/* Runs WORKERS of each, with a session apiece. */
static void run_crowd(void (*give)(td_session *, int), void (*receive)(td_session *, int)) {
    worker workers[2 * WORKERS];
    for (int i = 0; i < 2 * WORKERS; i++) {
        workers[i] = (worker){.index = i / 2, i % 2 ? give : receive};
        ck_assert_int_eq(pthread_create(&workers[i].thread, NULL, run_worker, &workers[i]), 0);
    }
    for (int i = 0; i < 2 * WORKERS; i++) {
        pthread_join(workers[i].thread, NULL);
    }
    ck_assert_uint_eq(stat_now("waiters"), 0);
}

/* Rows this wide are work for the pool's threads, where narrow ones stay on the loop's. */
enum { ROUNDS = 120, ITEMS = WORKERS * ROUNDS, WIDTH = 12000 };
/* So short that many waits end just as what they wait for comes. */
#define IMPATIENT 0.0003

static atomic_int times_seen[ITEMS], seen_count;

static float *row_of(float number) {
    static _Thread_local float row[WIDTH];
    for (int i = 0; i < WIDTH; i++) {
        row[i] = number;
    }
    return row;
}

/* The number that fills the row. */
static float number_in(const float *row) {
    for (int i = 1; i < WIDTH; i++) {
        require(row[i] == row[0]);
    }
    return row[0];
}

static void note_rows(td_tensor *rows) {
    td_view view;
    require_ok(td_tensor_map(rows, &view));
    for (size_t at = 0; at < view.count; at += WIDTH) {
        times_seen[(int)number_in((const float *)view.data + at)]++;
        seen_count++;
    }
    td_view_unmap(&view);
    td_tensor_release(rows);
}

static void assert_each_seen_once(void) {
    for (int i = 0; i < ITEMS; i++) {
        ck_assert_msg(times_seen[i] == 1, "item %d came %d times", i, times_seen[i]);
    }
}

static td_shared *open_row_queue(td_session *own) {
    td_shared *queue;
    require_ok(td_queue_open(
        own, "rows", TD_QUEUE_OPTIONS(TD_COMPONENTS({TD_FLOAT32, TD_SHAPE(WIDTH)}), .capacity = 2),
        &queue));
    return queue;
}

static void enqueue_rows(td_session *own, int index) {
    td_shared *queue = open_row_queue(own);
    for (int item = index; item < ITEMS;) {
        td_input row = td_input_array(TD_FLOAT32, TD_SHAPE(WIDTH), row_of((float)item));
        td_status status = td_queue_put(queue, TD_INPUTS(row), index % 2 ? IMPATIENT : 0);
        require(status == TD_OK || status == TD_DEADLINE_EXCEEDED);
        item += status == TD_OK ? WORKERS : 0;
    }
    td_shared_destroy(queue);
}

static void dequeue_rows(td_session *own, int index) {
    td_shared *queue = open_row_queue(own);
    for (int turn = 1; seen_count < ITEMS; turn++) {
        td_tensor *rows;
        double timeout = IMPATIENT * (turn % 20 + 1);
        td_status status = index ? td_queue_take_many(queue, index, false, timeout, 1, &rows)
                                 : td_queue_take(queue, timeout, 1, &rows);
        require(status == TD_OK || status == TD_DEADLINE_EXCEEDED);
        if (status == TD_OK) {
            note_rows(rows);
        }
    }
    td_shared_destroy(queue);
}

START_TEST(a_queue_gives_each_element_once_however_many_waits_time_out) {
    run_crowd(enqueue_rows, dequeue_rows);
    assert_each_seen_once();
}

static td_shared *open_barrier(td_session *own) {
    td_shared *barrier;
    require_ok(td_barrier_open(own, "barrier",
                               TD_BARRIER_OPTIONS(TD_COMPONENTS({TD_FLOAT32, TD_SHAPE(WIDTH)},
                                                                {TD_FLOAT32, TD_SHAPE(WIDTH)})),
                               &barrier));
    return barrier;
}

static void insert_components(td_session *own, int index) {
    td_shared *barrier = open_barrier(own);
    for (int item = index / 2; item < ITEMS; item += WORKERS / 2) {
        char text[16];
        td_string key = {text, (size_t)snprintf(text, sizeof text, "%d", item)};
        require_ok(
            td_barrier_insert(barrier, index % 2, td_input_array(TD_STRING, TD_SHAPE(1), &key),
                              td_input_array(TD_FLOAT32, TD_SHAPE(1, WIDTH), row_of((float)item))));
    }
    td_shared_destroy(barrier);
}

static void take_tuples(td_session *own, int index) {
    td_shared *barrier = open_barrier(own);
    for (int turn = 1; seen_count < ITEMS; turn++) {
        td_tensor *keys, *parts[2];
        td_status status = td_barrier_take(barrier, index + 1, false, IMPATIENT * (turn % 20 + 1),
                                           &keys, 2, parts);
        require(status == TD_OK || status == TD_DEADLINE_EXCEEDED);
        if (status == TD_OK) {
            note_rows(parts[turn % 2]);
            td_tensor_release(parts[1 - turn % 2]);
            td_tensor_release(keys);
        }
    }
    td_shared_destroy(barrier);
}

START_TEST(a_barrier_gives_each_tuple_once) {
    run_crowd(insert_components, take_tuples);
    assert_each_seen_once();
}

static bool is_sparse;
static atomic_long total;

static td_shared *open_accumulator(td_session *own) {
    td_shared *accumulator;
    require_ok(
        td_accumulator_open(own, "sum",
                            TD_ACCUMULATOR_OPTIONS(.gradient = {TD_FLOAT32, TD_SHAPE(1, WIDTH)},
                                                   .sparse = is_sparse, .sum = true),
                            &accumulator));
    return accumulator;
}

static void apply_gradients(td_session *own, int index) {
    td_shared *accumulator = open_accumulator(own);
    for (int item = index; item < ITEMS; item += WORKERS) {
        td_input row = td_input_array(TD_FLOAT32, TD_SHAPE(1, WIDTH), row_of((float)item));
        td_input first = td_input_array(TD_INT32, TD_SHAPE(1), &(int32_t){0});
        require_ok(is_sparse ? td_accumulator_apply_sparse(accumulator, first, row, INT64_MAX)
                             : td_accumulator_apply(accumulator, row, INT64_MAX));
    }
    td_shared_destroy(accumulator);
}

static void take_gradients(td_session *own, int index) {
    td_shared *accumulator = open_accumulator(own);
    for (int turn = 1; seen_count < ITEMS; turn++) {
        td_tensor *indices = NULL, *sum;
        int64_t count;
        double timeout = IMPATIENT * (turn % 20 + 1);
        td_status status = is_sparse
                               ? td_accumulator_take_sparse(accumulator, index + 1, timeout,
                                                            &indices, &sum, &count)
                               : td_accumulator_take(accumulator, index + 1, timeout, &sum, &count);
        require(status == TD_OK || status == TD_DEADLINE_EXCEEDED);
        if (status == TD_OK) {
            float *row = row_of(0);
            require_ok(td_tensor_read(sum, TD_FLOAT32, WIDTH, row));
            require(count > index);
            total += (long)number_in(row);
            seen_count += (int)count;
            td_tensor_release(sum);
            td_tensor_release(indices);
        }
    }
    td_shared_destroy(accumulator);
}

static void check_accumulator(void) {
    run_crowd(apply_gradients, take_gradients);
    ck_assert_int_eq(seen_count, ITEMS);
    ck_assert_int_eq(total, ITEMS * (ITEMS - 1) / 2);
}

START_TEST(an_accumulator_counts_each_gradient_once) {
    check_accumulator();
}

START_TEST(so_does_a_sparse_one) {
    is_sparse = true;
    check_accumulator();
}

static td_shared *open_table(td_session *own) {
    td_shared *table;
    require_ok(td_table_open(
        own, "table", TD_TABLE_OPTIONS(.key = TD_INT32, .value = {TD_FLOAT32, TD_SHAPE(WIDTH)}),
        &table));
    return table;
}

/* The table grows and shrinks, and key 0 keeps changing. */
static void write_rows(td_session *own, int index) {
    td_shared *table = open_table(own);
    for (int32_t item = 1 + index; item <= ITEMS; item += WORKERS) {
        td_input row = td_input_array(TD_FLOAT32, TD_SHAPE(WIDTH), row_of((float)item));
        require_ok(td_table_insert(table, td_input_scalar(TD_INT32, &item), row));
        require_ok(td_table_insert(table, td_input_scalar(TD_INT32, &(int32_t){0}), row));
        require_ok(index % 2 ? td_table_remove(table, td_input_scalar(TD_INT32, &item)) : TD_OK);
        seen_count++;
    }
    td_shared_destroy(table);
}

static void read_rows(td_session *own, int index) {
    td_shared *table = open_table(own);
    for (int32_t key = index; seen_count < ITEMS; key = (key + 7) % ITEMS) {
        td_tensor *rows;
        td_view view;
        require_ok(td_table_lookup(
            table, td_input_array(TD_INT32, TD_SHAPE(3), (int32_t[]){0, key + 1, 0}), &rows));
        require_ok(td_tensor_map(rows, &view));
        const float *found = view.data;
        require(number_in(found) == number_in(found + 2 * WIDTH));
        require(number_in(found + WIDTH) == 0 || found[WIDTH] == (float)(key + 1));
        td_view_unmap(&view);
        td_tensor_release(rows);
    }
    td_shared_destroy(table);
}

START_TEST(a_look_up_never_sees_half_an_insert) {
    run_crowd(write_rows, read_rows);
    td_shared *table = open_table(session);
    int64_t size;
    assert_ok(td_shared_size(table, &size));
    ck_assert_int_eq(size, 1 + ITEMS / 2);
    td_shared_destroy(table);
}

Suite *test_suite(void) {
    return SUITE_OF("blocking", daemon_setup, daemon_teardown,
                    a_thousand_takes_hold_no_thread_and_are_served_in_order,
                    puts_that_wait_for_room_go_in_order,
                    a_killed_client_gives_up_its_place_and_what_it_had_gathered,
                    a_client_that_is_dead_by_its_turn_takes_nothing,
                    a_closed_session_ends_its_waits,
                    deleting_a_long_queue_frees_it_and_ends_its_waits,
                    the_daemon_stops_cleanly_while_clients_wait,
                    a_queue_gives_each_element_once_however_many_waits_time_out,
                    a_barrier_gives_each_tuple_once, an_accumulator_counts_each_gradient_once,
                    so_does_a_sparse_one, a_look_up_never_sees_half_an_insert);
}

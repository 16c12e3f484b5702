/* Many sessions use one queue, barrier, accumulator or table at once. */
#include "tests/integration/require.h"
#include "tests/integration/tensors.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

enum { WORKERS = 4 };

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
    return SUITE_OF("crowds", daemon_setup, daemon_teardown,
                    a_queue_gives_each_element_once_however_many_waits_time_out,
                    a_barrier_gives_each_tuple_once, an_accumulator_counts_each_gradient_once,
                    so_does_a_sparse_one, a_look_up_never_sees_half_an_insert);
}

/* The C calls on tables, accumulators, queues and barriers. */
#include "tests/integration/child.h"
#include "tests/integration/tensors.h"

#include <string.h>
#include <unistd.h>

#define VECTOR(dtype, type, ...)                                                                   \
    td_input_array(dtype, TD_SHAPE(sizeof((type[]){__VA_ARGS__}) / sizeof(type)),                  \
                   (type[]){__VA_ARGS__})
#define INTS(...) VECTOR(TD_INT32, int32_t, __VA_ARGS__)
#define FLOATS(...) VECTOR(TD_FLOAT32, float, __VA_ARGS__)
#define ROWS(count, ...) td_input_array(TD_FLOAT32, TD_SHAPE(count, 2), (float[]){__VA_ARGS__})
#define WORD(text) td_input_array(TD_STRING, TD_SHAPE(1), &(td_string){text, strlen(text)})
#define INT(number) td_input_scalar(TD_INT32, &(int32_t){number})

/* Releases the tensor. */
#define assert_holds(tensor, type, ...)                                                            \
    ck_assert(holds(tensor, (type[]){__VA_ARGS__}, sizeof((type[]){__VA_ARGS__})))

static bool holds(td_tensor *tensor, const void *expected, size_t size) {
    td_view view = map_view(tensor);
    bool is_equal =
        view.count * td_dtype_size(view.dtype) == size && memcmp(view.data, expected, size) == 0;
    td_view_unmap(&view);
    td_tensor_release(tensor);
    return is_equal;
}

static int64_t size_of(td_shared *shared) {
    int64_t size;
    assert_ok(td_shared_size(shared, &size));
    return size;
}

static td_shared *int_queue(td_session *owner) {
    td_shared *queue;
    assert_ok(td_queue_open(owner, "q", TD_QUEUE_OPTIONS(TD_COMPONENTS({TD_INT32})), &queue));
    return queue;
}

static int32_t take_int(td_shared *queue) {
    td_tensor *element;
    assert_ok(td_queue_take(queue, 0, 1, &element));
    int32_t number = read_int(element);
    td_tensor_release(element);
    return number;
}

START_TEST(a_table_keeps_its_first_default_for_those_that_give_none) {
    td_shared *first, *second, *third;
    td_tensor *found, *keys;
    assert_ok(td_table_open(
        session, "t", TD_TABLE_OPTIONS(.key = TD_INT32, .value = {TD_INT32, TD_SHAPE(2)}), &first));
    assert_ok(td_table_insert(first, INT(1), INTS(10, 11)));
    assert_ok(td_table_lookup(first, INTS(1, 2), &found));
    assert_holds(found, int32_t, 10, 11, 0, 0);
    assert_ok(td_table_open(session, "t", TD_TABLE_OPTIONS(.default_value = INT(-1)), &second));
    assert_ok(td_table_open(session, "t", TD_TABLE_OPTIONS(.default_value = INTS(7, 8)), &third));
    assert_ok(td_table_lookup(first, INT(2), &found));
    assert_holds(found, int32_t, -1, -1);
    assert_ok(td_table_lookup(third, INT(2), &found));
    assert_holds(found, int32_t, 7, 8);

    assert_ok(td_table_import(second, INTS(5, 6),
                              td_input_array(TD_INT32, TD_SHAPE(2, 2), (int32_t[]){1, 2, 3, 4})));
    assert_ok(td_table_remove(second, INT(5)));
    assert_ok(td_table_export(first, &keys, &found));
    assert_holds(keys, int32_t, 6);
    assert_holds(found, int32_t, 3, 4);
    ck_assert_int_eq(size_of(third), 1);
    td_shared_destroy(first);
    td_shared_destroy(second);
    td_shared_destroy(third);
    assert_ok(td_delete(session, "t"));
    await_stat("bytes_in_use", 0);
}
END_TEST

START_TEST(a_take_of_an_accumulator_says_how_many_it_combined) {
    td_shared *mean;
    td_tensor *gradient;
    int64_t count;
    assert_ok(td_accumulator_open(
        session, "a", TD_ACCUMULATOR_OPTIONS(.gradient = {TD_FLOAT32, TD_SHAPE(2)}), &mean));
    assert_ok(td_accumulator_set_step(mean, 5));
    assert_ok(td_accumulator_apply(mean, FLOATS(100, 100), 4));
    assert_ok(td_accumulator_apply(mean, FLOATS(1, 2), 5));
    assert_fails(td_accumulator_take(mean, 2, 0.01, &gradient, &count), TD_DEADLINE_EXCEEDED, "");
    assert_ok(td_accumulator_apply(mean, FLOATS(3, 4), 5));
    ck_assert_int_eq(size_of(mean), 2);
    assert_ok(td_accumulator_take(mean, 1, 0, &gradient, &count));
    ck_assert_int_eq(count, 2);
    assert_holds(gradient, float, 2, 3);
    assert_fails(td_accumulator_apply_sparse(mean, INTS(0), FLOATS(1), 6), TD_INVALID_ARGUMENT,
                 "sparse accumulator");
    td_shared_destroy(mean);
}
END_TEST

START_TEST(sparse_indices_are_of_either_width_and_may_be_resident) {
    td_shared *sum;
    td_tensor *indices, *rows;
    assert_ok(td_accumulator_open(session, "a",
                                  TD_ACCUMULATOR_OPTIONS(.gradient = {TD_FLOAT32, TD_SHAPE(-1, 2)},
                                                         .sparse = true, .sum = true),
                                  &sum));
    assert_ok(td_put(session, INTS(9), TD_PUT_OPTIONS(.name = "nine"), NULL));
    assert_ok(td_accumulator_apply_sparse(sum, INTS(9, 3), ROWS(2, 1, 2, 3, 4), 0));
    assert_ok(td_accumulator_apply_sparse(sum, VECTOR(TD_INT64, int64_t, 3), ROWS(1, 1, 1), 0));
    assert_ok(td_accumulator_apply_sparse(sum, td_input_handle("nine"), ROWS(1, 5, 5), 0));
    assert_ok(td_accumulator_take_sparse(sum, 3, 0, &indices, &rows, NULL));
    assert_holds(indices, int64_t, 3, 9);
    assert_holds(rows, float, 4, 5, 6, 7);
    td_shared_destroy(sum);
}
END_TEST

START_TEST(a_closed_queue_gives_what_is_left_and_then_out_of_range) {
    td_shared *queue = int_queue(session);
    td_tensor *batch;
    assert_ok(td_queue_put(queue, TD_INPUTS(INT(1)), 0));
    assert_ok(td_queue_put_many(queue, TD_INPUTS(INTS(2, 3, 4)), 0));
    assert_ok(td_shared_close(queue, false));
    assert_fails(td_queue_put(queue, TD_INPUTS(INT(5)), 0), TD_CANCELLED, "is closed");
    ck_assert_int_eq(take_int(queue), 1);
    assert_ok(td_queue_take_many(queue, 2, false, 0, 1, &batch));
    assert_holds(batch, int32_t, 2, 3);
    assert_fails(td_queue_take_many(queue, 2, false, 0, 1, &batch), TD_OUT_OF_RANGE, "queue \"q\"");
    assert_ok(td_queue_take_many(queue, 2, true, 0, 1, &batch));
    assert_holds(batch, int32_t, 4);
    td_shared_destroy(queue);
}
END_TEST

START_TEST(a_barrier_gives_the_elements_that_are_complete) {
    td_shared *barrier;
    td_tensor *keys, *parts[2];
    int64_t incomplete;
    assert_ok(td_barrier_open(
        session, "b", TD_BARRIER_OPTIONS(TD_COMPONENTS({TD_INT32}, {TD_FLOAT32})), &barrier));
    assert_ok(td_barrier_insert(barrier, 0, WORD("half"), INTS(1)));
    assert_ok(td_barrier_insert(barrier, 1, WORD("whole"), FLOATS(2)));
    assert_ok(td_barrier_insert(barrier, 0, WORD("whole"), INTS(3)));
    assert_fails(td_barrier_insert(barrier, 2, WORD("x"), INTS(0)), TD_INVALID_ARGUMENT,
                 "no component 2");
    assert_ok(td_barrier_incomplete_size(barrier, &incomplete));
    ck_assert(incomplete == 1 && size_of(barrier) == 1);
    assert_ok(td_shared_close(barrier, true));
    assert_ok(td_barrier_take(barrier, 2, true, 0, &keys, 2, parts));
    td_view view = map_view(keys);
    ck_assert_mem_eq(((const td_string *)view.data)->data, "whole", 5);
    assert_holds(parts[0], int32_t, 3);
    assert_holds(parts[1], float, 2);
    td_view_unmap(&view);
    td_tensor_release(keys);
    td_shared_destroy(barrier);
}
END_TEST

START_TEST(a_name_alone_finds_what_exists_and_makes_nothing) {
    td_shared *made, *found;
    assert_fails(td_queue_open(session, "c/q", NULL, &found), TD_NOT_FOUND, "queue \"c/q\"");
    assert_ok(td_queue_open(
        session, "c/q",
        TD_QUEUE_OPTIONS(TD_COMPONENTS({TD_STRING}, {TD_INT8, TD_SHAPE(-1, 3)}), .pad = true),
        &made));
    td_shared_destroy(made);
    assert_ok(td_queue_open(session, "c/q", NULL, &found));
    const td_spec *second = &td_shared_components(found)[1];
    ck_assert_str_eq(td_shared_kind(found), "queue");
    ck_assert(td_shared_component_count(found) == 2 && second->dtype == TD_INT8);
    ck_assert(second->rank == 2 && second->shape[0] == -1 && second->shape[1] == 3);
    td_shared_destroy(found);

    assert_fails(td_table_open(session, "c/q", NULL, &found), TD_INVALID_ARGUMENT, "a queue's");
    assert_fails(td_queue_open(session, "c/q", TD_QUEUE_OPTIONS(TD_COMPONENTS({TD_INT8})), &found),
                 TD_INVALID_ARGUMENT, "c/q");
    td_tensor_release(put_pattern(session, "tensor", SMALL, 0));
    assert_fails(td_barrier_open(session, "tensor", NULL, &found), TD_INVALID_ARGUMENT,
                 "a tensor's");
}
END_TEST

START_TEST(an_object_neither_makes_nor_meets_a_successor) {
    td_shared *old = int_queue(session);
    int64_t size;
    ck_assert_int_eq(size_of(old), 0);
    assert_ok(td_delete(session, "q"));
    assert_fails(td_queue_put(old, TD_INPUTS(INT(1)), 0), TD_NOT_FOUND, "deleted");
    td_shared *successor;
    assert_fails(td_queue_open(session, "q", NULL, &successor), TD_NOT_FOUND, "");
    successor = int_queue(session);
    assert_fails(td_queue_put(old, TD_INPUTS(INT(1)), 0), TD_NOT_FOUND, "deleted");
    assert_fails(td_shared_size(old, &size), TD_NOT_FOUND, "deleted");
    ck_assert_int_eq(size_of(successor), 0);
    td_shared_destroy(old);
    td_shared_destroy(successor);
}
END_TEST

START_TEST(a_call_that_does_not_suit_the_object_is_refused) {
    td_shared *queue = int_queue(session), *other;
    td_tensor *results[2];
    assert_fails(td_table_remove(queue, INT(1)), TD_INVALID_ARGUMENT, "\"table\"");
    assert_fails(td_table_remove(NULL, INT(1)), TD_INVALID_ARGUMENT, "NULL");
    assert_fails(td_queue_take(queue, 0, 2, results), TD_INVALID_ARGUMENT, "1 components, not 2");
    assert_fails(td_queue_put(queue, TD_INPUTS(FLOATS(1)), 0), TD_INVALID_ARGUMENT, "float32");
    assert_fails(td_queue_take_many(queue, 1LL << 32, false, 0, 1, results), TD_INVALID_ARGUMENT,
                 "4294967296");
    assert_fails(td_queue_take(queue, -1, 1, results), TD_INVALID_ARGUMENT, "timeout");
    assert_fails(td_queue_open(session, "x", TD_QUEUE_OPTIONS(.capacity = 1), &other),
                 TD_INVALID_ARGUMENT, "0 components");
    assert_fails(td_queue_open(session, "x", TD_QUEUE_OPTIONS(.reserve = 1), &other),
                 TD_INVALID_ARGUMENT, "shuffles");
    assert_fails(td_table_open(session, "x", TD_TABLE_OPTIONS(.key = TD_INT64), &other),
                 TD_INVALID_ARGUMENT, "both");
    assert_fails(td_table_open(session, "", NULL, &other), TD_INVALID_ARGUMENT, "empty");
    td_shared_destroy(queue);
}
END_TEST

/* An interrupt that comes once the daemon has given the element away. */
static bool after_the_reply(void *producer) {
    td_set_interrupt((td_interrupt){0}); /* the calls below must not come back here */
    await_stat("waiters", 1);
    assert_ok(td_queue_put(producer, TD_INPUTS(INT(1)), 0));
    await_stat("calls_under_way", 0);
    return true;
}

static bool always(void *context) {
    (void)context;
    return true;
}

START_TEST(a_take_that_is_interrupted_too_late_keeps_its_element) {
    td_session *other = connect_again();
    td_shared *producer = int_queue(session), *consumer = int_queue(other);
    td_tensor *element;
    td_set_interrupt((td_interrupt){always});
    assert_fails(td_queue_take(consumer, 0, 1, &element), TD_CANCELLED, "interrupted");
    td_set_interrupt((td_interrupt){0});
    assert_ok(td_flush(other));
    await_stat("calls_under_way", 0);
    assert_ok(td_flush(other)); /* which reads the cancelled take's reply */

    td_set_interrupt((td_interrupt){after_the_reply, producer});
    assert_fails(td_queue_take(consumer, 0, 1, &element), TD_CANCELLED, "interrupted");
    td_set_interrupt((td_interrupt){0});
    assert_ok(td_queue_put(producer, TD_INPUTS(INT(2)), 0));
    ck_assert_int_eq(take_int(consumer), 1);
    ck_assert_int_eq(take_int(consumer), 2);

    td_set_interrupt((td_interrupt){always});
    assert_fails(td_queue_take(consumer, 0, 1, &element), TD_CANCELLED, "interrupted");
    td_set_interrupt((td_interrupt){0});
    td_shared_destroy(consumer);
    await_stat("waiters", 0);
    td_shared_destroy(producer);
    td_disconnect(other);
}
END_TEST

/* The daemon has no room for a second copy, and the reader's own memory does not grow by one. */
START_TEST(a_large_element_passes_between_processes_with_no_copy) {
    enum { COUNT = 8 << 20, BYTES = COUNT * sizeof(int32_t) };
    daemon_restart_with("--memory-limit", "48M");
    const td_queue_options *options = TD_QUEUE_OPTIONS(TD_COMPONENTS({TD_INT32, -1}));
    td_shared *queue;
    child producer = child_fork();
    if (producer.pid == 0) {
        td_session *own = connect_again();
        td_draft *draft = draft_pattern(own, COUNT, 3);
        assert_ok(td_queue_open(own, "q", options, &queue));
        assert_ok(td_queue_put(queue, TD_INPUTS(td_input_draft(draft)), 0));
        child_exit();
    }
    td_tensor *element;
    assert_ok(td_queue_open(session, "q", options, &queue));
    size_t before = process_memory(getpid(), "RssAnon");
    assert_ok(td_queue_take(queue, 0, 1, &element));
    child_join(&producer);
    td_view view = map_view(element);
    assert_view(view, COUNT, 3);
    if (!IS_SANITIZED) { /* whose shadow of what was read is private memory */
        ck_assert_uint_lt(process_memory(getpid(), "RssAnon"), before + BYTES / 2);
    }
    td_view_unmap(&view);
    td_tensor_release(element);
    td_shared_destroy(queue);
    assert_ok(td_delete(session, "q"));
    await_stat("bytes_in_use", 0);
}
END_TEST

Suite *test_suite(void) {
    return SUITE_OF("shared", daemon_setup, daemon_teardown,
                    a_table_keeps_its_first_default_for_those_that_give_none,
                    a_take_of_an_accumulator_says_how_many_it_combined,
                    sparse_indices_are_of_either_width_and_may_be_resident,
                    a_closed_queue_gives_what_is_left_and_then_out_of_range,
                    a_barrier_gives_the_elements_that_are_complete,
                    a_name_alone_finds_what_exists_and_makes_nothing,
                    an_object_neither_makes_nor_meets_a_successor,
                    a_call_that_does_not_suit_the_object_is_refused,
                    a_take_that_is_interrupted_too_late_keeps_its_element,
                    a_large_element_passes_between_processes_with_no_copy);
}

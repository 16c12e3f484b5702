/* What can be stored, and the ways of sending it. */
#include "tests/integration/tensors.h"

#include <math.h>
#include <stdlib.h>

static const td_dtype numeric_dtypes[] = {
    TD_FLOAT16,   TD_FLOAT32,    TD_FLOAT64, TD_BFLOAT16, TD_FLOAT8_E5M2, TD_FLOAT8_E4M3FN,
    TD_COMPLEX64, TD_COMPLEX128, TD_INT8,    TD_INT16,    TD_INT32,       TD_INT64,
    TD_UINT8,     TD_UINT16,     TD_UINT32,  TD_UINT64,   TD_BOOL,
};

static void assert_round_trip(td_dtype dtype, int rank, const int64_t *shape) {
    size_t count = 1;
    for (int axis = 0; axis < rank; axis++) {
        count *= shape[axis];
    }
    size_t size = count * td_dtype_size(dtype);
    uint8_t *bytes = malloc(size + 1);
    ck_assert_ptr_nonnull(bytes);
    for (size_t i = 0; i < size; i++) {
        bytes[i] = (i * 7 + i / 251) % (dtype == TD_BOOL ? 2 : 256);
    }
    td_tensor *tensor;
    assert_ok(td_get_session_handle(session, td_input_array(dtype, rank, shape, bytes), &tensor));
    ck_assert_int_eq(td_tensor_dtype(tensor), dtype);
    ck_assert_int_eq(td_tensor_rank(tensor), rank);
    ck_assert_uint_eq(td_tensor_count(tensor), count);
    ck_assert_ptr_nonnull(strstr(td_tensor_handle(tensor), td_dtype_name(dtype)));
    td_view view = map_view(tensor);
    ck_assert(view.dtype == dtype && view.rank == rank && view.count == count);
    for (int axis = 0; axis < rank; axis++) {
        ck_assert(view.shape[axis] == shape[axis] && td_tensor_shape(tensor)[axis] == shape[axis]);
    }
    ck_assert_msg(memcmp(view.data, bytes, size) == 0, "%zu of %s changed", count,
                  td_dtype_name(dtype));
    td_view_unmap(&view);
    td_tensor_release(tensor);
    free(bytes);
}

START_TEST(every_numeric_dtype_comes_back_unchanged_at_every_size) {
    for (size_t i = 0; i < sizeof numeric_dtypes / sizeof *numeric_dtypes; i++) {
        assert_round_trip(numeric_dtypes[i], 0, NULL);
        assert_round_trip(numeric_dtypes[i], TD_SHAPE(0));
        assert_round_trip(numeric_dtypes[i], TD_SHAPE(3, 0, 2));
        assert_round_trip(numeric_dtypes[i], TD_SHAPE(2, 3, 5));
        assert_round_trip(numeric_dtypes[i], TD_SHAPE(16385));
        assert_round_trip(numeric_dtypes[i], TD_SHAPE(3, 100003));
    }
    ck_assert_uint_eq(stat_now("handles"), 0);
    ck_assert_uint_eq(stat_now("pins"), 0);
}
END_TEST

static void assert_strings_round_trip(const td_string *strings, size_t count) {
    td_tensor *tensor;
    assert_ok(td_get_session_handle(session, td_input_array(TD_STRING, TD_SHAPE(count), strings),
                                    &tensor));
    td_view view = map_view(tensor);
    td_tensor_release(tensor);
    ck_assert_uint_eq(view.count, count);
    const td_string *read = view.data;
    for (size_t i = 0; i < count; i++) {
        ck_assert_uint_eq(read[i].size, strings[i].size);
        ck_assert_mem_eq(read[i].data, strings[i].data, strings[i].size);
    }
    td_view_unmap(&view);
}

START_TEST(strings_keep_any_bytes_at_any_length) {
    static int32_t long_text[LARGE];
    fill_pattern(long_text, LARGE, 1);
    const td_string strings[] = {
        {"plain", 5}, {"", 0}, {"a\0b\xff", 4}, {(const char *)long_text, sizeof long_text}};
    assert_strings_round_trip(strings, 0);
    assert_strings_round_trip(strings, 3);
    assert_strings_round_trip(strings, 4);
}
END_TEST

START_TEST(a_bad_array_is_refused_with_its_fault) {
    int32_t one = 1;
    const int64_t deep[13] = {0};
    const struct {
        td_input value;
        const char *phrase;
    } cases[] = {
        {td_input_scalar(TD_RESOURCE, &one), "cannot be stored"},
        {td_input_scalar((td_dtype)99, &one), "dtype 99"},
        {td_input_scalar(TD_INT32, NULL), "is NULL"},
        {td_input_array(TD_INT32, TD_SHAPE(2, -3), &one), "negative"},
        {td_input_array(TD_INT32, TD_SHAPE(INT64_MAX, 4), &one), "too many elements"},
        {td_input_array(TD_INT32, 13, deep, &one), "rank 13"},
        {td_input_array(TD_INT32, -1, NULL, &one), "rank -1"},
        {td_input_tensor(NULL), "tensor is NULL"},
        {td_input_handle(""), "handle is empty"},
        {{0}, "td_input"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        assert_fails(td_put(session, cases[i].value, NULL, NULL), TD_INVALID_ARGUMENT,
                     cases[i].phrase);
    }
    td_input fine = td_input_scalar(TD_INT32, &one);
    assert_fails(td_put(session, fine, TD_PUT_OPTIONS(.name = "n", .ttl = NAN), NULL),
                 TD_INVALID_ARGUMENT, "ttl");
    assert_fails(td_put(session, fine, &(td_put_options){.name = "n"}, NULL), TD_INVALID_ARGUMENT,
                 "TD_PUT_OPTIONS");
    assert_ok(td_put(session, fine, NULL, NULL));
    ck_assert_uint_eq(stat_now("handles"), 0);
}
END_TEST

START_TEST(a_read_must_match_the_dtype_and_the_count) {
    td_tensor *tensor = put_pattern(session, NULL, SMALL, 5);
    int32_t elements[SMALL];
    assert_fails(td_tensor_read(tensor, TD_FLOAT32, SMALL, elements), TD_INVALID_ARGUMENT,
                 "int32 [100]");
    assert_fails(td_tensor_read(tensor, TD_INT32, SMALL - 1, elements), TD_INVALID_ARGUMENT,
                 "int32 [100]");
    assert_ok(td_tensor_read(tensor, TD_INT32, SMALL, elements));
    ck_assert(has_pattern(elements, SMALL, 5));
    td_tensor_release(tensor);
}
END_TEST

START_TEST(a_tensor_with_a_handle_is_stored_again_without_a_copy) {
    td_session *other = connect_again();
    td_tensor *first = put_pattern(other, NULL, LARGE, 3), *second;
    uint64_t bytes = stat_now("bytes_in_use");
    assert_ok(td_get_session_handle(session, td_input_tensor(first), &second));
    ck_assert_str_ne(td_tensor_handle(first), td_tensor_handle(second));
    ck_assert_uint_eq(stat_now("bytes_in_use"), bytes);
    td_tensor_release(first);
    td_disconnect(other);
    await_stat("handles", 1);
    assert_pattern(second, LARGE, 3);
    td_tensor_release(second);
}
END_TEST

START_TEST(a_result_with_no_handle_can_be_stored) {
    const size_t counts[] = {SMALL, MEDIUM, LARGE};
    for (int i = 0; i < 3; i++) {
        td_tensor *x = put_pattern(session, NULL, counts[i], 0), *result, *stored;
        assert_ok(td_run(step.graph,
                         TD_STEP(TD_FEEDS({step.x, td_input_tensor(x)}), TD_FETCHES(step.y)),
                         &result));
        ck_assert_ptr_null(td_tensor_handle(result));
        assert_ok(td_get_session_handle(session, td_input_tensor(result), &stored));
        assert_pattern(stored, counts[i], 1);
        td_tensor_release(x);
        td_tensor_release(result);
        td_tensor_release(stored);
    }
}
END_TEST

START_TEST(a_tensor_or_a_draft_of_another_daemon_is_copied) {
    test_daemon second = {0};
    daemon_start(&second, NULL);
    td_session *elsewhere;
    assert_ok(td_connect(second.socket, &elsewhere));
    td_tensor *there = put_pattern(elsewhere, NULL, LARGE, 9), *from_tensor, *from_draft;
    td_draft *draft = draft_pattern(elsewhere, LARGE, 10);
    assert_ok(td_get_session_handle(session, td_input_tensor(there), &from_tensor));
    assert_ok(td_get_session_handle(session, td_input_draft(draft), &from_draft));
    td_draft_destroy(draft);
    td_tensor_release(there);
    td_disconnect(elsewhere);
    daemon_stop(&second);
    assert_pattern(from_tensor, LARGE, 9);
    assert_pattern(from_draft, LARGE, 10);
    td_tensor_release(from_tensor);
    td_tensor_release(from_draft);
}
END_TEST

Suite *test_suite(void) {
    return SUITE_OF(
        "values", step_setup, step_teardown, every_numeric_dtype_comes_back_unchanged_at_every_size,
        strings_keep_any_bytes_at_any_length, a_bad_array_is_refused_with_its_fault,
        a_read_must_match_the_dtype_and_the_count,
        a_tensor_with_a_handle_is_stored_again_without_a_copy,
        a_result_with_no_handle_can_be_stored, a_tensor_or_a_draft_of_another_daemon_is_copied);
}

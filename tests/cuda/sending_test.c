/* Sending a GPU's arrays and drafts to the daemon. */
#include "proto/base/list.h"
#include "tests/cuda/sharing.h"
#include "tests/integration/child.h"

START_TEST(an_array_stays_on_its_gpu_and_follows_its_stream) {
    void *array = client_allocate(0, sizeof(int32_t[LARGE]));
    CUstream stream;
    assert_cuda(td_cuda.StreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    client_write_pattern(array, LARGE, 5, stream);
    td_tensor *tensor;
    assert_ok(td_put(session, td_input_device_array(TD_INT32, TD_SHAPE(LARGE), NULL, array, stream),
                     NULL, &tensor));
    ck_assert(client_can_write(0, array));
    ck_assert(is_on(tensor, "GPU:0"));
    ck_assert_uint_eq(stat_now("gpu_bytes_uploaded") + stat_now("gpu_bytes_downloaded"), 0);
    assert_pattern(tensor, LARGE, 5);
    td_tensor_release(tensor);
    assert_ok(td_flush(session));
    ck_assert_uint_eq(stat_now("gpu_bytes_in_use"), 0);
}
END_TEST

static void assert_gathered(const char *device) {
    enum { A = 2, B = 3, C = 5, MIDDLE = 500 };
    static const int64_t layouts[][3] = {{15, 5, 1},  {40, 8, 1}, {1, 2, 6},     {5, 10, 1},
                                         {60, 20, 2}, {0, 1, 0},  {-15, -5, -1}, {15, -5, 1},
                                         {1, 1, 1},   {0, 0, 0}};
    int32_t *array = client_allocate(0, sizeof(int32_t[2 * MIDDLE]));
    client_write_pattern(array, 2 * (size_t)MIDDLE, -MIDDLE, NULL);
    for (size_t i = 0; i < TD_LENGTH(layouts); i++) {
        const int64_t *strides = layouts[i];
        td_tensor *tensor;
        int32_t got[A * B * C];
        assert_ok(td_put(
            session,
            td_input_device_array(TD_INT32, TD_SHAPE(A, B, C), strides, array + MIDDLE, NULL),
            TD_PUT_OPTIONS(.device = device), &tensor));
        assert_ok(td_tensor_read(tensor, TD_INT32, TD_LENGTH(got), got));
        for (int at = 0; at < A * B * C; at++) {
            ck_assert_int_eq(got[at], at / (B * C) * strides[0] + at / C % B * strides[1] +
                                          at % C * strides[2]);
        }
        td_tensor_release(tensor);
    }
}

START_TEST(strided_arrays_are_gathered) {
    assert_gathered(NULL);
}
END_TEST

START_TEST(an_array_for_the_host_takes_none_of_the_daemons_gpu) {
    assert_gathered("CPU:0");
    ck_assert_uint_eq(stat_now("gpu_bytes_downloaded") + stat_now("gpu_bytes_cached"), 0);
}
END_TEST

START_TEST(a_widely_spread_array_reaches_the_host_in_parts) {
    enum { ROWS = 7, COLUMNS = 3, ROW_STEP = 500000, COUNT = ROWS * ROW_STEP };
    int32_t *array = client_allocate(0, sizeof(int32_t[COUNT])), got[COLUMNS][ROWS];
    client_write_pattern(array, COUNT, 0, NULL);
    /* The first is how CuPy writes -2. */
    const int64_t strides[] = {(int64_t)((uint64_t)-8 / 4), ROW_STEP};
    td_tensor *tensor;
    assert_ok(td_put(
        session, td_input_device_array(TD_INT32, TD_SHAPE(COLUMNS, ROWS), strides, array + 4, NULL),
        TD_PUT_OPTIONS(.device = "CPU:0"), &tensor));
    assert_ok(td_tensor_read(tensor, TD_INT32, sizeof got / sizeof(int32_t), got));
    for (int at = 0; at < COLUMNS * ROWS; at++) {
        ck_assert_int_eq(got[at / ROWS][at % ROWS], 4 - at / ROWS * 2 + at % ROWS * ROW_STEP);
    }
    td_tensor_release(tensor);
}
END_TEST

START_TEST(a_bundle_mixes_arrays_of_the_host_and_a_gpu) {
    void *array = client_allocate(0, sizeof(int32_t[SMALL]));
    client_write_pattern(array, SMALL, 6, NULL);
    const td_member members[] = {
        {"gpu", td_input_device_array(TD_INT32, TD_SHAPE(SMALL), NULL, array, NULL)},
        {"empty", td_input_device_array(TD_INT32, TD_SHAPE(0), NULL, NULL, NULL)},
        {"host", td_input_scalar(TD_INT32, &(int32_t){7})}};
    const char *devices[] = {NULL, "GPU:0", "CPU:0"};
    for (size_t i = 0; i < TD_LENGTH(devices); i++) {
        td_bundle *bundle;
        assert_ok(td_publish(session, "model", 3, members, TD_PUBLISH_OPTIONS(.device = devices[i]),
                             NULL));
        assert_ok(td_get_bundle(session, "model", &bundle));
        ck_assert(is_on(td_bundle_find(bundle, "gpu"), devices[i] ? devices[i] : "GPU:0"));
        ck_assert(is_on(td_bundle_find(bundle, "host"), devices[i] ? devices[i] : "CPU:0"));
        assert_pattern(td_bundle_find(bundle, "gpu"), SMALL, 6);
        ck_assert_int_eq(read_int(td_bundle_find(bundle, "host")), 7);
        td_bundle_destroy(bundle);
    }
}
END_TEST

START_TEST(host_memory_is_not_taken_for_a_gpus) {
    client_use_gpu(0);
    assert_fails(td_put(session,
                        td_input_device_array(TD_INT32, 0, NULL, NULL, &(int32_t){1}, NULL), NULL,
                        NULL),
                 TD_INVALID_ARGUMENT, "not an address on a GPU");
}
END_TEST

START_TEST(a_commit_waits_for_the_writes_and_ends_them) {
    child writer = child_fork();
    if (!writer.pid) {
        td_session *own = connect_again();
        td_draft *draft = gpu_draft(own, MEDIUM), *neighbour = gpu_draft(own, MEDIUM);
        CUstream stream;
        assert_cuda(td_cuda.StreamCreate(&stream, CU_STREAM_NON_BLOCKING));
        client_write_pattern(td_draft_data(draft), MEDIUM, 8, stream);
        assert_ok(td_put(own, td_input_draft(draft), TD_PUT_OPTIONS(.name = "w"), NULL));
        child_tell(&writer);
        child_hear(&writer);
        ck_assert(client_can_write(td_draft_gpu(neighbour), td_draft_data(neighbour)));
        ck_assert(!client_can_write(td_draft_gpu(draft), td_draft_data(draft)));
        child_exit();
    }
    child_hear(&writer);
    td_tensor *tensor = hold(session, "w");
    ck_assert(is_on(tensor, "GPU:0"));
    assert_pattern(tensor, MEDIUM, 8);
    child_tell(&writer);
    child_join(&writer);
    assert_pattern(tensor, MEDIUM, 8);
    td_tensor_release(tensor);
}
END_TEST

START_TEST(a_draft_goes_to_another_session_by_a_copy_on_the_gpu) {
    td_session *other = connect_again();
    td_draft *draft = gpu_draft(other, SMALL);
    client_write_pattern(td_draft_data(draft), SMALL, 9, NULL);
    td_tensor *tensor;
    assert_ok(td_put(session, td_input_draft(draft), NULL, &tensor));
    td_draft_destroy(draft);
    td_disconnect(other);
    assert_pattern(tensor, SMALL, 9);
    td_tensor_release(tensor);
}
END_TEST

Suite *test_suite(void) {
    return SUITE_OF(
        "sending", sharing_setup, daemon_teardown, an_array_stays_on_its_gpu_and_follows_its_stream,
        strided_arrays_are_gathered, an_array_for_the_host_takes_none_of_the_daemons_gpu,
        a_widely_spread_array_reaches_the_host_in_parts,
        a_bundle_mixes_arrays_of_the_host_and_a_gpu, host_memory_is_not_taken_for_a_gpus,
        a_commit_waits_for_the_writes_and_ends_them,
        a_draft_goes_to_another_session_by_a_copy_on_the_gpu);
}

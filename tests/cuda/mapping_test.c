/* Mapping GPU tensors in other processes, which may see other GPUs. */
#include "proto/base/clock.h"
#include "proto/base/list.h"
#include "tests/cuda/sharing.h"
#include "tests/integration/child.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static bool has_loaded_cuda(void) {
    return dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
}

static void await_unmapped(const void *data) {
    for (int64_t deadline = td_now() + 60 * TD_SECOND; client_mapping_of(data); usleep(1000)) {
        ck_assert_msg(td_now() < deadline, "the chunk stayed mapped");
    }
}

/* Shows this process only these of the daemon's first two GPUs; -1 is none. */
static void show_gpus(int first, int second) {
    const char *given = getenv("CUDA_VISIBLE_DEVICES");
    char names[2][64] = {"0", "1"}, list[sizeof names];
    if (given) {
        sscanf(given, "%63[^,],%63[^,]", names[0], names[1]);
    }
    snprintf(list, sizeof list, "%s%s%s", first < 0 ? "" : names[first], second < 0 ? "" : ",",
             second < 0 ? "" : names[second]);
    setenv("CUDA_VISIBLE_DEVICES", list, 1);
}

/* The stand-in has; a real host may not. */
static bool has_second_gpu(void) {
    td_status status = td_put(session, td_input_scalar(TD_INT32, &(int32_t){0}),
                              TD_PUT_OPTIONS(.device = "GPU:1"), NULL);
    const char *libraries = getenv("LD_LIBRARY_PATH");
    ck_assert(status == TD_OK || !libraries || !strstr(libraries, "standin"));
    return status == TD_OK;
}

/* ---- Views ---- */

START_TEST(another_process_maps_a_tensor_with_no_copy) {
    td_tensor_release(put_on(session, "GPU:0", "large", LARGE, 1));
    td_tensor_release(put_on(session, "GPU:0", "small", 1, 2));
    child reader = child_fork();
    if (!reader.pid) {
        td_session *own = connect_again();
        td_view large = view_of_name(own, "large"), small = view_of_name(own, "small");
        ck_assert_uint_eq((uintptr_t)small.data % 256, 0);
        assert_device_view(large, LARGE, 1);
        assert_device_view(small, 1, 2);
        child_exit();
    }
    child_join(&reader);
    ck_assert_uint_eq(stat_now("gpu_bytes_downloaded"), 0);
    ck_assert(!has_loaded_cuda());
}
END_TEST

START_TEST(host_copies_need_no_cuda) {
    td_tensor *tensor = put_on(session, "GPU:0", NULL, LARGE, 3);
    td_bundle *bundle;
    assert_ok(
        td_publish(session, "model", 1, &(td_member){"w", td_input_tensor(tensor)}, NULL, NULL));
    assert_ok(td_get_bundle(session, "model", &bundle));
    ck_assert_uint_eq(stat_now("gpu_bytes_downloaded"), 0);
    td_view view = map_view(td_bundle_find(bundle, "w"));
    ck_assert_int_eq(view.gpu, -1);
    assert_view(view, LARGE, 3);
    ck_assert(!has_loaded_cuda());
    td_view_unmap(&view);
    td_bundle_destroy(bundle);
    td_tensor_release(tensor);
}
END_TEST

START_TEST(a_view_cannot_be_written) {
    td_tensor *tensor = put_on(session, "GPU:0", "w", SMALL, 4);
    child vandal = child_fork();
    if (!vandal.pid) {
        td_view view = view_of_name(connect_again(), "w");
        ck_assert(!client_can_write(view.gpu, view.data));
        child_exit();
    }
    child_join(&vandal);
    assert_pattern(tensor, SMALL, 4);
    td_tensor_release(tensor);
}
END_TEST

START_TEST(mapping_leaves_the_threads_context_alone) {
    td_tensor_release(put_on(session, "GPU:0", "w", SMALL, 4));
    td_view view = view_of_name(session, "w");
    td_view_unmap(&view);
    client_load_driver();
    ck_assert_int_eq(td_cuda.CtxSynchronize(), CUDA_ERROR_INVALID_CONTEXT);
}
END_TEST

START_TEST(only_what_is_on_a_gpu_maps_there_and_all_or_none) {
    td_tensor *tensors[] = {put_on(session, "GPU:0", NULL, SMALL, 1),
                            put_on(session, "GPU:0", NULL, SMALL, 2),
                            put_pattern(session, NULL, SMALL, 3)};
    td_view views[3];
    assert_fails(td_tensors_map_device(3, tensors, views), TD_INVALID_ARGUMENT, "in host memory");
    assert_ok(td_delete(session, td_tensor_handle(tensors[1])));
    assert_fails(td_tensors_map_device(2, tensors, views), TD_NOT_FOUND, "");
    ck_assert_uint_eq(stat_now("pins"), 0);
    for (size_t i = 0; i < TD_LENGTH(tensors); i++) {
        td_tensor_release(tensors[i]);
    }
}
END_TEST

enum { MEMBERS = 300, MEMBER_COUNT = 8192, FEW_CHUNKS = 8 };

static td_bundle *publish_model(void) {
    static int32_t elements[MEMBERS + MEMBER_COUNT];
    static const int64_t shape[] = {MEMBER_COUNT};
    char keys[MEMBERS][16];
    td_member members[MEMBERS];
    fill_pattern(elements, TD_LENGTH(elements), 0);
    for (int i = 0; i < MEMBERS; i++) {
        snprintf(keys[i], sizeof keys[i], "%d", i);
        members[i] = (td_member){keys[i], td_input_array(TD_INT32, 1, shape, elements + i)};
    }
    td_bundle *bundle;
    assert_ok(td_publish(session, "model", MEMBERS, members, TD_PUBLISH_OPTIONS(.device = "GPU:0"),
                         NULL));
    assert_ok(td_get_bundle(session, "model", &bundle));
    return bundle;
}

static int count_mappings(const td_view *views, int count) {
    int distinct = 0;
    for (int i = 0; i < count; i++) {
        int first = 0;
        while (client_mapping_of(views[first].data) != client_mapping_of(views[i].data)) {
            first++;
        }
        distinct += first == i;
    }
    return distinct;
}

START_TEST(a_bundle_takes_a_few_imports_and_gives_them_back) {
    td_bundle *bundle = publish_model();
    td_tensor *tensors[MEMBERS];
    td_view views[MEMBERS];
    for (int i = 0; i < MEMBERS; i++) {
        tensors[i] = td_bundle_tensor(bundle, i);
    }
    client_use_gpu(0);
    size_t descriptors = process_descriptors(getpid());
    assert_ok(td_tensors_map_device(MEMBERS, tensors, views));
    td_bundle_destroy(bundle);
    int chunks = count_mappings(views, MEMBERS);
    ck_assert(chunks > 1 && chunks <= FEW_CHUNKS);
    ck_assert_uint_le(process_descriptors(getpid()),
                      descriptors + chunks); /* a driver may keep its own */

    td_session *other = connect_again();
    td_view again = view_of_name(other, "model/0");
    const void *first = views[0].data, *last = views[MEMBERS - 1].data;
    ck_assert_ptr_eq(again.data, first);
    td_view_unmap(&again);
    td_disconnect(other);

    for (int i = 0; i < MEMBERS; i++) {
        assert_device_view(views[i], MEMBER_COUNT, i);
        td_view_unmap(&views[i]);
    }
    ck_assert_uint_eq(stat_now("gpu_bytes_downloaded"), 0);
    await_stat("pins", 0);
    await_unmapped(first);
    await_unmapped(last);
}
END_TEST

/* ---- Which GPU ---- */

START_TEST(a_process_with_no_gpu_is_told_why) {
    td_tensor *tensor = put_on(session, "GPU:0", NULL, SMALL, 1);
    show_gpus(-1, -1);
    assert_fails(td_tensor_map_device(tensor, &(td_view){0}), TD_FAILED_PRECONDITION,
                 "CUDA_VISIBLE_DEVICES");
    assert_pattern(tensor, SMALL, 1);
    td_tensor_release(tensor);
}
END_TEST

START_TEST(a_hidden_gpu_is_named_and_nothing_is_kept) {
    if (!has_second_gpu()) {
        return;
    }
    td_tensor *tensor = put_on(session, "GPU:0", NULL, SMALL, 1);
    show_gpus(1, -1);
    client_use_gpu(0);
    size_t descriptors = process_descriptors(getpid());
    td_draft *draft;
    assert_fails(td_tensor_map_device(tensor, &(td_view){0}), TD_FAILED_PRECONDITION,
                 "hides from this process");
    assert_fails(td_draft_create(session, TD_INT32, TD_SHAPE(SMALL), "GPU:0", &draft),
                 TD_FAILED_PRECONDITION, "is on GPU-");
    await_stat("pins", 0);
    ck_assert_uint_eq(process_descriptors(getpid()), descriptors);
    td_tensor_release(tensor);
}
END_TEST

START_TEST(ordinals_are_this_processes_own) {
    if (!has_second_gpu()) {
        return;
    }
    td_tensor_release(put_on(session, "GPU:0", "w", SMALL, 1));
    show_gpus(1, 0);
    td_view view = view_of_name(session, "w");
    ck_assert_int_eq(view.gpu, 1);
    assert_device_view(view, SMALL, 1);
    td_view_unmap(&view);

    void *array = client_allocate(0, sizeof(int32_t[SMALL]));
    client_write_pattern(array, SMALL, 2, NULL);
    td_tensor *tensor;
    assert_ok(td_put(session, td_input_device_array(TD_INT32, TD_SHAPE(SMALL), NULL, array, NULL),
                     NULL, &tensor));
    ck_assert(is_on(tensor, "GPU:1"));
    assert_pattern(tensor, SMALL, 2);
    td_tensor_release(tensor);
}
END_TEST

START_TEST(an_array_on_a_gpu_that_the_daemon_lacks_goes_to_the_host) {
    const char *given = getenv("CUDA_VISIBLE_DEVICES");
    char *visible = given ? strdup(given) : NULL;
    show_gpus(-1, -1);
    daemon_restart(NULL);
    ck_assert_int_eq(
        visible ? setenv("CUDA_VISIBLE_DEVICES", visible, 1) : unsetenv("CUDA_VISIBLE_DEVICES"), 0);
    free(visible);
    void *array = client_allocate(0, sizeof(int32_t[LARGE]));
    CUstream stream;
    assert_cuda(td_cuda.StreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    client_write_pattern(array, LARGE, 5, stream);
    const td_member members[] = {
        {"large", td_input_device_array(TD_INT32, TD_SHAPE(LARGE), NULL, array, stream)},
        {"one", td_input_device_array(TD_INT32, TD_SHAPE(1), NULL, array, stream)}};
    assert_ok(td_publish(session, "model", 2, members, NULL, NULL));
    td_tensor *large = hold(session, "model/large"), *one = hold(session, "model/one");
    ck_assert(is_on(large, "CPU:0"));
    assert_pattern(large, LARGE, 5);
    assert_pattern(one, 1, 5);
    td_tensor_release(large);
    td_tensor_release(one);
    assert_fails(td_put(session, members[1].value, TD_PUT_OPTIONS(.device = "GPU:0"), NULL),
                 TD_INVALID_ARGUMENT, "GPU");
    await_stat("pins", 0);
}
END_TEST

Suite *test_suite(void) {
    return SUITE_OF(
        "mapping", sharing_setup, daemon_teardown, another_process_maps_a_tensor_with_no_copy,
        host_copies_need_no_cuda, a_view_cannot_be_written,
        mapping_leaves_the_threads_context_alone, only_what_is_on_a_gpu_maps_there_and_all_or_none,
        a_bundle_takes_a_few_imports_and_gives_them_back, a_process_with_no_gpu_is_told_why,
        a_hidden_gpu_is_named_and_nothing_is_kept, ordinals_are_this_processes_own,
        an_array_on_a_gpu_that_the_daemon_lacks_goes_to_the_host);
}

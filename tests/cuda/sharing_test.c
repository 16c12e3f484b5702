/* GPU tensors between processes: mapping them, sending arrays, and what outlives what. */
#include "proto/base/clock.h"
#include "proto/base/list.h"
#include "tests/cuda/gpu_client.h"
#include "tests/integration/child.h"

#include <dirent.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static void setup(void) {
    daemon_start(&the_daemon, NULL);
    session = connect_again();
}

static td_tensor *put_on(td_session *owner, const char *device, const char *name, size_t count,
                         int32_t seed) {
    int32_t *elements = malloc(count * sizeof *elements);
    fill_pattern(elements, count, seed);
    td_tensor *tensor;
    assert_ok(td_put(owner, td_input_array(TD_INT32, TD_SHAPE(count), elements),
                     TD_PUT_OPTIONS(.name = name, .device = device), &tensor));
    free(elements);
    return tensor;
}

static td_view device_view(td_tensor *tensor) {
    td_view view;
    assert_ok(td_tensor_map_device(tensor, &view));
    return view;
}

/* Nothing but its pin keeps the bytes, unless the name does. */
static td_view view_of_name(td_session *reader, const char *name) {
    td_tensor *tensor = hold(reader, name);
    td_view view = device_view(tensor);
    td_tensor_release(tensor);
    return view;
}

static td_draft *gpu_draft(td_session *owner, size_t count) {
    td_draft *draft;
    assert_ok(td_draft_create(owner, TD_INT32, TD_SHAPE(count), "GPU:0", &draft));
    client_use_gpu(td_draft_gpu(draft));
    return draft;
}

/* Overwrites any free memory that a tensor of this size could have had. */
static void reuse_gpu_memory(size_t count) {
    td_tensor *others[3];
    assert_ok(td_flush(session));
    for (size_t i = 0; i < TD_LENGTH(others); i++) {
        others[i] = put_on(session, "GPU:0", NULL, count, -1);
    }
    for (size_t i = 0; i < TD_LENGTH(others); i++) {
        td_tensor_release(others[i]);
    }
    assert_ok(td_flush(session));
}

static bool is_on(const td_tensor *tensor, const char *device) {
    return strstr(td_tensor_device(tensor), device);
}

static bool has_loaded_cuda(void) {
    return dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
}

static int count_descriptors(void) {
    DIR *folder = opendir("/proc/self/fd");
    ck_assert_ptr_nonnull(folder);
    int count = 0;
    while (readdir(folder)) {
        count++;
    }
    closedir(folder);
    return count;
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

/* ---- Mapping ---- */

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
    int descriptors = count_descriptors();
    assert_ok(td_tensors_map_device(MEMBERS, tensors, views));
    td_bundle_destroy(bundle);
    int chunks = count_mappings(views, MEMBERS);
    ck_assert(chunks > 1 && chunks <= FEW_CHUNKS);
    ck_assert_int_le(count_descriptors(), descriptors + chunks); /* a driver may keep its own */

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
    int descriptors = count_descriptors();
    td_draft *draft;
    assert_fails(td_tensor_map_device(tensor, &(td_view){0}), TD_FAILED_PRECONDITION,
                 "hides from this process");
    assert_fails(td_draft_create(session, TD_INT32, TD_SHAPE(SMALL), "GPU:0", &draft),
                 TD_FAILED_PRECONDITION, "is on GPU-");
    await_stat("pins", 0);
    ck_assert_int_eq(count_descriptors(), descriptors);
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

/* ---- Sending ---- */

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

/* ---- Lifetimes ---- */

START_TEST(a_view_outlives_overwrite_delete_and_its_session) {
    td_session *reader = connect_again();
    td_tensor_release(put_on(session, "GPU:0", "w", LARGE, 1));
    td_view view = view_of_name(reader, "w");
    td_tensor_release(put_on(session, "GPU:0", "w", LARGE, 2));
    assert_ok(td_delete(session, "w"));
    td_disconnect(reader);
    await_stat("sessions", 1);
    reuse_gpu_memory(LARGE);
    assert_device_view(view, LARGE, 1);
    ck_assert_uint_eq(stat_now("gpu_bytes_in_use"), sizeof(int32_t[LARGE]));
    td_view_unmap(&view);
    await_stat("gpu_bytes_in_use", 0);
}
END_TEST

START_TEST(a_view_outlives_the_daemon) {
    td_tensor_release(put_on(session, "GPU:0", "w", LARGE, 1));
    td_view stopped = view_of_name(session, "w");
    daemon_restart(NULL);
    td_tensor_release(put_on(session, "GPU:0", "w", LARGE, 2));
    td_view killed = view_of_name(session, "w");
    daemon_kill(&the_daemon);
    assert_device_view(stopped, LARGE, 1);
    assert_device_view(killed, LARGE, 2);
    td_view_unmap(&stopped);
    td_view_unmap(&killed);
}
END_TEST

START_TEST(a_view_of_a_variable_does_not_see_updates) {
    td_graph *graph;
    assert_ok(td_graph_create(session, &graph));
    td_graph_set_device(graph, "GPU:0");
    td_output *w = td_shared_variable(graph, "model", "w", TD_INT32, TD_SHAPE(SMALL));
    td_tensor *start = put_on(session, "GPU:0", NULL, SMALL, 10);
    td_output *assign = td_assign(w, td_constant(graph, td_input_tensor(start)));
    td_output *add =
        td_assign_add(w, td_fill(td_ints(graph, TD_SHAPE(SMALL)), td_scalar(graph, TD_INT32, 1)));
    assert_ok(td_run(graph, TD_STEP(TD_TARGETS(assign)), NULL));
    assert_ok(td_run(graph, TD_STEP(TD_TARGETS(add)), NULL));
    td_view before = view_of_name(session, "model/w");
    assert_ok(td_flush(session));
    assert_ok(td_run(graph, TD_STEP(TD_TARGETS(add)), NULL));
    td_view after = view_of_name(session, "model/w");
    assert_device_view(before, SMALL, 11);
    assert_device_view(after, SMALL, 12);
    td_view_unmap(&before);
    td_view_unmap(&after);
    td_tensor_release(start);
    td_graph_destroy(graph);
}
END_TEST

START_TEST(unmapping_waits_for_pending_reads) {
    td_tensor_release(put_on(session, "GPU:0", "w", LARGE, 1));
    td_view view = view_of_name(session, "w");
    assert_ok(td_delete(session, "w"));
    int gpu = view.gpu;
    void *copy = client_allocate(gpu, sizeof(int32_t[LARGE]));
    assert_cuda(td_cuda.MemcpyDtoDAsync((CUdeviceptr)copy, (CUdeviceptr)view.data,
                                        sizeof(int32_t[LARGE]), NULL));
    td_view_unmap(&view);
    reuse_gpu_memory(LARGE);
    ck_assert(client_has_pattern(gpu, copy, LARGE, 1));
}
END_TEST

START_TEST(a_killed_readers_pins_are_freed) {
    td_tensor_release(put_on(session, "GPU:0", "w", LARGE, 1));
    child reader = child_fork();
    if (!reader.pid) {
        view_of_name(connect_again(), "w");
        child_await_kill(&reader);
    }
    child_hear(&reader);
    assert_ok(td_delete(session, "w"));
    ck_assert_uint_eq(stat_now("gpu_bytes_in_use"), sizeof(int32_t[LARGE]));
    child_kill(&reader);
    await_stat("pins", 0);
    await_stat("gpu_bytes_in_use", 0);
}
END_TEST

/* How far from the start of its chunk the next tensor goes, after a writer that had a draft. */
static ptrdiff_t place_after_a_writer(bool is_killed) {
    child writer = child_fork();
    if (!writer.pid) {
        child_hear(&writer);
        td_session *own = connect_again();
        td_draft *draft = gpu_draft(own, MEDIUM);
        if (!is_killed) {
            td_disconnect(own);
            td_draft_destroy(draft);
        }
        child_await_kill(&writer);
    }
    td_tensor_release(put_on(session, "GPU:0", "first", MEDIUM, 1));
    child_tell(&writer);
    child_hear(&writer);
    child_kill(&writer);
    await_stat("gpu_bytes_in_use", sizeof(int32_t[MEDIUM]));
    td_tensor_release(put_on(session, "GPU:0", "next", MEDIUM, 2));
    td_view first = view_of_name(session, "first"), next = view_of_name(session, "next");
    ptrdiff_t place = (const int32_t *)next.data - (const int32_t *)first.data;
    td_view_unmap(&first);
    td_view_unmap(&next);
    return place;
}

START_TEST(an_abandoned_draft_is_reused) {
    ck_assert_int_eq(place_after_a_writer(false), MEDIUM);
}
END_TEST

START_TEST(a_killed_writers_draft_is_not_reused_and_goes_with_its_chunk) {
    ck_assert_int_eq(place_after_a_writer(true), 2 * (ptrdiff_t)MEDIUM);
    assert_ok(td_delete(session, "first"));
    assert_ok(td_delete(session, "next"));
    await_stat("gpu_bytes_in_use", 0);
    await_stat("gpu_bytes_cached", 0);
}
END_TEST

START_TEST(a_forked_child_is_told_why_and_keeps_no_gpu_memory) {
    td_tensor_release(put_on(session, "GPU:0", "w", SMALL, 1));
    td_view view = view_of_name(session, "w"), dropped = view_of_name(session, "w");
    child forked = child_fork();
    if (!forked.pid) {
        td_view_unmap(&dropped);
        assert_fails(td_tensor_map_device(hold(connect_again(), "w"), &dropped),
                     TD_FAILED_PRECONDITION, "forked");
        child_await_kill(&forked);
    }
    child_hear(&forked);
    await_stat("pins", 2);
    assert_device_view(dropped, SMALL, 1);
    td_view_unmap(&view);
    td_view_unmap(&dropped);
    await_stat("pins", 0);
    child_kill(&forked);
}
END_TEST

Suite *test_suite(void) {
    return SUITE_OF(
        "sharing", setup, daemon_teardown, another_process_maps_a_tensor_with_no_copy,
        host_copies_need_no_cuda, a_view_cannot_be_written,
        mapping_leaves_the_threads_context_alone, only_what_is_on_a_gpu_maps_there_and_all_or_none,
        a_bundle_takes_a_few_imports_and_gives_them_back, a_process_with_no_gpu_is_told_why,
        a_hidden_gpu_is_named_and_nothing_is_kept, ordinals_are_this_processes_own,
        an_array_on_a_gpu_that_the_daemon_lacks_goes_to_the_host,
        an_array_stays_on_its_gpu_and_follows_its_stream, strided_arrays_are_gathered,
        an_array_for_the_host_takes_none_of_the_daemons_gpu,
        a_widely_spread_array_reaches_the_host_in_parts,
        a_bundle_mixes_arrays_of_the_host_and_a_gpu, host_memory_is_not_taken_for_a_gpus,
        a_commit_waits_for_the_writes_and_ends_them,
        a_draft_goes_to_another_session_by_a_copy_on_the_gpu,
        a_view_outlives_overwrite_delete_and_its_session, a_view_outlives_the_daemon,
        a_view_of_a_variable_does_not_see_updates, unmapping_waits_for_pending_reads,
        a_killed_readers_pins_are_freed, an_abandoned_draft_is_reused,
        a_killed_writers_draft_is_not_reused_and_goes_with_its_chunk,
        a_forked_child_is_told_why_and_keeps_no_gpu_memory);
}

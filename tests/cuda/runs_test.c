/* Whole runs on a GPU, in the real daemon. */
#include "docs/examples/mnist/network.h"
#include "tests/integration/tensors.h"

enum { PIXELS = 16, CLASSES = 10 };

static td_graph *graph;

static void setup(void) {
    daemon_setup();
    assert_ok(td_find_gpu(session, &(int){0}));
    assert_ok(td_graph_create(session, &graph));
    td_graph_set_device(graph, "GPU:0");
}

static void teardown(void) {
    td_graph_destroy(graph);
    await_stat("gpu_bytes_in_use", 0);
    daemon_teardown();
}

/* Each class has a pixel of its own, so there is something to learn. */
static float train_step(const network *model, int number) {
    float images[IMAGES_PER_STEP][PIXELS], labels[IMAGES_PER_STEP][CLASSES] = {0}, loss;
    for (int row = 0; row < IMAGES_PER_STEP; row++) {
        int class = (row * 7 + number) % CLASSES;
        for (int pixel = 0; pixel < PIXELS; pixel++) {
            images[row][pixel] = pixel == class ? 1 : (float)((row + pixel + number) % 5) / 20;
        }
        labels[row][class] = 1;
    }
    assert_ok(network_step(model, *images, *labels, &loss));
    return loss;
}

START_TEST(the_demo_learns_as_on_the_cpu_and_copies_only_its_feeds) {
    enum { WARM_UP = 5, STEPS = 7, RUNS_PER_STEP = BATCHES_PER_STEP + 2 };
    td_graph *on_cpu;
    network model, reference;
    assert_ok(td_graph_create(session, &on_cpu));
    assert_ok(network_init(&model, graph, PIXELS, CLASSES, 1));
    assert_ok(network_init(&reference, on_cpu, PIXELS, CLASSES, 1));
    float losses[STEPS];
    for (int i = 0; i < STEPS; i++) {
        uint64_t up = stat_now("gpu_bytes_uploaded"), down = stat_now("gpu_bytes_downloaded");
        uint64_t replays = stat_now("gpu_graph_replays");
        losses[i] = train_step(&model, i);
        ck_assert_float_eq_tol(losses[i], train_step(&reference, i), 2e-3);
        if (i >= WARM_UP) {
            ck_assert_uint_eq(stat_now("gpu_bytes_uploaded") - up,
                              IMAGES_PER_STEP * (PIXELS + CLASSES) * sizeof(float));
            ck_assert_uint_eq(stat_now("gpu_bytes_downloaded") - down,
                              BATCHES_PER_STEP * sizeof *losses);
            ck_assert_uint_eq(stat_now("gpu_graph_replays") - replays, RUNS_PER_STEP);
        }
    }
    ck_assert_float_lt(losses[STEPS - 1], losses[0] * 0.9);
    td_graph_destroy(on_cpu);
}

static const char *device_in(const td_trace *trace, const char *op) {
    for (size_t i = 0; td_trace_event_at(trace, i); i++) {
        if (strcmp(td_trace_event_at(trace, i)->op, op) == 0) {
            return strstr(td_trace_event_at(trace, i)->device, "device:") + strlen("device:");
        }
    }
    ck_abort_msg("the trace has no %s", op);
    return NULL;
}

static td_output *apply(const char *op, td_output *input) {
    return td_apply(graph, op, NULL, TD_OUTPUTS(input), 0, NULL);
}

START_TEST(an_op_with_no_gpu_kernel_runs_on_the_cpu_and_the_trace_shows_it) {
    td_output *x = td_placeholder(graph, "x", TD_FLOAT32, TD_SHAPE(5));
    td_output *y = apply("Sqrt", apply("Unique", apply("Square", x)));
    td_tensor *result;
    td_trace *trace;
    assert_ok(td_run(
        graph,
        TD_STEP(TD_FEEDS({x, td_input_array(TD_FLOAT32, TD_SHAPE(5), (float[]){2, -2, 3, 2, -4})}),
                TD_FETCHES(y), .out_trace = &trace),
        &result));
    float found[3];
    assert_ok(td_tensor_read(result, TD_FLOAT32, 3, found));
    ck_assert(found[0] == 2 && found[1] == 3 && found[2] == 4);
    ck_assert_str_eq(device_in(trace, "Square"), "GPU:0");
    ck_assert_str_eq(device_in(trace, "Unique"), "CPU:0");
    ck_assert_str_eq(device_in(trace, "Sqrt"), "GPU:0");
    td_trace_destroy(trace);
    td_tensor_release(result);
}

static td_tensor *put_on_gpu(size_t count, int32_t seed) {
    td_tensor *on_host = put_pattern(session, NULL, count, seed), *on_gpu;
    assert_ok(
        td_put(session, td_input_tensor(on_host), TD_PUT_OPTIONS(.device = "GPU:0"), &on_gpu));
    td_tensor_release(on_host);
    return on_gpu;
}

START_TEST(shape_arithmetic_never_touches_the_gpu) {
    td_tensor *resident = put_on_gpu(SMALL, 0), *result;
    td_output *x = td_placeholder(graph, "x", TD_INT32, TD_SHAPE(-1));
    td_output *half =
        td_apply(graph, "FloorDiv", NULL,
                 TD_OUTPUTS(apply("Size", x), td_scalar(graph, TD_INT32, 2)), 0, NULL);
    td_output *shape =
        td_apply(graph, "Pack", NULL, TD_OUTPUTS(half, td_scalar(graph, TD_INT32, 2)), 0, NULL);
    uint64_t uploaded = stat_now("gpu_bytes_uploaded");
    assert_ok(td_run(graph,
                     TD_STEP(TD_FEEDS({x, td_input_tensor(resident)}),
                             TD_FETCHES(td_get_session_handle_op(td_reshape(x, shape)))),
                     &result));
    ck_assert_int_eq(td_tensor_shape(result)[0], SMALL / 2);
    ck_assert(strstr(td_tensor_device(result), "GPU:0"));
    ck_assert_uint_eq(stat_now("gpu_bytes_uploaded"), uploaded);
    ck_assert_uint_eq(stat_now("gpu_bytes_downloaded") + stat_now("gpu_launches"), 0);
    assert_pattern(result, SMALL, 0);
    td_tensor_release(result);
    td_tensor_release(resident);
}

static int32_t run_for_int(td_output *fetch) {
    td_tensor *result;
    assert_ok(td_run(graph, TD_STEP(TD_FETCHES(fetch)), &result));
    int32_t number = read_int(result);
    td_tensor_release(result);
    return number;
}

START_TEST(a_variable_that_the_cpu_updates_goes_back_to_its_gpu) {
    td_output *counter = td_shared_variable(graph, "shared", "counter", TD_INT32, 0, NULL);
    td_output *count = td_apply(graph, "CountUpTo", NULL, TD_OUTPUTS(counter),
                                TD_ATTRIBUTES(td_attribute_int("limit", 100)));
    ck_assert_int_eq(run_for_int(td_assign(counter, td_scalar(graph, TD_INT32, 5))), 5);
    ck_assert_int_eq(run_for_int(count), 5);
    td_tensor *value = hold(session, "shared/counter");
    ck_assert(strstr(td_tensor_device(value), "GPU:0"));
    ck_assert_int_eq(run_for_int(td_assign_add(counter, td_scalar(graph, TD_INT32, 10))), 16);
    ck_assert_int_eq(read_int(value), 6);
    td_tensor_release(value);
    assert_ok(td_delete(session, "shared/counter"));
}

START_TEST(a_constant_is_uploaded_once_and_a_variable_never_overwrites_it) {
    int32_t numbers[SMALL];
    fill_pattern(numbers, SMALL, 0);
    td_output *constant = td_constant(graph, td_input_array(TD_INT32, TD_SHAPE(SMALL), numbers));
    td_output *total = td_variable(graph, "total", TD_INT32, TD_SHAPE(SMALL));
    td_output *reset = td_assign(total, constant);
    td_output *sum = td_sum(td_assign_add(total, constant), td_scalar(graph, TD_INT32, 0));
    for (int turn = 0; turn < 3; turn++) {
        assert_ok(td_run(graph, TD_STEP(TD_TARGETS(reset)), NULL));
        ck_assert_int_eq(run_for_int(sum), SMALL * (SMALL - 1));
    }
    ck_assert_uint_eq(stat_now("gpu_bytes_uploaded"), sizeof numbers);
}

START_TEST(overlapping_runs_lose_no_update) {
    enum { RUNS = 200 };
    td_output *total = td_variable(graph, "total", TD_INT32, 0, NULL);
    td_output *x = td_placeholder(graph, "x", TD_INT32, TD_SHAPE(SMALL));
    td_output *add = td_assign_add(total, td_sum(x, td_scalar(graph, TD_INT32, 0)));
    run_for_int(td_assign(total, td_scalar(graph, TD_INT32, 0)));
    td_call *calls[RUNS];
    for (int i = 0; i < RUNS; i++) {
        int32_t numbers[SMALL] = {[SMALL - 1] = i};
        assert_ok(
            td_run_start(graph,
                         TD_STEP(TD_FEEDS({x, td_input_array(TD_INT32, TD_SHAPE(SMALL), numbers)}),
                                 TD_FETCHES(add)),
                         &calls[i]));
    }
    for (int i = 0; i < RUNS; i++) {
        assert_ok(td_call_finish(calls[i], NULL));
    }
    ck_assert_int_eq(run_for_int(total), RUNS * (RUNS - 1) / 2);
}

START_TEST(a_run_that_is_too_large_fails_alone_and_idle_memory_goes_back) {
    td_tensor *kept = put_on_gpu(LARGE, 7);
    td_output *huge =
        td_fill(td_ints(graph, TD_SHAPE(1 << 20, 1 << 20)), td_scalar(graph, TD_FLOAT32, 1));
    assert_fails(td_run(graph, TD_STEP(TD_TARGETS(huge)), NULL), TD_RESOURCE_EXHAUSTED,
                 "--gpu-memory-fraction");
    assert_pattern(kept, LARGE, 7);
    ck_assert_uint_gt(stat_now("gpu_bytes_cached"), 0);
    td_tensor_release(kept);
    await_stat("gpu_bytes_in_use", 0);
    await_stat("gpu_bytes_cached", 0);
}

Suite *test_suite(void) {
    return SUITE_OF("GPU runs", setup, teardown,
                    the_demo_learns_as_on_the_cpu_and_copies_only_its_feeds,
                    an_op_with_no_gpu_kernel_runs_on_the_cpu_and_the_trace_shows_it,
                    shape_arithmetic_never_touches_the_gpu,
                    a_variable_that_the_cpu_updates_goes_back_to_its_gpu,
                    a_constant_is_uploaded_once_and_a_variable_never_overwrites_it,
                    overlapping_runs_lose_no_update,
                    a_run_that_is_too_large_fails_alone_and_idle_memory_goes_back);
}

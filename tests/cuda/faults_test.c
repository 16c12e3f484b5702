/* The daemon on machines and GPUs that the stand-in makes up: absent, several, full, stuck, failed.
 */
#include "tests/cuda/standin/control.h"
#include "tests/integration/http.h"
#include "tests/integration/program.h"
#include "tests/integration/tensors.h"

#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define TENSORCTL(...) COMMAND("client/cli/tensorctl", __VA_ARGS__)

static char controls[] = "/tmp/tensord-standin-XXXXXX";

static const char *control_path(const char *name) {
    static char path[128];
    snprintf(path, sizeof path, "%s/%s", controls, name);
    return path;
}

static void begin(const char *control) {
    ck_assert_int_eq(close(open(control_path(control), O_CREAT | O_WRONLY, 0600)), 0);
}

static void end(const char *control) {
    ck_assert_int_eq(unlink(control_path(control)), 0);
}

static void setup(void) {
    ck_assert(mkdtemp(controls));
    setenv(STANDIN_CONTROL, controls, 1);
    daemon_setup();
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place) {
    (void)status;
    (void)kind;
    (void)place;
    return remove(path);
}

static void teardown(void) {
    daemon_teardown();
    nftw(controls, remove_entry, 2, FTW_DEPTH | FTW_PHYS);
}

static void restart_with(const char *variable, const char *value) {
    setenv(variable, value, 1);
    daemon_restart(NULL);
    unsetenv(variable);
}

static td_status move_to(const char *device, td_tensor **tensor) {
    td_tensor *moved;
    TD_TRY(td_put(session, td_input_tensor(*tensor), TD_PUT_OPTIONS(.device = device), &moved));
    td_tensor_release(*tensor);
    *tensor = moved;
    return TD_OK;
}

/* Of x + 1, on a device. */
static td_call *start_increment(const char *device, td_tensor *input, double timeout,
                                td_graph **out_graph) {
    assert_ok(td_graph_create(session, out_graph));
    td_graph_set_device(*out_graph, device);
    td_output *x = td_placeholder(*out_graph, "x", TD_INT32, -1, NULL);
    td_call *call;
    assert_ok(td_run_start(*out_graph,
                           TD_STEP(TD_FEEDS({x, td_input_tensor(input)}),
                                   TD_FETCHES(td_add(x, td_scalar(*out_graph, TD_INT32, 1))),
                                   .timeout = timeout),
                           &call));
    return call;
}

static td_status increment_on(const char *device, size_t count, double timeout) {
    td_graph *graph;
    td_tensor *input = put_pattern(session, NULL, count, 4), *result;
    td_status status = td_call_finish(start_increment(device, input, timeout, &graph), &result);
    if (status == TD_OK) {
        assert_pattern(result, count, 5);
        td_tensor_release(result);
    }
    td_tensor_release(input);
    td_graph_destroy(graph);
    return status;
}

static void await_held(td_call *call) {
    while (access(control_path(STANDIN_HELD "0"), F_OK) != 0) {
        ck_assert(!td_call_wait(call, 0.001));
    }
}

START_TEST(the_daemon_says_why_it_has_no_gpu) {
    static const struct {
        const char *variable, *value, *reason;
    } machines[] = {
        {STANDIN_INIT_RESULT, "3", "forked"},
        {STANDIN_INIT_RESULT, "34", "toolkit's stub"},
        {STANDIN_INIT_RESULT, "803", "does not match the kernel's"},
        {STANDIN_GPUS, "0", "finds no GPU"},
        {"CUDA_VISIBLE_DEVICES", "", "CUDA_VISIBLE_DEVICES=\"\" leaves no GPU"},
        {STANDIN_ARCHITECTURE, "70", "compute capability 7.0"},
        {STANDIN_DRIVER_VERSION, "11040", "supports CUDA 11.4"},
    };
    for (size_t i = 0; i < sizeof machines / sizeof *machines; i++) {
        restart_with(machines[i].variable, machines[i].value);
        assert_contains(program_run(0, TENSORCTL("devices"))->out, machines[i].reason);
        assert_fails(increment_on("GPU:0", SMALL, 0), TD_INVALID_ARGUMENT, machines[i].reason);
        assert_ok(increment_on("CPU:0", SMALL, 0));
    }
    restart_with("CUDA_VISIBLE_DEVICES", "1");
    assert_fails(increment_on("GPU:1", SMALL, 0), TD_INVALID_ARGUMENT,
                 "CUDA_VISIBLE_DEVICES=\"1\"");
    assert_ok(increment_on("GPU:0", SMALL, 0));
}

static void pass_between_gpus(void) {
    td_tensor *tensor = put_pattern(session, NULL, 3 * LARGE, 9);
    assert_ok(move_to("GPU:0", &tensor));
    assert_ok(move_to("GPU:1", &tensor));
    assert_contains(td_tensor_device(tensor), "GPU:1");
    assert_pattern(tensor, 3 * LARGE, 9);
    td_tensor_release(tensor);
}

START_TEST(gpus_copy_directly_only_if_they_are_peers) {
    pass_between_gpus();
    ck_assert_uint_eq(stat_now("gpu_bytes_from_peers"), sizeof(int32_t) * 3 * LARGE);
    ck_assert_uint_eq(stat_now("gpu_bytes_uploaded"), sizeof(int32_t) * 3 * LARGE);
    restart_with(STANDIN_PEERS, "0");
    pass_between_gpus();
    ck_assert_uint_eq(stat_now("gpu_bytes_from_peers"), 0);
}

/* Each hop reads what the other GPU has only just been told to compute, and then frees it. */
static bool hops_between_gpus_add_up(void) {
    enum { HOPS = 6 };
    td_graph *graph;
    assert_ok(td_graph_create(session, &graph));
    td_output *x = td_placeholder(graph, "x", TD_INT32, -1, NULL), *y = x;
    for (int hop = 0; hop < HOPS; hop++) {
        td_graph_set_device(graph, hop % 2 ? "GPU:1" : "GPU:0");
        y = td_add(y, td_scalar(graph, TD_INT32, 1));
    }
    td_tensor *input = put_pattern(session, NULL, SMALL, 0), *result;
    assert_ok(
        td_run(graph, TD_STEP(TD_FEEDS({x, td_input_tensor(input)}), TD_FETCHES(y)), &result));
    bool adds_up = tensor_has_pattern(result, SMALL, HOPS);
    td_tensor_release(result);
    td_tensor_release(input);
    td_graph_destroy(graph);
    return adds_up;
}

START_TEST(a_run_may_span_gpus) {
    ck_assert(hops_between_gpus_add_up());
}

/* These two show that the tests above can fail. */

START_TEST(without_its_waits_between_gpus_the_daemon_would_be_caught) {
    begin(STANDIN_DROP_STREAM_WAITS "0");
    begin(STANDIN_DROP_STREAM_WAITS "1");
    ck_assert(!hops_between_gpus_add_up());
}

START_TEST(without_its_waits_for_a_gpu_the_daemon_would_be_caught) {
    begin(STANDIN_DROP_HOST_WAITS "1");
    ck_assert(!hops_between_gpus_add_up());
    daemon_kill(&the_daemon); /* the stand-in would also catch it freeing busy memory */
}

START_TEST(when_the_driver_runs_out_of_memory_one_run_fails) {
    begin(STANDIN_OUT_OF_MEMORY "0");
    assert_fails(increment_on("GPU:0", SMALL, 0), TD_RESOURCE_EXHAUSTED, "GPU:0");
    end(STANDIN_OUT_OF_MEMORY "0");
    td_tensor *kept = put_pattern(session, NULL, SMALL, 1);
    assert_ok(move_to("GPU:0", &kept));
    begin(STANDIN_OUT_OF_MEMORY "0");
    assert_fails(increment_on("GPU:0", SMALL, 0), TD_RESOURCE_EXHAUSTED, "cannot load");
    assert_fails(increment_on("GPU:0", LARGE, 0), TD_RESOURCE_EXHAUSTED, "GPU:0");
    end(STANDIN_OUT_OF_MEMORY "0");
    assert_ok(increment_on("GPU:0", LARGE, 0));
    assert_pattern(kept, SMALL, 1);
    program_run(0, TENSORCTL("health"));
    td_tensor_release(kept);
}

START_TEST(a_graph_that_cannot_be_launched_does_not_cost_the_gpu) {
    for (int turn = 0; turn < 4; turn++) {
        assert_ok(increment_on("GPU:0", SMALL, 0));
    }
    uint64_t replays = stat_now("gpu_graph_replays");
    ck_assert_uint_gt(replays, 0);
    begin(STANDIN_OUT_OF_MEMORY "0");
    assert_ok(increment_on("GPU:0", SMALL, 0));
    ck_assert_uint_eq(stat_now("gpu_graph_replays"), replays);
}

START_TEST(the_memory_fraction_is_a_limit) {
    daemon_restart_with("--gpu-memory-fraction", "0.004");
    assert_ok(increment_on("GPU:0", LARGE, 0));
    assert_fails(increment_on("GPU:0", 3 * LARGE, 0), TD_RESOURCE_EXHAUSTED,
                 "--gpu-memory-fraction");
}

static void stick_with_feed_of(size_t count) {
    assert_ok(increment_on("GPU:0", SMALL, 0));
    begin(STANDIN_HOLD "0");
    td_graph *graph;
    td_tensor *input = put_pattern(session, NULL, count, 0);
    td_call *stuck = start_increment("GPU:0", input, 0, &graph);
    await_held(stuck);
    assert_ok(increment_on("CPU:0", SMALL, 0));
    assert_ok(increment_on("GPU:1", SMALL, 0));
    assert_fails(increment_on("GPU:0", SMALL, 0.05), TD_DEADLINE_EXCEEDED, "");
    td_call_cancel(stuck);
    assert_fails(td_call_finish(stuck, NULL), TD_CANCELLED, "");
    end(STANDIN_HOLD "0");
    assert_ok(increment_on("GPU:0", SMALL, 0));
    td_tensor_release(input);
    td_graph_destroy(graph);
}

START_TEST(a_stuck_gpu_holds_up_no_one_else_and_its_runs_can_end) {
    stick_with_feed_of(SMALL);
}

/* More than the staging holds, so these wait in the upload. One holds its lock meanwhile. */
START_TEST(runs_that_wait_to_upload_to_a_stuck_gpu_can_end) {
    stick_with_feed_of(4 * LARGE);
}

START_TEST(a_run_whose_cpu_op_waits_for_a_stuck_gpu_can_end) {
    td_tensor *input = put_pattern(session, NULL, SMALL, 0), *result;
    assert_ok(move_to("GPU:0", &input));
    td_graph *graph;
    assert_ok(td_graph_create(session, &graph));
    td_output *x = td_placeholder(graph, "x", TD_INT32, -1, NULL);
    td_output *y = td_add(x, td_scalar(graph, TD_INT32, 1));
    begin(STANDIN_HOLD "0");
    assert_fails(
        td_run(graph,
               TD_STEP(TD_FEEDS({x, td_input_tensor(input)}), TD_FETCHES(y), .timeout = 0.05),
               &result),
        TD_DEADLINE_EXCEEDED, "");
    end(STANDIN_HOLD "0");
    assert_ok(
        td_run(graph, TD_STEP(TD_FEEDS({x, td_input_tensor(input)}), TD_FETCHES(y)), &result));
    assert_pattern(result, SMALL, 1);
    td_tensor_release(result);
    td_tensor_release(input);
    td_graph_destroy(graph);
}

/* One thread does both. Here it is the first to wait for the GPU, three seconds on. */
START_TEST(names_expire_while_a_stuck_gpu_has_memory_to_give_back) {
    assert_ok(increment_on("GPU:0", SMALL, 0));
    begin(STANDIN_HOLD "0");
    td_graph *graph;
    td_tensor *input = put_pattern(session, NULL, SMALL, 0);
    td_call *stuck = start_increment("GPU:0", input, 0, &graph);
    await_held(stuck);
    td_call_cancel(stuck);
    assert_fails(td_call_finish(stuck, NULL), TD_CANCELLED, "");
    td_tensor_release(input);
    td_graph_destroy(graph);
    end(STANDIN_HELD "0");
    while (access(control_path(STANDIN_HELD "0"), F_OK) != 0) {
        usleep(10000);
    }
    assert_ok(td_put(session, td_input_scalar(TD_INT32, &(int32_t){0}),
                     TD_PUT_OPTIONS(.name = "brief", .ttl = 0.01), NULL));
    await_stat("names", 0);
    end(STANDIN_HOLD "0");
    await_stat("gpu_bytes_cached", 0);
}

START_TEST(after_a_fatal_error_that_gpu_says_so_and_the_rest_carry_on) {
    char address[32];
    uint16_t port = http_reserve_port();
    snprintf(address, sizeof address, "127.0.0.1:%d", port);
    daemon_restart_with("--metrics", address);
    td_tensor *lost = put_pattern(session, NULL, SMALL, 1);
    assert_ok(move_to("GPU:0", &lost));
    begin(STANDIN_FAULT "0");
    assert_fails(increment_on("GPU:0", SMALL, 0), TD_INTERNAL, "CUDA error 700");
    end(STANDIN_FAULT "0");
    assert_fails(increment_on("GPU:0", SMALL, 0), TD_INTERNAL, "GPU:0 has failed");
    assert_fails(td_tensor_read(lost, TD_INT32, SMALL, (int32_t[SMALL]){0}), TD_INTERNAL,
                 "GPU:0 has failed");
    assert_contains(program_run(1, TENSORCTL("health"))->out, "GPU:0 has failed");
    assert_contains(program_run(1, TENSORCTL("--json", "health"))->out, "\"healthy\": false");
    assert_contains(program_run(0, TENSORCTL("devices"))->out, "FAILED");
    assert_contains(http_ask(port, "GET /healthz HTTP/1.1\r\n\r\n"), "HTTP/1.1 503 ");
    const char *metrics = http_ask(port, "GET /metrics HTTP/1.1\r\n\r\n");
    assert_contains(metrics, "tensord_device_up{device=\"GPU:0\"} 0\n");
    assert_contains(metrics, "tensord_device_up{device=\"GPU:1\"} 1\n");

    int index;
    assert_ok(td_find_gpu(session, &index));
    ck_assert_int_eq(index, 1);
    assert_ok(increment_on("GPU", SMALL, 0));
    assert_ok(increment_on("CPU:0", SMALL, 0));
    td_tensor_release(lost);
    await_stat("gpu_bytes_in_use", 0);
}

Suite *test_suite(void) {
    return SUITE_OF("GPU faults", setup, teardown, the_daemon_says_why_it_has_no_gpu,
                    gpus_copy_directly_only_if_they_are_peers, a_run_may_span_gpus,
                    without_its_waits_between_gpus_the_daemon_would_be_caught,
                    without_its_waits_for_a_gpu_the_daemon_would_be_caught,
                    when_the_driver_runs_out_of_memory_one_run_fails,
                    a_graph_that_cannot_be_launched_does_not_cost_the_gpu,
                    the_memory_fraction_is_a_limit,
                    a_stuck_gpu_holds_up_no_one_else_and_its_runs_can_end,
                    runs_that_wait_to_upload_to_a_stuck_gpu_can_end,
                    a_run_whose_cpu_op_waits_for_a_stuck_gpu_can_end,
                    names_expire_while_a_stuck_gpu_has_memory_to_give_back,
                    after_a_fatal_error_that_gpu_says_so_and_the_rest_carry_on);
}

#include "tests/fault/doors/doors.h"

#include "tests/integration/child.h"
#include "tests/integration/http.h"
#include "tests/integration/program.h"
#include "tests/support/effort.h"

#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

uint16_t grpc_port, metrics_port;

static size_t first_peak;

static void raise_descriptor_limit(void) {
    struct rlimit limit;
    ck_assert_int_eq(getrlimit(RLIMIT_NOFILE, &limit), 0);
    limit.rlim_cur = limit.rlim_max;
    ck_assert_int_eq(setrlimit(RLIMIT_NOFILE, &limit), 0);
}

void doors_setup_with(const char *const *flags) {
    char grpc[32], metrics[32];
    snprintf(grpc, sizeof grpc, "127.0.0.1:%d", grpc_port = http_reserve_port());
    snprintf(metrics, sizeof metrics, "127.0.0.1:%d", metrics_port = http_reserve_port());
    const char *all[24] = {"--grpc", grpc,        "--metrics", metrics,       "--listen-grace",
                           "3600",   "--threads", "2",         "--log-level", "error"};
    for (const char **end = all + 10; *flags;) {
        *end++ = *flags++;
    }
    raise_descriptor_limit();
    daemon_setup_listening(all);
    first_peak = process_memory(the_daemon.pid, "VmHWM");
}

td_session *connect_remotely(void) {
    td_session *remote;
    assert_ok(td_connect_with(the_daemon.url, TD_CONNECT_OPTIONS(.token = FULL_TOKEN), &remote));
    return remote;
}

/* ---- Customers ---- */

void customer_open(customer *self) {
    *self = (customer){connect_again(), connect_remotely()};
    self->local_step = increment_create(self->local);
    self->remote_step = increment_create(self->remote);
    grpc_open(&self->tensorflow, grpc_port);
    const char *handle = grpc_create_session(
        &self->tensorflow,
        GRAPH(NODE("x", "Placeholder", ATTRS(ATTR("dtype", TYPE, .type = TD_INT32))),
              NODE("y", "AddV2", INPUTS("x", "x"))));
    assert_grpc(&self->tensorflow, TD_OK, "");
    snprintf(self->handle, sizeof self->handle, "%s", handle);
}

void customer_close(customer *self) {
    grpc_close_session(&self->tensorflow, self->handle);
    grpc_close(&self->tensorflow);
    td_graph_destroy(self->local_step.graph);
    td_graph_destroy(self->remote_step.graph);
    td_disconnect(self->local);
    td_disconnect(self->remote);
}

static void visit_natively(td_session *owner, increment adder, int32_t seed) {
    td_tensor *x = put_pattern(owner, NULL, PARCEL, seed), *y;
    assert_ok(td_run(adder.graph,
                     TD_STEP(TD_FEEDS({adder.x, td_input_tensor(x)}), TD_FETCHES(adder.y)), &y));
    assert_pattern(y, PARCEL, seed + 1);
    td_tensor_release(x);
    td_tensor_release(y);
    assert_ok(td_flush(owner));
}

static void visit_by_grpc(grpc_client *client, char *handle, int32_t number) {
    Td__TensorProto *x = TENSOR(TD_INT32, REPEATED(int_val, int32_t, number));
    Td__NamedTensorProto *feed =
        MESSAGE(NamedTensorProto, named_tensor_proto, .name = "x", .tensor = x);
    const Td__RunStepResponse *response = grpc_run_step(
        client, RUN_STEP(handle, .n_feed = 1, .feed = &feed, REPEATED(fetch, char *, "y")));
    assert_grpc(client, TD_OK, "");
    ProtobufCBinaryData y = response->tensor[0]->tensor->tensor_content;
    ck_assert(y.len == sizeof number && memcmp(y.data, &(int32_t){2 * number}, y.len) == 0);
    td_scratch_deinit(&client->scratch);
}

void customer_visit(customer *self) {
    self->visits++;
    visit_natively(self->local, self->local_step, self->visits);
    visit_natively(self->remote, self->remote_step, -self->visits);
    visit_by_grpc(&self->tensorflow, self->handle, self->visits);
}

void assert_metrics_are_served(void) {
    const char *page = http_ask(metrics_port, "GET /metrics HTTP/1.1\r\n\r\n");
    assert_contains(page, "tensord_sessions ");
}

/* ---- What the daemon uses ---- */

int64_t process_time(pid_t pid) {
    clockid_t clock;
    struct timespec time = {0};
    ck_assert(clock_getcpuclockid(pid, &clock) == 0 && clock_gettime(clock, &time) == 0);
    return time.tv_sec * TD_SECOND + time.tv_nsec;
}

/* A thread with work to do may get no core for a while, but it does not sleep. */
void await_rest(void) {
    enum { WINDOW_MICROSECONDS = 10000 };
    for (int64_t deadline = td_now() + PATIENCE_SECONDS * TD_SECOND;;) {
        int64_t before = process_time(the_daemon.pid);
        usleep(WINDOW_MICROSECONDS);
        if (process_time(the_daemon.pid) == before && process_is_asleep(the_daemon.pid)) {
            return;
        }
        ck_assert_msg(td_now() < deadline, "the daemon never came to rest");
    }
}

/* A sanitizer pads each block, and holds freed ones back. */
void assert_growth_is_below(size_t bytes) {
    size_t peak = process_memory(the_daemon.pid, "VmHWM");
    size_t growth = peak > first_peak ? peak - first_peak : 0;
    if (effort(false, true)) {
        printf("%s: the daemon grew by %.1f MiB\n", tcase_name(), (double)growth / MIB);
        fflush(stdout);
    }
    ck_assert_uint_lt(growth, IS_SANITIZED ? 4 * bytes + 512 * (size_t)MIB : bytes);
}

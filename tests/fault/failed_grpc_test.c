/* The daemon's allocations and writes fail under a TensorFlow client's session. */
#include "tests/fault/doors/grpc_client.h"
#include "tests/fault/sweep.h"
#include "tests/integration/tensors.h"

#define CALL(method, stem, request)                                                                \
    grpc_call(&client, method, request, &td__##stem##_response__descriptor)
#define INT32(name) ATTR(name, TYPE, .type = TD_INT32)

static grpc_client client;
static char *name;
static int64_t version, callable;
static int32_t elements[MEDIUM];

static Td__TensorProto *const fed =
    TENSOR(TD_INT32, .tensor_shape = DIMS(DIM(MEDIUM)),
           .tensor_content = {sizeof elements, (uint8_t *)elements});

static void assert_is_what_was_fed(const Td__TensorProto *tensor) {
    ck_assert_uint_eq(tensor->tensor_content.len, sizeof elements);
    ck_assert(has_pattern(tensor->tensor_content.data, MEDIUM, 1));
}

static td_status create_session(void) {
    Td__GraphDef *graph =
        GRAPH(NODE("x", "Placeholder", ATTRS(INT32("dtype"))),
              NODE("weights", "VariableV2",
                   ATTRS(INT32("dtype"), ATTR("shape", SHAPE, .shape = fed->tensor_shape),
                         ATTR("container", S, .s = {5, (uint8_t *)"model"}))));
    Td__CreateSessionResponse *response =
        CALL("CreateSession", create_session,
             MESSAGE(CreateSessionRequest, create_session_request, graph));
    TD_TRY(client.status);
    name = response->session_handle;
    version = response->graph_version;
    return TD_OK;
}

static td_status extend_session(void) {
    Td__GraphDef *graph = GRAPH(
        NODE("assign", "Assign", INPUTS("weights", "x")), NODE("minus", "Neg", INPUTS("assign")),
        NODE("y", "Abs", INPUTS("minus")), NODE("stored", "GetSessionHandle", INPUTS("y")));
    CALL("ExtendSession", extend_session,
         MESSAGE(ExtendSessionRequest, extend_session_request, name, graph, version));
    return client.status;
}

static td_status run_step(void) {
    Td__NamedTensorProto *x = MESSAGE(NamedTensorProto, named_tensor_proto, "x:0", fed);
    const Td__RunStepResponse *response =
        grpc_run_step(&client, RUN_STEP(name, .n_feed = 1, .feed = &x,
                                        REPEATED(fetch, char *, "y:0", "stored:0")));
    TD_TRY(client.status);
    assert_is_what_was_fed(response->tensor[0]->tensor);
    return TD_OK;
}

static td_status make_callable(void) {
    Td__CallableOptions *options =
        MESSAGE(CallableOptions, callable_options, REPEATED(feed, char *, "x:0"),
                REPEATED(fetch, char *, "y:0"));
    Td__MakeCallableResponse *response =
        CALL("MakeCallable", make_callable,
             MESSAGE(MakeCallableRequest, make_callable_request, name, options));
    TD_TRY(client.status);
    callable = response->handle;
    return TD_OK;
}

static td_status run_callable(void) {
    Td__RunCallableResponse *response =
        CALL("RunCallable", run_callable,
             MESSAGE(RunCallableRequest, run_callable_request, name, callable,
                     REPEATED(feed, Td__TensorProto *, fed)));
    TD_TRY(client.status);
    assert_is_what_was_fed(response->fetch[0]);
    return TD_OK;
}

static td_status close_session(void) {
    CALL("CloseSession", empty, MESSAGE(CloseSessionRequest, close_session_request, name));
    return client.status;
}

static td_status (*const calls[])(void) = {create_session, extend_session, run_step, make_callable,
                                           run_callable,   close_session,  NULL};
static size_t calls_made;

static td_status make_the_rest(void) {
    for (; calls[calls_made]; calls_made++) {
        TD_TRY(calls[calls_made]());
    }
    return TD_OK;
}

static td_status attempt(td_session *victim) {
    (void)victim;
    fill_pattern(elements, MEDIUM, 1);
    calls_made = 0;
    grpc_open(&client, sweep_grpc_port);
    return make_the_rest();
}

/* A call that was refused has left no session and no handle, and can be made again. */
static void check(const outcome *result) {
    if (!client.http2 || result->status == TD_UNAVAILABLE) {
        return;
    }
    if (calls[calls_made] == create_session) {
        await_stat("sessions", result->victim ? 2 : 1);
        grpc_close(&client); /* it may be the connection that was refused */
        grpc_open(&client, sweep_grpc_port);
    } else if (calls[calls_made] == run_step) {
        await_stat("handles", 0);
    }
    td_status status = make_the_rest();
    ck_assert_msg(status == TD_OK, "%s: %s", td_status_name(status), client.message);
    td_tensor *weights = hold(session, "model/weights");
    assert_pattern(weights, MEDIUM, 1);
    td_tensor_release(weights);
}

static void end(void) {
    if (client.http2) {
        grpc_close(&client);
        client.http2 = NULL;
    }
}

static void erase(void) {
    erase_name("model/weights");
}

START_TEST(a_failed_call_leaves_nothing_and_can_be_made_again) {
    sweep(&(scenario){NULL, attempt, check, end, erase, .is_only_for_daemon = true}, 6);
}
END_TEST

Suite *test_suite(void) {
    return SUITE_OF("failed gRPC calls", sweep_setup, sweep_teardown,
                    a_failed_call_leaves_nothing_and_can_be_made_again);
}

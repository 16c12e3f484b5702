/* The daemon's allocations and writes fail under a TensorFlow client's session. */
#include "proto/master.pb-c.h"
#include "tests/fault/grpc_client.h"
#include "tests/fault/sweep.h"
#include "tests/integration/tensors.h"

#define LIST(field, type, ...)                                                                     \
    .n_##field = sizeof((type[]){__VA_ARGS__}) / sizeof(type), .field = (type[]) {                 \
        __VA_ARGS__                                                                                \
    }
#define MESSAGE(type, stem, ...)                                                                   \
    (&(type){PROTOBUF_C_MESSAGE_INIT(&td__##stem##__descriptor), __VA_ARGS__})

#define ATTRIBUTE(name, kind, ...)                                                                 \
    MESSAGE(Td__AttrEntry, attr_entry, name,                                                       \
            MESSAGE(Td__AttrValue, attr_value, TD__ATTR_VALUE__VALUE_##kind, {__VA_ARGS__}))
#define NODE(name, op, ...) MESSAGE(Td__NodeDef, node_def, name, op, __VA_ARGS__)
#define INT32(name) ATTRIBUTE(name, TYPE, .type = TD_INT32)
#define GRAPH(...) MESSAGE(Td__GraphDef, graph_def, LIST(node, Td__NodeDef *, __VA_ARGS__))
#define SHAPE                                                                                      \
    MESSAGE(Td__TensorShapeProto, tensor_shape_proto,                                              \
            LIST(dim, Td__TensorShapeProto__Dim *,                                                 \
                 MESSAGE(Td__TensorShapeProto__Dim, tensor_shape_proto__dim, MEDIUM)))

#define CALL(method, stem, request, response)                                                      \
    grpc_call(client, method, request, &td__##stem##_response__descriptor, response)

static grpc_client *client;
static char *name;
static int64_t version, callable;
static int32_t elements[MEDIUM];

static Td__TensorProto *const fed =
    MESSAGE(Td__TensorProto, tensor_proto, TD_INT32, SHAPE, {sizeof elements, (uint8_t *)elements});

static void assert_is_what_was_fed(const Td__TensorProto *tensor) {
    ck_assert_uint_eq(tensor->tensor_content.len, sizeof elements);
    ck_assert(has_pattern(tensor->tensor_content.data, MEDIUM, 1));
}

static td_status create_session(void) {
    Td__CreateSessionResponse *response;
    Td__GraphDef *graph = GRAPH(
        NODE("x", "Placeholder", LIST(attr, Td__AttrEntry *, INT32("dtype"))),
        NODE("weights", "VariableV2",
             LIST(attr, Td__AttrEntry *, INT32("dtype"), ATTRIBUTE("shape", SHAPE, .shape = SHAPE),
                  ATTRIBUTE("container", S, .s = {5, (uint8_t *)"model"}))));
    TD_TRY(CALL("CreateSession", create_session,
                MESSAGE(Td__CreateSessionRequest, create_session_request, graph), &response));
    name = response->session_handle;
    version = response->graph_version;
    return TD_OK;
}

static td_status extend_session(void) {
    Td__ExtendSessionResponse *response;
    Td__GraphDef *graph = GRAPH(NODE("assign", "Assign", LIST(input, char *, "weights", "x")),
                                NODE("minus", "Neg", LIST(input, char *, "assign")),
                                NODE("y", "Abs", LIST(input, char *, "minus")),
                                NODE("stored", "GetSessionHandle", LIST(input, char *, "y")));
    return CALL("ExtendSession", extend_session,
                MESSAGE(Td__ExtendSessionRequest, extend_session_request, name, graph, version),
                &response);
}

static td_status run_step(void) {
    Td__RunStepResponse *response;
    Td__RunStepRequest *request =
        MESSAGE(Td__RunStepRequest, run_step_request, name,
                LIST(feed, Td__NamedTensorProto *,
                     MESSAGE(Td__NamedTensorProto, named_tensor_proto, "x:0", fed)),
                LIST(fetch, char *, "y:0", "stored:0"));
    TD_TRY(CALL("RunStep", run_step, request, &response));
    assert_is_what_was_fed(response->tensor[0]->tensor);
    return TD_OK;
}

static td_status make_callable(void) {
    Td__MakeCallableResponse *response;
    Td__CallableOptions *options = MESSAGE(Td__CallableOptions, callable_options,
                                           LIST(feed, char *, "x:0"), LIST(fetch, char *, "y:0"));
    TD_TRY(CALL("MakeCallable", make_callable,
                MESSAGE(Td__MakeCallableRequest, make_callable_request, name, options), &response));
    callable = response->handle;
    return TD_OK;
}

static td_status run_callable(void) {
    Td__RunCallableResponse *response;
    TD_TRY(CALL("RunCallable", run_callable,
                MESSAGE(Td__RunCallableRequest, run_callable_request, name, callable,
                        LIST(feed, Td__TensorProto *, fed)),
                &response));
    assert_is_what_was_fed(response->fetch[0]);
    return TD_OK;
}

static td_status close_session(void) {
    void *response;
    return CALL("CloseSession", empty,
                MESSAGE(Td__CloseSessionRequest, close_session_request, name), &response);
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
    client = grpc_connect(sweep_grpc_port);
    return make_the_rest();
}

/* A call that was refused has left no session and no handle, and can be made again. */
static void check(const outcome *result) {
    if (!client || result->status == TD_UNAVAILABLE) {
        return;
    }
    if (calls[calls_made] == create_session) {
        await_stat("sessions", result->victim ? 2 : 1);
        grpc_disconnect(client); /* it may be the connection that was refused */
        client = grpc_connect(sweep_grpc_port);
    } else if (calls[calls_made] == run_step) {
        await_stat("handles", 0);
    }
    td_status status = make_the_rest();
    ck_assert_msg(status == TD_OK, "%s: %s", td_status_name(status), grpc_message(client));
    td_tensor *weights = hold(session, "model/weights");
    assert_pattern(weights, MEDIUM, 1);
    td_tensor_release(weights);
}

static void end(void) {
    grpc_disconnect(client);
    client = NULL;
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

/* To and past the limits of docs/limits.md, with a small memory limit that the daemon's resident
 * size must respect. Those that take seconds to reach are in the long form only. */
#include "tests/fault/doors/doors.h"
#include "tests/support/effort.h"

#include <stdio.h>

static raw_client native;
static grpc_client tensorflow;
static td_scratch scratch;

static void start(const char *memory_limit) {
    doors_setup("--memory-limit", memory_limit);
    raw_open(&native);
    raw_greet(&native);
    grpc_open(&tensorflow, grpc_port);
}

static void setup(void) {
    start("64M");
}

static void teardown(void) {
    raw_call(&native, PING, TD_OK, "");
    raw_close(&native);
    grpc_close(&tensorflow);
    td_scratch_deinit(&scratch);
    daemon_teardown();
}

static void restart(const char *memory_limit) {
    teardown();
    start(memory_limit);
}

static char *letters(size_t count) {
    return memset(td_scratch_array(&scratch, count + 1, 1), 'a', count);
}

static char *numbered(size_t number) {
    char name[24];
    snprintf(name, sizeof name, "%zu", number);
    return td_scratch_string(&scratch, name);
}

static void *copy_of(const void *message) {
    return (void *)td_scratch_copy(&scratch, message,
                                   ((const ProtobufCMessage *)message)->descriptor->sizeof_message);
}

/* An array for a repeated field, which has the one item throughout. */
static void *repeat(const void *item, size_t count) {
    const void **items = td_scratch_array(&scratch, count, sizeof *items);
    for (size_t i = 0; i < count; i++) {
        items[i] = item;
    }
    return items;
}

/* Builds the graph and runs its last node, at the native door and at gRPC's. Either step may fail.
 */
static void expect_of_graph(Td__GraphDef *graph, td_status status, const char *phrase) {
    char *last = graph->node[graph->n_node - 1]->name;
    raw_send_request(&native, 1, EXTEND(.nodes = graph), 0);
    const Td__Reply *reply = raw_receive(&native);
    if (reply->status == TD_OK) {
        raw_send_request(&native, 1, RUN(REPEATED(targets, char *, last)), 0);
        reply = raw_receive(&native);
    }
    assert_outcome(reply->status, reply->message, status, phrase);
    raw_call(&native, REQUEST(DROP_GRAPH, .drop_graph = MESSAGE(DropGraph, drop_graph, )), TD_OK,
             "");

    char *handle = grpc_create_session(&tensorflow, graph);
    if (handle) {
        grpc_run_step(&tensorflow, RUN_STEP(handle, REPEATED(target, char *, last)));
    }
    assert_grpc(&tensorflow, status, phrase);
    if (handle) {
        grpc_close_session(&tensorflow, handle);
    }
}

/* A byte, in any shape that has one element. */
#define BYTE_INPUT(...)                                                                            \
    MESSAGE(Input, input, .dtype = TD_UINT8, .source_case = TD__INPUT__SOURCE_SPAN,                \
            .span = MESSAGE(Span, span, .size = 1), __VA_ARGS__)

static void expect_of_put(char *name, Td__Input *byte, td_status status, const char *phrase) {
    raw_send_request(&native, 1,
                     REQUEST(PUT, .put = MESSAGE(Put, put, .name = name, .input = byte)), 1);
    raw_expect(&native, status, phrase);
}

static void expect_of_publish(Td__NamedInput **members, size_t count, td_status status,
                              const char *phrase) {
    Td__Publish *publish =
        MESSAGE(Publish, publish, .name = "model", .n_members = count, .members = members);
    raw_send_request(&native, 1, REQUEST(PUBLISH, .publish = publish), 1);
    raw_expect(&native, status, phrase);
}

/* Each of these has a call at the limit, which succeeds, and one just past it. */
#define FOR_AT_AND_PAST(count, limit)                                                              \
    for (size_t count = (limit), past = 0; past < 2; (count)++, past++)
#define REFUSED(status, phrase) past ? (status) : TD_OK, past ? (phrase) : ""

START_TEST(rank) {
    int64_t ones[] = {1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1};
    FOR_AT_AND_PAST(count, 12) {
        expect_of_put("", BYTE_INPUT(.n_shape = count, .shape = ones),
                      REFUSED(TD_INVALID_ARGUMENT, "rank 13 is over the limit of 12"));
        Td__TensorProto *zero =
            TENSOR(TD_INT32, .tensor_shape = MESSAGE(TensorShapeProto, tensor_shape_proto,
                                                     .n_dim = count, .dim = repeat(DIM(1), count)));
        expect_of_graph(GRAPH(CONSTANT("a", zero)),
                        REFUSED(TD_INVALID_ARGUMENT, "rank 13 is over the limit of 12"));
    }
}

START_TEST(names) {
    FOR_AT_AND_PAST(count, 1024) {
        const char *phrase = "over the limit of 1024 bytes";
        char *name = letters(count);
        Td__NamedInput *member =
            MESSAGE(NamedInput, named_input, .name = name, .input = BYTE_INPUT());
        expect_of_put(name, BYTE_INPUT(), REFUSED(TD_INVALID_ARGUMENT, phrase));
        expect_of_publish(&member, 1, REFUSED(TD_INVALID_ARGUMENT, phrase));
        expect_of_graph(GRAPH(NODE(name, "NoOp")), REFUSED(TD_INVALID_ARGUMENT, phrase));
    }
}

START_TEST(calls_under_way_and_partial_runs) {
    for (uint32_t call = 1; call <= 4096 + 1; call++) {
        raw_send_request(&native, call, REQUEST(WAIT, .wait = MESSAGE(Wait, wait, .name = "a")), 0);
    }
    raw_expect(&native, TD_RESOURCE_EXHAUSTED, "limit of 4096 calls under way");
    ck_assert_uint_eq(native.last_call, 4096 + 1);

    raw_call(&native, EXTEND(.nodes = GRAPH(NODE("a", "NoOp"))), TD_OK, "");
    for (uint32_t number = 1; number <= 1024 + 1; number++) {
        Td__OpenPartial *open =
            MESSAGE(OpenPartial, open_partial, .partial = number, REPEATED(targets, char *, "a"));
        raw_send_request(&native, number > 1024, REQUEST(OPEN_PARTIAL, .open_partial = open), 0);
    }
    raw_expect(&native, TD_RESOURCE_EXHAUSTED, "limit of 1024 open partial runs");
    assert_growth_is_below(64 * (size_t)MIB);
}

/* ---- Small messages that ask for much ---- */

#define INT64(value) TENSOR(TD_INT64, REPEATED(int64_val, int64_t, value))
#define INT64_VECTOR(value)                                                                        \
    TENSOR(TD_INT64, .tensor_shape = DIMS(DIM(1)), REPEATED(int64_val, int64_t, value))

/* The first size is one that the machine would give. */
static const int64_t huge_sizes[] = {INT64_C(1) << 28, INT64_C(1) << 40, INT64_C(1) << 62};

static void expect_too_large(Td__GraphDef *graph, int64_t count) {
    bool overflows = count > INT64_C(1) << 56;
    expect_of_graph(graph, overflows ? TD_INVALID_ARGUMENT : TD_RESOURCE_EXHAUSTED,
                    overflows ? "too many elements" : "--memory-limit");
}

START_TEST(a_huge_constant_or_shape_is_refused_before_it_is_allocated) {
    for (size_t i = 0; i < sizeof huge_sizes / sizeof *huge_sizes; i++) {
        int64_t count = huge_sizes[i];
        Td__TensorProto *zeros = ZEROS(TD_FLOAT32, DIM(count));
        Td__NodeDef *shape = CONSTANT("shape", INT64_VECTOR(count)),
                    *one = CONSTANT("one", INT64(1));
        expect_too_large(GRAPH(CONSTANT("a", zeros), NODE("b", "Neg", INPUTS("a"))), count);
        expect_too_large(GRAPH(shape, one, NODE("a", "Fill", INPUTS("shape", "one"))), count);
        expect_too_large(GRAPH(shape, one, NODE("a", "BroadcastTo", INPUTS("one", "shape"))),
                         count);
        expect_too_large(GRAPH(shape, NODE("a", "RandomUniform", INPUTS("shape"),
                                           ATTRS(ATTR("dtype", TYPE, .type = TD_FLOAT32)))),
                         count);
        raw_call(&native, REQUEST(ALLOCATE, .allocate = MESSAGE(Allocate, allocate, .size = count)),
                 TD_RESOURCE_EXHAUSTED, "--memory-limit");
    }
    ProtobufCBinaryData word = {1 << 14, (uint8_t *)letters(1 << 14)};
    Td__TensorProto *words = TENSOR(TD_STRING, .tensor_shape = DIMS(DIM(1 << 16)),
                                    .n_string_val = 1, .string_val = &word);
    expect_too_large(GRAPH(CONSTANT("a", words), NODE("b", "Identity", INPUTS("a"))), 0);
    assert_growth_is_below(16 * (size_t)MIB);
}

START_TEST(a_huge_feed_is_refused_before_it_is_allocated) {
    char *handle = grpc_create_session(
        &tensorflow,
        GRAPH(NODE("x", "Placeholder", ATTRS(ATTR("dtype", TYPE, .type = TD_FLOAT32)))));
    Td__NamedTensorProto *feed = MESSAGE(NamedTensorProto, named_tensor_proto, .name = "x",
                                         .tensor = ZEROS(TD_FLOAT32, DIM(huge_sizes[0])));
    grpc_run_step(&tensorflow,
                  RUN_STEP(handle, .n_feed = 1, .feed = &feed, REPEATED(fetch, char *, "x")));
    assert_grpc(&tensorflow, TD_RESOURCE_EXHAUSTED, "--memory-limit");

    raw_client boaster;
    raw_open(&boaster);
    raw_send(&boaster, &(td_frame_header){0, 1, TD_MAX_PAYLOAD_SIZE}, TD_FRAME_HEADER_SIZE);
    raw_expect(&boaster, TD_RESOURCE_EXHAUSTED, "--memory-limit");
    raw_close(&boaster);
    assert_growth_is_below(16 * (size_t)MIB);
}

/* An empty node has two bytes, and over a hundred when it is unpacked. */
START_TEST(a_message_cannot_unpack_to_many_times_the_memory_limit) {
    size_t count = effort(1 << 19, 1 << 23);
    Td__GraphDef *graph = MESSAGE(GraphDef, graph_def, .n_node = count,
                                  .node = repeat(MESSAGE(NodeDef, node_def, ), count));
    expect_of_graph(graph, TD_RESOURCE_EXHAUSTED, "too much memory to unpack");
    assert_growth_is_below(128 * (size_t)MIB);
}

/* ---- In the long form ---- */

START_TEST(message_size) {
    restart("256M");
    size_t size = TD_MAX_MESSAGE_SIZE; /* of which 10 go to the fields' tags and lengths */
    Td__Request *request = REQUEST(GET, .get = MESSAGE(Get, get, .handle = letters(size - 10)));
    ck_assert_uint_eq(td__request__get_packed_size(request), size);
    raw_call(&native, request, TD_NOT_FOUND, "aaa");
    assert_growth_is_below(256 * (size_t)MIB);
}

START_TEST(members_and_inputs) {
    Td__Input *byte = BYTE_INPUT();
    Td__NamedInput **members = repeat(NULL, 65536 + 1);
    for (size_t i = 0; i <= 65536; i++) {
        members[i] = copy_of(MESSAGE(NamedInput, named_input, .name = numbered(i), .input = byte));
    }
    FOR_AT_AND_PAST(count, 65536) {
        expect_of_publish(members, count, REFUSED(TD_RESOURCE_EXHAUSTED, "limit of 65536"));
        Td__NodeDef *sum = NODE("sum", "AddN", .n_input = count, .input = repeat("one", count));
        expect_of_graph(GRAPH(CONSTANT("one", INT64(1)), sum),
                        REFUSED(TD_INVALID_ARGUMENT, "65536"));
    }
    assert_growth_is_below(160 * (size_t)MIB);
}

static const Td__Reply *add_nodes(size_t first, size_t count) {
    Td__NodeDef **nodes = repeat(NULL, count);
    for (size_t i = 0; i < count; i++) {
        nodes[i] = copy_of(NODE(numbered(first + i), "NoOp"));
    }
    raw_send_request(&native, 1,
                     EXTEND(.nodes = MESSAGE(GraphDef, graph_def, .n_node = count, .node = nodes)),
                     0);
    td_scratch_deinit(&scratch);
    return raw_receive(&native);
}

START_TEST(nodes) {
    enum { BATCH = 1 << 14, MOST = 1 << 20 };
    const Td__Reply *reply;
    for (size_t count = 0; (reply = add_nodes(count, BATCH))->status == TD_OK;) {
        count += BATCH;
    }
    assert_outcome(reply->status, reply->message, TD_RESOURCE_EXHAUSTED, "--memory-limit");
    assert_growth_is_below(96 * (size_t)MIB);

    restart("512M");
    for (size_t count = 0; count < MOST; count += BATCH) {
        reply = add_nodes(count, BATCH);
        assert_outcome(reply->status, reply->message, TD_OK, "");
    }
    reply = add_nodes(MOST, 1);
    assert_outcome(reply->status, reply->message, TD_RESOURCE_EXHAUSTED, "limit of 1048576 nodes");
    raw_call(&native, RUN(REPEATED(targets, char *, "7")), TD_OK, "");
    assert_growth_is_below(512 * (size_t)MIB);
}

START_TEST(graphs_and_tensorflow_sessions) {
    restart("512M");
    for (uint32_t number = 0; number <= 65536; number++) {
        bool past = number == 65536;
        raw_call(&native, EXTEND(.graph = number), REFUSED(TD_RESOURCE_EXHAUSTED, "65536 graphs"));
    }
    for (int number = 0; number <= 4096; number++) {
        bool past = number == 4096;
        grpc_create_session(&tensorflow, GRAPH(NODE("a", "NoOp")));
        assert_grpc(&tensorflow, past ? TD_RESOURCE_EXHAUSTED : TD_OK,
                    past ? "limit of 4096 TensorFlow sessions" : "");
    }
    assert_growth_is_below(512 * (size_t)MIB);
}

static void fill_remote_door(td_purpose purpose, const char *read_only, const char *any) {
    enum { MOST = 4096 };
    static td_stream *streams[MOST + 1];
    for (int i = 0; i < MOST; i++) {
        if (i == MOST / 2) {
            assert_fails(raw_dial(READ_TOKEN, purpose, &streams[i]), TD_RESOURCE_EXHAUSTED,
                         read_only);
        }
        assert_ok(raw_dial(i < MOST / 2 ? READ_TOKEN : FULL_TOKEN, purpose, &streams[i]));
    }
    assert_fails(raw_dial(FULL_TOKEN, purpose, &streams[MOST]), TD_RESOURCE_EXHAUSTED, any);
    for (int i = 0; i < MOST; i++) {
        td_stream_destroy(streams[i]);
    }
}

START_TEST(remote_connections_of_which_the_read_only_token_gets_half) {
    fill_remote_door(TD_PURPOSE_BULK, "2048 read-only side connections", "4096 side connections");
    fill_remote_door(TD_PURPOSE_SESSION, "2048 read-only sessions", "4096 remote sessions");
    assert_growth_is_below(192 * (size_t)MIB);
}

/* A NULL ends the list. */
Suite *test_suite(void) {
    return SUITE_OF("limits", setup, teardown, rank, names, calls_under_way_and_partial_runs,
                    a_huge_constant_or_shape_is_refused_before_it_is_allocated,
                    a_huge_feed_is_refused_before_it_is_allocated,
                    a_message_cannot_unpack_to_many_times_the_memory_limit,
                    effort(false, true) ? message_size : NULL, members_and_inputs, nodes,
                    graphs_and_tensorflow_sessions,
                    remote_connections_of_which_the_read_only_token_gets_half);
}

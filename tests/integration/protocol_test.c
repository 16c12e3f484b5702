/* The daemon against a client that writes its own frames, well or badly. Each test ends by checking
 * that another session's tensor is as it was. */
#include "proto/address.h"
#include "proto/frame.h"
#include "proto/message.h"
#include "proto/tensord.pb-c.h"
#include "tests/integration/tensors.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

static int peer;
static td_scratch scratch;
static td_tensor *bystander;
static uint32_t last_call;
static const uint8_t *last_payload;

static void open_peer(void) {
    td_address address;
    assert_ok(td_address_resolve(the_daemon.socket, &address));
    peer = socket(AF_UNIX, SOCK_STREAM, 0);
    ck_assert_int_eq(connect(peer, (struct sockaddr *)&address.local, sizeof address.local), 0);
}

static void send_bytes(const void *bytes, size_t size) {
    ck_assert_int_eq(send(peer, bytes, size, MSG_NOSIGNAL), size);
}

static void send_frame(uint32_t call, const void *message, size_t size, size_t payload_size) {
    send_bytes(&(td_frame_header){(uint32_t)size, call, payload_size}, TD_FRAME_HEADER_SIZE);
    send_bytes(message, size);
    send_bytes(td_scratch_array(&scratch, payload_size, 1), payload_size);
}

static void send_request(uint32_t call, const Td__Request *request, size_t payload_size) {
    uint8_t *bytes = td_scratch_allocate(&scratch, td__request__get_packed_size(request));
    send_frame(call, bytes, td__request__pack(request, bytes), payload_size);
}

static const Td__Reply *receive_reply(void) {
    td_frame_header header;
    ck_assert_int_eq(recv(peer, &header, sizeof header, MSG_WAITALL), sizeof header);
    size_t size = header.message_size + header.payload_size;
    uint8_t *bytes = td_scratch_allocate(&scratch, size);
    ck_assert(size == 0 || recv(peer, bytes, size, MSG_WAITALL) == (ssize_t)size);
    Td__Reply *reply;
    assert_ok(
        td_message_unpack(&td__reply__descriptor, bytes, header.message_size, &scratch, &reply));
    last_call = header.call;
    last_payload = bytes + header.message_size;
    return reply;
}

static const Td__Reply *expect(td_status status, const char *phrase) {
    const Td__Reply *reply = receive_reply();
    ck_assert_msg(reply->status == (int32_t)status && strstr(reply->message, phrase),
                  "expected %s with \"%s\", got %s: %s", td_status_name(status), phrase,
                  td_status_name(reply->status), reply->message);
    return reply;
}

static void expect_hang_up(void) {
    ssize_t size = recv(peer, &(char){0}, 1, 0);
    ck_assert(size == 0 || (size < 0 && errno == ECONNRESET));
}

#define MESSAGE(type, name, ...)                                                                   \
    (&(Td__##type){PROTOBUF_C_MESSAGE_INIT(&td__##name##__descriptor), __VA_ARGS__})
#define REQUEST(kind, ...)                                                                         \
    MESSAGE(Request, request, .call_case = TD__REQUEST__CALL_##kind, __VA_ARGS__)
#define PING REQUEST(PING, .ping = MESSAGE(Empty, empty, ))
#define HELLO(number) REQUEST(HELLO, .hello = MESSAGE(Hello, hello, .version = (number)))

static void setup(void) {
    daemon_setup();
    bystander = put_pattern(session, NULL, MEDIUM, 3);
    open_peer();
    send_request(1, HELLO(TD_PROTOCOL_VERSION), 0);
    expect(TD_OK, "");
}

static void teardown(void) {
    close(peer);
    await_stat("sessions", 1);
    ck_assert_uint_eq(stat_now("handles"), 1);
    assert_pattern(bystander, MEDIUM, 3);
    td_tensor_release(bystander);
    td_scratch_deinit(&scratch);
    daemon_teardown();
}

static void reconnect(void) {
    close(peer);
    open_peer();
}

START_TEST(a_session_begins_by_agreeing_on_a_version) {
    reconnect();
    send_request(1, PING, 0);
    expect(TD_FAILED_PRECONDITION, "must begin with Hello");
    send_request(2, HELLO(0), 0);
    expect(TD_FAILED_PRECONDITION, "protocol version 0");
    send_request(3, HELLO(TD_PROTOCOL_VERSION + 5), 0);
    ck_assert_uint_eq(expect(TD_OK, "")->welcome->version, TD_PROTOCOL_VERSION);
}

START_TEST(a_malformed_message_fails_only_its_own_call) {
    send_frame(7, "\xff\xff\xff", 3, 0);
    expect(TD_INVALID_ARGUMENT, "malformed Request");
    ck_assert_uint_eq(last_call, 7);
    send_frame(8,
               "\x32\x05\x0a\x03"
               "a\0b",
               7, 0); /* a Get of "a\0b" */
    expect(TD_INVALID_ARGUMENT, "zero byte");
    send_frame(9, "\xa2\x06\x00", 3, 0); /* field 100 */
    expect(TD_UNIMPLEMENTED, "does not know this call");
    send_request(10, PING, 0);
    expect(TD_OK, "");
}

START_TEST(an_oversized_frame_is_refused_before_it_is_sent) {
    send_bytes(&(td_frame_header){TD_MAX_MESSAGE_SIZE + 1, 5}, TD_FRAME_HEADER_SIZE);
    expect(TD_RESOURCE_EXHAUSTED, "over the limit of 64.0 MiB");
    expect_hang_up();
    reconnect();
    send_bytes(&(td_frame_header){0, 5, UINT64_MAX}, TD_FRAME_HEADER_SIZE);
    expect(TD_RESOURCE_EXHAUSTED, "payload");
    expect_hang_up();
}

START_TEST(a_frame_may_come_a_byte_at_a_time) {
    uint8_t bytes[64];
    size_t size = td__request__pack(PING, bytes + TD_FRAME_HEADER_SIZE);
    td_frame_header_write(&(td_frame_header){(uint32_t)size, 4}, bytes);
    for (size_t i = 0; i < TD_FRAME_HEADER_SIZE + size; i++) {
        ck_assert_uint_eq(stat_now("sessions"), 2);
        send_bytes(&bytes[i], 1);
    }
    expect(TD_OK, "");
}

START_TEST(a_later_call_can_overtake_an_earlier_one) {
    send_request(1, REQUEST(WAIT, .wait = MESSAGE(Wait, wait, .name = "model")), 0);
    send_request(2, PING, 0);
    expect(TD_OK, "");
    ck_assert_uint_eq(last_call, 2);
    send_request(0, REQUEST(CANCEL, .cancel = MESSAGE(Cancel, cancel, .call = 1)), 0);
    expect(TD_CANCELLED, "model");
    ck_assert_uint_eq(last_call, 1);
}

static void send_put(int32_t dtype, int64_t count, Td__Span *span, size_t payload_size) {
    Td__Input *input = MESSAGE(Input, input, .dtype = dtype, .n_shape = 1, .shape = &count,
                               .source_case = TD__INPUT__SOURCE_SPAN, .span = span);
    send_request(1, REQUEST(PUT, .put = MESSAGE(Put, put, .input = input)), payload_size);
}

START_TEST(a_tensor_must_agree_with_its_bytes) {
    Td__Span *eight = MESSAGE(Span, span, .size = 8);
    send_put(TD_INT32, 3, eight, 8);
    expect(TD_INVALID_ARGUMENT, "8 bytes cannot be int32 [3]");
    send_put(TD_INT32, 2, eight, 7);
    expect(TD_INVALID_ARGUMENT, "outside the frame's payload");
    send_put(TD_INT32, 2, MESSAGE(Span, span, .offset = UINT64_MAX - 3, .size = 8), 8);
    expect(TD_INVALID_ARGUMENT, "outside the frame's payload");
    send_put(TD_INT32, -2, eight, 8);
    expect(TD_INVALID_ARGUMENT, "negative");
    send_put(TD_INT32, INT64_MAX, eight, 8);
    expect(TD_INVALID_ARGUMENT, "too many elements");
    send_put(TD_RESOURCE, 2, eight, 8);
    expect(TD_INVALID_ARGUMENT, "dtype 20");
    send_put(TD_STRING, 1 << 30, eight, 8);
    expect(TD_INVALID_ARGUMENT, "cannot be string");
    send_put(TD_STRING, 2, eight, 8);
    expect(TD_INVALID_ARGUMENT, "not the encoding of 2 strings");
}

static const Td__Request *get_bystander(void) {
    static Td__Get get = TD__GET__INIT;
    static Td__Request request = TD__REQUEST__INIT;
    get.handle = (char *)td_tensor_handle(bystander);
    get.contents = true;
    request.call_case = TD__REQUEST__CALL_GET;
    request.get = &get;
    return &request;
}

START_TEST(a_session_with_no_lease_gets_copies) {
    send_request(1, get_bystander(), 0);
    const Td__Tensor *tensor = expect(TD_OK, "")->tensors->tensors[0];
    ck_assert_int_eq(tensor->contents_case, TD__TENSOR__CONTENTS_SPAN);
    char *aligned = td_scratch_copy(&scratch, last_payload, tensor->span->size);
    ck_assert(has_pattern(aligned, MEDIUM, 3));
}

START_TEST(a_client_that_never_reads_is_not_read_either) {
    uint8_t bytes[256];
    size_t size = td__request__pack(get_bystander(), bytes + TD_FRAME_HEADER_SIZE);
    td_frame_header_write(&(td_frame_header){(uint32_t)size, 1}, bytes);
    /* Each stat_now gives the daemon a turn, so the socket stays full only if it has stopped. */
    size_t sent = 0;
    for (int refusals = 0; refusals < 200;) {
        bool is_taken = send(peer, bytes, TD_FRAME_HEADER_SIZE + size, MSG_DONTWAIT) > 0;
        refusals = is_taken ? 0 : refusals + (int)stat_now("handles");
        sent += is_taken;
        ck_assert_uint_lt(sent, 10000);
    }
    for (; sent > 0; sent--) {
        expect(TD_OK, "");
        td_scratch_deinit(&scratch);
    }
}

#define NODE(name_, op_, ...)                                                                      \
    MESSAGE(NodeDef, node_def, .name = (name_), .op = (op_), .input = (char *[]){__VA_ARGS__},     \
            .n_input = sizeof((char *[]){__VA_ARGS__}) / sizeof(char *))

static void send_nodes(Td__NodeDef *first, Td__NodeDef *second) {
    Td__GraphDef *nodes =
        MESSAGE(GraphDef, graph_def, .n_node = 2, .node = (Td__NodeDef *[]){first, second});
    send_request(1, REQUEST(EXTEND, .extend = MESSAGE(Extend, extend, .nodes = nodes)), 0);
}

START_TEST(a_refused_extension_adds_nothing) {
    send_nodes(NODE("a", "Identity", "b"), NODE("b", "Identity", "a"));
    expect(TD_INVALID_ARGUMENT, "cycle: node \"a\"");
    send_nodes(NODE("a", "NoOp", "^b"), NODE("b", "NoOp", "^b"));
    expect(TD_INVALID_ARGUMENT, "cycle: node \"b\"");
    send_nodes(NODE("a", "Identity", "b"), NODE("b", "Identity", "nowhere"));
    expect(TD_INVALID_ARGUMENT, "node \"b\": the graph has no node \"nowhere\"");
    send_nodes(NODE("a", "NoOp", "^a"), NODE("a", "NoOp", "^a"));
    expect(TD_INVALID_ARGUMENT, "already has a node \"a\"");
    send_nodes(NODE("a", "NoOp", "^a"), NODE("\x1b[2J", "NoOp", "^a"));
    expect(TD_INVALID_ARGUMENT, "node name \"\\x1b[2J\"");
    send_nodes(NODE("a", "NoOp", "^b"), MESSAGE(NodeDef, node_def, .name = "b", .op = "NoOp"));
    expect(TD_OK, "");
}

Suite *test_suite(void) {
    return SUITE_OF("protocol", setup, teardown, a_session_begins_by_agreeing_on_a_version,
                    a_malformed_message_fails_only_its_own_call,
                    an_oversized_frame_is_refused_before_it_is_sent,
                    a_frame_may_come_a_byte_at_a_time, a_later_call_can_overtake_an_earlier_one,
                    a_tensor_must_agree_with_its_bytes, a_session_with_no_lease_gets_copies,
                    a_client_that_never_reads_is_not_read_either, a_refused_extension_adds_nothing);
}

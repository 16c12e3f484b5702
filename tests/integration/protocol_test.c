/* The daemon against a client that writes its own frames, well or badly. Each test ends by checking
 * that another session's tensor is as it was. */
#include "tests/integration/raw_client.h"
#include "tests/integration/tensors.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/socket.h>

static raw_client peer;
static td_tensor *bystander;

static void send_message(uint32_t call, const void *message, size_t size) {
    raw_send(&peer, &(td_frame_header){(uint32_t)size, call}, TD_FRAME_HEADER_SIZE);
    raw_send(&peer, message, size);
}

static void expect_hang_up(void) {
    ssize_t size = recv(peer.socket, &(char){0}, 1, 0);
    ck_assert(size == 0 || (size < 0 && errno == ECONNRESET));
}

static void setup(void) {
    daemon_setup();
    bystander = put_pattern(session, NULL, MEDIUM, 3);
    raw_open(&peer);
    raw_greet(&peer);
}

static void teardown(void) {
    raw_close(&peer);
    await_stat("sessions", 1);
    ck_assert_uint_eq(stat_now("handles"), 1);
    assert_pattern(bystander, MEDIUM, 3);
    td_tensor_release(bystander);
    daemon_teardown();
}

static void reconnect(void) {
    raw_close(&peer);
    raw_open(&peer);
}

START_TEST(a_session_begins_by_agreeing_on_a_version) {
    reconnect();
    raw_send_request(&peer, 1, PING, 0);
    raw_expect(&peer, TD_FAILED_PRECONDITION, "must begin with Hello");
    raw_send_request(&peer, 2, HELLO(0), 0);
    raw_expect(&peer, TD_FAILED_PRECONDITION, "protocol version 0");
    raw_send_request(&peer, 3, HELLO(TD_PROTOCOL_VERSION + 5), 0);
    ck_assert_uint_eq(raw_expect(&peer, TD_OK, "")->welcome->version, TD_PROTOCOL_VERSION);
}

START_TEST(a_malformed_message_fails_only_its_own_call) {
    send_message(7, "\xff\xff\xff", 3);
    raw_expect(&peer, TD_INVALID_ARGUMENT, "malformed Request");
    ck_assert_uint_eq(peer.last_call, 7);
    send_message(8,
                 "\x32\x05\x0a\x03"
                 "a\0b",
                 7); /* a Get of "a\0b" */
    raw_expect(&peer, TD_INVALID_ARGUMENT, "zero byte");
    send_message(9, "\xa2\x06\x00", 3); /* field 100 */
    raw_expect(&peer, TD_UNIMPLEMENTED, "does not know this call");
    raw_send_request(&peer, 10, PING, 0);
    raw_expect(&peer, TD_OK, "");
}

START_TEST(an_oversized_frame_is_refused_before_it_is_sent) {
    raw_send(&peer, &(td_frame_header){TD_MAX_MESSAGE_SIZE + 1, 5}, TD_FRAME_HEADER_SIZE);
    raw_expect(&peer, TD_RESOURCE_EXHAUSTED, "over the limit of 64.0 MiB");
    expect_hang_up();
    reconnect();
    raw_send(&peer, &(td_frame_header){0, 5, UINT64_MAX}, TD_FRAME_HEADER_SIZE);
    raw_expect(&peer, TD_RESOURCE_EXHAUSTED, "payload");
    expect_hang_up();
}

START_TEST(a_frame_may_come_a_byte_at_a_time) {
    uint8_t bytes[64];
    size_t size = td__request__pack(PING, bytes + TD_FRAME_HEADER_SIZE);
    td_frame_header_write(&(td_frame_header){(uint32_t)size, 4}, bytes);
    for (size_t i = 0; i < TD_FRAME_HEADER_SIZE + size; i++) {
        ck_assert_uint_eq(stat_now("sessions"), 2);
        raw_send(&peer, &bytes[i], 1);
    }
    raw_expect(&peer, TD_OK, "");
}

START_TEST(a_later_call_can_overtake_an_earlier_one) {
    raw_send_request(&peer, 1, REQUEST(WAIT, .wait = MESSAGE(Wait, wait, .name = "model")), 0);
    raw_send_request(&peer, 2, PING, 0);
    raw_expect(&peer, TD_OK, "");
    ck_assert_uint_eq(peer.last_call, 2);
    raw_send_request(&peer, 0, REQUEST(CANCEL, .cancel = MESSAGE(Cancel, cancel, .call = 1)), 0);
    raw_expect(&peer, TD_CANCELLED, "model");
    ck_assert_uint_eq(peer.last_call, 1);
}

static void send_put(int32_t dtype, int64_t count, Td__Span *span, size_t payload_size) {
    Td__Input *input = MESSAGE(Input, input, .dtype = dtype, .n_shape = 1, .shape = &count,
                               .source_case = TD__INPUT__SOURCE_SPAN, .span = span);
    raw_send_request(&peer, 1, REQUEST(PUT, .put = MESSAGE(Put, put, .input = input)),
                     payload_size);
}

START_TEST(a_tensor_must_agree_with_its_bytes) {
    Td__Span *eight = MESSAGE(Span, span, .size = 8);
    send_put(TD_INT32, 3, eight, 8);
    raw_expect(&peer, TD_INVALID_ARGUMENT, "8 bytes cannot be int32 [3]");
    send_put(TD_INT32, 2, eight, 7);
    raw_expect(&peer, TD_INVALID_ARGUMENT, "outside the frame's payload");
    send_put(TD_INT32, 2, MESSAGE(Span, span, .offset = UINT64_MAX - 3, .size = 8), 8);
    raw_expect(&peer, TD_INVALID_ARGUMENT, "outside the frame's payload");
    send_put(TD_INT32, -2, eight, 8);
    raw_expect(&peer, TD_INVALID_ARGUMENT, "negative");
    send_put(TD_INT32, INT64_MAX, eight, 8);
    raw_expect(&peer, TD_INVALID_ARGUMENT, "too many elements");
    send_put(TD_RESOURCE, 2, eight, 8);
    raw_expect(&peer, TD_INVALID_ARGUMENT, "dtype 20");
    send_put(TD_STRING, 1 << 30, eight, 8);
    raw_expect(&peer, TD_INVALID_ARGUMENT, "cannot be string");
    send_put(TD_STRING, 2, eight, 8);
    raw_expect(&peer, TD_INVALID_ARGUMENT, "not the encoding of 2 strings");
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
    raw_send_request(&peer, 1, get_bystander(), 0);
    const Td__Tensor *tensor = raw_expect(&peer, TD_OK, "")->tensors->tensors[0];
    ck_assert_int_eq(tensor->contents_case, TD__TENSOR__CONTENTS_SPAN);
    char *aligned = td_scratch_copy(&peer.scratch, peer.last_payload, tensor->span->size);
    ck_assert(has_pattern(aligned, MEDIUM, 3));
}

START_TEST(a_client_that_never_reads_is_not_read_either) {
    uint8_t bytes[256];
    size_t size = td__request__pack(get_bystander(), bytes + TD_FRAME_HEADER_SIZE);
    td_frame_header_write(&(td_frame_header){(uint32_t)size, 1}, bytes);
    /* Each stat_now gives the daemon a turn, so the socket stays full only if it has stopped. */
    size_t sent = 0;
    for (int refusals = 0; refusals < 200;) {
        bool is_taken = send(peer.socket, bytes, TD_FRAME_HEADER_SIZE + size, MSG_DONTWAIT) > 0;
        refusals = is_taken ? 0 : refusals + (int)stat_now("handles");
        sent += is_taken;
        ck_assert_uint_lt(sent, 10000);
    }
    for (; sent > 0; sent--) {
        raw_expect(&peer, TD_OK, "");
        td_scratch_deinit(&peer.scratch);
    }
}

static void send_nodes(Td__NodeDef *first, Td__NodeDef *second) {
    raw_send_request(&peer, 1, EXTEND(.nodes = GRAPH(first, second)), 0);
}

START_TEST(a_refused_extension_adds_nothing) {
    send_nodes(NODE("a", "Identity", INPUTS("b")), NODE("b", "Identity", INPUTS("a")));
    raw_expect(&peer, TD_INVALID_ARGUMENT, "cycle: node \"a\"");
    send_nodes(NODE("a", "NoOp", INPUTS("^b")), NODE("b", "NoOp", INPUTS("^b")));
    raw_expect(&peer, TD_INVALID_ARGUMENT, "cycle: node \"b\"");
    send_nodes(NODE("a", "Identity", INPUTS("b")), NODE("b", "Identity", INPUTS("nowhere")));
    raw_expect(&peer, TD_INVALID_ARGUMENT, "node \"b\": the graph has no node \"nowhere\"");
    send_nodes(NODE("a", "NoOp", INPUTS("^a")), NODE("a", "NoOp", INPUTS("^a")));
    raw_expect(&peer, TD_INVALID_ARGUMENT, "already has a node \"a\"");
    send_nodes(NODE("a", "NoOp", INPUTS("^a")), NODE("\x1b[2J", "NoOp", INPUTS("^a")));
    raw_expect(&peer, TD_INVALID_ARGUMENT, "node name \"\\x1b[2J\"");
    send_nodes(NODE("a", "NoOp", INPUTS("^b")), NODE("b", "NoOp"));
    raw_expect(&peer, TD_OK, "");
}

Suite *test_suite(void) {
    return SUITE_OF("protocol", setup, teardown, a_session_begins_by_agreeing_on_a_version,
                    a_malformed_message_fails_only_its_own_call,
                    an_oversized_frame_is_refused_before_it_is_sent,
                    a_frame_may_come_a_byte_at_a_time, a_later_call_can_overtake_an_earlier_one,
                    a_tensor_must_agree_with_its_bytes, a_session_with_no_lease_gets_copies,
                    a_client_that_never_reads_is_not_read_either, a_refused_extension_adds_nothing);
}

/* The library against a daemon that is absent, refuses it, or answers wrongly. A forked stand-in
 * plays that daemon, with replies that are written out byte by byte. */
#include "proto/frame.h"
#include "tests/integration/child.h"
#include "tests/support/suite.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <tensord/tensord.h>
#include <unistd.h>

#define BYTES(text) ((td_string){text, sizeof(text) - 1})

static char directory[] = "/tmp/tensord-test-XXXXXX";
static struct sockaddr_un address = {.sun_family = AF_UNIX};

static void setup(void) {
    ck_assert(mkdtemp(directory));
    snprintf(address.sun_path, sizeof address.sun_path, "%s/socket", directory);
}

static void teardown(void) {
    unlink(address.sun_path);
    rmdir(directory);
}

/* In the stand-in, `*out_peer` is the client's connection. */
static child start_stand_in(int *out_peer) {
    unlink(address.sun_path);
    int listener = socket(AF_UNIX, SOCK_STREAM, 0);
    ck_assert_int_eq(bind(listener, (struct sockaddr *)&address, sizeof address), 0);
    ck_assert_int_eq(listen(listener, 1), 0);
    child stand_in = child_fork();
    *out_peer = stand_in.pid == 0 ? accept(listener, NULL, NULL) : -1;
    close(listener);
    return stand_in;
}

static void send_frame(int peer, uint32_t call, td_string message) {
    td_frame_header header = {.message_size = message.size, .call = call};
    ck_assert_int_eq(write(peer, &header, sizeof header), sizeof header);
    if (message.size) { /* the client may have hung up already, and even an empty write fails */
        ck_assert_int_eq(write(peer, message.data, message.size), message.size);
    }
}

static void answer(int peer, td_string message) {
    td_frame_header header;
    char request[256];
    ck_assert_int_eq(recv(peer, &header, sizeof header, MSG_WAITALL), sizeof header);
    ck_assert_uint_le(header.message_size, sizeof request);
    ck_assert_int_eq(recv(peer, request, header.message_size, MSG_WAITALL), header.message_size);
    send_frame(peer, header.call, message);
}

START_TEST(a_missing_daemon_is_named_with_the_way_to_start_it) {
    td_session *session;
    assert_fails(td_connect(address.sun_path, &session), TD_UNAVAILABLE, address.sun_path);
    ck_assert_int_eq(setenv("TENSORD_ADDRESS", address.sun_path, 1), 0);
    assert_fails(td_connect(NULL, &session), TD_UNAVAILABLE, "tensord --socket /tmp/tensord-test-");
}
END_TEST

START_TEST(options_from_later_headers_are_refused_before_connecting) {
    td_session *session;
    td_connect_options later = {.size = sizeof later + sizeof(void *)};
    assert_fails(td_connect_with(address.sun_path, &later, &session), TD_INVALID_ARGUMENT,
                 "make it with TD_CONNECT_OPTIONS");
}
END_TEST

START_TEST(a_refusal_is_reported_in_the_daemons_words) {
    int peer;
    child stand_in = start_stand_in(&peer);
    if (stand_in.pid == 0) {
        send_frame(peer, 0, BYTES("\x08\x07\x12\x07not you")); /* status, message */
        child_exit();
    }
    td_session *session;
    assert_fails(td_connect(address.sun_path, &session), TD_PERMISSION_DENIED, "not you");
    child_join(&stand_in);
}
END_TEST

static void assert_reply_refused(td_string reply, td_status status, const char *phrase) {
    int peer;
    child stand_in = start_stand_in(&peer);
    if (stand_in.pid == 0) {
        answer(peer, BYTES("\x1a\x02\x08\x01")); /* welcome {version 1} */
        answer(peer, reply);
        child_exit();
    }
    td_session *session;
    td_tensor *tensor;
    assert_ok(td_connect(address.sun_path, &session));
    assert_fails(td_get_session_tensor(session, "name", &tensor), status, phrase);
    td_disconnect(session);
    child_join(&stand_in);
}

START_TEST(a_wrong_reply_is_an_error_and_not_a_crash) {
    assert_reply_refused(BYTES("\xff\xff"), TD_UNAVAILABLE, "malformed");
    assert_reply_refused(BYTES(""), TD_INTERNAL, "wrong kind");
    /* tensors {} */
    assert_reply_refused(BYTES("\x32\x00"), TD_INTERNAL, "0 tensors");
    /* tensors {{dtype 99}} */
    assert_reply_refused(BYTES("\x32\x04\x0a\x02\x08\x63"), TD_INTERNAL, "dtype 99");
    /* tensors {{int32, span {}}} */
    assert_reply_refused(BYTES("\x32\x06\x0a\x04\x08\x03\x32\x00"), TD_INTERNAL, "0 bytes");
    /* tensors {{int32, span {size 4}}}, with no payload */
    assert_reply_refused(BYTES("\x32\x08\x0a\x06\x08\x03\x32\x02\x10\x04"), TD_INTERNAL, "outside");
    /* tensors {{int32, region {size 4}}}, with no arena */
    assert_reply_refused(BYTES("\x32\x08\x0a\x06\x08\x03\x3a\x02\x18\x04"), TD_INTERNAL, "arena 0");
}
END_TEST

Suite *test_suite(void) {
    return SUITE_OF(
        "faulty_daemon", setup, teardown, a_missing_daemon_is_named_with_the_way_to_start_it,
        options_from_later_headers_are_refused_before_connecting,
        a_refusal_is_reported_in_the_daemons_words, a_wrong_reply_is_an_error_and_not_a_crash);
}

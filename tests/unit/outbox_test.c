/* What an outbox leaves in the socket of a peer that does not read. */
#include "daemon/net/outbox.h"
#include "proto/socket.h"
#include "tests/support/suite.h"

#include <sys/socket.h>
#include <unistd.h>

static int ends[2];
static td_outbox outbox;

static void setup(void) {
    ck_assert_int_eq(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
    td_outbox_init(&outbox, ends[0]);
}

static void teardown(void) {
    td_outbox_shut(&outbox);
    td_outbox_deinit(&outbox);
}

static void send_byte(uint8_t byte, int descriptor) {
    td_packet *packet;
    assert_ok(td_packet_create(NULL, 1, SIZE_MAX, &packet));
    packet->bytes[0] = byte;
    packet->descriptor = descriptor;
    ck_assert(td_outbox_send(&outbox, packet));
}

/* Takes what is in the socket, which must count up from `*next`. Returns its descriptors' number.
 */
static int drain(int *next) {
    int count = 0, descriptor;
    for (uint8_t byte; td_socket_receive(ends[1], &byte, 1, &descriptor) == 1;) {
        ck_assert_int_eq(byte, (*next)++);
        count += descriptor >= 0 && close(descriptor) == 0;
    }
    return count;
}

START_TEST(few_descriptors_are_in_flight_at_once_and_all_arrive) {
    enum { COUNT = 200 };
    for (int i = 0; i < COUNT; i++) {
        send_byte(i, i % 4 ? STDERR_FILENO : -1);
    }
    int descriptors = 0;
    for (int next = 0; next < COUNT; td_outbox_flush(&outbox)) {
        int in_flight = drain(&next);
        ck_assert_int_le(in_flight, 8);
        descriptors += in_flight;
    }
    ck_assert_int_eq(descriptors, COUNT / 4 * 3);
}

START_TEST(bytes_that_follow_a_descriptor_have_the_whole_buffer) {
    for (int i = 0; i < 64; i++) {
        send_byte(i, i == 0 ? STDERR_FILENO : -1);
    }
    ck_assert_uint_eq(outbox.backlog, 0);
}

Suite *test_suite(void) {
    return SUITE_OF("outbox", setup, teardown, few_descriptors_are_in_flight_at_once_and_all_arrive,
                    bytes_that_follow_a_descriptor_have_the_whole_buffer);
}

#include "proto/base/list.h"
#include "proto/remote/link.h"
#include "tests/support/suite.h"

#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

enum { RESUME = 1, DATA = 2, END = 3, PIECE = 100000 };

/* One link, and the far end of its socket, which the test holds as a network would. */
typedef struct side {
    td_link *link;
    td_stream *stream;
    int wire;
    size_t written, read;
} side;

static side sides[2], *const near = &sides[0], *const far = &sides[1];
static uint8_t pattern[2 * PIECE + 3];
static unsigned seed;

static size_t up_to(size_t most) {
    return 1 + (size_t)rand_r(&seed) % most;
}

static void unplug(side *self) {
    td_link_attach(self->link, NULL);
    td_stream_destroy(self->stream);
    close(self->wire);
}

static void plug_in(side *self) {
    int ends[2];
    ck_assert_int_eq(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends), 0);
    assert_ok(td_stream_create(ends[0], &self->stream));
    self->wire = ends[1];
    td_link_attach(self->link, self->stream);
}

static void cut(void) {
    for (size_t i = 0; i < 2; i++) {
        unplug(&sides[i]);
        plug_in(&sides[i]);
    }
}

static void setup(void) {
    seed = 1;
    for (size_t i = 0; i < sizeof pattern; i++) {
        pattern[i] = i < PIECE + 3 ? (uint8_t)up_to(256) : pattern[i - (PIECE + 3)];
    }
    for (size_t i = 0; i < 2; i++) {
        sides[i] = (side){0};
        assert_ok(td_link_create(1000 * TD_SECOND, &sides[i].link));
        plug_in(&sides[i]);
    }
}

static void teardown(void) {
    for (size_t i = 0; i < 2; i++) {
        unplug(&sides[i]);
        td_link_destroy(sides[i].link);
    }
}

static size_t write_some(side *self, size_t size) {
    size =
        td_link_write(self->link, &(struct iovec){pattern + self->written % (PIECE + 3), size}, 1);
    self->written += size;
    return size;
}

static void read_some(side *self, size_t size) {
    static uint8_t bytes[PIECE];
    size = td_link_read(self->link, bytes, size);
    ck_assert(memcmp(bytes, pattern + self->read % (PIECE + 3), size) == 0);
    self->read += size;
}

/* Lets at most `size` bytes across, and says whether there were any. */
static bool carry(side *from, side *to, size_t size) {
    static uint8_t bytes[PIECE];
    td_link_send(from->link);
    ssize_t taken = read(from->wire, bytes, size);
    if (taken > 0) {
        ck_assert_int_eq(write(to->wire, bytes, taken), taken);
    }
    td_link_receive(to->link);
    return taken > 0;
}

static void settle(void) {
    for (bool has_moved = true; has_moved;) {
        has_moved = carry(near, far, PIECE);
        has_moved |= carry(far, near, PIECE);
    }
}

/* Sizes go up to `scale`. About one step in ten loses whatever is on its way. */
static void exchange_through_cuts(size_t scale, size_t total) {
    while (near->read < total || far->read < total) {
        size_t turn = up_to(2) - 1;
        side *self = &sides[turn];
        write_some(self, up_to(scale));
        carry(self, &sides[1 - turn], up_to(scale));
        read_some(self, up_to(scale));
        ck_assert_int_eq(td_link_state_of(self->link), TD_LINK_UP);
        if (up_to(10) == 1) {
            cut();
        }
    }
}

START_TEST(bytes_arrive_once_through_cuts_inside_headers) {
    exchange_through_cuts(40, 20000);
}

START_TEST(bytes_arrive_once_through_cuts_as_the_window_wraps) {
    exchange_through_cuts(PIECE, (size_t)8 * TD_LINK_WINDOW);
}

START_TEST(a_writer_gets_one_window_ahead_of_its_reader) {
    while (write_some(near, PIECE)) {
        settle();
    }
    ck_assert_uint_eq(near->written, TD_LINK_WINDOW);
    ck_assert(!td_link_has_unsent(near->link));
    while (td_link_is_readable(far->link)) {
        read_some(far, PIECE);
    }
    settle();
    ck_assert(td_link_is_writable(near->link));
}

START_TEST(heartbeats_are_heard_through_a_full_window) {
    while (write_some(near, PIECE)) {
        settle();
    }
    for (int64_t lapse = td_link_lapse(far->link); td_link_lapse(far->link) == lapse;) {
        usleep(10000);
        td_link_tend(near->link);
        settle();
    }
    ck_assert_int_eq(td_link_state_of(far->link), TD_LINK_UP);
    ck_assert(!td_link_is_writable(near->link));
}

START_TEST(an_end_follows_the_last_byte_even_over_a_new_stream) {
    settle();
    write_some(near, PIECE);
    td_link_end(near->link);
    carry(near, far, PIECE / 2);
    ck_assert_int_eq(td_link_state_of(far->link), TD_LINK_UP);
    cut();
    settle();
    read_some(far, PIECE);
    ck_assert_uint_eq(far->read, PIECE);
    ck_assert_int_eq(td_link_state_of(far->link), TD_LINK_ENDED);
    ck_assert_int_eq(td_link_state_of(near->link), TD_LINK_ENDED);
}

START_TEST(a_record_that_cannot_be_true_is_a_fault) {
    static const struct {
        uint32_t kind, size;
        uint64_t acknowledged;
    } cases[][2] = {
        {{DATA}},
        {{RESUME, 0, 11}},
        {{RESUME, 6, 5}},
        {{RESUME, 1, UINT64_MAX}},
        {{RESUME}, {RESUME}},
        {{RESUME}, {END + 1}},
        {{RESUME}, {DATA, TD_LINK_WINDOW + 1}},
        {{RESUME, 2, 0}, {DATA, 0, 3}},
        {{RESUME, 0, 5}, {DATA, 0, 4}},
    };
    for (size_t i = 0; i < TD_LENGTH(cases); i++) {
        teardown();
        setup();
        write_some(near, 10);
        for (size_t j = 0; j < 2 && cases[i][j].kind; j++) {
            ck_assert_int_eq(td_link_state_of(near->link), TD_LINK_UP);
            ck_assert_int_gt(write(near->wire, &cases[i][j], sizeof cases[i][j]), 0);
            td_link_receive(near->link);
        }
        ck_assert_int_eq(td_link_state_of(near->link), TD_LINK_FAULTY);
    }
}

Suite *test_suite(void) {
    return SUITE_OF("link", setup, teardown, bytes_arrive_once_through_cuts_inside_headers,
                    bytes_arrive_once_through_cuts_as_the_window_wraps,
                    a_writer_gets_one_window_ahead_of_its_reader,
                    heartbeats_are_heard_through_a_full_window,
                    an_end_follows_the_last_byte_even_over_a_new_stream,
                    a_record_that_cannot_be_true_is_a_fault);
}

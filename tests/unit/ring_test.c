#include "proto/base/clock.h"
#include "proto/ring_pair.h"
#include "proto/spinner.h"
#include "tests/support/suite.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

static td_ring_pair *pair;
static int descriptor;
static td_ring_writer writer;
static td_ring_reader reader;
static uint8_t pattern[2 * TD_RING_CAPACITY], landing[2 * TD_RING_CAPACITY];

/* Both ends' counts start here, just short of wrapping around. */
static const uint32_t start = UINT32_MAX - 10000;

static void setup(void) {
    assert_ok(td_ring_pair_create(&descriptor, &pair));
    writer = (td_ring_writer){&pair->requests, pair->request_bytes, start, start, start};
    reader = (td_ring_reader){&pair->requests, pair->request_bytes, start, start};
    pair->requests.state = pair->requests.sent = pair->requests.taken = start;
    for (size_t i = 0; i < sizeof pattern; i++) {
        pattern[i] = i % 251;
    }
}

static void teardown(void) {
    td_ring_pair_unmap(pair);
    close(descriptor);
}

static bool write_some(size_t size) {
    return td_ring_write(&writer, &(struct iovec){pattern, size}, 1);
}

static size_t read_some(size_t most) {
    size_t size;
    assert_ok(td_ring_read(&reader, (struct iovec){landing, most}, &size));
    return size;
}

START_TEST(parts_arrive_whole_across_the_end_of_the_ring_and_of_its_counts) {
    td_ring_open(&reader);
    for (size_t size = 1; size <= TD_RING_CAPACITY; size += 13) {
        const struct iovec parts[] = {
            {pattern, size / 3}, {NULL, 0}, {pattern + size / 3, size - size / 3}};
        ck_assert(td_ring_write(&writer, parts, 3));
        ck_assert_int_eq(td_ring_peek(&reader), TD_RING_READY);
        ck_assert_uint_eq(read_some(sizeof landing), size);
        ck_assert_mem_eq(landing, pattern, size);
        ck_assert_int_eq(td_ring_peek(&reader), TD_RING_QUIET);
    }
    ck_assert_uint_lt(reader.taken, start);
}

START_TEST(a_full_ring_refuses_a_write_until_there_is_room_for_all_of_it) {
    td_ring_open(&reader);
    ck_assert(!write_some(TD_RING_CAPACITY + 1));
    ck_assert(write_some(TD_RING_CAPACITY));
    ck_assert(!write_some(1));
    ck_assert_uint_eq(read_some(10), 10);
    ck_assert(!write_some(11));
    ck_assert(write_some(10));
    ck_assert_uint_eq(read_some(sizeof landing), TD_RING_CAPACITY);
    ck_assert_mem_eq(landing, pattern + 10, TD_RING_CAPACITY - 10);
}

START_TEST(a_closed_ring_takes_nothing_and_keeps_what_it_had) {
    ck_assert(!write_some(1));
    td_ring_open(&reader);
    ck_assert(write_some(5));
    ck_assert(!td_ring_close(&reader));
    td_ring_open(&reader);
    ck_assert(!write_some(1));
    ck_assert_uint_eq(read_some(sizeof landing), 5);
    ck_assert_int_eq(td_ring_peek(&reader), TD_RING_CLOSED);
    td_ring_open(&reader);
    ck_assert(write_some(1));
}

START_TEST(nothing_overtakes_what_is_in_the_socket) {
    td_ring_open(&reader);
    td_ring_note_sent(&writer, 100);
    ck_assert_int_eq(td_ring_peek(&reader), TD_RING_DIVERTED);
    for (int half = 0; half < 2; half++) {
        ck_assert(!write_some(1));
        ck_assert(td_ring_close(&reader));
        td_ring_note_received(&reader, 50);
        td_ring_open(&reader);
    }
    ck_assert_int_eq(td_ring_peek(&reader), TD_RING_QUIET);
    ck_assert(write_some(1));
}

START_TEST(a_dismissed_reader_still_gets_what_was_written) {
    td_ring_open(&reader);
    ck_assert(write_some(7));
    td_ring_dismiss(&writer);
    ck_assert(!write_some(1));
    ck_assert_uint_eq(read_some(sizeof landing), 7);
    ck_assert_int_eq(td_ring_peek(&reader), TD_RING_CLOSED);
}

START_TEST(an_impossible_count_is_refused) {
    const uint32_t counts[] = {start + TD_RING_CAPACITY + 1, start - 1, start + INT32_MAX};
    for (size_t i = 0; i < sizeof counts / sizeof *counts; i++) {
        size_t size;
        pair->requests.state = counts[i];
        assert_fails(td_ring_read(&reader, (struct iovec){landing, sizeof landing}, &size),
                     TD_DATA_LOSS, "corrupt");
        ck_assert_uint_eq(size, 0);
    }
}

START_TEST(no_count_from_the_reader_makes_a_write_leave_the_ring) {
    unsigned seed = 1;
    for (int i = 0; i < 2000; i++) {
        size_t size = 1 + rand_r(&seed) % sizeof pattern;
        pair->requests.state = UINT64_C(1) << 63 | (uint64_t)writer.sent << 32 | writer.written;
        pair->requests.taken = writer.written + rand_r(&seed) % sizeof pattern - TD_RING_CAPACITY;
        ck_assert(!write_some(size) || size <= TD_RING_CAPACITY);
    }
    ck_assert_uint_ne(writer.written, start);
    static const uint8_t zeros[TD_RING_CAPACITY];
    ck_assert_mem_eq(pair->reply_bytes, zeros, sizeof zeros);
    ck_assert_mem_eq(&pair->replies, zeros, sizeof pair->replies);
}

START_TEST(the_memory_cannot_be_resized) {
    ck_assert(ftruncate(descriptor, 0) != 0 && errno == EPERM);
    ck_assert(ftruncate(descriptor, 2 * sizeof *pair) != 0 && errno == EPERM);
}

enum { STREAM_SIZE = 4 << 20, PERIOD = 251 };
static int sockets[2];

static void *write_stream(void *unused) {
    unsigned seed = 2;
    for (size_t done = 0; done < STREAM_SIZE;) {
        size_t size = 1 + rand_r(&seed) % (rand_r(&seed) % 50 ? 200 : TD_RING_CAPACITY + 500);
        struct iovec part = {pattern + done % PERIOD, size};
        if (!td_ring_write(&writer, &part, 1)) {
            ssize_t sent = write(sockets[0], part.iov_base, size);
            size = sent > 0 ? sent : 0;
            td_ring_note_sent(&writer, size);
        }
        done += size;
    }
    return unused;
}

/* It sleeps whenever the ring is empty, so a lost wake-up hangs it. */
START_TEST(a_stream_keeps_its_order_however_it_is_split_between_ring_and_socket) {
    ck_assert_int_eq(socketpair(AF_UNIX, SOCK_STREAM, 0, sockets), 0);
    td_ring_open(&reader);
    ck_assert(write_some(PERIOD));
    pthread_t thread;
    ck_assert_int_eq(pthread_create(&thread, NULL, write_stream, NULL), 0);
    for (size_t done = 0, size; done < PERIOD + STREAM_SIZE; done += size) {
        for (int polls = 0; polls < 200 && td_ring_peek(&reader) == TD_RING_QUIET; polls++) {
        }
        if (td_ring_peek(&reader) != TD_RING_READY && td_ring_close(&reader)) {
            size = read(sockets[1], landing, TD_RING_CAPACITY);
            td_ring_note_received(&reader, size);
        } else {
            size = read_some(TD_RING_CAPACITY);
        }
        td_ring_open(&reader);
        ck_assert_mem_eq(landing, pattern + done % PERIOD, size);
    }
    pthread_join(thread, NULL);
}

START_TEST(a_notice_lengthens_one_spin_unless_the_wait_will_be_long) {
    td_spinner spinner = {0};
    ck_assert(td_spinner_begin(&spinner));
    int64_t usual = spinner.left;

    spinner.skips = 5;
    td_spinner_expect(&spinner, 100 * TD_MICROSECOND);
    td_spinner_expect(&spinner, 200 * TD_MICROSECOND);
    ck_assert(td_spinner_begin(&spinner));
    ck_assert_int_eq(spinner.left, usual + 300 * TD_MICROSECOND);
    ck_assert(!td_spinner_begin(&spinner));

    spinner.skips = 0;
    for (int i = 0; i < 8; i++) {
        td_spinner_expect(&spinner, INT64_MAX / 4);
    }
    ck_assert(td_spinner_begin(&spinner));
    ck_assert_int_eq(spinner.left, usual);
}

Suite *test_suite(void) {
    return SUITE_OF(
        "ring", setup, teardown, parts_arrive_whole_across_the_end_of_the_ring_and_of_its_counts,
        a_full_ring_refuses_a_write_until_there_is_room_for_all_of_it,
        a_closed_ring_takes_nothing_and_keeps_what_it_had, nothing_overtakes_what_is_in_the_socket,
        a_dismissed_reader_still_gets_what_was_written, an_impossible_count_is_refused,
        no_count_from_the_reader_makes_a_write_leave_the_ring, the_memory_cannot_be_resized,
        a_stream_keeps_its_order_however_it_is_split_between_ring_and_socket,
        a_notice_lengthens_one_spin_unless_the_wait_will_be_long);
}

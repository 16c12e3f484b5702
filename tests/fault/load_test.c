/* Crowds, and clients that are deaf, stopped or slow, at every door. Others are still served, the
 * daemon comes to rest, and its memory stays bounded. */
#include "tests/fault/doors/peers.h"
#include "tests/integration/child.h"
#include "tests/integration/http.h"
#include "tests/support/effort.h"

#include <poll.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

static customer bystander;
static uint64_t usual_sessions, usual_bytes;

static void assert_others_are_served(void) {
    customer_visit(&bystander);
    assert_metrics_are_served();
    await_rest();
}

static void setup(void) {
    doors_setup("--memory-limit", "256M", "--session-memory-limit", "32M", "--grpc-grace", "3600");
    customer_open(&bystander);
    lay_bait(&bystander.tensorflow);
    await_stat("handles", 1);
    usual_sessions = stat_now("sessions");
    customer_visit(&bystander);
    await_rest(); /* the daemon lets go of some things only after their replies */
    usual_bytes = stat_now("bytes_in_use");
}

static void teardown(void) {
    assert_others_are_served();
    await_stat("sessions", usual_sessions);
    await_stat("bytes_in_use", usual_bytes);
    customer_close(&bystander);
    daemon_teardown();
}

static peer *open_crowd(int door_number, size_t count) {
    peer *crowd = calloc(count, sizeof *crowd);
    ck_assert_ptr_nonnull(crowd);
    for (size_t i = 0; i < count; i++) {
        peer_open(&crowd[i], door_number);
    }
    return crowd;
}

static void close_crowd(peer *crowd, size_t count) {
    for (size_t i = 0; i < count; i++) {
        peer_close(&crowd[i]);
    }
    free(crowd);
}

START_TEST(thousands_of_connections_at_each_door_are_all_answered) {
    size_t count = effort(20, 2000);
    peer *crowds[DOOR_COUNT];
    for (int at = 0; at < DOOR_COUNT; at++) {
        peer *crowd = crowds[at] = open_crowd(at, count);
        for (size_t i = 0; at != METRICS && i < count; i++) { /* that door keeps the latest few */
            peer_send(&crowd[i], crowd->door->ask(&crowd[i]));
        }
        for (size_t i = 0; at != METRICS && i < count; i++) {
            crowd->door->hear(&crowd[i], 1);
        }
    }
    ck_assert_uint_eq(stat_now("sessions"), usual_sessions + 2 * count);
    assert_others_are_served();
    assert_growth_is_below(16 * (size_t)MIB + count * (320 << 10));
    for (int at = 0; at < DOOR_COUNT; at++) {
        close_crowd(crowds[at], count);
    }
}

/* ---- Clients that do not read ---- */

/* Until the daemon takes no more, or `most` times. Returns how often. */
static size_t ask_without_reading(peer *deaf, size_t most) {
    size_t asked = 0;
    for (; asked < most; asked++) {
        td_string question = deaf->door->ask(deaf);
        size_t sent = deaf->door->offer(deaf, question.data, question.size);
        if (sent == 0) {
            break;
        }
        ck_assert_uint_eq(sent, question.size);
    }
    return asked;
}

START_TEST(a_client_that_never_reads_costs_little_and_loses_nothing) {
    static const struct {
        int door;
        size_t questions, growth; /* which is of the peak, so they ascend */
    } cases[] = {
        {METRICS, 1, 12}, {SIDE, 400, 12}, {LOCAL, 400, 16}, {REMOTE, 400, 20}, {GRPC, 200, 32}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        peer deaf;
        peer_open(&deaf, cases[i].door);
        size_t asked = ask_without_reading(&deaf, cases[i].questions);
        assert_others_are_served();
        assert_growth_is_below(cases[i].growth * MIB);
        deaf.door->hear(&deaf, asked);
        peer_close(&deaf);
    }
}

/* The replies have 16 bytes, and take several times that to keep. */
START_TEST(tiny_unread_replies_are_bounded_for_each_client_and_for_all) {
    static td_frame_header requests[4096];
    for (size_t i = 0; i < sizeof requests / sizeof *requests; i++) {
        requests[i].call = 1;
    }
    size_t count = effort(1, 200);
    peer *crowd = open_crowd(LOCAL, count);
    for (bool has_room = true; has_room; await_rest()) {
        has_room = false;
        for (size_t i = 0; i < count; i++) {
            while (raw_offer(&crowd[i].raw, requests, sizeof requests / 4)) {
                has_room = true;
            }
        }
    }
    assert_others_are_served();
    assert_growth_is_below((size_t)effort(12, 128) * MIB);
    close_crowd(crowd, count);
}

START_TEST(unread_replies_to_calls_under_way_count_against_the_session) {
    enum { WAITS = 400 };
    peer deaf;
    peer_open(&deaf, LOCAL);
    for (int call = 1; call <= WAITS; call++) {
        raw_send_request(&deaf.raw, call,
                         REQUEST(WAIT, .wait = MESSAGE(Wait, wait, .name = "model")), 0);
    }
    await_stat("calls_under_way", WAITS);
    td_tensor *weights = put_pattern(session, NULL, PARCEL, 0);
    assert_ok(
        td_publish(session, "model", 1, &(td_member){"w", td_input_tensor(weights)}, NULL, NULL));
    td_tensor_release(weights);
    await_stat("calls_under_way", 0);
    assert_others_are_served();
    assert_growth_is_below(96 * (size_t)MIB); /* each worker may begin a reply before any waits */

    int refused = 0;
    for (int i = 0; i < WAITS; i++) {
        const Td__Reply *reply = raw_receive(&deaf.raw);
        if (reply->status != TD_OK) {
            assert_outcome(reply->status, reply->message, TD_RESOURCE_EXHAUSTED,
                           "--session-memory");
            refused++;
        }
        td_scratch_deinit(&deaf.raw.scratch);
    }
    ck_assert(refused > 0 && refused < WAITS);
    peer_close(&deaf);
    assert_ok(td_delete(session, "model"));
}

static _Noreturn void visit_until_told(const child *parent) {
    customer self;
    customer_open(&self);
    customer_visit(&self);
    child_tell(parent);
    while (poll(&(struct pollfd){parent->socket, POLLIN}, 1, 0) <= 0) {
        customer_visit(&self);
    }
    customer_close(&self);
    child_exit();
}

START_TEST(a_client_that_is_stopped_at_any_moment_holds_up_nobody_and_goes_on) {
    unsigned seed = effort_seed();
    child visitor = child_fork();
    if (!visitor.pid) {
        visit_until_told(&visitor);
    }
    child_hear(&visitor);
    for (long i = 0; i < effort(3, 500); i++) {
        usleep(rand_r(&seed) % 3000);
        process_pause(visitor.pid);
        assert_others_are_served();
        process_resume(visitor.pid);
    }
    child_tell(&visitor);
    child_join(&visitor);
    assert_growth_is_below(24 * (size_t)MIB);
}

/* ---- Slow clients ---- */

/* A byte of each text in turn: one a second, in the long form. */
static void trickle(peer *peers, const td_string *texts, int count) {
    for (size_t at = 0, going = count; going > 0; at++) {
        going = 0;
        for (int i = 0; i < count; i++) {
            going += at < texts[i].size && peers[i].door->offer(&peers[i], texts[i].data + at, 1);
        }
        if (effort(at == 8, true)) {
            assert_others_are_served();
        }
        assert_ok(td_flush(session)); /* which gives the daemon a turn */
        sleep(effort(0, 1));
    }
}

START_TEST(a_request_that_comes_a_byte_at_a_time_is_answered) {
    peer peers[DOOR_COUNT];
    td_string questions[DOOR_COUNT];
    for (int at = 0; at < DOOR_COUNT; at++) {
        peer_open(&peers[at], at);
        questions[at] = peers[at].door->ask(&peers[at]);
    }
    trickle(peers, questions, DOOR_COUNT);
    for (int at = 0; at < DOOR_COUNT; at++) {
        if (at != METRICS) { /* which has a time limit */
            peers[at].door->hear(&peers[at], 1);
        }
        peer_close(&peers[at]);
    }
}

START_TEST(a_huge_message_that_trickles_in_is_counted_but_takes_no_pages) {
    peer peers[METRICS];
    td_string tails[METRICS];
    for (int at = 0; at < METRICS; at++) {
        peer_open(&peers[at], at);
        td_string boast = peers[at].door->boast(&peers[at]);
        peer_send(&peers[at], (td_string){boast.data, boast.size - BOAST_TAIL});
        tails[at] = (td_string){boast.data + boast.size - BOAST_TAIL, BOAST_TAIL};
    }
    await_stat("bytes_in_use", usual_bytes + METRICS * (uint64_t)BOAST_SIZE);
    trickle(peers, tails, METRICS);
    assert_growth_is_below(24 * (size_t)MIB);
    for (int at = 0; at < METRICS; at++) {
        peer_close(&peers[at]);
    }
}

/* ---- Descriptors ---- */

static int lowest_free_descriptor(void) {
    for (int number = 0;; number++) {
        char path[64];
        snprintf(path, sizeof path, "/proc/%d/fd/%d", the_daemon.pid, number);
        if (readlink(path, (char[1]){0}, 1) < 0) {
            return number;
        }
    }
}

/* Returns the limit that it had. */
static rlim_t limit_descriptors(rlim_t most) {
    struct rlimit old;
    ck_assert_int_eq(prlimit(the_daemon.pid, RLIMIT_NOFILE, NULL, &old), 0);
    ck_assert_int_eq(
        prlimit(the_daemon.pid, RLIMIT_NOFILE, &(struct rlimit){most, old.rlim_max}, NULL), 0);
    return old.rlim_cur;
}

START_TEST(with_no_descriptor_left_each_door_turns_newcomers_away_and_recovers) {
    await_rest();
    rlim_t usual = limit_descriptors(lowest_free_descriptor());
    uint16_t ports[] = {strtol(strrchr(the_daemon.url, ':') + 1, NULL, 10), grpc_port,
                        metrics_port};
    for (long i = 0; i < effort(2, 2000); i++) {
        raw_client local;
        raw_open(&local);
        raw_expect(&local, TD_RESOURCE_EXHAUSTED, "no descriptor left");
        raw_close(&local);
        for (size_t at = 0; at < sizeof ports / sizeof *ports; at++) {
            ck_assert_str_eq(http_hear_out(http_dial(ports[at])), "");
        }
    }
    customer_visit(&bystander);
    await_rest();
    limit_descriptors(usual);
    customer newcomer;
    customer_open(&newcomer);
    customer_visit(&newcomer);
    customer_close(&newcomer);
}

/* As when another thread has taken the descriptor that a door gave up to refuse a newcomer. */
START_TEST(a_door_that_cannot_even_refuse_lets_newcomers_wait) {
    rlim_t usual = limit_descriptors(3);
    raw_client patient;
    raw_open(&patient);
    raw_send_request(&patient, 1, HELLO(TD_PROTOCOL_VERSION), 0);
    customer_visit(&bystander);
    await_rest();
    limit_descriptors(usual);
    raw_expect(&patient, TD_OK, "");
    raw_close(&patient);
}

Suite *test_suite(void) {
    return SUITE_OF("load", setup, teardown, thousands_of_connections_at_each_door_are_all_answered,
                    a_client_that_never_reads_costs_little_and_loses_nothing,
                    tiny_unread_replies_are_bounded_for_each_client_and_for_all,
                    unread_replies_to_calls_under_way_count_against_the_session,
                    a_client_that_is_stopped_at_any_moment_holds_up_nobody_and_goes_on,
                    a_request_that_comes_a_byte_at_a_time_is_answered,
                    a_huge_message_that_trickles_in_is_counted_but_takes_no_pages,
                    with_no_descriptor_left_each_door_turns_newcomers_away_and_recovers,
                    a_door_that_cannot_even_refuse_lets_newcomers_wait);
}

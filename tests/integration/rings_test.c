/* Sessions with rings: first a client that works its own, well or badly, and then the library. */
#include "proto/address.h"
#include "proto/frame.h"
#include "proto/message.h"
#include "proto/ring_pair.h"
#include "proto/socket.h"
#include "proto/tensord.pb-c.h"
#include "tests/integration/child.h"
#include "tests/integration/tensors.h"

#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

/* ---- A client that sends by its ring when it can, and takes replies by the socket ---- */

static struct {
    int socket;
    td_ring_pair *rings;
    td_ring_writer requests;
} peer;

static td_scratch scratch;

/* True if it went by the ring. An empty message is a call that does nothing. */
static bool send_frame(uint32_t call, const char *message) {
    td_frame_header header = {strlen(message), call};
    const struct iovec parts[] = {{&header, sizeof header}, {(char *)message, strlen(message)}};
    if (td_ring_write(&peer.requests, parts, 2)) {
        return true;
    }
    ssize_t size = (ssize_t)(sizeof header + strlen(message));
    ck_assert_int_eq(writev(peer.socket, parts, 2), size);
    td_ring_note_sent(&peer.requests, size);
    return false;
}

static const Td__Reply *receive_reply(uint32_t call, int *out_descriptor) {
    td_frame_header header;
    ck_assert_int_eq(poll(&(struct pollfd){peer.socket, POLLIN}, 1, -1), 1);
    ck_assert_int_eq(td_socket_receive(peer.socket, &header, sizeof header, out_descriptor),
                     sizeof header);
    ck_assert_uint_eq(header.call, call);
    size_t size = header.message_size;
    uint8_t *bytes = td_scratch_allocate(&scratch, size);
    ck_assert(size == 0 || recv(peer.socket, bytes, size, MSG_WAITALL) == (ssize_t)size);
    Td__Reply *reply;
    assert_ok(td_message_unpack(&td__reply__descriptor, bytes, size, &scratch, &reply));
    return reply;
}

static void open_peer(void) {
    td_address address;
    assert_ok(td_address_resolve(the_daemon.socket, &address));
    peer.socket = socket(AF_UNIX, SOCK_STREAM, 0);
    peer.requests = (td_ring_writer){0};
    ck_assert(connect(peer.socket, (struct sockaddr *)&address.local, sizeof address.local) == 0);
    send_frame(1, "\x12\x04\x08\x01\x10\x01"); /* hello {version 1, rings} */
    int descriptor;
    ck_assert(receive_reply(1, &descriptor)->welcome->rings);
    ck_assert_int_ne(ftruncate(descriptor, 0), 0);
    assert_ok(td_ring_pair_map(descriptor, &peer.rings));
    close(descriptor);
    peer.requests.control = &peer.rings->requests;
    peer.requests.bytes = peer.rings->request_bytes;
}

static void close_peer(void) {
    close(peer.socket);
    td_ring_pair_unmap(peer.rings);
    td_scratch_deinit(&scratch);
    await_stat("sessions", 1);
}

static int32_t add_one(const increment *adder, int32_t number) {
    td_tensor *sum;
    assert_ok(td_run(
        adder->graph,
        TD_STEP(TD_FEEDS({adder->x, td_input_scalar(TD_INT32, &number)}), TD_FETCHES(adder->y)),
        &sum));
    number = read_int(sum);
    td_tensor_release(sum);
    return number;
}

static bool is_open(void) {
    return peer.rings->requests.state >> 63;
}

START_TEST(requests_keep_their_order_between_the_ring_and_the_socket) {
    enum { BURST = 100, ENOUGH = 3 * TD_RING_CAPACITY / TD_FRAME_HEADER_SIZE };
    static char large[TD_RING_CAPACITY + 5] = "\xa2\x06\x80\x20"; /* an unknown field of 4,096 */
    memset(large + 4, 'x', TD_RING_CAPACITY);
    open_peer();
    uint32_t asked = 0, answered = 0;
    for (int by_ring = 0; by_ring < ENOUGH;) {
        for (int i = 0; i < BURST; i++) {
            by_ring += send_frame(++asked, i == BURST / 2 ? large : "");
        }
        while (answered < asked) {
            receive_reply(++answered, &(int){0});
        }
    }
    close_peer();
}

START_TEST(a_client_that_takes_no_replies_is_not_read_until_it_does) {
    static const char list_ops[] = "\x92\x01\x02\x08\x01", delete_x[] = "\x3a\x05\x0a\x01x\x10\x01";
    td_tensor_release(put_pattern(session, "x", SMALL, 0));
    open_peer();
    send_frame(2, list_ops);
    uint32_t last = 2 + (6 << 20) / td__reply__get_packed_size(receive_reply(2, &(int){0}));
    for (uint32_t call = 3; call <= last; call++) {
        send_frame(call, call < last ? list_ops : delete_x);
    }
    for (int i = 0; i < 1000; i++) {
        ck_assert(exists("x"));
    }
    for (uint32_t call = 3; call <= last; call++) {
        ck_assert_int_eq(receive_reply(call, &(int){0})->status, TD_OK);
    }
    ck_assert(!exists("x"));
    close_peer();
}

START_TEST(an_idle_daemon_closes_the_ring_and_sleeps) {
    open_peer();
    send_frame(2, "");
    receive_reply(2, &(int){0});
    while (is_open()) {
        sched_yield();
    }
    await_process_state(the_daemon.pid, 'S');
    ck_assert(!send_frame(3, ""));
    receive_reply(3, &(int){0});
    close_peer();
}

START_TEST(an_impossible_count_ends_that_session_alone) {
    open_peer();
    peer.rings->requests.state = TD_RING_CAPACITY + 1;
    send(peer.socket, "", 1, MSG_NOSIGNAL); /* in case the daemon is asleep */
    const Td__Reply *farewell = receive_reply(0, &(int){0});
    ck_assert_int_eq(farewell->status, TD_DATA_LOSS);
    ck_assert_ptr_nonnull(strstr(farewell->message, "ring is corrupt"));
    await_stat("sessions", 1);
    close_peer();
    ck_assert_int_eq(add_one(&step, 1), 2);
}

START_TEST(garbage_in_the_rings_harms_no_other_session) {
    unsigned seed = 3;
    for (int round = 0; round < 30; round++) {
        open_peer();
        volatile uint8_t *bytes = (uint8_t *)peer.rings;
        for (size_t i = 0; i < sizeof *peer.rings; i++) {
            bytes[i] = rand_r(&seed) % 4 ? 0 : rand_r(&seed);
        }
        /* A count that is possible, so that the bytes are read. */
        peer.rings->requests.state = rand_r(&seed) % TD_RING_CAPACITY;
        send(peer.socket, "", 1, MSG_NOSIGNAL);
        ck_assert_int_eq(add_one(&step, round), round + 1);
        close_peer();
    }
}

/* ---- The library ---- */

static int count_ring_mappings(pid_t pid) {
    return (int)process_mappings(pid, "tensord-rings");
}

START_TEST(a_session_has_rings_unless_it_declines_them) {
    ck_assert_int_eq(count_ring_mappings(getpid()), 1);
    setenv("TENSORD_RINGS", "0", 1);
    td_session *plain = connect_again();
    increment adder = increment_create(plain);
    ck_assert_int_eq(add_one(&adder, 4), 5);
    ck_assert_int_eq(count_ring_mappings(getpid()), 1);
    ck_assert_int_eq(count_ring_mappings(the_daemon.pid), 1);
    td_graph_destroy(adder.graph);
    td_disconnect(plain);
}

/* For the rest of this process. */
static void refuse_mappings_of(size_t size) {
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_mmap, 0, 3),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[1])),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, size, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOMEM),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {sizeof rules / sizeof *rules, rules};
    ck_assert_int_eq(prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L), 0);
    ck_assert_int_eq(prctl(PR_SET_SECCOMP, (long)SECCOMP_MODE_FILTER, &filter), 0);
}

START_TEST(a_session_that_cannot_map_its_rings_uses_the_socket) {
    child cramped = child_fork();
    if (cramped.pid == 0) {
        refuse_mappings_of(sizeof(td_ring_pair));
        increment adder = increment_create(connect_again());
        ck_assert_int_eq(count_ring_mappings(getpid()), 0);
        for (int32_t i = 0; i < 100; i++) {
            ck_assert_int_eq(add_one(&adder, i), i + 1);
        }
        child_exit();
    }
    child_join(&cramped);
}

/* Small calls, among ones that are too large for a ring, pass a descriptor, or release a hold. */
static void *mix_calls(void *first) {
    static const size_t counts[] = {SMALL, TD_RING_CAPACITY / sizeof(int32_t), MEDIUM};
    for (int32_t i = *(int32_t *)first, end = i + 300; i < end; i++) {
        ck_assert_int_eq(add_one(&step, i), i + 1);
        if (i % 10 == 0) {
            td_tensor *tensor = put_pattern(session, NULL, counts[i % 3], i);
            assert_pattern(tensor, counts[i % 3], i);
            td_tensor_release(tensor);
        }
    }
    return NULL;
}

START_TEST(threads_mix_small_and_large_calls_in_one_session) {
    static int32_t firsts[] = {0, 1000, 2000};
    pthread_t threads[3];
    for (int i = 0; i < 3; i++) {
        ck_assert_int_eq(pthread_create(&threads[i], NULL, mix_calls, &firsts[i]), 0);
    }
    for (int i = 0; i < 3; i++) {
        pthread_join(threads[i], NULL);
    }
    await_stat("handles", 0);
}

/* Returns once the child's calls are in full flow. */
static child start_busy_child(void) {
    child busy = child_fork();
    if (busy.pid == 0) {
        ck_assert_int_eq(count_ring_mappings(getpid()), 0);
        increment adder = increment_create(connect_again());
        for (int32_t i = 0;; i++) {
            td_tensor *sum;
            td_feed feed = {adder.x, td_input_scalar(TD_INT32, &i)};
            td_status status =
                td_run(adder.graph, TD_STEP(TD_FEEDS(feed), TD_FETCHES(adder.handle)), &sum);
            if (status != TD_OK) {
                ck_assert_int_eq(status, TD_UNAVAILABLE);
                child_exit();
            }
            td_tensor_raw_handle(sum);
            td_tensor_release(sum);
            if (i == 200) {
                child_tell(&busy);
            }
        }
    }
    child_hear(&busy);
    return busy;
}

START_TEST(a_busy_client_holds_up_no_other_and_its_death_frees_what_it_held) {
    child busy = start_busy_child();
    td_disconnect(connect_again());
    ck_assert_int_eq(add_one(&step, 7), 8);
    child_kill(&busy);
    await_stat("handles", 0);
    while (count_ring_mappings(the_daemon.pid) > 1) {
        sched_yield();
    }
}

START_TEST(a_busy_client_hears_of_the_daemons_death) {
    child busy = start_busy_child();
    daemon_kill(&the_daemon);
    child_join(&busy);
}

Suite *test_suite(void) {
    return SUITE_OF(
        "rings", step_setup, step_teardown,
        requests_keep_their_order_between_the_ring_and_the_socket,
        a_client_that_takes_no_replies_is_not_read_until_it_does,
        an_idle_daemon_closes_the_ring_and_sleeps, an_impossible_count_ends_that_session_alone,
        garbage_in_the_rings_harms_no_other_session, a_session_has_rings_unless_it_declines_them,
        a_session_that_cannot_map_its_rings_uses_the_socket,
        threads_mix_small_and_large_calls_in_one_session,
        a_busy_client_holds_up_no_other_and_its_death_frees_what_it_held,
        a_busy_client_hears_of_the_daemons_death);
}

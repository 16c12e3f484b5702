/* Clients die of SIGKILL at random moments. Readers never see a torn or changed value, and the
 * daemon ends up with nothing left of the dead. */
#include "proto/base/clock.h"
#include "tests/fault/chaos/activities.h"
#include "tests/integration/child.h"
#include "tests/integration/raw_client.h"
#include "tests/support/effort.h"
#include "tests/support/folder.h"

#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum {
    VICTIMS_AT_ONCE = 4,
    READERS = 2,
    /* One victim in each of these. They share no factor, so all activities meet every kind. */
    REMOTE = 5,
    WITHOUT_RINGS = 9,
    KILLED_EARLY = 11,
    /* For the stacks of the pool's further threads, and the heap's own growth. */
    SPARE_MAPPINGS = 400,
    SPARE_HEAP = 8 << 20,
    STARVED = 3, /* the exit code of a remote victim that had no core for the whole grace period */
};

/* Unbuffered, since the test forks. */
#define say(...) dprintf(STDOUT_FILENO, __VA_ARGS__)

static int64_t random_below(client *self, int64_t limit) {
    return (int64_t)((double)limit * rand_r(&self->random) / RAND_MAX);
}

/* ---- Victims ---- */

/* A timer strikes at any instruction, where a signal from a process that shares the core would come
 * only when this one sleeps. */
static void die_within(client *self, int64_t span) {
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL};
    struct itimerspec when = {.it_value = td_timespec(1 + random_below(self, span))};
    timer_t timer;
    if (timer_create(CLOCK_MONOTONIC, &event, &timer) != 0 ||
        timer_settime(timer, 0, &when, NULL) != 0) {
        perror("cannot set a timer");
        _exit(EXIT_FAILURE);
    }
}

/* Returns only if something fails. Each span is as long as the work took just before, so that
 * deaths spread over it on any machine. */
static td_status work(client *self, long number) {
    const activity *task = &activities[number % ACTIVITY_COUNT];
    const char *address = number % REMOTE ? the_daemon.socket : the_daemon.url;
    setenv("TENSORD_RINGS", number % WITHOUT_RINGS ? "1" : "0", 1);
    int64_t start = td_now();
    TD_TRY(client_connect(self, address));
    if (number % KILLED_EARLY == 0) {
        die_within(self, td_now() - start);
        TD_TRY(client_connect(&(client){0}, address));
    } else if (task->never_returns) {
        die_within(self, td_now() - start);
    } else {
        start = td_now();
        TD_TRY(task->round(self));
        die_within(self, td_now() - start);
    }
    do {
        TD_TRY(task->round(self));
    } while (!task->never_returns);
    return TD_INTERNAL;
}

/* No assertions here: each writes to a file that all the test's processes share. */
static void start_victim(long number) {
    pid_t pid = fork();
    if (pid != 0) {
        ck_assert_int_gt(pid, 0);
        return;
    }
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    static client self;
    self.random = effort_seed() * 1000003 + (unsigned)number;
    td_status status = work(&self, number);
    if (status == TD_UNAVAILABLE && number % REMOTE == 0) {
        _exit(STARVED);
    }
    fprintf(stderr, "victim %ld, %s: %s: %s\n", number, activities[number % ACTIVITY_COUNT].name,
            td_status_name(status), client_complaint(&self));
    _exit(EXIT_FAILURE);
}

/* Returns whether it was killed, and not starved. */
static bool await_victim(void) {
    int status;
    pid_t pid = wait(&status);
    ck_assert_msg(pid != the_daemon.pid, "TENSORD_SEED=%u: the daemon died: wait status %#x",
                  effort_seed(), status);
    ck_assert_msg(WIFSIGNALED(status) ? WTERMSIG(status) == SIGKILL
                                      : WEXITSTATUS(status) == STARVED,
                  "TENSORD_SEED=%u: a client failed: wait status %#x", effort_seed(), status);
    return WIFSIGNALED(status);
}

/* ---- Readers ---- */

static void assert_whole(const client *reader, td_status status) {
    ck_assert_msg(status == TD_OK, "TENSORD_SEED=%u: %s", effort_seed(), client_complaint(reader));
}

/* It reads once for each byte that it is sent, so that it takes no more than its share. */
static child start_reader(int index) {
    child reader = child_fork();
    if (reader.pid != 0) {
        return reader;
    }
    static client self;
    self.random = ~effort_seed() + (unsigned)index;
    assert_ok(client_connect(&self, the_daemon.socket));
    for (char byte; read(reader.socket, &byte, 1) == 1;) {
        assert_whole(&self, client_read(&self));
        child_tell(&reader);
    }
    assert_whole(&self, client_finish(&self));
    say("a reader checked %ld tensors, %ld bundles, %ld variables, %ld look-ups, and %ld views "
        "again\n",
        self.checked.tensors, self.checked.bundles, self.checked.variables, self.checked.rows,
        self.checked.kept_views);
    child_exit();
}

static void kill_clients(long first, long count) {
    child readers[READERS];
    for (int i = 0; i < READERS; i++) {
        readers[i] = start_reader(i);
        child_tell(&readers[i]);
    }
    long killed = 0;
    for (long i = 0; i < count + VICTIMS_AT_ONCE; i++) {
        if (i >= VICTIMS_AT_ONCE) {
            killed += await_victim();
        }
        if (i < count) {
            start_victim(first + i);
        }
        child_hear(&readers[i % READERS]);
        child_tell(&readers[i % READERS]);
    }
    for (int i = 0; i < READERS; i++) {
        shutdown(readers[i].socket, SHUT_WR);
        child_join(&readers[i]);
    }
    say("%ld clients were killed, and %ld starved\n", killed, count - killed);
    ck_assert_msg(count - killed < count / REMOTE, "no remote client lived until it was killed");
}

/* ---- What is left ---- */

/* In a process of its own, so that the one that forks the victims has no other thread. */
static void furnish(void) {
    child furnisher = child_fork();
    if (furnisher.pid == 0) {
        static client self;
        assert_ok(client_connect(&self, the_daemon.socket));
        assert_ok(client_furnish(&self));
        child_exit();
    }
    child_join(&furnisher);
}

/* The first one makes descriptors that stay, and no victim is sure to live that long. */
static void open_a_side_connection(void) {
    td_stream *side;
    assert_ok(raw_dial(FULL_TOKEN, TD_PURPOSE_BULK, &side));
    td_stream_destroy(side);
}

static size_t descriptors(void) {
    return process_descriptors(the_daemon.pid);
}

static size_t mappings(void) {
    return process_mappings(the_daemon.pid, "");
}

static size_t shared_mappings(void) {
    return process_mappings(the_daemon.pid, "memfd:");
}

static size_t heap_bytes(void) {
    return process_memory(the_daemon.pid, "RssAnon");
}

static size_t shared_bytes(void) {
    return process_memory(the_daemon.pid, "RssShmem");
}

static void await_at_most(const char *what, size_t (*measure)(void), size_t before, size_t spare) {
    int64_t deadline = td_now() + PATIENCE_SECONDS * TD_SECOND;
    size_t now;
    for (; (now = measure()) > before + spare; usleep(10000)) {
        ck_assert_msg(td_now() < deadline, "the daemon's %s went from %zu to %zu", what, before,
                      now);
    }
    say("%s: %zu before, %zu after\n", what, before, now);
}

#define await_no_more(measure, before, spare) await_at_most(#measure, measure, before, spare)

static void await_only_names(void) {
    await_stat("sessions", 1);
    await_stat("pins", 0);
    await_stat("waiters", 0);
    await_stat("calls_under_way", 0);
}

START_TEST(killed_clients_leave_nothing_and_tear_nothing) {
    long kills = effort(ACTIVITY_COUNT * REMOTE, 10000);
    uint64_t records = stat_now("record_bytes");
    size_t shared_before = shared_bytes();
    furnish();
    open_a_side_connection();
    long warm_up = effort(1, 5) * ACTIVITY_COUNT * REMOTE; /* for what the daemon opens only once */
    kill_clients(0, warm_up);
    await_only_names();
    size_t descriptors_before = descriptors(), mappings_before = mappings(),
           shared_mappings_before = shared_mappings(), heap_before = heap_bytes();

    kill_clients(warm_up, kills);

    await_only_names();
    assert_ok(client_clear(session));
    await_nothing_resident();
    await_stat("record_bytes", records);
    await_no_more(descriptors, descriptors_before, 0);
    await_no_more(shared_mappings, shared_mappings_before, 0);
    if (!IS_SANITIZED && effort(false, true)) { /* memory goes back only after some seconds */
        await_no_more(mappings, mappings_before, SPARE_MAPPINGS);
        await_no_more(shared_bytes, shared_before, 3 * sysconf(_SC_PAGESIZE)); /* our own rings */
        await_no_more(heap_bytes, heap_before, SPARE_HEAP);
    }
}
END_TEST

static char state_directory[] = "/tmp/tensord-chaos-XXXXXX";

static void setup(void) {
    ck_assert(mkdtemp(state_directory));
    daemon_setup_listening((const char *const[]){"--listen-grace", "1", "--state-dir",
                                                 state_directory, "--log-level", "warning", NULL});
}

static void teardown(void) {
    daemon_teardown();
    ck_assert(folder_remove(state_directory));
}

Suite *test_suite(void) {
    return SUITE_OF("chaos", setup, teardown, killed_clients_leave_nothing_and_tear_nothing);
}

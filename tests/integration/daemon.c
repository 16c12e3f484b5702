#include "tests/integration/daemon.h"

#include "proto/base/clock.h"
#include "proto/base/list.h"
#include "tests/integration/http.h"

#include <inttypes.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum { POLL_MICROSECONDS = 1000, MAX_ARGUMENTS = 32 };

test_daemon the_daemon;
td_session *session;

const char *program_path(const char *relative) {
    static char path[PATH_MAX];
    const char *build = getenv("TENSORD_BUILD");
    ck_assert_msg(build, "TENSORD_BUILD is not set: run the tests through ./dev or meson");
    snprintf(path, sizeof path, "%s/%s", build, relative);
    return path;
}

static void await_listening(const test_daemon *daemon) {
    int64_t deadline = td_now() + PATIENCE_SECONDS * TD_SECOND;
    td_session *probe;
    while (td_connect(daemon->socket, &probe) != TD_OK) {
        ck_assert_msg(waitpid(daemon->pid, NULL, WNOHANG) == 0, "the daemon exited at start");
        ck_assert_msg(td_now() < deadline, "the daemon never listened: %s", td_error_message());
        usleep(POLL_MICROSECONDS);
    }
    td_disconnect(probe);
}

static void append_flags(const char *list[MAX_ARGUMENTS], int count, const char *const *flags) {
    for (int i = 0; flags && flags[i]; i++) {
        ck_assert_int_lt(count + i, MAX_ARGUMENTS - 1);
        list[count + i] = flags[i];
    }
}

void daemon_start(test_daemon *daemon, const char *const *flags) {
    if (!daemon->directory[0]) {
        snprintf(daemon->directory, sizeof daemon->directory, "/tmp/tensord-test-XXXXXX");
        ck_assert(mkdtemp(daemon->directory));
        snprintf(daemon->socket, sizeof daemon->socket, "%.64s/socket", daemon->directory);
    }
    const char *arguments[MAX_ARGUMENTS] = {program_path("daemon/tensord"), "--socket",
                                            daemon->socket};
    append_flags(arguments, 3, flags);
    daemon->pid = fork();
    if (daemon->pid == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL); /* a failed test leaves no daemon behind */
        execv(arguments[0], (char *const *)arguments);
        _exit(127);
    }
    ck_assert_int_gt(daemon->pid, 0);
    await_listening(daemon);
}

static int signal_and_wait(test_daemon *daemon, int signal) {
    int status;
    ck_assert_int_gt(daemon->pid, 0);
    ck_assert_int_eq(kill(daemon->pid, signal), 0);
    ck_assert_int_eq(waitpid(daemon->pid, &status, 0), daemon->pid);
    daemon->pid = 0;
    return status;
}

void daemon_kill(test_daemon *daemon) {
    signal_and_wait(daemon, SIGKILL);
}

void daemon_stop(test_daemon *daemon) {
    if (daemon->pid) {
        int status = signal_and_wait(daemon, SIGTERM);
        ck_assert_msg(status == 0, "the daemon did not exit cleanly: wait status %#x", status);
    }
    char lock[sizeof daemon->socket + sizeof ".lock"];
    snprintf(lock, sizeof lock, "%s.lock", daemon->socket);
    unlink(lock);
    unlink(daemon->socket);
    rmdir(daemon->directory);
    *daemon = (test_daemon){0};
}

td_session *connect_again(void) {
    td_session *another;
    assert_ok(td_connect(the_daemon.socket, &another));
    return another;
}

static void start_fixture(const char *const *flags) {
    daemon_start(&the_daemon, flags);
    session = connect_again();
    await_stat("sessions", 1); /* the daemon may not have ended the probe's yet */
}

void daemon_setup(void) {
    start_fixture((const char *const[]){"--cpu-devices", "2", NULL});
}

typedef struct token_file {
    int descriptor; /* which the daemon inherits */
    char path[32];
} token_file;

static token_file write_token(const char *token) {
    token_file file = {memfd_create("token", 0)};
    ck_assert_int_eq(fchmod(file.descriptor, 0600), 0);
    ck_assert_int_eq(write(file.descriptor, token, strlen(token)), strlen(token));
    snprintf(file.path, sizeof file.path, "/proc/self/fd/%d", file.descriptor);
    return file;
}

void daemon_setup_listening(const char *const *flags) {
    token_file full = write_token(FULL_TOKEN), read_only = write_token(READ_TOKEN);
    snprintf(the_daemon.url, sizeof the_daemon.url, "tcp://127.0.0.1:%d", http_reserve_port());
    const char *all[MAX_ARGUMENTS] = {"--listen",          the_daemon.url + strlen("tcp://"),
                                      "--token-file",      full.path,
                                      "--read-token-file", read_only.path};
    append_flags(all, 6, flags);
    start_fixture(all);
    close(full.descriptor);
    close(read_only.descriptor);
}

void daemon_teardown(void) {
    td_disconnect(session);
    session = NULL;
    daemon_stop(&the_daemon);
}

void daemon_restart(const char *const *flags) {
    daemon_teardown();
    start_fixture(flags);
}

uint64_t stat_now(const char *name) {
    uint64_t value;
    assert_ok(td_get_stat(session, name, &value));
    return value;
}

void await_stat(const char *name, uint64_t expected) {
    int64_t deadline = td_now() + PATIENCE_SECONDS * TD_SECOND;
    for (uint64_t value; (value = stat_now(name)) != expected;) {
        ck_assert_msg(td_now() < deadline, "%s stayed at %" PRIu64 ", not %" PRIu64, name, value,
                      expected);
        usleep(POLL_MICROSECONDS);
    }
}

void await_nothing_resident(void) {
    static const char *const counters[] = {"handles",   "names", "bundles", "variables",
                                           "resources", "pins",  "waiters", "bytes_in_use"};
    assert_ok(td_flush(session));
    for (size_t i = 0; i < TD_LENGTH(counters); i++) {
        await_stat(counters[i], 0);
    }
}

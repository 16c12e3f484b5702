/* td_connect starts a daemon at the private socket, and that daemon leaves once it is of no use.
 * Each test has a runtime directory of its own, so the user's real socket is never touched. */
#include "tests/integration/child.h"
#include "tests/integration/program.h"
#include "tests/integration/tensors.h"
#include "tests/support/folder.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

/* Names get a TTL, so that even the daemon of a failed test goes away. */
enum { STARTERS = 10, TTL_SECONDS = 120, TWICE_IDLE_MILLISECONDS = 1000 };
#define SOON_IDLE "--exit-when-idle 0.5"

typedef struct text {
    char text[PATH_MAX];
} text;

static text in_directory(const char *name) {
    text path;
    snprintf(path.text, sizeof path.text, "%s/%s", the_daemon.directory, name);
    return path;
}

static text in_proc(pid_t pid, const char *name) {
    text path;
    snprintf(path.text, sizeof path.text, "/proc/%d/%s", pid, name);
    return path;
}

/* With newlines for NULs. */
static const char *contents(const char *path) {
    static char bytes[1 << 17];
    FILE *file = fopen(path, "re");
    ck_assert_msg(file, "cannot open %s", path);
    size_t size = fread(bytes, 1, sizeof bytes - 1, file);
    fclose(file);
    for (char *nul; (nul = memchr(bytes, '\0', size));) {
        *nul = '\n';
    }
    bytes[size] = '\0';
    return bytes;
}

static const char *log_text(void) {
    return contents(in_directory("tensord/socket.log").text);
}

static int count_matches(const char *pattern) {
    glob_t found;
    int count = glob(pattern, 0, NULL, &found) == 0 ? (int)found.gl_pathc : 0;
    globfree(&found);
    return count;
}

static int count_starts(void) {
    return count_matches(in_directory("started-*").text);
}

/* Makes the daemon a script, bin/tensord, that records each start and then runs the command. */
static void use_script(const char *command, const char *flags) {
    text path = in_directory("bin/tensord");
    int file = open(path.text, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, S_IRWXU);
    ck_assert_int_ge(file, 0);
    dprintf(file, "#!/bin/sh\n: >%s/started-$$\n%s %s\n", the_daemon.directory, command, flags);
    close(file);
    setenv("TENSORD_DAEMON", path.text, 1);
}

static void use_daemon(const char *flags) {
    use_script("exec \"$TENSORD_BUILD/daemon/tensord\" \"$@\"", flags);
}

/* 0 if nothing listens. */
static pid_t listener(void) {
    struct sockaddr_un address = {AF_UNIX};
    memcpy(address.sun_path, the_daemon.socket, sizeof the_daemon.socket);
    struct ucred peer = {0};
    int probe = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    ck_assert_int_ge(probe, 0);
    if (connect(probe, (struct sockaddr *)&address, sizeof address) == 0) {
        getsockopt(probe, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer});
    }
    close(probe);
    return peer.pid;
}

/* -1 waits for ever. */
static bool exits_within(pid_t pid, int milliseconds) {
    int watch = (int)syscall(SYS_pidfd_open, pid, 0);
    if (watch < 0) {
        ck_assert_int_eq(errno, ESRCH);
        return true;
    }
    bool has_exited = poll(&(struct pollfd){watch, POLLIN}, 1, milliseconds) > 0;
    close(watch);
    return has_exited;
}

static void end_daemon(pid_t pid, int signal) {
    ck_assert_int_gt(pid, 0);
    ck_assert_int_eq(kill(pid, signal), 0);
    ck_assert(exits_within(pid, -1));
}

/* Opens `session`, and returns its daemon. */
static pid_t connect_on_demand(void) {
    assert_ok(td_connect(NULL, &session));
    pid_t pid = listener();
    ck_assert_int_gt(pid, 0);
    return pid;
}

static void disconnect(void) {
    td_disconnect(session);
    session = NULL;
}

static td_status put_named(td_session *owner, const char *name, double ttl) {
    const int32_t number = 7;
    return td_put(owner, td_input_array(TD_INT32, TD_SHAPE(1), &number),
                  TD_PUT_OPTIONS(.name = name, .ttl = ttl), NULL);
}

static void setup(void) {
    snprintf(the_daemon.directory, sizeof the_daemon.directory, "/tmp/tensord-test-XXXXXX");
    ck_assert(mkdtemp(the_daemon.directory));
    snprintf(the_daemon.socket, sizeof the_daemon.socket, "%.64s/tensord/socket",
             the_daemon.directory);
    ck_assert_int_eq(setenv("XDG_RUNTIME_DIR", the_daemon.directory, 1), 0);
    unsetenv("TENSORD_ADDRESS");
    ck_assert_int_eq(mkdir(in_directory("bin").text, S_IRWXU), 0);
    use_daemon("");
}

static void teardown(void) {
    pid_t pid = listener();
    if (pid) {
        end_daemon(pid, SIGTERM);
    }
    disconnect();
    if (access(in_directory("tensord/socket.log").text, F_OK) == 0) {
        assert_lacks(log_text(), "Sanitizer");
        assert_lacks(log_text(), "runtime error");
    }
    ck_assert(folder_remove(the_daemon.directory));
}

/* ---- Starting ---- */

static void *connect_and_put(void *name) {
    td_session *own;
    assert_ok(td_connect(NULL, &own));
    assert_ok(put_named(own, name, TTL_SECONDS));
    td_disconnect(own);
    return NULL;
}

static void assert_one_daemon_has_every_name(void) {
    connect_on_demand();
    ck_assert_uint_eq(stat_now("names"), STARTERS);
    ck_assert_int_eq(count_starts(), 1);
}

START_TEST(ten_processes_at_once_start_one_daemon) {
    child starters[STARTERS];
    for (int i = 0; i < STARTERS; i++) {
        starters[i] = child_fork();
        if (starters[i].pid == 0) {
            child_hear(&starters[i]);
            connect_and_put((char[]){(char)('a' + i), '\0'});
            child_exit();
        }
    }
    for (int i = 0; i < STARTERS; i++) {
        child_tell(&starters[i]);
    }
    for (int i = 0; i < STARTERS; i++) {
        child_join(&starters[i]);
    }
    assert_one_daemon_has_every_name();
}

START_TEST(ten_threads_at_once_start_one_daemon) {
    pthread_t threads[STARTERS];
    char names[STARTERS][2] = {""};
    for (int i = 0; i < STARTERS; i++) {
        names[i][0] = (char)('a' + i);
        ck_assert_int_eq(pthread_create(&threads[i], NULL, connect_and_put, names[i]), 0);
    }
    for (int i = 0; i < STARTERS; i++) {
        pthread_join(threads[i], NULL);
    }
    assert_one_daemon_has_every_name();
}

static int forks;

static void count_fork(void) {
    forks++;
}

static unsigned long long signal_set(pid_t pid, const char *field) {
    const char *line = strstr(contents(in_proc(pid, "status").text), field);
    ck_assert_ptr_nonnull(line);
    return strtoull(line + strlen(field), NULL, 16);
}

START_TEST(the_daemon_keeps_the_environment_and_nothing_else) {
    setenv("TENSORD_DAEMON", program_path("daemon/tensord"), 1);
    setenv("CUDA_VISIBLE_DEVICES", "3", 1);
    int ends[2];
    ck_assert_int_eq(pipe2(ends, O_NONBLOCK), 0);
    sigset_t blocked, pending;
    sigemptyset(&blocked);
    sigaddset(&blocked, SIGUSR1);
    sigaddset(&blocked, SIGCHLD);
    sigprocmask(SIG_BLOCK, &blocked, NULL);
    signal(SIGUSR2, SIG_IGN);
    pthread_atfork(count_fork, NULL, NULL);

    pid_t pid = connect_on_demand();
    assert_contains(contents(in_proc(pid, "environ").text), "CUDA_VISIBLE_DEVICES=3\n");
    assert_contains(contents(in_proc(pid, "cmdline").text), "--exit-when-idle\n60\n");
    assert_contains(log_text(), "listening on");
    ck_assert_int_eq(getsid(pid), pid);
    ck_assert_str_eq(realpath(in_proc(pid, "cwd").text, (char[PATH_MAX]){""}), "/");
    ck_assert_str_eq(realpath(in_proc(pid, "fd/0").text, (char[PATH_MAX]){""}), "/dev/null");
    ck_assert(!(signal_set(pid, "SigBlk:") & 1ULL << (SIGUSR1 - 1)));
    ck_assert(!(signal_set(pid, "SigIgn:") & 1ULL << (SIGUSR2 - 1)));
    close(ends[1]);
    ck_assert_msg(read(ends[0], &(char){0}, 1) == 0, "the daemon keeps the pipe open");

    ck_assert_int_eq(forks, 0);
    ck_assert(waitpid(-1, NULL, WNOHANG | __WALL) < 0 && errno == ECHILD);
    ck_assert(sigpending(&pending) == 0 && !sigismember(&pending, SIGCHLD));
}

START_TEST(the_program_is_found_on_the_path) {
    unsetenv("TENSORD_DAEMON");
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%1$s/none::%1$s/bin", the_daemon.directory);
    setenv("PATH", path, 1);
    connect_on_demand();
    ck_assert_int_eq(count_starts(), 1);
}

START_TEST(a_relative_program_is_found_from_the_starters_directory) {
    ck_assert_int_eq(chdir(the_daemon.directory), 0);
    setenv("TENSORD_DAEMON", "bin/tensord", 1);
    connect_on_demand();
    ck_assert_int_eq(count_starts(), 1);
}

START_TEST(only_td_connect_to_the_default_address_starts_one) {
    assert_fails(td_connect_existing(NULL, &session), TD_UNAVAILABLE, "no daemon listens");
    assert_fails(td_connect(the_daemon.socket, &session), TD_UNAVAILABLE, "no daemon listens");
    const char *tensorctl = strdupa(program_path("client/cli/tensorctl"));
    static program list;
    program_start(&list, COMMAND("/usr/bin/env", "-u", "TENSORD_ADDRESS", tensorctl, "ls"));
    program_finish(&list);
    assert_contains(list.err, "no daemon listens");
    setenv("TENSORD_ADDRESS", the_daemon.socket, 1);
    assert_fails(td_connect(NULL, &session), TD_UNAVAILABLE, "no daemon listens");
    ck_assert_int_eq(count_starts(), 0);
    ck_assert_int_ne(access(in_directory("tensord").text, F_OK), 0);
}

START_TEST(a_failed_start_says_why) {
    use_daemon("--threads 0");
    assert_fails(td_connect(NULL, &session), TD_UNAVAILABLE, "error: --threads: \"0\" is not");
    use_script("echo first; printf 'last \\033[1m\\n'", "");
    assert_fails(td_connect(NULL, &session), TD_UNAVAILABLE, "log ends with: last \\x1b[1m");
    use_script("exit 1", "");
    assert_fails(td_connect(NULL, &session), TD_UNAVAILABLE, "wrote nothing");
    ck_assert_int_eq(chmod(in_directory("bin/tensord").text, S_IRUSR), 0);
    assert_fails(td_connect(NULL, &session), TD_UNAVAILABLE, "bin/tensord: Permission denied");
    setenv("TENSORD_DAEMON", in_directory("none").text, 1);
    assert_fails(td_connect(NULL, &session), TD_UNAVAILABLE, "none\": No such file");
    setenv("TENSORD_DAEMON", "no-such-tensord", 1);
    assert_fails(td_connect(NULL, &session), TD_UNAVAILABLE, "not on the PATH");
}

START_TEST(a_directory_that_others_may_enter_is_refused) {
    text directory = in_directory("tensord");
    ck_assert(mkdir(directory.text, 0) == 0 && chmod(directory.text, 0755) == 0);
    assert_fails(td_connect(NULL, &session), TD_PERMISSION_DENIED, "only this user may enter");
    ck_assert_int_eq(count_starts(), 0);
}

START_TEST(a_stale_socket_gets_a_new_daemon_but_an_open_session_does_not) {
    pid_t first = connect_on_demand();
    td_session *old = session;
    end_daemon(first, SIGKILL);
    ck_assert_int_eq(access(the_daemon.socket, F_OK), 0);
    assert_fails(td_flush(old), TD_UNAVAILABLE, "lost the daemon");
    ck_assert_int_eq(count_starts(), 1);
    ck_assert_int_ne(connect_on_demand(), first);
    assert_fails(td_flush(old), TD_UNAVAILABLE, "lost the daemon");
    td_disconnect(old);
}

/* Returns once the child has had to wait. It goes on to put the name "late". */
static child connect_in_child(void) {
    child late = child_fork();
    if (late.pid == 0) {
        connect_and_put("late");
        child_exit();
    }
    await_process_state(late.pid, 'S');
    return late;
}

START_TEST(a_connect_that_meets_an_exiting_daemon_starts_a_new_one) {
    pid_t first = connect_on_demand();
    disconnect();
    process_pause(first);
    ck_assert_int_eq(kill(first, SIGTERM), 0);
    child late = connect_in_child();
    end_daemon(first, SIGCONT);
    child_join(&late);
    ck_assert_int_ne(connect_on_demand(), first);
    ck_assert(exists("late"));
}

START_TEST(a_starter_waits_until_the_last_daemon_gives_up_its_lock) {
    ck_assert_int_eq(mkdir(in_directory("tensord").text, S_IRWXU), 0);
    int lock = open(in_directory("tensord/socket.lock").text, O_RDWR | O_CREAT, S_IRWXU);
    ck_assert(lock >= 0 && flock(lock, LOCK_EX) == 0);
    child late = connect_in_child();
    ck_assert(!exits_within(late.pid, 200));
    ck_assert_int_eq(count_starts(), 0);
    ck_assert_int_eq(flock(lock, LOCK_UN), 0);
    child_join(&late);
    ck_assert_int_eq(count_starts(), 1);
}

/* ---- Exiting ---- */

static void assert_exits_when_idle(pid_t pid) {
    ck_assert(exits_within(pid, -1));
    assert_contains(log_text(), "idle, with no sessions");
    ck_assert_int_ne(access(the_daemon.socket, F_OK), 0);
}

START_TEST(a_session_keeps_the_daemon) {
    use_daemon(SOON_IDLE);
    pid_t pid = connect_on_demand();
    ck_assert(!exits_within(pid, TWICE_IDLE_MILLISECONDS));
    disconnect();
    assert_exits_when_idle(pid);
}

START_TEST(a_view_keeps_the_daemon) {
    use_daemon(SOON_IDLE);
    pid_t pid = connect_on_demand();
    td_view view = lone_view(session, 5);
    disconnect();
    ck_assert(!exits_within(pid, TWICE_IDLE_MILLISECONDS));
    td_view_unmap(&view);
    assert_exits_when_idle(pid);
}

START_TEST(a_name_keeps_the_daemon_until_it_expires) {
    use_daemon(SOON_IDLE);
    pid_t pid = connect_on_demand();
    assert_ok(put_named(session, "kept", TTL_SECONDS));
    disconnect();
    ck_assert(!exits_within(pid, TWICE_IDLE_MILLISECONDS));
    ck_assert_int_eq(connect_on_demand(), pid);
    assert_ok(put_named(session, "kept", 0.3));
    disconnect();
    assert_exits_when_idle(pid);
}

Suite *test_suite(void) {
    return SUITE_OF(
        "on_demand", setup, teardown, ten_processes_at_once_start_one_daemon,
        ten_threads_at_once_start_one_daemon, the_daemon_keeps_the_environment_and_nothing_else,
        the_program_is_found_on_the_path, a_relative_program_is_found_from_the_starters_directory,
        only_td_connect_to_the_default_address_starts_one, a_failed_start_says_why,
        a_directory_that_others_may_enter_is_refused,
        a_stale_socket_gets_a_new_daemon_but_an_open_session_does_not,
        a_connect_that_meets_an_exiting_daemon_starts_a_new_one,
        a_starter_waits_until_the_last_daemon_gives_up_its_lock, a_session_keeps_the_daemon,
        a_view_keeps_the_daemon, a_name_keeps_the_daemon_until_it_expires);
}

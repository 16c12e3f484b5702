/* How the daemon starts, whom it admits, and how it stops. */
#include "tests/integration/program.h"
#include "tests/integration/tensors.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#define TENSORD(...) COMMAND("daemon/tensord", __VA_ARGS__)

static const char *beside_socket(const char *name) {
    static char path[128];
    snprintf(path, sizeof path, "%s/%s", the_daemon.directory, name);
    return path;
}

START_TEST(a_live_socket_is_not_replaced_even_with_its_lock_gone) {
    assert_contains(program_run(1, TENSORD("--socket", the_daemon.socket))->err, "another daemon");
    ck_assert_int_eq(unlink(beside_socket("socket.lock")), 0);
    assert_contains(program_run(1, TENSORD("--socket", the_daemon.socket))->err, "another daemon");
    td_disconnect(connect_again());
}

START_TEST(a_stale_socket_is_replaced) {
    daemon_kill(&the_daemon);
    ck_assert_int_eq(access(the_daemon.socket, F_OK), 0);
    daemon_start(&the_daemon, NULL);
    td_disconnect(connect_again());
}

START_TEST(a_file_that_is_no_socket_is_left_alone) {
    const char *path = beside_socket("notes");
    ck_assert_int_eq(mknod(path, S_IFREG | S_IRWXU, 0), 0);
    assert_contains(program_run(1, TENSORD("--socket", path))->err, "is not a socket");
    ck_assert_int_eq(unlink(path), 0);
}

START_TEST(the_default_socket_is_in_a_private_directory) {
    unsetenv("TENSORD_ADDRESS");
    setenv("XDG_RUNTIME_DIR", the_daemon.directory, 1);
    const char *const command[] = {"/usr/bin/env", "-u", "TENSORD_ADDRESS",
                                   strdupa(program_path("daemon/tensord")), NULL};
    const char *directory = beside_socket("tensord");
    ck_assert(mkdir(directory, 0) == 0 && chmod(directory, 0755) == 0);
    assert_contains(program_run(1, command)->err, "only this user may enter");
    ck_assert_int_eq(rmdir(directory), 0);

    static program daemon;
    program_start(&daemon, command);
    td_session *private;
    while (td_connect_existing(NULL, &private) != TD_OK) {
        usleep(1000);
    }
    assert_ok(td_stop_daemon(private));
    td_disconnect(private);
    program_finish(&daemon);
    ck_assert_int_eq(daemon.code, 0);
    ck_assert_int_eq(rmdir(directory), 0); /* it left nothing there */
}

START_TEST(another_user_is_refused_even_if_the_socket_lets_it_in) {
    struct stat facts;
    ck_assert_int_eq(stat(the_daemon.socket, &facts), 0);
    ck_assert_uint_eq(facts.st_mode & 0777, 0600);
    if (geteuid() != 0) {
        ck_assert_msg(!getenv("CI"), "only root can become another user");
        return;
    }
    ck_assert(chmod(the_daemon.directory, 0755) == 0 && chmod(the_daemon.socket, 0666) == 0);
    ck_assert_int_eq(seteuid(65534), 0);
    td_session *stranger;
    td_status status = td_connect(the_daemon.socket, &stranger);
    ck_assert_int_eq(seteuid(0), 0);
    assert_fails(status, TD_PERMISSION_DENIED, "not user 65534");
}

START_TEST(sigterm_ends_runs_and_keeps_views) {
    td_view view = lone_view(session, 5);
    td_graph *graph;
    assert_ok(td_graph_create(session, &graph));
    td_output *x = td_fill(td_ints(graph, TD_SHAPE(2048, 2048)), td_scalar(graph, TD_FLOAT32, 0));
    for (int i = 0; i < 10000; i++) {
        x = td_matmul(x, x);
    }
    td_call *call;
    assert_ok(td_run_start(graph, TD_STEP(TD_TARGETS(x)), &call));
    await_stat("calls_under_way", 1);
    const char *socket = strdupa(the_daemon.socket), *directory = strdupa(the_daemon.directory);
    daemon_stop(&the_daemon);
    ck_assert(access(socket, F_OK) != 0 && access(directory, F_OK) != 0);
    assert_fails(td_call_finish(call, NULL), TD_UNAVAILABLE, "");
    assert_view(view, LARGE, 5);
    td_view_unmap(&view);
    td_graph_destroy(graph);
}

START_TEST(with_no_descriptor_left_newcomers_are_told_and_the_rest_carry_on) {
    enum { LIMIT = 64 };
    ck_assert_int_eq(prlimit(the_daemon.pid, RLIMIT_NOFILE, &(struct rlimit){LIMIT, LIMIT}, NULL),
                     0);
    td_session *sessions[LIMIT];
    size_t count = 0;
    td_status status;
    while ((status = td_connect(the_daemon.socket, &sessions[count])) == TD_OK) {
        ck_assert_uint_lt(++count, LIMIT);
    }
    assert_fails(status, TD_RESOURCE_EXHAUSTED, "no descriptor left");
    await_stat("sessions", count + 1);
    while (count > 0) {
        td_disconnect(sessions[--count]);
    }
    await_stat("sessions", 1);
    td_disconnect(connect_again());
}

START_TEST(a_bad_flag_is_named) {
    assert_contains(program_run(2, TENSORD("--sockets", "x"))->err, "unknown option \"--sockets\"");
    assert_contains(program_run(2, TENSORD("--threads"))->err, "--threads takes N");
    assert_contains(program_run(2, TENSORD("--threads=0"))->err, "--threads: \"0\"");
    assert_contains(program_run(2, TENSORD("--memory-limit", "lots"))->err, "not a size");
    assert_contains(program_run(0, TENSORD("--help"))->out, "--memory-limit SIZE");
    daemon_restart_with("--memory-limit=1.5GiB", "--threads", "3");
    ck_assert_uint_eq(stat_now("memory_limit"), 3U << 29);
    ck_assert_uint_eq(stat_now("threads"), 3);
}

Suite *test_suite(void) {
    return SUITE_OF(
        "lifecycle", daemon_setup, daemon_teardown,
        a_live_socket_is_not_replaced_even_with_its_lock_gone, a_stale_socket_is_replaced,
        a_file_that_is_no_socket_is_left_alone, the_default_socket_is_in_a_private_directory,
        another_user_is_refused_even_if_the_socket_lets_it_in, sigterm_ends_runs_and_keeps_views,
        with_no_descriptor_left_newcomers_are_told_and_the_rest_carry_on, a_bad_flag_is_named);
}

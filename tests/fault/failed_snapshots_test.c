/* Allocations and writes fail while a snapshot is saved, and while a daemon starts from one. */
#include "tests/fault/history.h"
#include "tests/fault/state_folder.h"
#include "tests/fault/sweep.h"
#include "tests/integration/program.h"
#include "tests/integration/tensors.h"
#include "tests/support/folder.h"

#include <unistd.h>

/* The changes in the snapshot that is on the disk, and in the one that is to replace it. Some
 * objects are the same in both. */
enum { OLD = CHANGES_PER_ROUND, NEW = OLD + ACCUMULATE_ROWS, POLL_MICROSECONDS = 500 };

static history story = {"story", MEDIUM};

static void save_after(long changes) {
    assert_ok(history_advance_to(&story, session, changes));
    assert_ok(td_save_snapshot(session, NULL, NULL));
}

/* ---- Saving ---- */

/* Returns the changes that another daemon finds in a copy of the directory. */
static long changes_on_disk(long least, long most) {
    char copy[64];
    snprintf(copy, sizeof copy, "%s/copy", state_folder.top);
    program_run(0, COMMAND("/bin/cp", "-rl", state_folder.snapshots, copy));
    test_daemon heir = {0};
    daemon_start(&heir, COMMAND("--state-dir", copy, "--threads", "1", "--log-level", "warning"));
    td_session *reader;
    assert_ok(td_connect(heir.socket, &reader));
    history found = story;
    history_locate(&found, reader, least, most);
    td_disconnect(reader);
    daemon_kill(&heir);
    daemon_stop(&heir);
    ck_assert(folder_remove(copy));
    return found.made;
}

static void prepare(void) {
    save_after(OLD);
    assert_ok(history_advance_to(&story, session, NEW));
}

static td_status attempt(td_session *victim) {
    return td_save_snapshot(victim, NULL, NULL);
}

static void check(const outcome *result) {
    if (result->status != TD_OK) {
        long made = changes_on_disk(OLD, NEW);
        ck_assert(made == OLD || made == NEW);
        assert_ok(attempt(result->victim ? result->victim : session));
        ck_assert_uint_eq(folder_bytes(state_folder.snapshots), stat_now("snapshot_bytes"));
    }
    changes_on_disk(NEW, NEW);
    history_locate(&story, session, NEW, NEW);
}

static void erase(void) {
    history_erase(&story, session);
    assert_ok(td_save_snapshot(session, NULL, NULL));
}

START_TEST(a_save_leaves_the_old_snapshot_or_the_new_and_the_next_succeeds) {
    sweep(&(scenario){prepare, attempt, check, .erase = erase, .is_only_for_daemon = true}, 1);
}
END_TEST

/* ---- Restoring ---- */

/* NULL if it exits instead. The socket is made last, so then a fault has done its work. */
static td_session *await_service(const program *daemon) {
    td_session *reader;
    for (; !program_has_exited(daemon); usleep(POLL_MICROSECONDS)) {
        if (access(the_daemon.socket, F_OK) == 0) {
            fault_disarm();
            if (td_connect(the_daemon.socket, &reader) == TD_OK) {
                return reader;
            }
        }
    }
    return NULL;
}

static void try_restore(const fault *now) {
    static program daemon;
    uint64_t bytes = folder_bytes(state_folder.snapshots);
    fault_arm(now);
    injection_begin();
    program_start(&daemon, COMMAND("daemon/tensord", "--socket", the_daemon.socket, STATE_FLAGS));
    injection_end();
    td_session *reader = await_service(&daemon);
    fault_disarm();
    if (reader) { /* reading the queue changes it, so this daemon must not save */
        fault_judge(now, TD_OK, "");
        history_locate(&story, reader, NEW, NEW);
        td_disconnect(reader);
        the_daemon.pid = daemon.pid;
        daemon_kill(&the_daemon);
        close(daemon.out_file);
        close(daemon.err_file);
        unlink(the_daemon.socket);
    } else {
        program_finish(&daemon);
        fault_judge(now, TD_RESOURCE_EXHAUSTED, daemon.err);
        ck_assert_int_ne(daemon.code, 0);
        ck_assert_msg(strstr(daemon.err, "memory") || strstr(daemon.err, "No space") ||
                          strstr(daemon.err, "thread"),
                      "it does not name the cause: %s", daemon.err);
        assert_lacks(daemon.err, "damaged");
    }
    ck_assert_uint_eq(folder_bytes(state_folder.snapshots), bytes);
}

START_TEST(a_daemon_restores_everything_or_exits_and_leaves_the_snapshot) {
    save_after(NEW);
    daemon_kill(&the_daemon);
    unlink(the_daemon.socket);
    for_each_fault(try_restore, false, 2);
    changes_on_disk(NEW, NEW);
}
END_TEST

Suite *test_suite(void) {
    return SUITE_OF("failed snapshots", sweep_setup, sweep_teardown,
                    a_save_leaves_the_old_snapshot_or_the_new_and_the_next_succeeds,
                    a_daemon_restores_everything_or_exits_and_leaves_the_snapshot);
}

/* The daemon is killed again and again while it saves snapshots of state that keeps changing. */
#include "proto/base/clock.h"
#include "tests/fault/history.h"
#include "tests/fault/state_folder.h"
#include "tests/integration/child.h"
#include "tests/integration/tensors.h"
#include "tests/support/effort.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

enum { WRITERS = 2, MOST_SAVES_BEFORE_A_KILL = 3, POLL_MICROSECONDS = 200 };

typedef struct writer {
    history story;
    atomic_long made; /* the story's, for the saver to read */
    long saved;       /* the changes that an acknowledged snapshot holds */
    long slow_until;  /* the end of the last change that took over a second */
    pthread_t thread;
} writer;

static writer writers[WRITERS] = {{{"small", SMALL}}, {{"medium", MEDIUM}}};
static uint64_t saved_number;
static atomic_int saves; /* since the daemon started */
static _Atomic int64_t save_duration;
static atomic_bool is_doomed;

static void assert_only_the_kill_ended_it(td_status status) {
    ck_assert_msg(status == TD_UNAVAILABLE && is_doomed, "%s", td_error_message());
}

static void *write_until_killed(void *context) {
    writer *self = context;
    td_session *own;
    td_status status = td_connect(the_daemon.socket, &own);
    bool is_connected = status == TD_OK;
    while (status == TD_OK) {
        int64_t start = td_now();
        status = history_advance(&self->story, own);
        self->made = self->story.made;
        self->slow_until =
            td_now() - start > TD_SECOND ? history_reach(&self->story) : self->slow_until;
    }
    assert_only_the_kill_ended_it(status);
    td_disconnect(is_connected ? own : NULL);
    return NULL;
}

static td_status note_number(void *context, const td_snapshot_info *snapshot) {
    (void)context;
    saved_number = snapshot->number;
    return TD_OK;
}

static td_status save(void) {
    long made[WRITERS];
    for (int i = 0; i < WRITERS; i++) {
        made[i] = writers[i].made;
    }
    int64_t start = td_now();
    TD_TRY(td_save_snapshot(session, note_number, NULL));
    for (int i = 0; i < WRITERS; i++) {
        writers[i].saved = made[i];
    }
    save_duration = td_now() - start;
    saves++;
    return TD_OK;
}

static void *save_until_killed(void *context) {
    td_status status;
    while ((status = save()) == TD_OK) {
    }
    assert_only_the_kill_ended_it(status);
    return context;
}

static void kill_at_a_random_moment(unsigned *seed) {
    pthread_t saver;
    saves = 0;
    is_doomed = false;
    for (writer *each = writers; each < writers + WRITERS; each++) {
        ck_assert_int_eq(pthread_create(&each->thread, NULL, write_until_killed, each), 0);
    }
    ck_assert_int_eq(pthread_create(&saver, NULL, save_until_killed, NULL), 0);
    for (int wanted = 1 + rand_r(seed) % MOST_SAVES_BEFORE_A_KILL; saves < wanted;) {
        usleep(POLL_MICROSECONDS);
    }
    usleep((useconds_t)(rand_r(seed) % (save_duration / TD_MICROSECOND + 1)));
    is_doomed = true;
    daemon_kill(&the_daemon);
    pthread_join(saver, NULL);
    for (writer *each = writers; each < writers + WRITERS; each++) {
        pthread_join(each->thread, NULL);
    }
    td_disconnect(session);
}

static void start(void) {
    daemon_start(&the_daemon, (const char *const[]){STATE_FLAGS, NULL});
    session = connect_again();
}

static void check_what_was_restored(void) {
    ck_assert_uint_ge(stat_now("snapshot_number"), saved_number);
    for (writer *each = writers; each < writers + WRITERS; each++) {
        history_locate(&each->story, session, each->saved, history_reach(&each->story));
        each->made = each->story.made;
        /* Only a run that takes over a second may be cut between its ops. */
        ck_assert_msg(history_next(&each->story) != ASSIGN_VARIABLE ||
                          each->made < each->slow_until,
                      "the snapshot has half of a run");
        each->saved = each->made;
    }
    ck_assert_uint_eq(folder_bytes(state_folder.snapshots), stat_now("snapshot_bytes"));
}

START_TEST(no_kill_loses_an_acknowledged_snapshot_or_leaves_a_torn_one) {
    unsigned seed = effort_seed();
    long kills = 0, while_writing = 0, after_the_switch = 0;
    start();
    /* A kill counts only if the directory shows that it cut a save short. */
    while (while_writing + after_the_switch < effort(3, 500)) {
        kill_at_a_random_moment(&seed);
        kills++;
        uint64_t bytes_left = folder_bytes(state_folder.snapshots);
        start();
        check_what_was_restored();
        if (stat_now("snapshot_number") > saved_number) {
            saved_number = stat_now("snapshot_number");
            after_the_switch++;
        } else if (bytes_left > folder_bytes(state_folder.snapshots)) {
            while_writing++;
        }
    }
    printf("%ld kills: %ld while a snapshot's files were written, %ld between its switch and its "
           "reply. %lu snapshots, %ld changes.\n",
           kills, while_writing, after_the_switch, (unsigned long)saved_number,
           writers[0].made + writers[1].made);
}
END_TEST

static void teardown(void) {
    daemon_teardown();
    state_remove();
}

Suite *test_suite(void) {
    return SUITE_OF("snapshot kills", state_create, teardown,
                    no_kill_loses_an_acknowledged_snapshot_or_leaves_a_torn_one);
}

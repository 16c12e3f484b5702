/* Allocations and writes fail under puts, publishing, changes to resources, takes and forks. */
#include "tests/fault/history.h"
#include "tests/fault/sweep.h"
#include "tests/integration/child.h"
#include "tests/integration/tensors.h"
#include "tests/support/effort.h"

/* ---- Changes ---- */

static history story;
static long first, end; /* of the changes that are made under the fault */

static void prepare(void) {
    assert_ok(history_advance_to(&story, session, first));
}

static td_status attempt(td_session *victim) {
    return history_advance_to(&story, victim, end);
}

/* A call that failed has changed nothing, if the session lasts to say so. */
static bool may_have_acted(const outcome *result) {
    change failed = history_next(&story);
    bool is_unknown = !result->victim, keeps_finished_updates = failed == ADD_TO_VARIABLE;
    bool is_tested_apart = failed == DEQUEUE; /* below, where the queue's object lives on */
    return result->status != TD_OK && (is_unknown || keeps_finished_updates || is_tested_apart);
}

static void check(const outcome *result) {
    td_session *writer = result->victim ? result->victim : session;
    history_locate(&story, session, story.made,
                   may_have_acted(result) ? history_reach(&story) : story.made);
    if (result->status != TD_OK) { /* what failed can be done now */
        assert_ok(history_advance(&story, writer));
        history_locate(&story, writer, story.made, story.made);
    }
}

static void erase(void) {
    history_erase(&story, session);
}

static void sweep_changes(int64_t count, long from, long to, long sample_size) {
    story = (history){"story", count};
    first = from;
    end = to;
    sweep(
        &(scenario){prepare, attempt, check, .erase = erase, .restarts = effort(false, from == 0)},
        sample_size);
}

static const int64_t counts[] = {SMALL, MEDIUM, LARGE};

/* In the first round each thing is made, and in the second it is replaced. */
static void sweep_in_each_size(change from, change to) {
    for (int i = 0; i < effort(2, 6); i++) {
        long start = i % 2 ? CHANGES_PER_ROUND : 0;
        sweep_changes(counts[(i + 2) % 3], start + from, start + to, 1);
    }
}

START_TEST(a_put_is_made_whole_or_not_at_all) {
    sweep_in_each_size(REPLACE_NAME, PUBLISH);
}
END_TEST

START_TEST(a_bundle_is_published_whole_or_not_at_all) {
    sweep_in_each_size(PUBLISH, PUBLISH + 1);
}
END_TEST

START_TEST(a_change_to_a_resource_is_made_whole_or_not_at_all) {
    sweep_changes(MEDIUM, PUBLISH + 1, 2L * CHANGES_PER_ROUND, 4);
}
END_TEST

/* ---- Takes ---- */

static td_shared *queue;
static td_tensor *taken[3];

static void fill_queue(void) {
    td_spec part = {TD_INT32, -1};
    assert_ok(
        td_queue_open(session, "queue", TD_QUEUE_OPTIONS(TD_COMPONENTS(part, part, part)), &queue));
    td_tensor *small = put_pattern(session, NULL, SMALL, 1),
              *medium = put_pattern(session, NULL, MEDIUM, 2);
    assert_ok(td_queue_put(
        queue, TD_INPUTS(td_input_tensor(medium), td_input_tensor(small), td_input_tensor(medium)),
        TD_FOREVER));
    assert_ok(td_shared_close(queue, false));
    td_tensor_release(small);
    td_tensor_release(medium);
    td_shared_destroy(queue);
    queue = NULL;
}

/* Asking for the size sends the object's graph. */
static void open_queue(td_session *victim) {
    assert_ok(td_queue_open(victim, "queue", NULL, &queue));
    assert_ok(td_shared_size(queue, &(int64_t){0}));
}

static td_status take(td_session *victim) {
    td_bundle *never; /* a call that waits needs an alarm */
    td_status status = td_wait_bundle(victim, "never", 0, 0.001, &never);
    TD_TRY(status == TD_DEADLINE_EXCEEDED ? TD_OK : status);
    return td_queue_take(queue, TD_FOREVER, 3, taken);
}

static void check_take(const outcome *result) {
    if (!result->victim) {
        return;
    }
    td_status status = result->status == TD_OK ? TD_OK : take(result->victim);
    /* A daemon whose heap runs out just after the dequeue can neither pin nor copy the element. */
    if (status == TD_OUT_OF_RANGE && result->fault->lasts && !result->fault->is_in_library) {
        return;
    }
    assert_ok(status);
    assert_pattern(taken[0], MEDIUM, 2);
    assert_pattern(taken[1], SMALL, 1);
    assert_pattern(taken[2], MEDIUM, 2);
}

static void end_take(void) {
    for (int i = 0; i < 3; i++) {
        td_tensor_release(taken[i]);
        taken[i] = NULL;
    }
    td_shared_destroy(queue);
    queue = NULL;
}

static void erase_queue(void) {
    erase_name("queue");
}

START_TEST(a_failed_take_leaves_its_element_for_the_next) {
    sweep(&(scenario){fill_queue, take, check_take, end_take, erase_queue, open_queue}, 20);
}
END_TEST

/* ---- Forks ---- */

static child heir;

static void put_tensor(void) {
    td_tensor_release(put_pattern(session, "tensor", MEDIUM, 1));
}

/* The child is left with the only view. */
static td_status map_and_fork(td_session *victim) {
    td_tensor *tensor;
    td_view view;
    TD_TRY(td_get_session_tensor(victim, "tensor", &tensor));
    td_status status = td_tensor_map(tensor, &view);
    td_tensor_release(tensor);
    TD_TRY(status);
    heir = child_fork();
    if (heir.pid == 0) {
        child_hear(&heir);
        assert_view(view, MEDIUM, 1);
        child_exit();
    }
    td_view_unmap(&view);
    return td_flush(victim);
}

static void erase_tensor(void) {
    erase_name("tensor");
}

static void check_child(const outcome *result) {
    (void)result;
    if (heir.pid) {
        erase_tensor();
        reuse_memory(MEDIUM);
        child_tell(&heir);
        child_join(&heir);
        heir.pid = 0;
    }
}

START_TEST(a_forked_child_keeps_its_view_though_its_lease_cannot_be_made) {
    sweep(&(scenario){put_tensor, map_and_fork, check_child, NULL, erase_tensor,
                      .is_only_for_daemon = true},
          100);
}
END_TEST

Suite *test_suite(void) {
    return SUITE_OF("failed changes", sweep_setup, sweep_teardown,
                    a_put_is_made_whole_or_not_at_all, a_bundle_is_published_whole_or_not_at_all,
                    a_change_to_a_resource_is_made_whole_or_not_at_all,
                    a_failed_take_leaves_its_element_for_the_next,
                    a_forked_child_keeps_its_view_though_its_lease_cannot_be_made);
}

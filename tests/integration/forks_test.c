/* What a forked child keeps, and what it cannot do to its parent. */
#include "tests/integration/child.h"
#include "tests/integration/tensors.h"

#include <pthread.h>
#include <stdatomic.h>
#include <sys/resource.h>
#include <unistd.h>

/* In a child: checks the view when the other side says so, lets go of it, and says so. */
static void check_view_when_told(const child *other, td_view *view, int32_t seed) {
    child_hear(other);
    assert_view(*view, LARGE, seed);
    td_view_unmap(view);
    child_tell(other);
}

static void let_go_then_have_it_checked(const child *other, td_view *view) {
    td_view_unmap(view);
    reuse_memory(LARGE);
    child_tell(other);
    child_hear(other);
}

START_TEST(a_childs_view_outlasts_its_parents) {
    td_view view = lone_view(session, 1);
    child reader = child_fork();
    if (reader.pid == 0) {
        check_view_when_told(&reader, &view, 1);
        child_hear(&reader);
        child_exit();
    }
    let_go_then_have_it_checked(&reader, &view);
    await_stat("bytes_in_use", 0); /* while the child still lives */
    child_tell(&reader);
    child_join(&reader);
}
END_TEST

START_TEST(a_grandchilds_view_outlasts_both_its_forebears) {
    td_view view = lone_view(session, 1);
    process_pause(the_daemon.pid); /* so that it first hears of the child when that has exited */
    child middle = child_fork();
    if (middle.pid == 0) {
        if (child_fork().pid == 0) {
            check_view_when_told(&middle, &view, 1);
        }
        child_exit();
    }
    child grandchild = {.socket = dup(middle.socket)};
    child_join(&middle);
    process_resume(the_daemon.pid);
    let_go_then_have_it_checked(&grandchild, &view);
    await_stat("bytes_in_use", 0);
}
END_TEST

START_TEST(a_child_frees_nothing_of_its_parents) {
    td_view view = lone_view(session, 1);
    td_tensor *tensor = put_pattern(session, NULL, LARGE, 2), *result;
    td_draft *draft = draft_pattern(session, LARGE, 3);
    const td_step *run =
        TD_STEP(TD_FEEDS({step.x, td_input_tensor(tensor)}), TD_FETCHES(step.handle));
    td_call *call;
    assert_ok(td_run_start(step.graph, run, &call));
    ck_assert(td_call_wait(call, 60));
    child ender = child_fork();
    if (ender.pid == 0) {
        assert_fails(td_call_finish(call, NULL), TD_UNAVAILABLE, "parent");
        fill_pattern(td_draft_data(draft), LARGE, 99);
        td_draft_destroy(draft);
        td_view_unmap(&view);
        td_tensor_release(tensor);
        td_graph_destroy(step.graph);
        td_disconnect(session);
        child_exit();
    }
    child_join(&ender);
    reuse_memory(LARGE);
    assert_view(view, LARGE, 1);
    assert_ok(td_call_finish(call, &result));
    assert_pattern(result, LARGE, 3);
    td_tensor_release(result);
    assert_ok(td_run(step.graph, run, NULL));
    assert_ok(td_get_session_handle(session, td_input_draft(draft), &result));
    assert_pattern(result, LARGE, 3);
    td_tensor_release(result);
    td_draft_destroy(draft);
    td_view_unmap(&view);
    td_tensor_release(tensor);
}
END_TEST

START_TEST(a_child_is_told_to_connect_again_and_can) {
    td_tensor *inherited = put_pattern(session, NULL, LARGE, 1);
    child user = child_fork();
    if (user.pid == 0) {
        td_view view;
        assert_fails(td_flush(session), TD_UNAVAILABLE, "connect again");
        assert_fails(td_tensor_map(inherited, &view), TD_UNAVAILABLE, "connect again");
        assert_fails(td_run(step.graph, TD_STEP(TD_FETCHES(step.y)), NULL), TD_UNAVAILABLE,
                     "connect again");
        td_session *own = connect_again();
        assert_ok(td_put(own, td_input_tensor(inherited), TD_PUT_OPTIONS(.name = "copy"), NULL));
        td_tensor_release(put_pattern(own, NULL, LARGE, 2));
        child_exit();
    }
    child_join(&user);
    td_tensor *copy = hold(session, "copy");
    assert_pattern(copy, LARGE, 1);
    td_tensor_release(copy);
    td_tensor_release(inherited);
}
END_TEST

START_TEST(a_living_child_does_not_keep_its_dead_parents_session) {
    child parent = child_fork();
    if (parent.pid == 0) {
        td_session *own = connect_again();
        put_pattern(own, NULL, LARGE, 1);
        draft_pattern(own, LARGE, 2);
        if (child_fork().pid == 0) {
            child_hear(&parent);
            child_tell(&parent);
            child_exit();
        }
        child_tell(&parent);
        pause();
    }
    child orphan = {.socket = dup(parent.socket)};
    child_hear(&parent);
    child_kill(&parent);
    await_stat("sessions", 1);
    await_stat("bytes_in_use", 0);
    child_tell(&orphan);
    child_hear(&orphan);
}
END_TEST

START_TEST(a_fork_with_no_descriptors_to_spare_keeps_both_views) {
    td_session *owner = connect_again();
    td_view kept_by_child = lone_view(owner, 1), kept_by_parent = lone_view(owner, 2);
    struct rlimit usual;
    ck_assert_int_eq(getrlimit(RLIMIT_NOFILE, &usual), 0);
    int first = dup(STDERR_FILENO), second = dup(STDERR_FILENO);
    close(first);
    close(second);
    /* Leaves the two that child_fork takes. */
    ck_assert_int_eq(setrlimit(RLIMIT_NOFILE, &(struct rlimit){second + 1, usual.rlim_max}), 0);
    child reader = child_fork();
    ck_assert_int_eq(setrlimit(RLIMIT_NOFILE, &usual), 0);
    if (reader.pid == 0) {
        td_view_unmap(&kept_by_parent);
        check_view_when_told(&reader, &kept_by_child, 1);
        child_exit();
    }
    let_go_then_have_it_checked(&reader, &kept_by_child);
    child_join(&reader);
    reuse_memory(LARGE);
    assert_view(kept_by_parent, LARGE, 2);
    td_view_unmap(&kept_by_parent);
    td_disconnect(owner);
    await_stat("bytes_in_use", 0);
}
END_TEST

static atomic_bool should_stop;

/* No assertions here: a child could inherit their lock, held. */
static void *map_until_stopped(void *tensor) {
    td_view view;
    while (!should_stop) {
        if (td_tensor_map(tensor, &view) != TD_OK) {
            return tensor;
        }
        td_view_unmap(&view);
    }
    return NULL;
}

START_TEST(a_fork_amid_other_threads_calls_disturbs_neither_side) {
    td_tensor *tensor = put_pattern(session, NULL, MEDIUM, 1);
    pthread_t threads[2];
    for (int i = 0; i < 2; i++) {
        ck_assert_int_eq(pthread_create(&threads[i], NULL, map_until_stopped, tensor), 0);
    }
    for (int i = 0; i < 20; i++) {
        child user = child_fork();
        if (user.pid == 0) {
            /* A sanitizer's allocator may have been locked at the fork. */
            if (!IS_SANITIZED) {
                assert_fails(td_flush(session), TD_UNAVAILABLE, "connect again");
                assert_pattern(hold(connect_again(), td_tensor_handle(tensor)), MEDIUM, 1);
                td_tensor_release(tensor);
                td_disconnect(session);
            }
            child_exit();
        }
        child_join(&user);
    }
    should_stop = true;
    for (int i = 0; i < 2; i++) {
        void *failure;
        pthread_join(threads[i], &failure);
        ck_assert_ptr_null(failure);
    }
    td_tensor_release(tensor);
    await_stat("bytes_in_use", 0);
}
END_TEST

Suite *test_suite(void) {
    return SUITE_OF("forks", step_setup, step_teardown, a_childs_view_outlasts_its_parents,
                    a_grandchilds_view_outlasts_both_its_forebears,
                    a_child_frees_nothing_of_its_parents, a_child_is_told_to_connect_again_and_can,
                    a_living_child_does_not_keep_its_dead_parents_session,
                    a_fork_with_no_descriptors_to_spare_keeps_both_views,
                    a_fork_amid_other_threads_calls_disturbs_neither_side);
}

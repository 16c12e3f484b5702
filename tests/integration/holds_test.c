/* How long handles and names last. */
#include "tests/integration/tensors.h"

#include <stdio.h>

typedef struct handle_text {
    char text[256];
} handle_text;

static handle_text copy_of(const char *handle) {
    handle_text copy;
    snprintf(copy.text, sizeof copy.text, "%s", handle);
    return copy;
}

/* A handle that `owner` holds, with no object to give the hold up. */
static handle_text raw_handle(td_session *owner, int32_t seed) {
    td_tensor *tensor = put_pattern(owner, NULL, SMALL, seed);
    handle_text handle = copy_of(td_tensor_raw_handle(tensor));
    td_tensor_release(tensor);
    return handle;
}

static void delete_by_call(td_session *caller, const char *handle) {
    assert_ok(td_delete_session_tensor(caller, handle));
}

static void delete_by_op(td_session *caller, const char *handle) {
    td_graph *graph;
    assert_ok(td_graph_create(caller, &graph));
    td_output *holder = td_placeholder(graph, NULL, TD_STRING, 0, NULL);
    td_string text = {handle, strlen(handle)};
    assert_ok(td_run(graph,
                     TD_STEP(TD_FEEDS({holder, td_input_scalar(TD_STRING, &text)}),
                             TD_TARGETS(td_delete_session_tensor_op(holder))),
                     NULL));
    td_graph_destroy(graph);
}

static void (*const deleters[])(td_session *, const char *) = {delete_by_call, delete_by_op};

START_TEST(a_handle_lives_while_any_session_holds_it) {
    td_session *creator = connect_again(), *reader = connect_again();
    td_tensor *made = put_pattern(creator, NULL, LARGE, 1);
    td_tensor *held = hold(reader, td_tensor_handle(made));
    handle_text handle = copy_of(td_tensor_handle(made));
    ck_assert_str_eq(td_tensor_handle(held), handle.text);
    td_tensor_release(made);
    td_disconnect(creator);
    await_stat("sessions", 2);
    assert_pattern(held, LARGE, 1);
    td_tensor_release(held);
    assert_ok(td_flush(reader));
    ck_assert(!exists(handle.text));
    ck_assert_uint_eq(stat_now("bytes_in_use"), 0);
    td_disconnect(reader);
}
END_TEST

START_TEST(each_get_and_each_retain_needs_its_own_release) {
    td_tensor *first = put_pattern(session, NULL, SMALL, 1);
    td_tensor *second = hold(session, td_tensor_handle(first));
    td_tensor *again = td_tensor_retain(second);
    td_tensor_release(first);
    td_tensor_release(second);
    ck_assert_uint_eq(stat_now("handles"), 1);
    assert_pattern(again, SMALL, 1);
    td_tensor_release(again);
    ck_assert_uint_eq(stat_now("handles"), 0);
}
END_TEST

START_TEST(an_idle_client_still_sends_its_releases) {
    td_session *idle = connect_again();
    for (int round = 0; round < 2; round++) {
        td_tensor *tensor = put_pattern(idle, NULL, MEDIUM, round);
        td_view view = map_view(tensor);
        ck_assert(stat_now("handles") == 1 && stat_now("pins") == 1);
        td_view_unmap(&view);
        td_tensor_release(tensor);
        await_stat("handles", 0);
        await_stat("pins", 0);
    }
    td_disconnect(idle);
}
END_TEST

START_TEST(a_raw_handle_is_not_collected_until_it_is_deleted_or_its_session_ends) {
    td_session *owner = connect_again();
    handle_text deleted = raw_handle(owner, 1), left = raw_handle(owner, 2);
    assert_ok(td_flush(owner));
    ck_assert(exists(deleted.text) && exists(left.text));
    assert_ok(td_flush(session));
    assert_ok(td_delete_session_tensor(owner, deleted.text));
    ck_assert(!exists(deleted.text) && exists(left.text));
    td_disconnect(owner);
    await_stat("handles", 0);
}
END_TEST

START_TEST(delete_session_tensor_leaves_other_holders_their_tensor) {
    for (int way = 0; way < 2; way++) {
        td_session *creator = connect_again();
        handle_text handle = raw_handle(creator, 7);
        td_tensor *held = hold(session, handle.text);
        deleters[way](creator, handle.text);
        assert_pattern(held, SMALL, 7);
        td_tensor_release(held);
        ck_assert(!exists(handle.text));
        td_disconnect(creator);
    }
}
END_TEST

START_TEST(delete_session_tensor_gives_up_the_callers_hold_and_then_the_creators) {
    for (int way = 0; way < 2; way++) {
        td_session *other = connect_again();
        handle_text handle = raw_handle(session, 7);
        td_tensor *held = hold(other, handle.text);
        deleters[way](other, handle.text);
        ck_assert_uint_eq(stat_now("handles"), 1);
        td_tensor_release(held); /* its hold has ended, so this must not take the creator's */
        assert_ok(td_flush(other));
        ck_assert_uint_eq(stat_now("handles"), 1);
        deleters[way](other, handle.text);
        ck_assert_uint_eq(stat_now("handles"), 0);
        td_disconnect(other);
    }
}
END_TEST

START_TEST(delete_removes_a_handle_for_everyone) {
    td_session *other = connect_again();
    td_tensor *made = put_pattern(other, NULL, LARGE, 1);
    assert_ok(td_flush(other));
    assert_ok(td_delete(session, td_tensor_handle(made)));
    await_stat("bytes_in_use", 0);
    td_view view;
    assert_fails(td_tensor_map(made, &view), TD_NOT_FOUND, td_tensor_handle(made));
    assert_fails(td_delete(session, td_tensor_handle(made)), TD_NOT_FOUND, td_tensor_handle(made));

    td_tensor *later = put_pattern(other, NULL, SMALL, 2);
    td_tensor_release(made);
    assert_pattern(later, SMALL, 2);
    td_tensor_release(later);
    td_disconnect(other);
}
END_TEST

START_TEST(a_handle_from_before_a_restart_names_nothing) {
    handle_text stale = raw_handle(session, 1);
    daemon_restart(NULL);
    handle_text fresh = raw_handle(session, 2);
    ck_assert_str_ne(stale.text, fresh.text);
    td_tensor *tensor;
    assert_fails(td_get_session_tensor(session, stale.text, &tensor), TD_NOT_FOUND, stale.text);
    assert_fails(td_delete_session_tensor(session, stale.text), TD_NOT_FOUND, stale.text);
    ck_assert(exists(fresh.text));
}
END_TEST

START_TEST(a_name_outlives_its_creator_until_it_is_deleted) {
    td_session *creator = connect_again();
    td_tensor_release(put_pattern(creator, "weights", LARGE, 4));
    td_disconnect(creator);
    await_stat("sessions", 1);
    ck_assert_uint_eq(stat_now("names"), 1);
    td_tensor *named = hold(session, "weights");
    assert_pattern(named, LARGE, 4);
    td_tensor_release(named);
    assert_ok(td_delete(session, "weights"));
    assert_fails(td_get_session_tensor(session, "weights", &named), TD_NOT_FOUND, "weights");
    await_stat("bytes_in_use", 0);
}
END_TEST

START_TEST(replacing_a_name_leaves_the_old_value_to_its_holders) {
    td_tensor *old = put_pattern(session, "weights", LARGE, 1);
    td_tensor_release(put_pattern(session, "weights", LARGE, 2));
    td_tensor *current = hold(session, "weights");
    assert_pattern(old, LARGE, 1);
    assert_pattern(current, LARGE, 2);
    td_tensor_release(old);
    td_tensor_release(current);
    ck_assert_uint_eq(stat_now("handles"), 1);
}
END_TEST

START_TEST(a_name_ends_with_its_ttl_and_a_hold_does_not) {
    int32_t value = 6;
    td_input input = td_input_scalar(TD_INT32, &value);
    td_tensor *held;
    assert_ok(td_put(session, input, TD_PUT_OPTIONS(.name = "lasting", .ttl = 3600), NULL));
    assert_ok(td_put(session, input, TD_PUT_OPTIONS(.name = "brief", .ttl = 0.01), NULL));
    assert_ok(td_put(session, input, TD_PUT_OPTIONS(.name = "held", .ttl = 0.01), &held));
    await_stat("names", 1);
    ck_assert(exists("lasting") && !exists("brief") && !exists("held"));
    ck_assert_int_eq(read_int(held), 6);
    td_tensor_release(held);
    ck_assert_uint_eq(stat_now("handles"), 1);
}
END_TEST

Suite *test_suite(void) {
    return SUITE_OF(
        "holds", daemon_setup, daemon_teardown, a_handle_lives_while_any_session_holds_it,
        each_get_and_each_retain_needs_its_own_release, an_idle_client_still_sends_its_releases,
        a_raw_handle_is_not_collected_until_it_is_deleted_or_its_session_ends,
        delete_session_tensor_leaves_other_holders_their_tensor,
        delete_session_tensor_gives_up_the_callers_hold_and_then_the_creators,
        delete_removes_a_handle_for_everyone, a_handle_from_before_a_restart_names_nothing,
        a_name_outlives_its_creator_until_it_is_deleted,
        replacing_a_name_leaves_the_old_value_to_its_holders,
        a_name_ends_with_its_ttl_and_a_hold_does_not);
}

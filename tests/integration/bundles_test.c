/* Publishing many tensors in one step, and reading them. */
#include "tests/integration/child.h"
#include "tests/integration/tensors.h"

#include <stdio.h>

/* Every member holds the pattern of `seed`. */
static td_status publish_model(td_session *writer, int32_t seed, const td_publish_options *options,
                               uint64_t *out_version) {
    static int32_t elements[LARGE];
    fill_pattern(elements, LARGE, seed);
    const td_member members[] = {
        {"weights", td_input_array(TD_INT32, TD_SHAPE(LARGE), elements)},
        {"layer/bias", td_input_array(TD_INT32, TD_SHAPE(MEDIUM), elements)},
        {"step", td_input_array(TD_INT32, TD_SHAPE(SMALL), elements)},
    };
    return td_publish(writer, "model", 3, members, options, out_version);
}

static void assert_model(const td_bundle *bundle, int32_t seed) {
    ck_assert_uint_eq(td_bundle_count(bundle), 3);
    assert_pattern(td_bundle_find(bundle, "weights"), LARGE, seed);
    assert_pattern(td_bundle_find(bundle, "layer/bias"), MEDIUM, seed);
    assert_pattern(td_bundle_find(bundle, "step"), SMALL, seed);
}

static void assert_current(uint64_t version, int32_t seed) {
    td_bundle *bundle;
    assert_ok(td_get_bundle(session, "model", &bundle));
    ck_assert_uint_eq(td_bundle_version(bundle), version);
    assert_model(bundle, seed);
    td_bundle_destroy(bundle);
}

START_TEST(members_are_found_by_position_by_key_and_by_name) {
    td_bundle *bundle;
    uint64_t version;
    assert_fails(td_get_bundle(session, "model", &bundle), TD_NOT_FOUND, "model");
    assert_ok(publish_model(session, 5, NULL, &version));
    ck_assert_uint_eq(version, 1);
    assert_ok(td_get_bundle(session, "model", &bundle));
    ck_assert_str_eq(td_bundle_key(bundle, 1), "layer/bias");
    ck_assert_ptr_eq(td_bundle_tensor(bundle, 1), td_bundle_find(bundle, "layer/bias"));
    ck_assert(!td_bundle_key(bundle, 3) && !td_bundle_tensor(bundle, 3));
    ck_assert_ptr_null(td_bundle_find(bundle, "absent"));
    td_bundle_destroy(bundle);
    td_tensor *member = hold(session, "model/layer/bias");
    assert_pattern(member, MEDIUM, 5);
    td_tensor_release(member);
}
END_TEST

START_TEST(a_reader_keeps_its_version_and_then_nothing_is_left) {
    td_bundle *first;
    assert_ok(publish_model(session, 1, NULL, NULL));
    assert_ok(td_get_bundle(session, "model", &first));
    assert_ok(publish_model(session, 2, NULL, NULL));
    assert_current(2, 2);
    assert_ok(td_delete(session, "model"));
    reuse_memory(LARGE);
    assert_model(first, 1);
    td_tensor *kept = td_tensor_retain(td_bundle_find(first, "weights"));
    td_bundle_destroy(first);
    reuse_memory(LARGE);
    assert_pattern(kept, LARGE, 1);
    td_tensor_release(kept);
    ck_assert(stat_now("bundles") == 0 && stat_now("handles") == 0 && stat_now("pins") == 0);
    await_stat("bytes_in_use", 0);
}
END_TEST

START_TEST(a_reader_never_sees_two_versions_mixed) {
    enum { VERSIONS = 100 };
    child writer = child_fork();
    if (writer.pid == 0) {
        td_session *own = connect_again();
        for (int32_t version = 1; version <= VERSIONS; version++) {
            assert_ok(publish_model(own, version, NULL, NULL));
        }
        child_exit();
    }
    for (uint64_t seen = 0; seen < VERSIONS;) {
        td_bundle *bundle;
        assert_ok(td_wait_bundle(session, "model", seen, 0, &bundle));
        ck_assert_uint_gt(td_bundle_version(bundle), seen);
        seen = td_bundle_version(bundle);
        assert_model(bundle, seen);
        td_bundle_destroy(bundle);
    }
    child_join(&writer);
}
END_TEST

static const td_publish_options *expecting(uint64_t version) {
    static td_publish_options options;
    options = *TD_PUBLISH_OPTIONS(.conditional = true, .expected_version = version);
    return &options;
}

START_TEST(a_conditional_publish_needs_the_current_version) {
    assert_fails(publish_model(session, 1, expecting(1), NULL), TD_ABORTED, "model");
    assert_ok(publish_model(session, 1, expecting(0), NULL));
    uint64_t bytes = stat_now("bytes_in_use");
    assert_fails(publish_model(session, 9, expecting(0), NULL), TD_ABORTED, "model");
    assert_current(1, 1);
    await_stat("bytes_in_use", bytes);
    assert_ok(publish_model(session, 2, expecting(1), NULL));
    assert_current(2, 2);
}
END_TEST

START_TEST(a_publish_with_a_bad_member_changes_nothing) {
    assert_ok(publish_model(session, 1, NULL, NULL));
    uint64_t bytes = stat_now("bytes_in_use");
    td_draft *draft = draft_pattern(session, LARGE, 2);
    const td_member members[] = {{"a", td_input_draft(draft)}, {"b", td_input_handle("absent")}};
    assert_fails(td_publish(session, "model", 2, members, NULL, NULL), TD_NOT_FOUND, "absent");
    td_draft_destroy(draft);
    assert_current(1, 1);
    await_stat("bytes_in_use", bytes);
}
END_TEST

START_TEST(a_wait_returns_when_the_next_version_is_published) {
    assert_ok(publish_model(session, 1, NULL, NULL));
    child reader = child_fork();
    if (reader.pid == 0) {
        td_bundle *bundle;
        assert_ok(td_wait_bundle(connect_again(), "model", 1, 0, &bundle));
        assert_model(bundle, 2);
        child_exit();
    }
    await_stat("calls_under_way", 1);
    assert_ok(publish_model(session, 2, NULL, NULL));
    child_join(&reader);
}
END_TEST

START_TEST(a_wait_ends_at_its_timeout) {
    td_bundle *bundle;
    assert_fails(td_wait_bundle(session, "model", 0, 0.01, &bundle), TD_DEADLINE_EXCEEDED, "model");
    assert_ok(publish_model(session, 1, NULL, NULL));
    assert_fails(td_wait_bundle(session, "model", 1, 1e-12, &bundle), TD_DEADLINE_EXCEEDED,
                 "model");
    assert_fails(td_wait_bundle(session, "model", 1, -1, &bundle), TD_INVALID_ARGUMENT, "timeout");
    ck_assert_uint_eq(stat_now("calls_under_way"), 0);
}
END_TEST

START_TEST(a_writer_killed_halfway_leaves_the_last_version) {
    child writer = child_fork();
    if (writer.pid == 0) {
        td_session *own = connect_again();
        assert_ok(publish_model(own, 1, NULL, NULL));
        assert_ok(td_flush(own));
        child_tell(&writer);
        child_hear(&writer);
        put_pattern(own, NULL, MEDIUM, 2);
        draft_pattern(own, LARGE, 2);
        child_await_kill(&writer);
    }
    child_hear(&writer);
    uint64_t bytes = stat_now("bytes_in_use");
    child_tell(&writer);
    child_hear(&writer);
    ck_assert_uint_gt(stat_now("bytes_in_use"), bytes);
    child_kill(&writer);
    await_stat("bytes_in_use", bytes);
    assert_current(1, 1);
}
END_TEST

START_TEST(a_bundle_ends_with_its_ttl) {
    assert_ok(publish_model(session, 1, TD_PUBLISH_OPTIONS(.ttl = 0.01), NULL));
    await_stat("bundles", 0);
    await_stat("bytes_in_use", 0);
}
END_TEST

/* More parts than one write takes, more bytes than one payload should, and more regions than are
 * requested at once. */
START_TEST(a_bundle_may_have_thousands_of_members) {
    enum { MEMBERS = 3000, COUNT = 1500 };
    static td_member members[MEMBERS];
    static char keys[MEMBERS][16];
    static int32_t elements[MEMBERS + COUNT];
    static const int64_t shape[] = {COUNT};
    fill_pattern(elements, MEMBERS + COUNT, 0);
    for (int i = 0; i < MEMBERS; i++) {
        snprintf(keys[i], sizeof keys[i], "m%d", i);
        members[i] = (td_member){keys[i], td_input_array(TD_INT32, 1, shape, elements + i)};
    }
    td_bundle *bundle;
    assert_ok(td_publish(session, "wide", MEMBERS, members, NULL, NULL));
    assert_fails(td_wait_bundle(session, "wide", 1, TD_NO_WAIT, &bundle), TD_DEADLINE_EXCEEDED,
                 "no version above 1");
    assert_ok(td_wait_bundle(session, "wide", 0, TD_NO_WAIT, &bundle));
    for (int i = 0; i < MEMBERS; i++) {
        assert_pattern(td_bundle_find(bundle, keys[i]), COUNT, i);
    }
    td_bundle_destroy(bundle);
    assert_ok(td_delete(session, "wide"));
    ck_assert(stat_now("handles") == 0 && stat_now("pins") == 0);
}
END_TEST

Suite *test_suite(void) {
    return SUITE_OF(
        "bundles", daemon_setup, daemon_teardown, members_are_found_by_position_by_key_and_by_name,
        a_reader_keeps_its_version_and_then_nothing_is_left, a_reader_never_sees_two_versions_mixed,
        a_conditional_publish_needs_the_current_version,
        a_publish_with_a_bad_member_changes_nothing,
        a_wait_returns_when_the_next_version_is_published, a_wait_ends_at_its_timeout,
        a_writer_killed_halfway_leaves_the_last_version, a_bundle_ends_with_its_ttl,
        a_bundle_may_have_thousands_of_members);
}

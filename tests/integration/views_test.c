/* Views and drafts: the daemon's memory, mapped here. */
#include "tests/integration/tensors.h"

#include <errno.h>
#include <unistd.h>

START_TEST(a_tensor_pins_only_while_it_is_mapped_and_is_not_copied) {
    td_tensor *tensor = put_pattern(session, NULL, LARGE, 1);
    ck_assert_uint_eq(stat_now("pins"), 0);
    td_view first = map_view(tensor), second = map_view(tensor);
    ck_assert_ptr_eq(first.data, second.data);
    td_view_unmap(&first);
    ck_assert(!first.data && !first.mapping);
    td_view_unmap(&first);
    ck_assert_uint_eq(stat_now("pins"), 1);
    td_view_unmap(&second);
    ck_assert_uint_eq(stat_now("pins"), 0);
    td_tensor_release(tensor);
}
END_TEST

START_TEST(a_view_outlasts_delete_and_overwrite) {
    td_tensor *deleted = put_pattern(session, NULL, LARGE, 1);
    td_tensor *replaced = put_pattern(session, "name", LARGE, 2);
    td_view views[] = {map_view(deleted), map_view(replaced)};
    assert_ok(td_delete(session, td_tensor_handle(deleted)));
    td_tensor_release(deleted);
    td_tensor_release(replaced);
    td_tensor_release(put_pattern(session, "name", LARGE, 3));
    assert_ok(td_delete(session, "name"));
    reuse_memory(LARGE);
    ck_assert_uint_eq(stat_now("handles"), 0);
    for (int i = 0; i < 2; i++) {
        assert_view(views[i], LARGE, i + 1);
        td_view_unmap(&views[i]);
    }
    await_stat("bytes_in_use", 0);
}
END_TEST

START_TEST(views_outlast_their_session_and_end_one_by_one) {
    td_session *owner = connect_again();
    td_view first = lone_view(owner, 1), second = lone_view(owner, 2);
    td_disconnect(owner);
    await_stat("sessions", 1);
    reuse_memory(LARGE);
    assert_view(first, LARGE, 1);
    td_view_unmap(&first);
    await_stat("pins", 1);
    reuse_memory(LARGE);
    assert_view(second, LARGE, 2);
    td_view_unmap(&second);
    await_stat("bytes_in_use", 0);
}
END_TEST

START_TEST(a_view_outlasts_the_daemon_however_it_ends) {
    td_view before_stop = lone_view(session, 1);
    daemon_restart(NULL);
    td_view before_kill = lone_view(session, 2);
    daemon_kill(&the_daemon);
    daemon_restart(NULL);
    reuse_memory(LARGE);
    assert_view(before_stop, LARGE, 1);
    assert_view(before_kill, LARGE, 2);
    td_view_unmap(&before_stop);
    td_view_unmap(&before_kill);
}
END_TEST

/* The kernel writes, so a refusal is an error and not a signal. */
static bool is_writable(const void *address) {
    int ends[2];
    ck_assert_int_eq(pipe(ends), 0);
    ck_assert_int_eq(write(ends[1], address, 1), 1);
    bool writable = read(ends[0], (void *)address, 1) == 1;
    ck_assert(writable || errno == EFAULT);
    close(ends[0]);
    close(ends[1]);
    return writable;
}

START_TEST(a_view_is_read_only) {
    td_view view = lone_view(session, 1);
    ck_assert(is_writable(&view));
    ck_assert(!is_writable(view.data));
    td_view_unmap(&view);
}
END_TEST

START_TEST(a_write_to_a_private_view_changes_that_view_alone) {
    const size_t counts[] = {SMALL, LARGE};
    for (int i = 0; i < 2; i++) {
        td_tensor *tensor = put_pattern(session, NULL, counts[i], 1);
        td_view written, other;
        assert_ok(td_tensor_map_private(tensor, &written));
        assert_ok(td_tensor_map_private(tensor, &other));
        assert_view(written, counts[i], 1);
        fill_pattern((void *)written.data, counts[i], 77);
        assert_pattern(tensor, counts[i], 1);
        td_tensor_release(tensor);
        reuse_memory(counts[i]);
        assert_view(written, counts[i], 77);
        assert_view(other, counts[i], 1);
        td_view_unmap(&written);
        td_view_unmap(&other);
    }
    await_stat("bytes_in_use", 0);
}
END_TEST

START_TEST(a_written_private_page_does_not_mask_the_next_tensor_there) {
    for (int32_t seed = 0; seed < 4; seed++) {
        td_tensor *tensor = put_pattern(session, NULL, LARGE, seed);
        td_view view;
        assert_ok(td_tensor_map_private(tensor, &view));
        assert_view(view, LARGE, seed);
        fill_pattern((void *)view.data, LARGE, 77);
        td_view_unmap(&view);
        td_tensor_release(tensor);
        await_stat("bytes_in_use", 0);
    }
}
END_TEST

START_TEST(a_draft_becomes_a_tensor_that_later_writes_do_not_change) {
    const size_t counts[] = {0, SMALL, MEDIUM, LARGE};
    for (int i = 0; i < 4; i++) {
        td_draft *draft = draft_pattern(session, counts[i], 1);
        void *data = td_draft_data(draft);
        td_tensor *tensor;
        assert_ok(td_get_session_handle(session, td_input_draft(draft), &tensor));
        ck_assert_uint_le(stat_now("bytes_in_use"), counts[i] * sizeof(int32_t) + 4096);
        ck_assert(td_draft_data(draft) == data && has_pattern(data, counts[i], 1));
        fill_pattern(data, counts[i] / 2, 50);
        assert_pattern(tensor, counts[i], 1);
        td_tensor_release(tensor);
        reuse_memory(LARGE);
        ck_assert(has_pattern((int32_t *)data + counts[i] / 2, counts[i] / 2, counts[i] / 2 + 1));
        td_draft_destroy(draft);
        await_stat("bytes_in_use", 0);
    }
}
END_TEST

START_TEST(sending_commits_a_draft_once_even_if_the_call_fails) {
    td_draft *sent = draft_pattern(session, LARGE, 1),
             *unreached = draft_pattern(session, LARGE, 2);
    assert_ok(td_put(session, td_input_draft(sent), NULL, NULL));
    const td_member members[] = {{"a", td_input_draft(sent)}, {"b", td_input_draft(unreached)}};
    assert_fails(td_publish(session, "model", 2, members, NULL, NULL), TD_FAILED_PRECONDITION,
                 "member \"a\": the draft has been committed");
    assert_fails(td_put(session, td_input_draft(unreached), NULL, NULL), TD_FAILED_PRECONDITION,
                 "committed");
    td_draft_destroy(sent);
    td_draft_destroy(unreached);
    await_stat("bytes_in_use", 0);
}
END_TEST

START_TEST(an_abandoned_draft_gives_its_memory_back) {
    td_draft *draft = draft_pattern(session, LARGE, 1);
    ck_assert_uint_ge(stat_now("bytes_in_use"), LARGE * sizeof(int32_t));
    td_draft_destroy(draft);
    await_stat("bytes_in_use", 0);
    assert_fails(td_draft_create(session, TD_STRING, TD_SHAPE(4), NULL, &draft),
                 TD_INVALID_ARGUMENT, "strings");
}
END_TEST

START_TEST(a_draft_of_any_size_lands_on_its_device) {
    const int64_t counts[] = {0, SMALL, LARGE};
    for (int i = 0; i < 3; i++) {
        td_draft *draft;
        td_tensor *tensor;
        assert_ok(td_draft_create(session, TD_INT32, 1, &counts[i], "CPU:1", &draft));
        fill_pattern(td_draft_data(draft), counts[i], 8);
        assert_ok(td_get_session_handle(session, td_input_draft(draft), &tensor));
        td_draft_destroy(draft);
        ck_assert_ptr_nonnull(strstr(td_tensor_device(tensor), "CPU:1"));
        assert_pattern(tensor, counts[i], 8);
        td_tensor_release(tensor);
    }
}
END_TEST

/* Large enough for huge pages, two threads and stores that pass the cache, and a multiple of none
 * of their units. */
START_TEST(a_huge_array_arrives_whole_in_fresh_and_then_used_pages) {
    enum { COUNT = (21 << 18) + 77 };
    for (int32_t seed = 1; seed <= 2; seed++) {
        td_tensor *tensor = put_pattern(session, NULL, COUNT, seed);
        td_view view = map_view(tensor);
        assert_view(view, COUNT, seed);
        td_view_unmap(&view);
        td_tensor_release(tensor);
        await_stat("bytes_in_use", 0);
    }
}
END_TEST

Suite *test_suite(void) {
    return SUITE_OF(
        "views", daemon_setup, daemon_teardown,
        a_tensor_pins_only_while_it_is_mapped_and_is_not_copied,
        a_view_outlasts_delete_and_overwrite, views_outlast_their_session_and_end_one_by_one,
        a_view_outlasts_the_daemon_however_it_ends, a_view_is_read_only,
        a_write_to_a_private_view_changes_that_view_alone,
        a_written_private_page_does_not_mask_the_next_tensor_there,
        a_draft_becomes_a_tensor_that_later_writes_do_not_change,
        sending_commits_a_draft_once_even_if_the_call_fails,
        an_abandoned_draft_gives_its_memory_back, a_draft_of_any_size_lands_on_its_device,
        a_huge_array_arrives_whole_in_fresh_and_then_used_pages);
}

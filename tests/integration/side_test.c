/* What the daemon makes of a side connection that libtensord would never have. */
#include "proto/remote/bulk.h"
#include "tests/integration/raw_client.h"

static const td_patience patience = {TD_NEVER, PATIENCE_SECONDS *TD_SECOND};

static td_stream *stream;
static td_scratch scratch;
static uint8_t bytes[64];

static void dial(const char *token) {
    td_stream_destroy(stream);
    assert_ok(raw_dial(token, TD_PURPOSE_BULK, &stream));
}

static void setup(void) {
    daemon_setup_listening(NULL);
    assert_ok(td_put(session, td_input_array(TD_UINT8, TD_SHAPE(8), "abcdefgh"),
                     TD_PUT_OPTIONS(.name = "x"), NULL));
    dial(FULL_TOKEN);
}

/* The daemon must stop cleanly with the stream still open. */
static void teardown(void) {
    daemon_teardown();
    td_stream_destroy(stream);
    td_scratch_deinit(&scratch);
}

static td_move describe_x(void) {
    Td__Describe question = TD__DESCRIBE__INIT;
    question.n_handles = 1;
    question.handles = (char *[]){"x"};
    Td__BulkReply *reply;
    assert_ok(td_bulk_describe(stream, &question, &patience, &scratch, &reply));
    const Td__Parcel *parcel = reply->tensors[0]->parcel;
    return (td_move){parcel->shelf, parcel->pin, bytes, parcel->size};
}

static void assert_x_is_readable(td_move move) {
    memset(bytes, 0, sizeof bytes);
    move.done = 3;
    assert_ok(td_bulk_read(stream, &move, 1, &patience));
    ck_assert_str_eq((char *)bytes + 3, "defgh");
}

START_TEST(a_bad_read_is_refused_and_the_connection_carries_on) {
    td_move good = describe_x(), bad = good;
    bad.size++;
    assert_fails(td_bulk_read(stream, &bad, 1, &patience), TD_INVALID_ARGUMENT, "parcel of 8");
    bad = (td_move){good.shelf, good.pin, bytes, SIZE_MAX, SIZE_MAX - 1};
    assert_fails(td_bulk_read(stream, &bad, 1, &patience), TD_INVALID_ARGUMENT, "parcel of 8");
    bad = (td_move){good.shelf, good.pin + 1, bytes, 8};
    assert_fails(td_bulk_read(stream, &bad, 1, &patience), TD_FAILED_PRECONDITION, "not exist");
    bad = (td_move){good.shelf + 1, good.pin, bytes, 8};
    assert_fails(td_bulk_read(stream, &bad, 1, &patience), TD_FAILED_PRECONDITION, "has ended");
    assert_x_is_readable(good);
}

START_TEST(only_a_draft_can_be_written) {
    td_move move = describe_x();
    assert_fails(td_bulk_write(stream, &move, 1, &patience), TD_FAILED_PRECONDITION, "committed");
    assert_x_is_readable(move);
}

START_TEST(a_read_only_token_reads_and_never_writes) {
    dial(READ_TOKEN);
    td_move move = describe_x();
    assert_fails(td_bulk_write(stream, &move, 1, &patience), TD_PERMISSION_DENIED, "read-only");
    assert_x_is_readable(move);
}

START_TEST(pins_end_with_the_next_description_or_the_connection) {
    describe_x();
    td_move move = describe_x();
    ck_assert_uint_eq(stat_now("pins"), 1);
    assert_ok(td_delete(session, "x"));
    assert_x_is_readable(move);
    td_stream_shut_down(stream);
    await_stat("pins", 0);
    await_stat("bytes_in_use", 0);
}

START_TEST(what_is_not_a_request_ends_only_its_connection) {
    static const uint8_t too_long[] = {0xff, 0xff, 0xff, 0xff}, malformed[] = {1, 0, 0, 0, 0xff};
    assert_ok(td_stream_write_all(stream, too_long, sizeof too_long, &patience));
    ck_assert_int_eq(td_stream_read_all(stream, bytes, 1, &patience), TD_UNAVAILABLE);
    dial(FULL_TOKEN);
    assert_ok(td_stream_write_all(stream, malformed, sizeof malformed, &patience));
    ck_assert_int_eq(td_stream_read_all(stream, bytes, 1, &patience), TD_UNAVAILABLE);
    dial(FULL_TOKEN);
    assert_x_is_readable(describe_x());
}

Suite *test_suite(void) {
    return SUITE_OF("side", setup, teardown, a_bad_read_is_refused_and_the_connection_carries_on,
                    only_a_draft_can_be_written, a_read_only_token_reads_and_never_writes,
                    pins_end_with_the_next_description_or_the_connection,
                    what_is_not_a_request_ends_only_its_connection);
}

#include "proto/base/shape.h"
#include "proto/base/slots.h"
#include "proto/base/text.h"
#include "proto/message.h"
#include "proto/varint.h"
#include "tests/support/suite.h"

static const char *escaped(const char *text, size_t room) {
    static char out[64];
    td_text_escape(text, strlen(text), out, room);
    return out;
}

START_TEST(escaping_keeps_text_and_defuses_the_rest) {
    ck_assert_str_eq(escaped("d\xc3\xa9j\xc3\xa0 \xf0\x9f\x99\x82", 64),
                     "d\xc3\xa9j\xc3\xa0 \xf0\x9f\x99\x82");
    ck_assert_str_eq(escaped("a\n\x1b[0m", 64), "a\\x0a\\x1b[0m");
    ck_assert_str_eq(escaped("\xc0\x80\xc2\x9b", 64), "\\xc0\\x80\\xc2\\x9b"); /* overlong; CSI */
    ck_assert_str_eq(escaped("\xed\xa0\x80\xe2\x82", 64), "\\xed\\xa0\\x80\\xe2\\x82");
    ck_assert_str_eq(escaped("ab\xc3\xa9", 4), "ab");
}

START_TEST(a_shape_is_checked_even_when_it_is_empty) {
    td_shape shape;
    assert_ok(td_shape_init(&shape, 2, (int64_t[]){0, TD_MAX_COUNT}));
    assert_fails(td_shape_init(&shape, 3, (int64_t[]){0, TD_MAX_COUNT, 2}), TD_INVALID_ARGUMENT,
                 "too many elements");
    assert_fails(td_shape_init(&shape, TD_MAX_RANK + 1, NULL), TD_INVALID_ARGUMENT, "rank 13");
}

START_TEST(shapes_broadcast_from_the_right) {
    td_shape result;
    assert_ok(td_shape_broadcast(&(td_shape){2, {3, 1}}, &(td_shape){3, {2, 1, 0}}, &result));
    ck_assert_str_eq(td_shape_text(&result).text, "[2,3,0]");
    assert_fails(td_shape_broadcast(&(td_shape){1, {3}}, &(td_shape){2, {3, 2}}, &result),
                 TD_INVALID_ARGUMENT, "[3] and [3,2]");
}

START_TEST(a_reused_slot_never_answers_to_an_old_number) {
    td_slots table = {0};
    int first, second;
    uint64_t old, new;
    assert_ok(td_slots_add(&table, &first, &old));
    td_slots_remove(&table, old);
    ck_assert_ptr_null(td_slots_find(&table, old));
    assert_ok(td_slots_add(&table, &second, &new));
    ck_assert_uint_eq((uint32_t) new, (uint32_t)old);
    ck_assert_ptr_null(td_slots_find(&table, old));
    ck_assert_ptr_eq(td_slots_find(&table, new), &second);
    td_slots_deinit(&table);
}

START_TEST(a_varint_takes_the_size_that_was_foretold) {
    for (int bits = 0; bits <= 64; bits++) {
        uint64_t number = bits ? UINT64_MAX >> (64 - bits) : 0, read;
        uint8_t bytes[10];
        const uint8_t *end = td_varint_write(number, bytes), *at = bytes;
        ck_assert_uint_eq(end - bytes, td_varint_size(number));
        ck_assert(td_varint_read(&at, end, &read) && read == number);
        at = bytes;
        ck_assert(!td_varint_read(&at, end - 1, &read));
    }
}

START_TEST(nesting_is_bounded_before_it_reaches_the_stack) {
    /* A message whose only field is another of its kind. */
    static ProtobufCMessageDescriptor recursive;
    static const ProtobufCFieldDescriptor field = {"inner", 1, .type = PROTOBUF_C_TYPE_MESSAGE,
                                                   .descriptor = &recursive};
    static const ProtobufCIntRange ranges[] = {{1, 0}, {0, 1}};
    recursive = (ProtobufCMessageDescriptor){
        .n_fields = 1, .fields = &field, .n_field_ranges = 1, .field_ranges = ranges};
    static uint8_t bytes[1 << 20];
    size_t size = 0;
    while (size < sizeof bytes - 8) {
        size_t inner = size;
        size += 1 + td_varint_size(inner);
        bytes[sizeof bytes - size] = 0x0a;
        td_varint_write(inner, bytes + sizeof bytes - size + 1);
    }
    void *message;
    assert_fails(td_message_unpack(&recursive, bytes + sizeof bytes - size, size, NULL, &message),
                 TD_INVALID_ARGUMENT, "nested more than 64 deep");
}

Suite *test_suite(void) {
    return SUITE_OF("base", NULL, NULL, escaping_keeps_text_and_defuses_the_rest,
                    a_shape_is_checked_even_when_it_is_empty, shapes_broadcast_from_the_right,
                    a_reused_slot_never_answers_to_an_old_number,
                    a_varint_takes_the_size_that_was_foretold,
                    nesting_is_bounded_before_it_reaches_the_stack);
}

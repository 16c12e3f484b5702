/* Joining tensors and taking them apart. */
#include "tests/ops/moving.h"

#define AT_AXIS(axis) TD_ATTRS({"axis", TD_INT_ATTR(axis)})
#define PARTS(num, axis) TD_ATTRS({"num", TD_INT_ATTR(num)}, {"axis", TD_INT_ATTR(axis)})

START_TEST(concat_joins_along_any_axis) {
    for (const td_dtype *dtype = moved_dtypes; *dtype; dtype++) {
        td_value *all = distinct(*dtype, SHAPE(6));
        td_value *square = picked(all, SHAPE(2, 2), 0, 1, 2, 3);
        assert_same(result_of("ConcatV2", square, picked(all, SHAPE(1, 2), 4, 5), VECTOR(0)),
                    picked(all, SHAPE(3, 2), 0, 1, 2, 3, 4, 5));
        assert_same(result_of("ConcatV2", picked(all, SHAPE(2, 1), 4, 5),
                              picked(all, SHAPE(2, 0), 0), square, NUMBER(-1)),
                    picked(all, SHAPE(2, 3), 4, 0, 1, 5, 2, 3));
    }
}
END_TEST

START_TEST(concat_shares_the_buffer_of_the_only_part_with_elements) {
    td_value *x = distinct(TD_FLOAT32, SHAPE(2, 3)), *none = distinct(TD_FLOAT32, SHAPE(2, 0));
    assert_view(result_of("ConcatV2", none, x, none, NUMBER(1)), x, SHAPE(2, 3));
    td_value *empty = distinct(TD_FLOAT32, SHAPE(HUGE_SIZE, 1, 0));
    assert_view(result_of("ConcatV2", empty, empty, NUMBER(1)), empty, SHAPE(HUGE_SIZE, 2, 0));
}
END_TEST

START_TEST(slice_undoes_a_large_concat) {
    td_value *a = distinct(TD_FLOAT32, SHAPE(300, 3, 101)),
             *b = distinct(TD_FLOAT32, SHAPE(300, 8, 101));
    td_value *joined = result_of("ConcatV2", a, b, NUMBER(1));
    assert_same(result_of("Slice", joined, VECTOR(0, 0, 0), VECTOR(-1, 3, -1)), a);
    assert_same(result_of("Slice", joined, VECTOR(0, 3, 0), VECTOR(-1, -1, -1)), b);
}
END_TEST

START_TEST(concat_refuses_parts_that_do_not_line_up) {
    td_value *x = distinct(TD_FLOAT32, SHAPE(2, 3)), *scalar = distinct(TD_FLOAT32, SCALAR);
    assert_refused("part 1 has shape [0,2], but part 0 calls for [?,3]", "ConcatV2", x,
                   distinct(TD_FLOAT32, SHAPE(0, 2)), NUMBER(0));
    assert_refused("part 2 has shape []", "ConcatV2", x, x, scalar, NUMBER(0));
    assert_refused("scalars", "ConcatV2", scalar, scalar, NUMBER(0));
    assert_refused("axis 2 is outside", "ConcatV2", x, x, NUMBER(2));
    assert_refused("one number", "ConcatV2", x, x, VECTOR(0, 1));
    assert_refused("at least 2", "ConcatV2", x, NUMBER(0));
    td_value *longest = distinct(TD_FLOAT32, SHAPE(0, TD_MAX_COUNT));
    assert_refused("too many", "ConcatV2", longest, longest, NUMBER(1));
}
END_TEST

START_TEST(joining_small_parts_can_be_cancelled) {
    td_value *x = distinct(TD_FLOAT32, SHAPE(2));
    td_cancel cancel = {.requested = true, .deadline = TD_NEVER};
    ck_assert_int_eq(run_op_until("Pack", INPUTS(x, x, x), TD_NO_ATTRS, &cancel, NULL),
                     TD_CANCELLED);
}
END_TEST

START_TEST(concat_offset_says_where_each_part_starts) {
    td_value *offsets =
        result_of("ConcatOffset", NUMBER(-2), VECTOR(2, 2, 7), VECTOR(2, 3, 7), VECTOR(2, 5, 7));
    assert_same(&offsets[0], VECTOR(0, 0, 0));
    assert_same(&offsets[1], VECTOR(0, 2, 0));
    assert_same(&offsets[2], VECTOR(0, 5, 0));
    assert_refused("part 1", "ConcatOffset", NUMBER(0), VECTOR(2, 3), VECTOR(2, 4));
    assert_refused("part 1", "ConcatOffset", NUMBER(0), VECTOR(2), VECTOR(2, 4));
    assert_refused("negative", "ConcatOffset", NUMBER(0), VECTOR(2), VECTOR(INT64_MIN));
    td_value *longest = int32s(SHAPE(1), INT32_MAX);
    assert_refused("does not fit", "ConcatOffset", NUMBER(0), longest, longest, longest);
}
END_TEST

START_TEST(pack_stacks_along_a_new_axis) {
    for (const td_dtype *dtype = moved_dtypes; *dtype; dtype++) {
        td_value *all = distinct(*dtype, SHAPE(6));
        td_value *a = picked(all, SHAPE(3), 0, 1, 2), *b = picked(all, SHAPE(3), 3, 4, 5);
        assert_same(result_of("Pack", a, b), picked(all, SHAPE(2, 3), 0, 1, 2, 3, 4, 5));
        assert_same(op_result("Pack", INPUTS(a, b), AT_AXIS(-1)),
                    picked(all, SHAPE(3, 2), 0, 3, 1, 4, 2, 5));
        assert_same(result_of("Pack", picked(all, SCALAR, 4), picked(all, SCALAR, 1)),
                    picked(all, SHAPE(2), 4, 1));
        assert_view(result_of("Pack", a), a, SHAPE(1, 3));
    }
}
END_TEST

START_TEST(unpack_takes_an_axis_apart) {
    for (const td_dtype *dtype = moved_dtypes; *dtype; dtype++) {
        td_value *x = distinct(*dtype, SHAPE(2, 3, 1));
        td_value *columns = op_result("Unpack", INPUTS(x), PARTS(3, -2));
        for (int index = 0; index < 3; index++) {
            assert_same(&columns[index], picked(x, SHAPE(2, 1), index, index + 3));
        }
        assert_same(&op_result("Unpack", INPUTS(x), PARTS(2, 0))[1],
                    picked(x, SHAPE(3, 1), 3, 4, 5));
        assert_view(op_result("Unpack", INPUTS(x), PARTS(1, 2)), x, SHAPE(2, 3));
    }
}
END_TEST

START_TEST(empty_tensors_are_packed_and_unpacked_at_once) {
    td_value *empty = distinct(TD_FLOAT32, SHAPE(HUGE_SIZE, 0));
    td_value *packed = op_result("Pack", INPUTS(empty, empty), AT_AXIS(1));
    assert_view(packed, empty, SHAPE(HUGE_SIZE, 2, 0));
    assert_same(&op_result("Unpack", INPUTS(packed), PARTS(2, 1))[1], empty);
    assert_ok(run_op("Unpack", INPUTS(empty), PARTS(0, 1), NULL));
}
END_TEST

START_TEST(pack_and_unpack_refuse_bad_arguments) {
    td_value *x = distinct(TD_FLOAT32, SHAPE(2, 3));
    assert_refused("part 1 has shape [3,2], but part 0 has [2,3]", "Pack", x,
                   distinct(TD_FLOAT32, SHAPE(3, 2)));
    assert_refused_with("axis 3 is outside", "Pack", AT_AXIS(3), x, x);
    assert_refused_with("num is 3, but axis 0 of [2,3] has size 2", "Unpack", PARTS(3, 0), x);
    assert_refused_with("is outside", "Unpack", PARTS(2, INT64_MIN), x);
    assert_refused_with("is outside", "Unpack", PARTS(1, 0), floats(SCALAR, 1));
    assert_refused_with("cannot have", "Unpack", PARTS(-1, 0), x);
    assert_refused_with("cannot have", "Unpack", PARTS(INT64_MAX, 0), x);
}
END_TEST

Suite *test_suite(void) {
    return SUITE_OF("join", ops_setup, ops_teardown, concat_joins_along_any_axis,
                    concat_shares_the_buffer_of_the_only_part_with_elements,
                    slice_undoes_a_large_concat, concat_refuses_parts_that_do_not_line_up,
                    joining_small_parts_can_be_cancelled, concat_offset_says_where_each_part_starts,
                    pack_stacks_along_a_new_axis, unpack_takes_an_axis_apart,
                    empty_tensors_are_packed_and_unpacked_at_once,
                    pack_and_unpack_refuse_bad_arguments);
}

/* Slicing and padding. */
#include "tests/ops/moving.h"

START_TEST(slice_cuts_out_a_box) {
    for (const td_dtype *dtype = moved_dtypes; *dtype; dtype++) {
        td_value *x = distinct(*dtype, SHAPE(2, 3, 4));
        assert_same(result_of("Slice", x, VECTOR(0, 1, 1), VECTOR(2, -1, 2)),
                    picked(x, SHAPE(2, 2, 2), 5, 6, 9, 10, 17, 18, 21, 22));
        assert_same(result_of("Slice", x, int32s(SHAPE(3), 1, 2, 3), int32s(SHAPE(3), 1, 1, 1)),
                    picked(x, SHAPE(1, 1, 1), 23));
        assert_same(result_of("Slice", x, VECTOR(2, 3, 0), VECTOR(-1, 0, 4)),
                    picked(x, SHAPE(0, 0, 4), 0));
        assert_view(result_of("Slice", x, VECTOR(0, 0, 0), VECTOR(2, -1, 4)), x, SHAPE(2, 3, 4));
    }
}
END_TEST

START_TEST(slice_refuses_a_box_that_sticks_out) {
    td_value *x = distinct(TD_FLOAT32, SHAPE(3));
    assert_refused("begin[0] is 4, outside [0, 3]", "Slice", x, VECTOR(4), VECTOR(-1));
    assert_refused("begin[0]", "Slice", x, VECTOR(INT64_MIN), VECTOR(-1));
    assert_refused("size[0] is 3, outside [-1, 2]", "Slice", x, VECTOR(1), VECTOR(3));
    assert_refused("size[0]", "Slice", x, VECTOR(1), VECTOR(INT64_MAX));
    assert_refused("size[0]", "Slice", x, VECTOR(1), VECTOR(-2));
    assert_refused("size must have a number for each axis", "Slice", x, VECTOR(1), NO_NUMBERS);
}
END_TEST

START_TEST(pad_surrounds_a_tensor_with_zeros) {
    for (const td_dtype *dtype = moved_dtypes; *dtype; dtype++) {
        td_value *x = distinct(*dtype, SHAPE(2, 2)), *scalar = distinct(*dtype, SCALAR);
        assert_same(result_of("Pad", x, int32s(SHAPE(2, 2), 1, 0, 1, 2)),
                    picked(x, SHAPE(3, 5), -1, -1, -1, -1, -1, -1, 0, 1, -1, -1, -1, 2, 3, -1, -1));
        assert_view(result_of("Pad", x, int64s(SHAPE(2, 2), 0, 0, 0, 0)), x, SHAPE(2, 2));
        assert_view(result_of("Pad", scalar, int64s(SHAPE(0, 2), 0)), scalar, SCALAR);
    }
}
END_TEST

START_TEST(pad_v2_surrounds_a_tensor_with_a_constant) {
    for (const td_dtype *dtype = moved_dtypes; *dtype; dtype++) {
        td_value *all = distinct(*dtype, SHAPE(3)), *constant = picked(all, SCALAR, 2);
        td_value *paddings = int64s(SHAPE(2, 2), 0, 1, 1, 0);
        assert_same(result_of("PadV2", picked(all, SHAPE(1, 2), 0, 1), paddings, constant),
                    picked(all, SHAPE(2, 3), 2, 0, 1, 2, 2, 2));
        assert_same(result_of("PadV2", picked(all, SHAPE(0, 2), 0), paddings, constant),
                    picked(all, SHAPE(1, 3), 2, 2, 2));
    }
}
END_TEST

START_TEST(slice_undoes_a_large_pad) {
    td_value *x = distinct(TD_UINT8, SHAPE(5, 301, 403));
    td_value *padded = result_of("Pad", x, int32s(SHAPE(3, 2), 1, 2, 30, 0, 3, 90));
    assert_same(result_of("Slice", padded, VECTOR(1, 30, 3), VECTOR(5, -1, 403)), x);
    /* No element of x is zero, so every other must be. */
    int64_t zeros = 0, count = td_value_count(padded);
    for (int64_t index = 0; index < count; index++) {
        zeros += ((uint8_t *)td_value_data(padded))[index] == 0;
    }
    ck_assert_int_eq(zeros, 8 * 331 * 496 - 5 * 301 * 403);
}
END_TEST

START_TEST(an_empty_tensor_is_padded_and_sliced_at_once) {
    td_value *x = distinct(TD_FLOAT32, SHAPE(HUGE_SIZE, 0));
    assert_view(result_of("Pad", x, int64s(SHAPE(2, 2), HUGE_SIZE, 0, 0, 0)), x,
                SHAPE(2 * HUGE_SIZE, 0));
    assert_view(result_of("Slice", x, VECTOR(1, 0), VECTOR(-1, -1)), x, SHAPE(HUGE_SIZE - 1, 0));
}
END_TEST

START_TEST(pad_refuses_bad_paddings) {
    td_value *x = distinct(TD_FLOAT32, SHAPE(2));
    assert_refused("must have shape [1,2], but has [2]", "Pad", x, VECTOR(1, 1));
    assert_refused("negative", "Pad", x, int64s(SHAPE(1, 2), 1, -1));
    assert_refused("too many", "Pad", x, int64s(SHAPE(1, 2), INT64_MAX, INT64_MAX));
    assert_refused("too many", "Pad", x, int64s(SHAPE(1, 2), 0, INT64_MAX - 2));
    assert_refused("constant_values", "PadV2", x, int64s(SHAPE(1, 2), 1, 1), floats(SHAPE(1), 0));
}
END_TEST

Suite *test_suite(void) {
    return SUITE_OF("slice", ops_setup, ops_teardown, slice_cuts_out_a_box,
                    slice_refuses_a_box_that_sticks_out, pad_surrounds_a_tensor_with_zeros,
                    pad_v2_surrounds_a_tensor_with_a_constant, slice_undoes_a_large_pad,
                    an_empty_tensor_is_padded_and_sliced_at_once, pad_refuses_bad_paddings);
}

/* Ops that make a tensor from a few numbers. */
#include "tests/ops/moving.h"

#include "proto/base/small_float.h"

#include <math.h>
#include <stdlib.h>

#define AT_AXIS(axis) TD_ATTRS({"axis", TD_INT_ATTR(axis)})
#define WIDE(number) int64s(SCALAR, number)
#define REAL(number) floats(SCALAR, number)

START_TEST(fill_repeats_a_value_at_any_length) {
    static const int64_t counts[] = {0, 2, 7, 8, 64, 65, 4097, 300001};
    int64_t *zeros = calloc(300001, sizeof *zeros);
    ck_assert_ptr_nonnull(zeros);
    for (const td_dtype *dtype = moved_dtypes; *dtype; dtype++) {
        td_value *value = distinct(*dtype, SCALAR);
        for (size_t index = 0; index < sizeof counts / sizeof *counts; index++) {
            assert_same(result_of("Fill", VECTOR(1, counts[index]), value),
                        picked_from(value, SHAPE(1, counts[index]), zeros));
        }
    }
    free(zeros);
}
END_TEST

START_TEST(fill_takes_the_arguments_that_tensorflow_does) {
    td_value *value = REAL(2);
    assert_same(result_of("Fill", NUMBER(2), floats(SHAPE(1), -0.0F)),
                floats(SHAPE(2), -0.0F, -0.0F));
    assert_view(result_of("Fill", NO_NUMBERS, value), value, SCALAR);
    assert_same(result_of("Fill", VECTOR(HUGE_SIZE, 0), value), floats(SHAPE(HUGE_SIZE, 0), 0));
    assert_refused("negative", "Fill", VECTOR(2, -1), value);
    assert_refused("too many", "Fill", VECTOR(HUGE_SIZE, HUGE_SIZE), value);
    assert_refused("value", "Fill", VECTOR(2), floats(SHAPE(2), 1, 2));
}
END_TEST

START_TEST(zeros_like_gives_zeros_or_empty_strings) {
    for (const td_dtype *dtype = moved_dtypes; *dtype; dtype++) {
        td_value *x = distinct(*dtype, SHAPE(3, 3));
        assert_same(result_of("ZerosLike", x),
                    picked(x, SHAPE(3, 3), -1, -1, -1, -1, -1, -1, -1, -1, -1));
    }
}
END_TEST

START_TEST(ones_like_gives_one_in_every_numeric_dtype) {
    const struct {
        td_dtype dtype;
        const void *one;
    } cases[] = {
        {TD_BOOL, &(bool){true}},
        {TD_INT8, &(int8_t){1}},
        {TD_UINT8, &(uint8_t){1}},
        {TD_INT16, &(int16_t){1}},
        {TD_UINT16, &(uint16_t){1}},
        {TD_INT32, &(int32_t){1}},
        {TD_UINT32, &(uint32_t){1}},
        {TD_INT64, &(int64_t){1}},
        {TD_UINT64, &(uint64_t){1}},
        {TD_FLOAT8_E5M2, &(uint8_t){td_float_to_float8_e5m2(1)}},
        {TD_FLOAT8_E4M3FN, &(uint8_t){td_float_to_float8_e4m3fn(1)}},
        {TD_FLOAT16, &(uint16_t){td_float_to_float16(1)}},
        {TD_BFLOAT16, &(uint16_t){td_float_to_bfloat16(1)}},
        {TD_FLOAT32, &(float){1}},
        {TD_FLOAT64, &(double){1}},
        {TD_COMPLEX64, (float[]){1, 0}},
        {TD_COMPLEX128, (double[]){1, 0}},
    };
    for (size_t index = 0; index < sizeof cases / sizeof *cases; index++) {
        td_value *one = tensor_from(cases[index].dtype, SCALAR, cases[index].one);
        assert_same(result_of("OnesLike", distinct(one->dtype, SHAPE(2))),
                    picked(one, SHAPE(2), 0, 0));
    }
    assert_refused("string", "OnesLike", distinct(TD_STRING, SCALAR));
}
END_TEST

START_TEST(range_counts_up_and_down) {
    assert_same(result_of("Range", NUMBER(3), NUMBER(10), NUMBER(3)), int32s(SHAPE(3), 3, 6, 9));
    assert_same(result_of("Range", VECTOR(3), WIDE(-3), WIDE(-2)), VECTOR(3, 1, -1));
    assert_same(result_of("Range", WIDE(3), WIDE(3), WIDE(-1)), NO_NUMBERS);
    assert_same(result_of("Range", doubles(SCALAR, 1), doubles(SCALAR, 0), doubles(SCALAR, -0.375)),
                doubles(SHAPE(3), 1, 0.625, 0.25));
}
END_TEST

START_TEST(range_spans_all_of_an_integer_dtype) {
    assert_same(result_of("Range", WIDE(INT64_MIN), WIDE(INT64_MAX), WIDE(INT64_MAX)),
                VECTOR(INT64_MIN, -1, INT64_MAX - 1));
    assert_same(result_of("Range", WIDE(INT64_MAX), WIDE(INT64_MIN), WIDE(INT64_MIN)),
                VECTOR(INT64_MAX, -1));
    assert_same(result_of("Range", NUMBER(INT32_MIN), NUMBER(INT32_MAX), NUMBER(INT32_MAX)),
                int32s(SHAPE(3), INT32_MIN, -1, INT32_MAX - 1));
}
END_TEST

START_TEST(range_computes_in_its_own_dtype) {
    /* In double, these two floats would make four steps. */
    assert_same(result_of("Range", REAL(0), REAL(0.3F), REAL(0.1F)),
                floats(SHAPE(3), 0, 0.1F, 0.2F));
    td_value *range = result_of("Range", REAL(0.5F), REAL(10000), REAL(0.1F));
    ck_assert_int_eq(td_value_count(range), 99995);
    int wrong = 0;
    for (int index = 0; index < 99995; index++) {
        float distance = (float)index * 0.1F;
        wrong += ((float *)td_value_data(range))[index] != 0.5F + distance;
    }
    ck_assert_int_eq(wrong, 0);
    /* 1, 2, 3 and 4 */
    td_value *counts[] = {
        tensor_from(TD_FLOAT16, SHAPE(4), (uint16_t[]){0x3c00, 0x4000, 0x4200, 0x4400}),
        tensor_from(TD_BFLOAT16, SHAPE(4), (uint16_t[]){0x3f80, 0x4000, 0x4040, 0x4080})};
    for (int index = 0; index < 2; index++) {
        td_value *one = picked(counts[index], SCALAR, 0), *four = picked(counts[index], SCALAR, 3);
        assert_same(result_of("Range", one, four, one), picked(counts[index], SHAPE(3), 0, 1, 2));
    }
}
END_TEST

START_TEST(range_refuses_what_never_ends) {
    assert_refused("must not be 0", "Range", NUMBER(0), NUMBER(1), NUMBER(0));
    assert_refused("does not lead", "Range", NUMBER(3), NUMBER(0), NUMBER(1));
    assert_refused("does not lead", "Range", REAL(0), REAL(1), REAL(-1));
    assert_refused("does not lead", "Range", REAL(0), REAL(NAN), REAL(1));
    assert_refused("does not lead", "Range", REAL(1), REAL(0), REAL(NAN));
    assert_refused("too many", "Range", REAL(0), REAL(INFINITY), REAL(1));
    assert_refused("too many", "Range", REAL(INFINITY), REAL(INFINITY), REAL(1));
    assert_refused("too many", "Range", WIDE(INT64_MIN), WIDE(INT64_MAX), WIDE(1));
    assert_refused("limit", "Range", WIDE(0), NO_NUMBERS, WIDE(1));
}
END_TEST

START_TEST(one_hot_marks_each_index_along_any_axis) {
    for (const td_dtype *dtype = moved_dtypes; *dtype; dtype++) {
        td_value *values = distinct(*dtype, SHAPE(2));
        td_value *off = picked(values, SCALAR, 0), *on = picked(values, SCALAR, 1);
        op_inputs inputs = INPUTS(int32s(SHAPE(2, 2), 0, 2, -1, 1), NUMBER(3), on, off);
        assert_same(op_result("OneHot", inputs, TD_NO_ATTRS),
                    picked(values, SHAPE(2, 2, 3), 1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, 0));
        assert_same(op_result("OneHot", inputs, AT_AXIS(1)),
                    picked(values, SHAPE(2, 3, 2), 1, 0, 0, 0, 0, 1, 0, 0, 0, 1, 0, 0));
        assert_same(op_result("OneHot", inputs, AT_AXIS(0)),
                    picked(values, SHAPE(3, 2, 2), 1, 0, 0, 0, 0, 0, 0, 1, 0, 1, 0, 0));
    }
}
END_TEST

START_TEST(one_hot_skips_indices_out_of_range) {
    td_value *on = REAL(1), *off = REAL(0);
    assert_same(result_of("OneHot", VECTOR(INT64_MIN, 2, (int64_t)1 << 32), NUMBER(2), on, off),
                floats(SHAPE(3, 2), 0, 0, 0, 0, 0, 0));
    td_value *high =
        result_of("OneHot", tensor_from(TD_UINT8, SCALAR, &(uint8_t){200}), NUMBER(201), on, off);
    td_value *negative =
        result_of("OneHot", tensor_from(TD_INT8, SCALAR, &(uint8_t){200}), NUMBER(201), on, off);
    assert_same(picked(high, SCALAR, 200), on);
    assert_same(picked(negative, SCALAR, 200), off);
    assert_same(result_of("OneHot", VECTOR(0), NUMBER(0), on, off), floats(SHAPE(1, 0), 0));
    assert_same(op_result("OneHot", INPUTS(NO_NUMBERS, NUMBER(INT32_MAX), on, off), AT_AXIS(0)),
                floats(SHAPE(INT32_MAX, 0), 0));
}
END_TEST

START_TEST(one_hot_marks_many_indices) {
    enum { ROWS = 7, COLUMNS = 9001 };
    td_value *indices = distinct(TD_UINT8, SHAPE(ROWS, COLUMNS));
    uint8_t *index = td_value_data(indices);
    for (int position = 0; position < ROWS * COLUMNS; position++) {
        index[position] %= 4;
    }
    const float *marks = td_value_data(
        op_result("OneHot", INPUTS(indices, NUMBER(3), REAL(1), REAL(0)), AT_AXIS(1)));
    int wrong = 0;
    for (int position = 0; position < ROWS * 3 * COLUMNS; position++) {
        int row = position / COLUMNS / 3, level = position / COLUMNS % 3;
        wrong += marks[position] != (float)(index[row * COLUMNS + position % COLUMNS] == level);
    }
    ck_assert_int_eq(wrong, 0);
}
END_TEST

START_TEST(one_hot_refuses_bad_arguments) {
    td_value *one = REAL(1);
    assert_refused("depth is negative", "OneHot", VECTOR(0), NUMBER(-1), one, one);
    assert_refused("depth", "OneHot", VECTOR(0), int32s(SHAPE(1), 2), one, one);
    assert_refused("on_value", "OneHot", VECTOR(0), NUMBER(2), floats(SHAPE(0), 0), one);
    assert_refused("off_value", "OneHot", VECTOR(0), NUMBER(2), one, floats(SHAPE(0), 0));
    assert_refused_with("negative axis", "OneHot", AT_AXIS(-2), VECTOR(0), NUMBER(2), one, one);
    assert_refused_with("axis 2 is outside", "OneHot", AT_AXIS(2), VECTOR(0), NUMBER(2), one, one);
    assert_refused("too many", "OneHot", int32s(SHAPE(0, HUGE_SIZE), 0), NUMBER(INT32_MAX), one,
                   one);
}
END_TEST

Suite *test_suite(void) {
    return SUITE_OF("fill", ops_setup, ops_teardown, fill_repeats_a_value_at_any_length,
                    fill_takes_the_arguments_that_tensorflow_does,
                    zeros_like_gives_zeros_or_empty_strings,
                    ones_like_gives_one_in_every_numeric_dtype, range_counts_up_and_down,
                    range_spans_all_of_an_integer_dtype, range_computes_in_its_own_dtype,
                    range_refuses_what_never_ends, one_hot_marks_each_index_along_any_axis,
                    one_hot_skips_indices_out_of_range, one_hot_marks_many_indices,
                    one_hot_refuses_bad_arguments);
}

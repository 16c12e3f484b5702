#include "tests/ops/numbers.h"

#define NUMERIC (TD_STORED & ~TD_DTYPE_BIT(TD_STRING))

static td_value *cast(td_value *x, td_dtype dtype) {
    return op_result("Cast", INPUTS(x), TD_ATTRS({"DstT", TD_TYPE_ATTR(dtype)}));
}

static void check_cast(td_value *x, td_dtype to) {
    td_value *y = cast(x, to);
    ck_assert_int_eq(y->dtype, to);
    assert_shape(y, x->shape);
    for (int64_t i = 0, count = td_value_count(x); i < count; i++) {
        assert_near(td_dtype_name(x->dtype), y, i, as_stored(to, number_at(x, i)), 0);
    }
}

START_TEST(every_numeric_dtype_casts_to_every_other) {
    FOR_EACH_DTYPE(from, NUMERIC) {
        number low = td_dtype_in(from, TD_UNSIGNED) ? 0 : -300;
        td_value *inputs[] = {sample(from, SHAPE(0), 0, 1), sample(from, SHAPE(3), 0, 2),
                              sample(from, SHAPE(64), 0, 2), sample(from, SHAPE(1101), low, 300)};
        FOR_EACH_DTYPE(to, NUMERIC) {
            for (size_t i = 0; i < COUNT_OF(inputs); i++) {
                check_cast(inputs[i], to);
            }
        }
    }
    check_cast(sample(TD_FLOAT64, SHAPE(lengths[COUNT_OF(lengths) - 1]), -9, 9), TD_FLOAT16);
}
END_TEST

START_TEST(wide_integers_keep_every_bit) {
    td_value *x = numbers(TD_UINT64, SHAPE(3), 0x1p64L - 1, 0x1p63L, 0x1p53L + 1);
    FOR_EACH_DTYPE(to, TD_REALS) {
        check_cast(x, to);
        check_cast(cast(x, TD_INT64), to);
    }
    check_cast(doubles(SHAPE(2), 0x1.8p63, 0x1p62), TD_UINT64);
    check_cast(floats(SCALAR, 4e9F), TD_UINT32);
}
END_TEST

START_TEST(floats_out_of_range_give_the_least_integer) {
    FOR_EACH_DTYPE(from, TD_FLOATS) {
        td_value *x = numbers(from, SHAPE(4), NAN, INFINITY, -INFINITY, 1e30);
        assert_same(cast(x, TD_INT32),
                    int32s(SHAPE(4), INT32_MIN, INT32_MIN, INT32_MIN, INT32_MIN));
        assert_same(cast(x, TD_INT64),
                    int64s(SHAPE(4), INT64_MIN, INT64_MIN, INT64_MIN, INT64_MIN));
        assert_same(cast(x, TD_UINT8), numbers(TD_UINT8, SHAPE(4), 0, 0, 0, 0));
        FOR_EACH_DTYPE(to, NUMERIC & ~TD_INTEGERS) {
            check_cast(x, to);
        }
    }
}
END_TEST

START_TEST(any_true_byte_is_one) {
    td_value *x = tensor_from(TD_BOOL, SHAPE(3), (const uint8_t[]){0, 2, 255});
    FOR_EACH_DTYPE(to, NUMERIC & ~TD_DTYPE_BIT(TD_BOOL)) {
        assert_same(cast(x, to), numbers(to, SHAPE(3), 0, 1, 1));
    }
}
END_TEST

START_TEST(imaginary_parts_survive_only_between_complex_dtypes) {
    td_value *x = tensor_from(TD_COMPLEX64, SHAPE(2), (const float[]){1, 2, 0, 4});
    assert_same(cast(x, TD_COMPLEX128),
                tensor_from(TD_COMPLEX128, SHAPE(2), (const double[]){1, 2, 0, 4}));
    assert_same(cast(cast(x, TD_COMPLEX128), TD_COMPLEX64), x);
    assert_same(cast(x, TD_INT32), int32s(SHAPE(2), 1, 0));
    assert_same(cast(x, TD_BOOL), numbers(TD_BOOL, SHAPE(2), 1, 0));
}
END_TEST

START_TEST(truncate_rounds_towards_zero) {
    td_value *x = doubles(SHAPE(3), 2 - 0x1p-40, -2 + 0x1p-40, NAN);
    FOR_EACH_DTYPE(to, TD_FLOAT8S | (TD_FLOATS & ~TD_DTYPE_BIT(TD_FLOAT64))) {
        td_attrs attrs = TD_ATTRS({"DstT", TD_TYPE_ATTR(to)}, {"Truncate", TD_BOOL_ATTR(true)});
        number below_two = 2 - epsilon_of(to);
        assert_numbers(op_result("Cast", INPUTS(x), attrs),
                       numbers(to, SHAPE(3), below_two, -below_two, NAN));
    }
}
END_TEST

START_TEST(strings_are_not_cast) {
    assert_fails(run_op("Cast", INPUTS(floats(SCALAR, 1)),
                        TD_ATTRS({"DstT", TD_TYPE_ATTR(TD_STRING)}), NULL),
                 TD_UNIMPLEMENTED, "float32 to string");
}
END_TEST

Suite *test_suite(void) {
    return SUITE_OF("cast", ops_setup, ops_teardown, every_numeric_dtype_casts_to_every_other,
                    wide_integers_keep_every_bit, floats_out_of_range_give_the_least_integer,
                    any_true_byte_is_one, imaginary_parts_survive_only_between_complex_dtypes,
                    truncate_rounds_towards_zero, strings_are_not_cast);
}

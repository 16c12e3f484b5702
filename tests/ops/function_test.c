/* The elementwise functions and the activations. */
#include "tests/ops/numbers.h"

static number negate(number x) {
    return -x;
}

static number square(number x) {
    return x * x;
}

static number rsqrt(number x) {
    return 1 / sqrtl(x);
}

static number reciprocal(number x) {
    return 1 / x;
}

static number elu(number x) {
    return x < 0 ? expm1l(x) : x;
}

static const struct function {
    const char *op;
    number (*reference)(number x);
    td_dtype_set dtypes;
} functions[] = {
    {"Neg", negate, TD_REALS},  {"Square", square, TD_REALS},
    {"Sqrt", sqrtl, TD_FLOATS}, {"Rsqrt", rsqrt, TD_FLOATS},
    {"Exp", expl, TD_FLOATS},   {"Log", logl, TD_FLOATS},
    {"Elu", elu, TD_FLOATS},    {"Reciprocal", reciprocal, TD_FLOATS},
};

static number unit_in_last_place(td_dtype dtype, number x) {
    int least_exponent = dtype == TD_FLOAT64 ? -1022 : dtype == TD_FLOAT16 ? -14 : -126;
    int exponent = isfinite(x) && x != 0 ? ilogbl(x) : least_exponent;
    return ldexpl(epsilon_of(dtype), exponent > least_exponent ? exponent : least_exponent);
}

static void check_functions(td_value *x) {
    for (const struct function *each = functions; each < functions + COUNT_OF(functions); each++) {
        if (!td_dtype_in(x->dtype, each->dtypes)) {
            continue;
        }
        td_value *y = op_result(each->op, INPUTS(x), TD_NO_ATTRS);
        assert_shape(y, x->shape);
        for (int64_t i = 0, count = td_value_count(x); i < count; i++) {
            number expected = as_stored(x->dtype, each->reference(number_at(x, i)));
            assert_near(each->op, y, i, expected, 2 * unit_in_last_place(x->dtype, expected));
        }
    }
}

START_TEST(every_function_matches_its_reference_at_every_length) {
    FOR_EACH_DTYPE(dtype, TD_REALS) {
        for (size_t i = 0; lengths[i] < 2000; i++) {
            number low = td_dtype_in(dtype, TD_UNSIGNED) ? 0 : -5;
            check_functions(sample(dtype, SHAPE(lengths[i]), low, 20));
        }
    }
}
END_TEST

START_TEST(results_are_within_two_ulp_over_the_whole_range) {
    enum { COUNT = 4000 };
    FOR_EACH_DTYPE(dtype, TD_DTYPE_BIT(TD_FLOAT32) | TD_DTYPE_BIT(TD_FLOAT64)) {
        number limit = dtype == TD_FLOAT32 ? 105 : 750;
        td_value *exponents = sample(dtype, SHAPE(COUNT), -limit, limit);
        static number spread[COUNT];
        for (int i = 0; i < COUNT; i++) {
            spread[i] = expl(number_at(exponents, i)) * (i % 4 ? 1 : -1);
        }
        check_functions(exponents);
        check_functions(numbers_from(dtype, SHAPE(COUNT), spread));
        check_functions(sample(dtype, SHAPE(COUNT), -1.5, 1.5));
    }
}
END_TEST

START_TEST(special_values_are_right_in_any_lane) {
    const number specials[] = {NAN, INFINITY, -INFINITY, 0,    -0.0, 1,
                               -1,  0x1p-149, 0x1p-1074, 88.7, 709.7};
    number elements[16 * COUNT_OF(specials) + 7];
    for (size_t i = 0; i < COUNT_OF(elements); i++) {
        elements[i] = specials[i % COUNT_OF(specials)];
    }
    FOR_EACH_DTYPE(dtype, TD_FLOATS) {
        check_functions(numbers_from(dtype, SHAPE(COUNT_OF(elements)), elements));
    }
}
END_TEST

START_TEST(elu_grad_scales_where_the_output_is_negative) {
    FOR_EACH_DTYPE(dtype, TD_FLOATS) {
        td_value *gradients = numbers(dtype, SHAPE(4), 2, 2, 2, 2);
        td_value *outputs = numbers(dtype, SHAPE(4), 3, 0, -0.75, NAN);
        assert_same(op_result("EluGrad", INPUTS(gradients, outputs), TD_NO_ATTRS),
                    numbers(dtype, SHAPE(4), 2, 2, 0.5, 2));
        assert_fails(
            run_op("EluGrad", INPUTS(gradients, numbers(dtype, SHAPE(1), 1)), TD_NO_ATTRS, NULL),
            TD_INVALID_ARGUMENT, "same shape");
    }
}
END_TEST

START_TEST(floating_functions_refuse_integers) {
    assert_fails(run_op("Exp", INPUTS(int32s(SCALAR, 1)), TD_NO_ATTRS, NULL), TD_INVALID_ARGUMENT,
                 "int32");
}
END_TEST

Suite *test_suite(void) {
    return SUITE_OF(
        "function", ops_setup, ops_teardown, every_function_matches_its_reference_at_every_length,
        results_are_within_two_ulp_over_the_whole_range, special_values_are_right_in_any_lane,
        elu_grad_scales_where_the_output_is_negative, floating_functions_refuse_integers);
}

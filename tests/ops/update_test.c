#include "tests/ops/numbers.h"

static const struct style {
    td_value *(*variable)(const td_value *initial);
    const char *add, *subtract, *descent, *adagrad;
} styles[] = {
    {ref_variable, "AssignAdd", "AssignSub", "ApplyGradientDescent", "ApplyAdagrad"},
    {resource_variable, "AssignAddVariableOp", "AssignSubVariableOp",
     "ResourceApplyGradientDescent", "ResourceApplyAdagrad"},
};

/* Both styles share each kernel, so lengths take them in turn; only float32 gets the longest. */
static void for_each_case(td_dtype_set dtypes,
                          void (*check)(const struct style *, td_dtype, td_shape)) {
    FOR_EACH_DTYPE(dtype, dtypes) {
        for (size_t i = 0; i < COUNT_OF(lengths) - (dtype != TD_FLOAT32); i++) {
            check(&styles[i % 2], dtype, SHAPE(lengths[i]));
        }
        check(&styles[0], dtype, SCALAR);
    }
}

static void check_assignments(const struct style *style, td_dtype dtype, td_shape shape) {
    td_value *start = sample(dtype, shape, 0, 120), *change = sample(dtype, shape, 0, 120);
    td_value *variable = style->variable(start);
    assert_ok(run_op(style->add, INPUTS(variable, change), TD_NO_ATTRS, NULL));
    td_value *sum = op_result("AddV2", INPUTS(start, change), TD_NO_ATTRS);
    assert_same(variable_contents(variable), sum);
    assert_ok(run_op(style->subtract, INPUTS(variable, start), TD_NO_ATTRS, NULL));
    assert_same(variable_contents(variable), op_result("Sub", INPUTS(sum, start), TD_NO_ATTRS));
}

START_TEST(assignments_add_and_subtract_in_place) {
    for_each_case(TD_REALS, check_assignments);
}
END_TEST

static void check_descent(const struct style *style, td_dtype dtype, td_shape shape) {
    td_value *start = sample(dtype, shape, -1, 1), *delta = sample(dtype, shape, -1, 1);
    td_value *variable = style->variable(start), *rate = numbers(dtype, SCALAR, 0.375);
    assert_ok(run_op(style->descent, INPUTS(variable, rate, delta), TD_NO_ATTRS, NULL));
    td_value *after = variable_contents(variable);
    for (int64_t i = 0; i < td_value_count(start); i++) {
        assert_near("var", after, i, number_at(start, i) - 0.375 * number_at(delta, i),
                    epsilon_of(dtype));
    }
}

START_TEST(gradient_descent_steps_against_the_gradient) {
    for_each_case(TD_FLOATS, check_descent);
}
END_TEST

static void check_adagrad(const struct style *style, td_dtype dtype, td_shape shape) {
    td_value *start = sample(dtype, shape, -1, 1), *history = sample(dtype, shape, 0.1, 1);
    td_value *variable = style->variable(start), *accumulator = style->variable(history);
    td_value *rate = numbers(dtype, SCALAR, 0.375), *gradient = sample(dtype, shape, -1, 1);
    assert_ok(
        run_op(style->adagrad, INPUTS(variable, accumulator, rate, gradient), TD_NO_ATTRS, NULL));
    td_value *after = variable_contents(variable), *sums = variable_contents(accumulator);
    for (int64_t i = 0; i < td_value_count(start); i++) {
        number slope = number_at(gradient, i), sum = number_at(history, i) + slope * slope;
        assert_near("accum", sums, i, sum, epsilon_of(dtype));
        assert_near("var", after, i, number_at(start, i) - 0.375 * slope / sqrtl(sum),
                    2 * epsilon_of(dtype));
    }
}

START_TEST(adagrad_updates_the_variable_and_its_accumulator) {
    for_each_case(TD_FLOATS, check_adagrad);
}
END_TEST

START_TEST(adagrad_can_leave_its_accumulator_alone) {
    td_value *variable = ref_variable(floats(SCALAR, 1)), *history = floats(SCALAR, 16);
    td_value *accumulator = ref_variable(history);
    assert_ok(run_op("ApplyAdagrad",
                     INPUTS(variable, accumulator, floats(SCALAR, 1), floats(SCALAR, 3)),
                     TD_ATTRS({"update_slots", TD_BOOL_ATTR(false)}), NULL));
    assert_same(variable_contents(variable), floats(SCALAR, 0.25F));
    assert_same(variable_contents(accumulator), history);
}
END_TEST

START_TEST(adagrad_flushes_subnormals_and_gives_nan_as_tensorflow_does) {
    td_value *variable = ref_variable(floats(SHAPE(4), 1, 1, 1, 1));
    td_value *accumulator = ref_variable(floats(SHAPE(4), 0, 0, INFINITY, 1));
    td_value *gradient = floats(SHAPE(4), 0, 1e-20F, 1, 0);
    assert_ok(run_op("ApplyAdagrad", INPUTS(variable, accumulator, floats(SCALAR, 0.1F), gradient),
                     TD_NO_ATTRS, NULL));
    assert_numbers(variable_contents(variable), floats(SHAPE(4), NAN, -INFINITY, 1, 1));

    /* Later ops on the thread see subnormals again. */
    assert_same(op_result("Square", INPUTS(floats(SCALAR, 0x1p-70F)), TD_NO_ATTRS),
                floats(SCALAR, 0x1p-140F));
}
END_TEST

START_TEST(a_wrong_shape_is_refused_and_changes_nothing) {
    td_value *start = floats(SHAPE(2), 1, 2), *scalar = floats(SCALAR, 1);
    for (const struct style *style = styles; style < styles + COUNT_OF(styles); style++) {
        td_value *variable = style->variable(start), *other = style->variable(start);
        const struct {
            const char *op;
            op_inputs inputs;
            const char *culprit;
        } cases[] = {
            {style->add, INPUTS(variable, scalar), "value"},
            {style->descent, INPUTS(variable, start, start), "alpha"},
            {style->descent, INPUTS(variable, scalar, scalar), "delta"},
            {style->adagrad, INPUTS(variable, style->variable(scalar), scalar, start), "accum"},
            {style->adagrad, INPUTS(variable, other, start, start), "lr"},
            {style->adagrad, INPUTS(variable, other, scalar, scalar), "grad must"},
        };
        for (size_t i = 0; i < COUNT_OF(cases); i++) {
            assert_fails(run_op(cases[i].op, cases[i].inputs, TD_NO_ATTRS, NULL),
                         TD_INVALID_ARGUMENT, cases[i].culprit);
        }
        assert_same(variable_contents(variable), start);
    }
}
END_TEST

/* Enough for several threads, and rows that straddle the parts that they own. */
START_TEST(a_large_sparse_step_takes_repeated_rows_in_turn) {
    enum { ROWS = 5, WIDTH = 3001, STEPS = 60 };
    int32_t rows[STEPS];
    for (int i = 0; i < STEPS; i++) {
        rows[i] = i * i * i % 7 % ROWS;
    }
    td_value *start = sample(TD_FLOAT64, SHAPE(ROWS, WIDTH), -1, 1), *half = doubles(SCALAR, 0.5);
    td_value *gradient = sample(TD_FLOAT64, SHAPE(STEPS, WIDTH), -1, 1);
    td_value *variable = ref_variable(start), *indices = tensor_from(TD_INT32, SHAPE(STEPS), rows);
    op_result("SparseApplyMomentum",
              INPUTS(variable, ref_variable(start), half, gradient, indices, half), TD_NO_ATTRS);
    td_value *after = variable_contents(variable);
    for (int64_t i = 0; i < td_value_count(start); i++) {
        number expected = number_at(start, i), velocity = expected;
        for (int step = 0; step < STEPS; step++) {
            if (rows[step] == i / WIDTH) {
                velocity = velocity / 2 + number_at(gradient, step * WIDTH + i % WIDTH);
                expected -= velocity / 2;
            }
        }
        assert_near("var", after, i, expected, 1e-12);
    }
}
END_TEST

START_TEST(a_counter_refuses_a_limit_that_it_could_overflow_before) {
    td_value *start = int32s(SCALAR, INT32_MAX), *counter = ref_variable(start);
    assert_fails(
        run_op("CountUpTo", INPUTS(counter), TD_ATTRS({"limit", TD_INT_ATTR(INT64_MAX)}), NULL),
        TD_INVALID_ARGUMENT, "does not fit");
    assert_same(variable_contents(counter), start);
}
END_TEST

Suite *test_suite(void) {
    return SUITE_OF("update", ops_setup, ops_teardown, assignments_add_and_subtract_in_place,
                    gradient_descent_steps_against_the_gradient,
                    adagrad_updates_the_variable_and_its_accumulator,
                    adagrad_can_leave_its_accumulator_alone,
                    adagrad_flushes_subnormals_and_gives_nan_as_tensorflow_does,
                    a_wrong_shape_is_refused_and_changes_nothing,
                    a_large_sparse_step_takes_repeated_rows_in_turn,
                    a_counter_refuses_a_limit_that_it_could_overflow_before);
}

#include "tests/ops/numbers.h"

enum { LONG_RUN = 40001 };

/* From TensorFlow 2.19 with the seeds below: a run of 3, and then the start, middle and end of a
 * long run of the same node. */
static const struct expectation {
    td_dtype dtype;
    number first[3], second[3];
} expectations[] = {
    {TD_FLOAT32,
     {0x1.d0794p-1, 0x1.17475p-2, 0x1.932p-3},
     {0x1.0521fp-1, 0x1.9f3d8p-5, 0x1.d19dbp-3}},
    {TD_FLOAT64,
     {0x1.079436a8ba3a8p-2, 0x1.2640185a7fda8p-1, 0x1.1a38a7230c178p-2},
     {0x1.487ca2d50e5cp-4, 0x1.4b15e1480bcap-5, 0x1.5a71cf1ec5bbp-3}},
    {TD_FLOAT16, {0x1.28p-1, 0x1.d4p-3, 0x1p-1}, {0x1.fp-4, 0x1.ecp-3, 0x1.dbp-2}},
    {TD_BFLOAT16, {0x1.4p-1, 0x1.a8p-1, 0x0p+0}, {0x1.fp-1, 0x1.d8p-1, 0x1.6cp-1}},
};

static td_value *uniform(td_value *shape, td_dtype dtype, int64_t seed, int64_t seed2) {
    return op_result("RandomUniform", INPUTS(shape),
                     TD_ATTRS({"dtype", TD_TYPE_ATTR(dtype)}, {"seed", TD_INT_ATTR(seed)},
                              {"seed2", TD_INT_ATTR(seed2)}));
}

static void assert_uniform(const td_value *value) {
    enum { BINS = 8 };
    int64_t counts[BINS] = {0}, count = td_value_count(value);
    for (int64_t i = 0; i < count; i++) {
        number x = number_at(value, i);
        if (!(x >= 0 && x < 1)) {
            ck_abort_msg("element %lld is %Lg", (long long)i, x);
        }
        counts[(int)(x * BINS)]++;
    }
    for (int bin = 0; bin < BINS; bin++) {
        ck_assert_double_eq_tol((double)counts[bin] / count, 1.0 / BINS, 0.02);
    }
}

START_TEST(seeded_runs_give_the_numbers_of_tensorflow) {
    for (size_t i = 0; i < COUNT_OF(expectations); i++) {
        /* A fresh harness is a fresh node. */
        ops_teardown();
        ops_setup();
        const struct expectation *expected = &expectations[i];
        td_value *first = uniform(int32s(SHAPE(1), 3), expected->dtype, 87654321, -42);
        td_value *second = uniform(int64s(SHAPE(1), LONG_RUN), expected->dtype, 87654321, -42);
        for (int k = 0; k < 3; k++) {
            assert_near("first", first, k, expected->first[k], 0);
            assert_near("second", second, (int64_t[]){0, 20001, 40000}[k], expected->second[k], 0);
        }
        assert_uniform(second);
    }
}
END_TEST

START_TEST(without_seeds_no_two_nodes_agree) {
    uint64_t samples[2];
    for (int i = 0; i < 2; i++) {
        ops_teardown();
        ops_setup();
        td_value *value = uniform(int32s(SHAPE(2), 200, 200), TD_FLOAT64, 0, 0);
        assert_shape(value, SHAPE(200, 200));
        assert_uniform(value);
        memcpy(&samples[i], td_value_data(value), sizeof *samples);
    }
    ck_assert_uint_ne(samples[0], samples[1]);
}
END_TEST

START_TEST(the_shape_may_be_empty_but_not_negative) {
    assert_shape(uniform(int32s(SHAPE(2), 3, 0), TD_FLOAT32, 1, 1), SHAPE(3, 0));
    assert_shape(uniform(int32s(SHAPE(0), 0), TD_FLOAT16, 1, 1), SCALAR);
    assert_fails(run_op("RandomUniform", INPUTS(int32s(SHAPE(1), -1)),
                        TD_ATTRS({"dtype", TD_TYPE_ATTR(TD_FLOAT32)}), NULL),
                 TD_INVALID_ARGUMENT, "negative");
}
END_TEST

/* TensorFlow cannot judge this: its own draws depend on how it splits the rows among threads. */
START_TEST(each_row_of_classes_goes_on_where_the_last_left_the_stream) {
    enum { ROWS = 7, DRAWS = 3001 };
    td_value *seed = int32s(SHAPE(2), 1, 2), *logits = sample(TD_FLOAT32, SHAPE(1, 1500), -2, 2);
    td_value *rows = op_result("Tile", INPUTS(logits, int32s(SHAPE(2), ROWS, 1)), TD_NO_ATTRS);
    td_value *whole = op_result("StatelessMultinomial",
                                INPUTS(logits, int32s(SCALAR, ROWS * DRAWS), seed), TD_NO_ATTRS);
    assert_same(
        op_result("StatelessMultinomial", INPUTS(rows, int32s(SCALAR, DRAWS), seed), TD_NO_ATTRS),
        tensor_from(TD_INT64, SHAPE(ROWS, DRAWS), td_value_data(whole)));
}
END_TEST

START_TEST(a_counter_must_have_both_its_halves) {
    td_value *one = numbers(TD_UINT64, SHAPE(1), 1);
    assert_fails(run_op("StatelessRandomUniformV2",
                        INPUTS(int32s(SHAPE(1), 3), one, one, int32s(SCALAR, 1)), TD_NO_ATTRS,
                        NULL),
                 TD_INVALID_ARGUMENT, "counter");
}
END_TEST

Suite *test_suite(void) {
    return SUITE_OF("random", ops_setup, ops_teardown, seeded_runs_give_the_numbers_of_tensorflow,
                    without_seeds_no_two_nodes_agree, the_shape_may_be_empty_but_not_negative,
                    each_row_of_classes_goes_on_where_the_last_left_the_stream,
                    a_counter_must_have_both_its_halves);
}

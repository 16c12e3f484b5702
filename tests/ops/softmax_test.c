#include "tests/ops/numbers.h"

static const char cross_entropy[] = "SoftmaxCrossEntropyWithLogits";

static const td_shape shapes[] = {{2, {1, 1}},    {2, {10, 10}},   {2, {3, 33}}, {2, {1100, 3}},
                                  {2, {2, 9001}}, {2, {350, 100}}, {2, {0, 4}},  {2, {2, 0}}};

static number log_sum_exp(const td_value *logits, const td_shape *shape, int64_t row) {
    int64_t classes = shape->dims[shape->rank - 1];
    number sum = 0;
    for (int64_t k = 0; k < classes; k++) {
        sum += expl(broadcast_at(logits, shape, row * classes + k));
    }
    return logl(sum);
}

static void check_softmax(td_value *logits) {
    td_value *softmax = op_result("Softmax", INPUTS(logits), TD_NO_ATTRS);
    td_value *log_softmax = op_result("LogSoftmax", INPUTS(logits), TD_NO_ATTRS);
    assert_shape(softmax, logits->shape);
    assert_shape(log_softmax, logits->shape);
    int64_t classes = logits->shape.dims[logits->shape.rank - 1];
    number error = 8 * epsilon_of(logits->dtype), total = 0;
    number floor = logits->dtype == TD_FLOAT16 ? 0x1p-24 : 0;
    for (int64_t i = 0, count = td_value_count(logits); i < count; i++) {
        total = i % classes ? total : log_sum_exp(logits, &logits->shape, i / classes);
        number expected = number_at(logits, i) - total, probability = expl(expected);
        assert_near("Softmax", softmax, i, probability, error * probability + floor);
        assert_near("LogSoftmax", log_softmax, i, expected, error * (1 - expected));
    }
}

START_TEST(softmax_and_its_logarithm_match_their_reference) {
    FOR_EACH_DTYPE(dtype, TD_FLOATS) {
        for (size_t i = 0; i < COUNT_OF(shapes); i++) {
            check_softmax(sample(dtype, shapes[i], -3, 3));
        }
        check_softmax(sample(dtype, SHAPE(5), -3, 3));
        check_softmax(sample(dtype, SHAPE(2, 3, 5), 1000, 1004));
    }
}
END_TEST

static void check_cross_entropy(td_value *logits, td_value *labels, td_shape shape) {
    td_value *outputs;
    assert_ok(run_op(cross_entropy, INPUTS(logits, labels), TD_NO_ATTRS, &outputs));
    assert_shape(&outputs[0], SHAPE(shape.dims[0]));
    assert_shape(&outputs[1], shape);
    number error = 8 * epsilon_of(logits->dtype);
    for (int64_t row = 0, i = 0; row < shape.dims[0]; row++) {
        number total = log_sum_exp(logits, &shape, row), loss = 0;
        for (int64_t k = 0; k < shape.dims[1]; k++, i++) {
            number surprise = total - broadcast_at(logits, &shape, i);
            number label = broadcast_at(labels, &shape, i);
            loss += label * surprise;
            assert_near("backprop", &outputs[1], i, expl(-surprise) - label, error);
        }
        assert_near("loss", &outputs[0], row, loss, error * (1 + loss));
    }
}

START_TEST(cross_entropy_gives_the_loss_and_its_gradient) {
    FOR_EACH_DTYPE(dtype, TD_FLOATS) {
        for (size_t i = 0; i < COUNT_OF(shapes); i++) {
            check_cross_entropy(sample(dtype, shapes[i], -3, 3), sample(dtype, shapes[i], 0, 0.5),
                                shapes[i]);
        }
    }
}
END_TEST

START_TEST(cross_entropy_broadcasts_either_input) {
    const td_shape parts[] = {SCALAR, SHAPE(7), SHAPE(1, 7), SHAPE(4, 1)}, whole = SHAPE(4, 7);
    FOR_EACH_DTYPE(dtype, TD_FLOATS) {
        for (size_t i = 0; i < COUNT_OF(parts); i++) {
            td_value *part = sample(dtype, parts[i], 0, 1), *full = sample(dtype, whole, 0, 1);
            check_cross_entropy(part, full, whole);
            check_cross_entropy(full, part, whole);
        }
    }
}
END_TEST

START_TEST(infinite_logits_come_out_as_in_tensorflow) {
    td_value *logits = floats(SHAPE(4, 2), -INFINITY, 0, INFINITY, 0, -INFINITY, -INFINITY, 0, NAN);
    assert_numbers(op_result("Softmax", INPUTS(logits), TD_NO_ATTRS),
                   floats(SHAPE(4, 2), 0, 1, NAN, NAN, NAN, NAN, NAN, NAN));
    assert_numbers(
        op_result("LogSoftmax", INPUTS(floats(SHAPE(3), -INFINITY, 0, -500)), TD_NO_ATTRS),
        floats(SHAPE(3), -INFINITY, 0, -500));
}
END_TEST

START_TEST(wrong_ranks_are_refused) {
    td_value *row = floats(SHAPE(2), 0, 1);
    assert_fails(run_op("Softmax", INPUTS(floats(SCALAR, 1)), TD_NO_ATTRS, NULL),
                 TD_INVALID_ARGUMENT, "scalar");
    assert_fails(run_op(cross_entropy, INPUTS(row, row), TD_NO_ATTRS, NULL), TD_INVALID_ARGUMENT,
                 "matrix");
    assert_fails(
        run_op(cross_entropy, INPUTS(row, floats(SHAPE(1, 3), 0, 0, 1)), TD_NO_ATTRS, NULL),
        TD_INVALID_ARGUMENT, "[1,3]");
}
END_TEST

Suite *test_suite(void) {
    return SUITE_OF(
        "softmax", ops_setup, ops_teardown, softmax_and_its_logarithm_match_their_reference,
        cross_entropy_gives_the_loss_and_its_gradient, cross_entropy_broadcasts_either_input,
        infinite_logits_come_out_as_in_tensorflow, wrong_ranks_are_refused);
}

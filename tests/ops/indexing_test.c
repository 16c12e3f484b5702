/* What the comparison with TensorFlow cannot judge about gathers, scatters and segments. */
#include "handles/variable.h"
#include "tests/ops/harness.h"

#include <math.h>
#include <string.h>

#define HUGE_SIZE ((int64_t)1 << 50)

static td_value *empty(td_dtype dtype, td_shape shape) {
    return tensor_from(dtype, shape, NULL);
}

static td_value *filled(td_shape shape, td_value *scalar) {
    td_value *dims = tensor_from(TD_INT64, SHAPE(shape.rank), shape.dims);
    return op_result("Fill", INPUTS(dims, scalar), TD_NO_ATTRS);
}

static td_value *string_pair(const char *first, const char *second) {
    td_string strings[] = {{first, strlen(first)}, {second, strlen(second)}};
    return tensor_from(TD_STRING, SHAPE(2), strings);
}

static const td_value *stored_in(const td_value *variable) {
    return &((td_variable *)variable->resource)->value;
}

START_TEST(an_index_out_of_range_is_named_and_nothing_is_written) {
    td_value *start = floats(SHAPE(2, 2), 1, 2, 3, 4), *variable = ref_variable(start);
    assert_fails(run_op("ScatterAdd",
                        INPUTS(variable, int64s(SHAPE(2, 1), 0, INT64_MIN), floats(SCALAR, 1)),
                        TD_NO_ATTRS, NULL),
                 TD_INVALID_ARGUMENT, "indices[1,0] = -9223372036854775808 is not in [0, 2)");
    assert_fails(run_op("ScatterNdUpdate",
                        INPUTS(variable, int32s(SHAPE(2, 2), 0, 0, 0, 2), floats(SHAPE(2), 7, 8)),
                        TD_NO_ATTRS, NULL),
                 TD_INVALID_ARGUMENT, "indices[1,1] = 2 is not in [0, 2)");
    assert_same(variable_contents(variable), start);
}
END_TEST

START_TEST(of_many_bad_indices_the_first_is_named) {
    enum { COUNT = 300000, FIRST_BAD = 65535 };
    td_value *indices = filled(SHAPE(COUNT), int32s(SCALAR, 1));
    memset(td_value_data(indices), 0, FIRST_BAD * sizeof(int32_t));
    assert_fails(run_op("Gather", INPUTS(floats(SHAPE(1), 0), indices), TD_NO_ATTRS, NULL),
                 TD_INVALID_ARGUMENT, "indices[65535] = 1");
}
END_TEST

START_TEST(a_batch_cannot_gather_from_its_neighbour) {
    td_value *variable = resource_variable(floats(SHAPE(2, 2), 1, 2, 3, 4));
    assert_fails(
        run_op("ResourceGather", INPUTS(variable, int32s(SHAPE(2, 1), 2, 0)),
               TD_ATTRS({"batch_dims", TD_INT_ATTR(1)}, {"dtype", TD_TYPE_ATTR(TD_FLOAT32)}), NULL),
        TD_INVALID_ARGUMENT, "is not in [0, 2)");
}
END_TEST

START_TEST(integer_division_by_zero_changes_nothing_and_overflow_wraps) {
    td_value *start = int32s(SHAPE(2), 8, INT32_MIN), *variable = resource_variable(start);
    td_value *both = int32s(SHAPE(2), 0, 1);
    assert_fails(run_op("ResourceScatterDiv", INPUTS(variable, both, int32s(SHAPE(2), 2, 0)),
                        TD_NO_ATTRS, NULL),
                 TD_INVALID_ARGUMENT, "division by zero");
    assert_same(variable_contents(variable), start);
    assert_ok(run_op("ResourceScatterDiv", INPUTS(variable, both, int32s(SCALAR, -1)), TD_NO_ATTRS,
                     NULL));
    assert_same(variable_contents(variable), int32s(SHAPE(2), -8, INT32_MIN));
}
END_TEST

/* Sums of floats depend on their order, so equal bits show that the order was kept. */
static void check_order(int64_t count, int64_t width) {
    enum { ROWS = 7 };
    td_value *indices = filled(SHAPE(count), int32s(SCALAR, 0));
    td_value *updates = filled(SHAPE(count, width), floats(SCALAR, 0));
    td_value *sums = filled(SHAPE(ROWS, width), floats(SCALAR, 0));
    td_value *lasts = filled(SHAPE(ROWS, width), floats(SCALAR, 0));
    td_value *added = ref_variable(sums), *replaced = ref_variable(lasts);
    int32_t *rows = td_value_data(indices);
    float *terms = td_value_data(updates), *sum = td_value_data(sums), *last = td_value_data(lasts);
    for (int64_t i = 0; i < count; i++) {
        rows[i] = (int32_t)(i * i / 3 % ROWS);
        for (int64_t column = 0; column < width; column++) {
            float term = 1.0F / (float)(1 + (i * 31 + column) % 1009);
            terms[i * width + column] = last[rows[i] * width + column] = term;
            sum[rows[i] * width + column] += term;
        }
    }
    assert_ok(run_op("ScatterAdd", INPUTS(added, indices, updates), TD_NO_ATTRS, NULL));
    assert_same(variable_contents(added), sums);
    assert_ok(run_op("ScatterUpdate", INPUTS(replaced, indices, updates), TD_NO_ATTRS, NULL));
    assert_same(variable_contents(replaced), lasts);
    ops_forget_values();
}

START_TEST(repeated_indices_apply_in_order_however_the_work_is_split) {
    check_order(100000, 1);
    check_order(33000, 131);
    check_order(20, 40001);
}
END_TEST

START_TEST(a_variable_is_gathered_from_and_scattered_into_where_it_lies) {
    td_value *variable = resource_variable(filled(SHAPE(1000, 4), floats(SCALAR, 1)));
    td_value *row = int32s(SCALAR, 5), *twos = floats(SHAPE(4), 2, 2, 2, 2);
    td_quota *quota = stored_in(variable)->buffer->memory->quota;
    quota->limit = quota->used + td_value_size(stored_in(variable)) / 2;
    assert_ok(run_op("ResourceScatterMul", INPUTS(variable, row, twos), TD_NO_ATTRS, NULL));
    assert_same(op_result("ResourceGather", INPUTS(variable, row),
                          TD_ATTRS({"dtype", TD_TYPE_ATTR(TD_FLOAT32)})),
                twos);
}
END_TEST

START_TEST(a_string_variable_is_updated_wholly_or_not_at_all) {
    td_value *start = string_pair("one", "two"), *variable = ref_variable(start);
    td_value *updates = string_pair("overwritten", "a longer string");
    td_value *indices = int32s(SHAPE(2), 1, 1);
    td_quota *quota = start->buffer->memory->quota;
    size_t plenty = quota->limit;
    td_status status = TD_RESOURCE_EXHAUSTED;
    size_t harness_copies = indices->buffer->size + updates->buffer->size;
    for (size_t room = harness_copies; status == TD_RESOURCE_EXHAUSTED; room++) {
        assert_same(stored_in(variable), start);
        quota->limit = quota->used + room;
        status = run_op("ScatterUpdate", INPUTS(variable, indices, updates), TD_NO_ATTRS, NULL);
        quota->limit = plenty;
    }
    assert_ok(status);
    memset(updates->buffer->data, 0, updates->buffer->size);
    assert_same(stored_in(variable), string_pair("one", "a longer string"));
}
END_TEST

START_TEST(extremes_keep_nan_and_means_do_not_overflow) {
    td_value *ids = int32s(SHAPE(4), 0, 0, 1, 1);
    const float *greatest = td_value_data(
        op_result("SegmentMax", INPUTS(floats(SHAPE(4), NAN, 1, 1, NAN), ids), TD_NO_ATTRS));
    ck_assert(isnan(greatest[0]) && isnan(greatest[1]));

    td_value *bytes = filled(SHAPE(256), tensor_from(TD_INT8, SCALAR, &(int8_t){100}));
    ids = filled(SHAPE(256), int32s(SCALAR, 0));
    assert_same(op_result("SegmentMean", INPUTS(bytes, ids), TD_NO_ATTRS),
                tensor_from(TD_INT8, SHAPE(1), &(int8_t){100}));
}
END_TEST

START_TEST(huge_results_are_refused) {
    td_value *row = floats(SHAPE(1, 2), 1, 2), *zero = int32s(SHAPE(1), 0);
    assert_fails(run_op("SegmentSum", INPUTS(row, int64s(SHAPE(1), INT64_MAX)), TD_NO_ATTRS, NULL),
                 TD_INVALID_ARGUMENT, "segment_ids");
    assert_fails(run_op("UnsortedSegmentSum", INPUTS(row, zero, int64s(SCALAR, INT64_MAX)),
                        TD_NO_ATTRS, NULL),
                 TD_INVALID_ARGUMENT, "elements");
    assert_fails(
        run_op("DynamicStitch", INPUTS(int32s(SHAPE(1), INT32_MAX), row), TD_NO_ATTRS, NULL),
        TD_RESOURCE_EXHAUSTED, "[2147483648,2]");
    assert_fails(
        run_op("GatherNd", INPUTS(row, empty(TD_INT32, SHAPE(HUGE_SIZE, 0))), TD_NO_ATTRS, NULL),
        TD_RESOURCE_EXHAUSTED, "float32");
}
END_TEST

START_TEST(huge_empty_results_take_no_time) {
    td_value *zero = int32s(SHAPE(1), 0), *row = empty(TD_FLOAT32, SHAPE(1, 0));
    td_value *rows = empty(TD_FLOAT32, SHAPE(HUGE_SIZE, 0));
    td_value *tables = empty(TD_FLOAT32, SHAPE(HUGE_SIZE, 1, 0));
    assert_same(op_result("GatherV2", INPUTS(tables, zero, int32s(SCALAR, 1)), TD_NO_ATTRS),
                tables);
    assert_same(op_result("SegmentMean", INPUTS(row, int64s(SHAPE(1), HUGE_SIZE - 1)), TD_NO_ATTRS),
                rows);
    td_value *tuples = empty(TD_INT32, SHAPE(HUGE_SIZE, 0));
    assert_same(op_result("TensorScatterAdd", INPUTS(row, tuples, tables), TD_NO_ATTRS), row);
}
END_TEST

START_TEST(a_long_reduction_can_be_cancelled) {
    td_value *data = filled(SHAPE(1, 50000), floats(SCALAR, 1));
    td_value *zeros = filled(SHAPE(4000000), int32s(SCALAR, 0));
    td_cancel cancel = {.deadline = td_deadline_after(200 * TD_MILLISECOND)};
    assert_fails(
        run_op_until("SparseSegmentSum", INPUTS(data, zeros, zeros), TD_NO_ATTRS, &cancel, NULL),
        TD_DEADLINE_EXCEEDED, "");
}
END_TEST

/* The same four rows out of few and out of very many, which are numbered in different ways. */
START_TEST(a_sparse_gradient_lists_its_rows_in_order_whatever_their_limit) {
    const int32_t scales[] = {1, 1 << 24};
    for (size_t i = 0; i < sizeof scales / sizeof *scales; i++) {
        int32_t unit = scales[i];
        td_value *outputs =
            op_result("SparseSegmentSumGradV2",
                      INPUTS(floats(SHAPE(3), 1, 10, 100),
                             int32s(SHAPE(5), 70 * unit, 3, 5 * unit, 70 * unit, 0),
                             int32s(SHAPE(5), 0, 1, 2, 2, 0), int32s(SCALAR, 71 * unit)),
                      TD_NO_ATTRS);
        assert_same(&outputs[0], floats(SHAPE(4), 1, 10, 100, 101));
        assert_same(&outputs[1], int32s(SHAPE(4), 0, 3, 5 * unit, 70 * unit));
    }
}
END_TEST

Suite *test_suite(void) {
    return SUITE_OF(
        "indexing", ops_setup, ops_teardown, an_index_out_of_range_is_named_and_nothing_is_written,
        of_many_bad_indices_the_first_is_named, a_batch_cannot_gather_from_its_neighbour,
        integer_division_by_zero_changes_nothing_and_overflow_wraps,
        repeated_indices_apply_in_order_however_the_work_is_split,
        a_variable_is_gathered_from_and_scattered_into_where_it_lies,
        a_string_variable_is_updated_wholly_or_not_at_all,
        extremes_keep_nan_and_means_do_not_overflow, huge_results_are_refused,
        huge_empty_results_take_no_time, a_long_reduction_can_be_cancelled,
        a_sparse_gradient_lists_its_rows_in_order_whatever_their_limit);
}

/* Ops that report a shape or change it. */
#include "tests/ops/moving.h"

#define AS_INT64 TD_ATTRS({"out_type", TD_TYPE_ATTR(TD_INT64)})
#define SQUEEZING(a, b)                                                                            \
    TD_ATTRS({"squeeze_dims",                                                                      \
              {TD_ATTR_INT, true, .list = {(td_attr[]){TD_INT_ATTR(a), TD_INT_ATTR(b)}, 2}}})

START_TEST(shape_size_and_rank_describe_any_tensor) {
    for (const td_dtype *dtype = moved_dtypes; *dtype; dtype++) {
        td_value *box = distinct(*dtype, SHAPE(2, 3, 4)), *scalar = distinct(*dtype, SCALAR);
        assert_same(result_of("Shape", box), int32s(SHAPE(3), 2, 3, 4));
        assert_same(result_of("Size", box), NUMBER(24));
        assert_same(result_of("Rank", box), NUMBER(3));
        assert_same(result_of("Size", scalar), NUMBER(1));
        td_value *shapes = op_result("ShapeN", INPUTS(scalar, box), AS_INT64);
        assert_same(&shapes[0], NO_NUMBERS);
        assert_same(&shapes[1], VECTOR(2, 3, 4));
    }
}
END_TEST

START_TEST(a_size_over_int32_needs_int64) {
    td_value *empty = distinct(TD_FLOAT32, SHAPE(0, HUGE_SIZE));
    assert_refused("does not fit in int32", "Shape", empty);
    assert_same(op_result("Shape", INPUTS(empty), AS_INT64), VECTOR(0, HUGE_SIZE));
    assert_same(op_result("Size", INPUTS(empty), AS_INT64), int64s(SCALAR, 0));
}
END_TEST

START_TEST(reshape_shares_the_buffer_and_infers_one_size) {
    for (const td_dtype *dtype = moved_dtypes; *dtype; dtype++) {
        td_value *x = distinct(*dtype, SHAPE(2, 6)), *one = distinct(*dtype, SHAPE(1, 1));
        assert_view(result_of("Reshape", x, VECTOR(3, 2, 2)), x, SHAPE(3, 2, 2));
        assert_view(result_of("Reshape", x, int32s(SHAPE(2), -1, 3)), x, SHAPE(4, 3));
        assert_view(result_of("Reshape", x, NUMBER(-1)), x, SHAPE(12));
        assert_view(result_of("Reshape", one, NO_NUMBERS), one, SCALAR);
    }
}
END_TEST

START_TEST(reshape_infers_sizes_of_empty_tensors_as_tensorflow_does) {
    td_value *x = distinct(TD_FLOAT32, SHAPE(0, 3));
    assert_view(result_of("Reshape", x, VECTOR(-1, 0)), x, SHAPE(3, 0));
    assert_view(result_of("Reshape", x, VECTOR(-1, 2)), x, SHAPE(0, 2));
    assert_view(result_of("Reshape", x, VECTOR(0, 2, -1)), x, SHAPE(0, 2, 1));
}
END_TEST

START_TEST(reshape_refuses_a_shape_that_does_not_fit) {
    td_value *x = distinct(TD_FLOAT32, SHAPE(2, 3));
    assert_refused("cannot reshape [2,3], which has 6 elements, to [7]", "Reshape", x, VECTOR(7));
    assert_refused("to [4,?]", "Reshape", x, VECTOR(4, -1));
    assert_refused("to [0,?]", "Reshape", x, VECTOR(0, -1));
    assert_refused("only one size", "Reshape", x, VECTOR(-1, -1));
    assert_refused("negative", "Reshape", x, VECTOR(-2, -3));
    assert_refused("negative", "Reshape", x, VECTOR(INT64_MIN, -1));
    assert_refused("too many", "Reshape", x, VECTOR(HUGE_SIZE, HUGE_SIZE, -1));
    assert_refused("shape", "Reshape", x, int32s(SHAPE(1, 2), 3, 2));
    assert_refused("12", "Reshape", x, VECTOR(6, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1));
}
END_TEST

START_TEST(expand_dims_inserts_an_axis) {
    td_value *x = distinct(TD_STRING, SHAPE(2, 3));
    assert_view(result_of("ExpandDims", x, NUMBER(0)), x, SHAPE(1, 2, 3));
    assert_view(result_of("ExpandDims", x, VECTOR(1)), x, SHAPE(2, 1, 3));
    assert_view(result_of("ExpandDims", x, NUMBER(-1)), x, SHAPE(2, 3, 1));
    assert_refused("axis 3 is outside", "ExpandDims", x, NUMBER(3));
    assert_refused("is outside", "ExpandDims", x, VECTOR(INT64_MIN));
    assert_refused("one number", "ExpandDims", x, NO_NUMBERS);
    assert_refused("rank 13", "ExpandDims",
                   distinct(TD_INT8, SHAPE(1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1)), NUMBER(0));
}
END_TEST

START_TEST(squeeze_removes_axes_of_size_one) {
    td_value *x = distinct(TD_INT16, SHAPE(1, 2, 1, 3, 1));
    assert_view(result_of("Squeeze", x), x, SHAPE(2, 3));
    assert_view(op_result("Squeeze", INPUTS(x), SQUEEZING(0, -1)), x, SHAPE(2, 1, 3));
    assert_view(op_result("Squeeze", INPUTS(x), SQUEEZING(2, 2)), x, SHAPE(1, 2, 3, 1));
    assert_refused_with("cannot squeeze axis 1", "Squeeze", SQUEEZING(0, 1), x);
    assert_refused_with("axis 5 is outside", "Squeeze", SQUEEZING(0, 5), x);
}
END_TEST

Suite *test_suite(void) {
    return SUITE_OF("shape", ops_setup, ops_teardown, shape_size_and_rank_describe_any_tensor,
                    a_size_over_int32_needs_int64, reshape_shares_the_buffer_and_infers_one_size,
                    reshape_infers_sizes_of_empty_tensors_as_tensorflow_does,
                    reshape_refuses_a_shape_that_does_not_fit, expand_dims_inserts_an_axis,
                    squeeze_removes_axes_of_size_one);
}

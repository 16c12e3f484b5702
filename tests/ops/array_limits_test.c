/* What TensorFlow cannot judge of the ops that index, split, reverse and search: numbers that
 * overflow, ranks and formats that it lacks, cancellation, and the words of a failed assertion. */
#include "tests/ops/moving.h"

#define BLOCK_SIZE(size) TD_ATTRS({"block_size", TD_INT_ATTR(size)})
#define PARTS(count) TD_ATTRS({"num_split", TD_INT_ATTR(count)})

START_TEST(a_stride_of_any_size_takes_one_element) {
    td_value *x = distinct(TD_FLOAT32, SHAPE(3, 2));
    td_value *least = VECTOR(INT64_MIN), *most = VECTOR(INT64_MAX);
    assert_same(result_of("StridedSlice", x, least, most, most), picked(x, SHAPE(1, 2), 0, 1));
    assert_same(result_of("StridedSlice", x, most, least, least), picked(x, SHAPE(1, 2), 4, 5));
    assert_refused_with("out of bounds", "StridedSlice",
                        TD_ATTRS({"shrink_axis_mask", TD_INT_ATTR(-1)}), x, least, most, most);
}
END_TEST

START_TEST(new_axes_stop_at_the_limit_on_rank) {
    td_value *x = distinct(TD_FLOAT32, SHAPE(1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 2)), *one = VECTOR(1);
    assert_refused_with("12", "StridedSlice", TD_ATTRS({"new_axis_mask", TD_INT_ATTR(1)}), x, one,
                        one, one);
    assert_refused_with("12", "Bitcast", TD_ATTRS({"type", TD_TYPE_ATTR(TD_UINT8)}), x);
}
END_TEST

START_TEST(what_moves_no_element_shares_its_buffer) {
    td_value *x = distinct(TD_STRING, SHAPE(1, 3));
    assert_view(result_of("StridedSlice", x, VECTOR(0), VECTOR(-9), VECTOR(-1)), x, SHAPE(1, 3));
    assert_view(result_of("ReverseV2", x, VECTOR(0)), x, SHAPE(1, 3));
    assert_view(op_result("SplitV", INPUTS(x, VECTOR(-1), NUMBER(1)), PARTS(1)), x, SHAPE(1, 3));
    td_value *numbers = VECTOR(3, 1, 2);
    assert_view(result_of("Unique", numbers), numbers, SHAPE(3));
}
END_TEST

START_TEST(an_empty_tensor_takes_no_time_however_wide) {
    td_value *x = distinct(TD_FLOAT32, SHAPE(2, HUGE_SIZE, 0));
    td_value *none = int64s(SHAPE(1, 2), 0, 0);
    assert_view(result_of("ReverseV2", x, VECTOR(1)), x, x->shape);
    assert_same(result_of("StridedSlice", x, VECTOR(0, -1), VECTOR(2, 0), VECTOR(1, -2)),
                picked(x, SHAPE(2, HUGE_SIZE / 2, 0), 0));
    assert_same(op_result("ReverseSequence", INPUTS(x, VECTOR(HUGE_SIZE, 1)),
                          TD_ATTRS({"seq_dim", TD_INT_ATTR(1)})),
                x);
    assert_same(result_of("SpaceToBatchND", x, VECTOR(HUGE_SIZE), none),
                picked(x, SHAPE(2 * HUGE_SIZE, 1, 0), 0));
    assert_same(result_of("Where", x), int64s(SHAPE(0, 3), 0));
}
END_TEST

START_TEST(sizes_that_overflow_are_refused) {
    td_value *x = distinct(TD_FLOAT32, SHAPE(4)), *wide = distinct(TD_FLOAT32, SHAPE(HUGE_SIZE, 0));
    assert_refused_with("more than the axis has", "SplitV", PARTS(3), x,
                        VECTOR(INT64_MAX, INT64_MAX, 6), NUMBER(0));
    assert_refused_with("at least 1", "Split", PARTS(0), NUMBER(0), x);
    td_value *none = int64s(SHAPE(1, 2), 0, 0), *huge = int64s(SHAPE(1, 2), INT64_MAX, INT64_MAX);
    assert_refused("too large", "SpaceToBatchND", wide, VECTOR(2), huge);
    assert_refused("too large", "BatchToSpaceND", wide, VECTOR(2), huge);
    assert_refused("too many", "SpaceToBatchND", wide, VECTOR(HUGE_SIZE), none);
    assert_refused("too many", "BatchToSpaceND", distinct(TD_FLOAT32, SHAPE(0, HUGE_SIZE)),
                   VECTOR(HUGE_SIZE), none);
    td_attrs mode = TD_ATTRS({"mode", TD_STRING_ATTR("SYMMETRIC")});
    assert_refused_with("too short", "MirrorPad", mode, x, huge);
    assert_refused_with("too short", "MirrorPadGrad", mode, x, huge);
    td_value *image = distinct(TD_FLOAT32, SHAPE(1, 0, 0, HUGE_SIZE));
    assert_refused_with("too many", "SpaceToDepth", BLOCK_SIZE(INT32_MAX), image);
    assert_refused_with("block_size", "DepthToSpace", BLOCK_SIZE(INT64_MAX), image);
    assert_refused_with("block_size", "DepthToSpace", BLOCK_SIZE(0), image);
}
END_TEST

START_TEST(blocks_may_span_every_axis_but_the_batch) {
    td_value *x = distinct(TD_INT16, SHAPE(2, 3, 1, 1, 1, 1, 1, 2, 1, 1, 1, 7));
    td_value *block = VECTOR(2, 1, 1, 1, 1, 1, 2, 1, 1, 1, 3);
    td_value *margins =
        int64s(SHAPE(11, 2), 1, 0, 0, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, 1, 0, 0, 0, 0, 0, 0, 1, 1);
    td_value *folded = result_of("SpaceToBatchND", x, block, margins);
    ck_assert(td_shape_equal(&folded->shape, &SHAPE(24, 2, 1, 1, 2, 1, 1, 2, 1, 1, 1, 3)));
    assert_same(result_of("BatchToSpaceND", folded, block, margins), x);
}
END_TEST

START_TEST(channels_may_come_first) {
    td_attrs first =
        TD_ATTRS({"block_size", TD_INT_ATTR(2)}, {"data_format", TD_STRING_ATTR("NCHW")});
    td_value *x = distinct(TD_FLOAT32, SHAPE(2, 4, 6, 3)), *order = VECTOR(0, 3, 1, 2);
    td_value *spatial = result_of("Transpose", x, order);
    td_value *deep =
        result_of("Transpose", op_result("SpaceToDepth", INPUTS(x), BLOCK_SIZE(2)), order);
    assert_same(op_result("SpaceToDepth", INPUTS(spatial), first), deep);
    assert_same(op_result("DepthToSpace", INPUTS(deep), first), spatial);
    assert_refused_with(
        "NCHW_VECT_C", "SpaceToDepth",
        TD_ATTRS({"block_size", TD_INT_ATTR(2)}, {"data_format", TD_STRING_ATTR("NCHW_VECT_C")}),
        x);
}
END_TEST

START_TEST(the_two_zeros_of_a_small_float_are_one_element) {
    td_value *x = tensor_from(TD_FLOAT16, SHAPE(3), (uint16_t[]){0x8000, 0x3c00, 0});
    assert_same(result_of("Unique", x), picked(x, SHAPE(2), 0, 1));
}
END_TEST

START_TEST(every_dtype_is_parsed_as_it_was_serialized) {
    for (td_dtype dtype = 0; (int)dtype < TD_DTYPE_LIMIT; dtype++) {
        if (td_dtype_in(dtype, TD_STORED)) {
            td_value *x = distinct(dtype, SHAPE(2, 3));
            assert_same(op_result("ParseTensor", INPUTS(result_of("SerializeTensor", x)),
                                  TD_ATTRS({"out_type", TD_TYPE_ATTR(dtype)})),
                        x);
        }
    }
}
END_TEST

START_TEST(long_searches_can_be_cancelled) {
    td_cancel cancel = {true, TD_NEVER};
    td_value *x = distinct(TD_INT32, SHAPE(1 << 18));
    assert_fails(run_op_until("Unique", INPUTS(x), TD_NO_ATTRS, &cancel, NULL), TD_CANCELLED, "");
    assert_fails(run_op_until("Where", INPUTS(x), TD_NO_ATTRS, &cancel, NULL), TD_CANCELLED, "");
    assert_fails(
        run_op_until("ListDiff", INPUTS(x, int32s(SHAPE(1), 0)), TD_NO_ATTRS, &cancel, NULL),
        TD_CANCELLED, "");
}
END_TEST

#define assert_quotes(text, limit, ...)                                                            \
    assert_refused_with("assertion failed: " text, "Assert",                                       \
                        TD_ATTRS({"summarize", TD_INT_ATTR(limit)}),                               \
                        tensor_from(TD_BOOL, SCALAR, &(bool){false}), __VA_ARGS__)

START_TEST(a_failed_assertion_quotes_its_data) {
    td_value *matrix = int32s(SHAPE(2, 3), 0, 1, 2, 3, 4, 5);
    assert_quotes("[[0 1 2]...] [7]", 3, matrix, NUMBER(7));
    assert_quotes("[[0 1 2][3...]...] [0 1 2 3...]", 4, matrix, VECTOR(0, 1, 2, 3, 4));
    assert_quotes("[[0 1 2][3 4 5]] []", -1, matrix, NO_NUMBERS);
    assert_quotes("[...]", 0, matrix);
    assert_quotes("[1.5 0.333333343] [0.1]", 3, floats(SHAPE(2), 1.5F, 1.0F / 3),
                  doubles(SCALAR, 0.1));
    assert_quotes("[a\\000\\033]", 3, tensor_from(TD_STRING, SCALAR, &(td_string){"a\0\33", 3}));
    assert_quotes("[", -1, distinct(TD_UINT64, SHAPE(100000)), matrix);
}
END_TEST

Suite *test_suite(void) {
    return SUITE_OF("array limits", ops_setup, ops_teardown, a_stride_of_any_size_takes_one_element,
                    new_axes_stop_at_the_limit_on_rank, what_moves_no_element_shares_its_buffer,
                    an_empty_tensor_takes_no_time_however_wide, sizes_that_overflow_are_refused,
                    blocks_may_span_every_axis_but_the_batch, channels_may_come_first,
                    the_two_zeros_of_a_small_float_are_one_element,
                    every_dtype_is_parsed_as_it_was_serialized, long_searches_can_be_cancelled,
                    a_failed_assertion_quotes_its_data);
}

/* Arithmetic on shapes and axes. */
#include "tests/ops/moving.h"

static void assert_pair(const td_value *results, const td_value *first, const td_value *second) {
    assert_same(&results[0], first);
    assert_same(&results[1], second);
}

START_TEST(broadcast_gradient_args_lists_the_axes_that_tensorflow_does) {
    const char *op = "BroadcastGradientArgs";
    assert_pair(result_of(op, VECTOR(1, 3), VECTOR(1, 3)), NO_NUMBERS, NO_NUMBERS);
    assert_pair(result_of(op, VECTOR(1, 3), VECTOR(3)), VECTOR(0), VECTOR(0));
    assert_pair(result_of(op, VECTOR(1, 2, 3), VECTOR(1, 1, 3)), VECTOR(0), VECTOR(0, 1));
    assert_pair(result_of(op, NO_NUMBERS, VECTOR(2, 3)), VECTOR(0, 1), NO_NUMBERS);
    assert_pair(result_of(op, VECTOR(1, 0), VECTOR(1, 1)), VECTOR(0), VECTOR(0, 1));
    assert_pair(result_of(op, int32s(SHAPE(2), 4, 1), int32s(SHAPE(1), 5)), int32s(SHAPE(1), 1),
                int32s(SHAPE(1), 0));
    assert_refused("do not broadcast", op, VECTOR(2), VECTOR(3));
    assert_refused("negative", op, VECTOR(-2), VECTOR(1));
    assert_refused("s1", op, VECTOR(2), int64s(SCALAR, 2));
}
END_TEST

START_TEST(reduced_shape_has_ones_at_the_axes) {
    td_value *shape = int32s(SHAPE(3), 4, 0, 6);
    assert_same(result_of("_ReducedShape", shape, NUMBER(1)), int32s(SHAPE(3), 4, 1, 6));
    assert_same(result_of("_ReducedShape", shape, VECTOR(-1, 0, 2)), int32s(SHAPE(3), 1, 0, 1));
    assert_same(result_of("_ReducedShape", VECTOR(4, 5), NO_NUMBERS), VECTOR(4, 5));
    assert_refused("axis 3 is outside", "_ReducedShape", shape, NUMBER(3));
    assert_refused("a scalar or a vector", "_ReducedShape", shape, int32s(SHAPE(1, 1), 0));
    assert_refused("shape", "_ReducedShape", NUMBER(3), NUMBER(0));
}
END_TEST

START_TEST(tile_gradient_args_merges_neighbouring_axes) {
    const char *op = "_TileGradientArgs";
    td_value *x = distinct(TD_FLOAT32, SHAPE(2, 3, 1, 4));
    assert_pair(result_of(op, x, VECTOR(5, 1, 6, 7)), VECTOR(5, 6, 42, 4), int32s(SHAPE(2), 0, 2));
    assert_pair(result_of(op, x, VECTOR(1, 0, 1, 1)), VECTOR(2, 0, 12), int32s(SHAPE(1), 1));
    assert_refused("too many", op, x, VECTOR(1, 1, INT64_MAX, 2));
    assert_refused("negative", op, x, VECTOR(1, 1, -1, 1));
    assert_refused("separate axes", op, distinct(TD_INT8, SHAPE(2, 2, 2, 2, 2, 2, 2)),
                   VECTOR(2, 2, 2, 2, 2, 2, 2));
}
END_TEST

START_TEST(invert_permutation_undoes_a_permutation) {
    const char *op = "InvertPermutation";
    assert_same(result_of(op, int32s(SHAPE(5), 3, 4, 0, 2, 1)), int32s(SHAPE(5), 2, 4, 3, 0, 1));
    assert_same(result_of(op, VECTOR(1, 2, 0)), VECTOR(2, 0, 1));
    assert_same(result_of(op, NO_NUMBERS), NO_NUMBERS);
    assert_refused("1 appears twice", op, VECTOR(1, 1, 0));
    assert_refused("2 is outside [0, 2)", op, VECTOR(0, 2));
    assert_refused("-1 is outside", op, VECTOR(-1, 0));
    assert_refused("x", op, NUMBER(0));
}
END_TEST

Suite *test_suite(void) {
    return SUITE_OF("axes", ops_setup, ops_teardown,
                    broadcast_gradient_args_lists_the_axes_that_tensorflow_does,
                    reduced_shape_has_ones_at_the_axes, tile_gradient_args_merges_neighbouring_axes,
                    invert_permutation_undoes_a_permutation);
}

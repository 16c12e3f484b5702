/* Ops that repeat a tensor or reorder its axes. */
#include "tests/ops/moving.h"

#include <stdlib.h>

START_TEST(broadcast_to_stretches_axes_of_size_one) {
    for (const td_dtype *dtype = moved_dtypes; *dtype; dtype++) {
        td_value *x = distinct(*dtype, SHAPE(2, 1));
        assert_same(result_of("BroadcastTo", x, VECTOR(2, 2, 3)),
                    picked(x, SHAPE(2, 2, 3), 0, 0, 0, 1, 1, 1, 0, 0, 0, 1, 1, 1));
        assert_same(result_of("BroadcastTo", x, VECTOR(HUGE_SIZE, 2, 0)),
                    picked(x, SHAPE(HUGE_SIZE, 2, 0), 0));
        assert_view(result_of("BroadcastTo", x, VECTOR(1, 2, 1)), x, SHAPE(1, 2, 1));
    }
}
END_TEST

START_TEST(broadcast_to_never_shrinks) {
    td_value *x = distinct(TD_FLOAT32, SHAPE(1, 3));
    assert_refused("cannot broadcast [1,3] to [3]", "BroadcastTo", x, VECTOR(3));
    assert_refused("cannot broadcast", "BroadcastTo", x, VECTOR(3, 1));
    assert_refused("cannot broadcast", "BroadcastTo", x, VECTOR(1, 0));
    assert_refused("negative", "BroadcastTo", x, VECTOR(-1, 3));
    assert_refused("too many", "BroadcastTo", x, VECTOR(INT64_MAX, 3));
}
END_TEST

START_TEST(tile_repeats_along_each_axis) {
    for (const td_dtype *dtype = moved_dtypes; *dtype; dtype++) {
        td_value *x = distinct(*dtype, SHAPE(2, 2)), *scalar = distinct(*dtype, SCALAR);
        assert_same(result_of("Tile", x, VECTOR(2, 2)),
                    picked(x, SHAPE(4, 4), 0, 1, 0, 1, 2, 3, 2, 3, 0, 1, 0, 1, 2, 3, 2, 3));
        assert_same(result_of("Tile", x, int32s(SHAPE(2), 1, 2)),
                    picked(x, SHAPE(2, 4), 0, 1, 0, 1, 2, 3, 2, 3));
        assert_same(result_of("Tile", x, VECTOR(HUGE_SIZE, 0)),
                    picked(x, SHAPE(2 * HUGE_SIZE, 0), 0));
        assert_view(result_of("Tile", x, VECTOR(1, 1)), x, SHAPE(2, 2));
        assert_view(result_of("Tile", scalar, NO_NUMBERS), scalar, SCALAR);
    }
}
END_TEST

START_TEST(tile_works_at_the_highest_rank) {
    td_value *x = distinct(TD_INT16, SHAPE(2, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 2));
    assert_same(result_of("Tile", x, VECTOR(1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 2)),
                picked(x, SHAPE(2, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 4), 0, 1, 0, 1, 2, 3, 2, 3));
}
END_TEST

START_TEST(tile_refuses_bad_multiples) {
    td_value *x = distinct(TD_FLOAT32, SHAPE(4, 1));
    assert_refused("a number for each axis of [4,1]", "Tile", x, VECTOR(2));
    assert_refused("multiples[1] is negative", "Tile", x, VECTOR(1, INT64_MIN));
    assert_refused("too many", "Tile", x, VECTOR((int64_t)1 << 62, 1));
    assert_refused("too many", "Tile", x, VECTOR(HUGE_SIZE, HUGE_SIZE));
}
END_TEST

START_TEST(transpose_reorders_axes) {
    for (const td_dtype *dtype = moved_dtypes; *dtype; dtype++) {
        td_value *matrix = distinct(*dtype, SHAPE(2, 3)), *box = distinct(*dtype, SHAPE(2, 3, 2));
        assert_same(result_of("Transpose", matrix, int32s(SHAPE(2), -1, 0)),
                    picked(matrix, SHAPE(3, 2), 0, 3, 1, 4, 2, 5));
        assert_same(result_of("Transpose", box, VECTOR(1, 2, 0)),
                    picked(box, SHAPE(3, 2, 2), 0, 6, 1, 7, 2, 8, 3, 9, 4, 10, 5, 11));
        assert_same(result_of("Transpose", box, VECTOR(1, 0, 2)),
                    picked(box, SHAPE(3, 2, 2), 0, 1, 6, 7, 2, 3, 8, 9, 4, 5, 10, 11));
    }
}
END_TEST

START_TEST(transpose_handles_large_tensors) {
    enum { BATCH = 3, ROWS = 257, COLUMNS = 131, COUNT = BATCH * ROWS * COLUMNS };
    int64_t *positions = calloc(COUNT, sizeof *positions);
    ck_assert_ptr_nonnull(positions);
    for (int index = 0; index < COUNT; index++) {
        int batch = index / ROWS / COLUMNS, column = index / ROWS % COLUMNS, row = index % ROWS;
        positions[index] = (batch * ROWS + row) * COLUMNS + column;
    }
    for (const td_dtype *dtype = moved_dtypes; *dtype; dtype++) {
        td_value *x = distinct(*dtype, SHAPE(BATCH, ROWS, COLUMNS));
        assert_same(result_of("Transpose", x, VECTOR(0, 2, 1)),
                    picked_from(x, SHAPE(BATCH, COLUMNS, ROWS), positions));
    }
    free(positions);
}
END_TEST

START_TEST(transpose_shares_the_buffer_when_no_element_moves) {
    td_value *x = distinct(TD_FLOAT32, SHAPE(2, 1, 3)),
             *empty = distinct(TD_FLOAT32, SHAPE(HUGE_SIZE, 0));
    assert_view(result_of("Transpose", x, VECTOR(1, 0, 2)), x, SHAPE(1, 2, 3));
    assert_view(result_of("Transpose", empty, VECTOR(1, 0)), empty, SHAPE(0, HUGE_SIZE));
}
END_TEST

START_TEST(transpose_refuses_what_is_no_permutation) {
    td_value *x = distinct(TD_FLOAT32, SHAPE(2, 3));
    assert_refused("axis 1 appears twice", "Transpose", x, VECTOR(1, -1));
    assert_refused("axis 2 is outside", "Transpose", x, VECTOR(0, 2));
    assert_refused("is outside", "Transpose", x, VECTOR(INT64_MIN, 1));
    assert_refused("a number for each axis", "Transpose", x, VECTOR(0, 1, 2));
}
END_TEST

Suite *test_suite(void) {
    return SUITE_OF("layout", ops_setup, ops_teardown, broadcast_to_stretches_axes_of_size_one,
                    broadcast_to_never_shrinks, tile_repeats_along_each_axis,
                    tile_works_at_the_highest_rank, tile_refuses_bad_multiples,
                    transpose_reorders_axes, transpose_handles_large_tensors,
                    transpose_shares_the_buffer_when_no_element_moves,
                    transpose_refuses_what_is_no_permutation);
}

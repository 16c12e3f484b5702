/* The strided copy, against a loop over single elements. */
#include "kernels/primitives/strided.h"
#include "tests/ops/boxes.h"
#include "tests/support/suite.h"

#include <stdlib.h>

static td_device device;
static td_kernel kernel = {.device = &device};

static void start_pool(void) {
    assert_ok(td_pool_create(3, &device.pool));
}

static void stop_pool(void) {
    td_pool_destroy(device.pool);
}

static void copy_one_by_one(const copy_case *box, int axis, char *to, const char *from) {
    if (axis == box->rank) {
        memcpy(to, from, box->element_size);
        return;
    }
    int64_t size = (int64_t)box->element_size;
    for (int64_t index = 0; index < box->dims[axis]; index++) {
        copy_one_by_one(box, axis + 1, to + index * box->to.strides[axis] * size,
                        from + index * box->from.strides[axis] * size);
    }
}

/* Compares whole buffers, so a write between the box's elements shows too. */
static void check_copy(copy_case *box) {
    size_t size = box->element_size, to_bytes = (size_t)box->to_count * size;
    char *source = malloc((size_t)box->from_count * size);
    char *actual = calloc(to_bytes, 1), *expected = calloc(to_bytes, 1);
    ck_assert(source && actual && expected);
    for (size_t byte = 0; byte < (size_t)box->from_count * size; byte++) {
        source[byte] = (char)(1 + (byte * 0x9e3779b97f4a7c15U >> 57));
    }
    box->to.data = actual;
    box->from.data = source;
    assert_ok(td_strided_copy(&kernel, size, box->rank, box->dims, &box->to, &box->from));
    copy_one_by_one(box, 0, expected + (size_t)box->to.offset * size,
                    source + (size_t)box->from.offset * size);
    ck_assert_msg(memcmp(actual, expected, to_bytes) == 0, "rank %d, elements of %zu bytes",
                  box->rank, size);
    free(source);
    free(actual);
    free(expected);
}

static void check_random_copies(int trials, int max_rank, int max_size, int64_t max_count) {
    for (int trial = 0; trial < trials; trial++) {
        copy_case box = random_box(max_rank, max_size, max_count);
        check_copy(&box);
    }
}

START_TEST(small_boxes_are_copied_in_any_layout) {
    check_random_copies(4000, 4, 12, 2000);
}
END_TEST

START_TEST(boxes_of_many_tiles_are_copied_in_any_layout) {
    check_random_copies(150, 3, 700, 150000);
    check_random_copies(40, 2, 200000, 300000);
}
END_TEST

START_TEST(matrices_whose_rows_compete_for_the_cache_are_transposed) {
    enum { ROWS = 203, COLUMNS = 1024 };
    for (size_t size = 1; size <= 16; size *= 2) {
        check_copy(&(copy_case){size,
                                2,
                                {COLUMNS - 3, ROWS},
                                .to.strides = {ROWS, 1},
                                .from.strides = {1, COLUMNS},
                                .to_count = ROWS * COLUMNS,
                                .from_count = ROWS * COLUMNS});
    }
}
END_TEST

START_TEST(axes_that_cannot_merge_are_copied_up_to_the_highest_rank) {
    check_random_copies(60, TD_STRIDED_MAX_RANK, 2, 20000);

    copy_case box = {1, TD_STRIDED_MAX_RANK, .to_count = 1 << 24, .from_count = 1 << 12};
    for (int axis = 0; axis < box.rank; axis++) {
        box.dims[axis] = 2;
        box.to.strides[axis] = 1 << (box.rank - 1 - axis);
        box.from.strides[axis] = axis % 2 ? 1 << (box.rank - 1 - axis) / 2 : 0;
    }
    check_copy(&box);
}
END_TEST

START_TEST(an_empty_box_touches_nothing_however_large_its_other_sizes) {
    td_layout nowhere = {.offset = INT64_MAX, .strides = {INT64_MAX, INT64_MIN, 1}};
    assert_ok(
        td_strided_copy(&kernel, 16, 3, (int64_t[]){INT64_MAX, INT64_MAX, 0}, &nowhere, &nowhere));
}
END_TEST

START_TEST(a_large_copy_can_be_cancelled) {
    td_cancel cancel = {.requested = true, .deadline = TD_NEVER};
    td_kernel cancelled = {.device = &device, .cancel = &cancel};
    int64_t count = 1 << 24;
    td_layout to = {calloc((size_t)count, 1), 0, {1}};
    ck_assert_ptr_nonnull(to.data);
    ck_assert_int_eq(td_strided_fill(&cancelled, 1, 1, &count, &to, "x"), TD_CANCELLED);
    ck_assert_ptr_nonnull(memchr(to.data, 0, (size_t)count));
    free(to.data);
}
END_TEST

Suite *test_suite(void) {
    return SUITE_OF("strided", start_pool, stop_pool, small_boxes_are_copied_in_any_layout,
                    boxes_of_many_tiles_are_copied_in_any_layout,
                    matrices_whose_rows_compete_for_the_cache_are_transposed,
                    axes_that_cannot_merge_are_copied_up_to_the_highest_rank,
                    an_empty_box_touches_nothing_however_large_its_other_sizes,
                    a_large_copy_can_be_cancelled);
}

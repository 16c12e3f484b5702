/* A GPU's strided copy and fill, in layouts that no op's case thought of, against the CPU's. */
#include "tests/cuda/conformance.h"
#include "tests/cuda/guarded_gpu.h"
#include "tests/ops/boxes.h"

static td_value *copy_on(td_device *device, const td_value *value) {
    td_value *copy = ops_values(1);
    assert_ok(td_value_init_copy(copy, &device->memory, value));
    return copy;
}

/* The whole target, so that a write between the box's elements shows too. */
static td_value *written_by(td_device *device, copy_case box, const td_value *before,
                            const td_value *source, bool fills) {
    td_kernel kernel = {.device = device};
    td_value *target = copy_on(device, before);
    box.to.data = td_value_data(target);
    box.from.data = td_value_data(copy_on(device, source));
    size_t size = box.element_size;
    assert_ok(
        fills ? td_strided_fill(&kernel, size, box.rank, box.dims, &box.to, td_value_data(source))
              : td_strided_copy(&kernel, size, box.rank, box.dims, &box.to, &box.from));
    assert_ok(td_value_move_to_host(target, NULL, true));
    return target;
}

static void check_random_boxes(int trials, int max_rank, int max_size, int64_t max_count) {
    for (int trial = 0; trial < trials; trial++) {
        copy_case box = random_box(max_rank, max_size, max_count);
        int64_t size = (int64_t)box.element_size;
        td_value *before = sample(TD_UINT8, SHAPE(box.to_count * size), 0, 256);
        td_value *source = sample(TD_UINT8, SHAPE(box.from_count * size), 0, 256);
        bool fills = trial % 4 == 0;
        assert_same(written_by(gpu_device(0), box, before, source, fills),
                    written_by(ops_device(), box, before, source, fills));
        ops_forget_values();
        check_guards();
    }
}

START_TEST(small_boxes_are_written_in_any_layout) {
    check_random_boxes(2000, 4, 12, 1000);
}
END_TEST

START_TEST(boxes_of_several_tiles_are_written_in_any_layout) {
    check_random_boxes(300, 3, 150, 8000);
}
END_TEST

START_TEST(boxes_are_written_up_to_the_highest_rank) {
    check_random_boxes(30, TD_STRIDED_MAX_RANK, 2, 2000);
}
END_TEST

START_TEST(many_small_parts_share_launches) {
    enum { COUNT = 100 };
    td_value *inputs[COUNT];
    for (int i = 0; i < COUNT; i++) {
        inputs[i] = any_sample(TD_FLOAT32, SHAPE(3));
    }
    conform("Pack", (op_inputs){inputs, COUNT}, TD_NO_ATTRS, 0);
    ck_assert_uint_eq(gpu_device(0)->counters.launches, 2);
}
END_TEST

Suite *test_suite(void) {
    return SUITE_OF("strided", conformance_setup, conformance_teardown,
                    small_boxes_are_written_in_any_layout,
                    boxes_of_several_tiles_are_written_in_any_layout,
                    boxes_are_written_up_to_the_highest_rank, many_small_parts_share_launches);
}

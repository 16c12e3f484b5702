/* How products reach cuBLAS. Their results are checked in cases/products.c. */
#include "kernels/cuda/stream.h"
#include "kernels/primitives/product.h"
#include "tests/cuda/conformance.h"
#include "tests/cuda/guarded_gpu.h"

static uint64_t calls_for(td_shape a, td_shape b) {
    uint64_t before = gpu_device(0)->counters.launches;
    conform("BatchMatMulV2", INPUTS(sample(TD_FLOAT32, a, 1, 2), sample(TD_FLOAT32, b, 1, 2)),
            TD_NO_ATTRS, 4);
    return gpu_device(0)->counters.launches - before;
}

START_TEST(a_batch_takes_few_calls_however_it_broadcasts) {
    ck_assert_uint_eq(calls_for(SHAPE(5, 6, 2, 3), SHAPE(5, 6, 3, 4)), 1);
    ck_assert_uint_eq(calls_for(SHAPE(5, 6, 2, 3), SHAPE(3, 4)), 1);
    ck_assert_uint_eq(calls_for(SHAPE(2, 3), SHAPE(5, 6, 3, 4)), 1);
    ck_assert_uint_eq(calls_for(SHAPE(5, 6, 2, 3), SHAPE(5, 1, 3, 4)), 1);
    ck_assert_uint_eq(calls_for(SHAPE(9, 1, 2, 3), SHAPE(2, 3, 4)), 2);
}
END_TEST

static td_value *on_gpu(td_value *value) {
    assert_ok(td_value_move(value, &gpu_device(0)->memory, NULL));
    return value;
}

START_TEST(products_that_repeat_are_replayed) {
    enum { STEPS = 4, PRODUCTS = 3 };
    td_value *sum = on_gpu(floats(SHAPE(1, 1), 0));
    td_value *terms = on_gpu(floats(SHAPE(2), 1, 2));
    td_product product = {
        TD_FLOAT32,        1, 2, 1, td_value_data(terms), td_value_data(terms), td_value_data(sum),
        .accumulate = true};
    for (int step = 0; step < STEPS; step++) {
        for (int i = 0; i < PRODUCTS; i++) {
            assert_ok(td_multiply(&(td_kernel){.device = gpu_device(0)}, &product));
        }
        assert_ok(td_cuda_flush(td_gpu_of(gpu_device(0))));
    }
    /* The first step meets the product, and the second the batch. */
    ck_assert_uint_eq(gpu_device(0)->counters.replays, STEPS - 2);
    assert_ok(td_value_move_to_host(sum, NULL, true));
    assert_same(sum, floats(SHAPE(1, 1), 5 * STEPS * PRODUCTS));
}
END_TEST

Suite *test_suite(void) {
    return SUITE_OF("products", conformance_setup, conformance_teardown,
                    a_batch_takes_few_calls_however_it_broadcasts,
                    products_that_repeat_are_replayed);
}

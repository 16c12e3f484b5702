/* Products when cuBLAS is missing, or memory is short. Only the stand-in can arrange that. */
#include "kernels/cuda/gpu.h"
#include "kernels/primitives/product.h"
#include "tests/cuda/conformance.h"
#include "tests/cuda/guarded_gpu.h"
#include "tests/cuda/standin/control.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static char controls[] = "/tmp/tensord-standin-XXXXXX";
static bool hides_cublas;
static td_value *sum, *terms;

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's names for --wrap */
void *__real_dlopen(const char *name, int flags);
void *__wrap_dlopen(const char *name, int flags);

void *__wrap_dlopen(const char *name, int flags) {
    return __real_dlopen(hides_cublas && strstr(name, "cublas") ? "libabsent.so" : name, flags);
}
/* NOLINTEND(bugprone-reserved-identifier) */

static void setup(void) {
    ck_assert(mkdtemp(controls));
    setenv(STANDIN_CONTROL, controls, 1);
    gpus_setup();
    sum = floats(SHAPE(1), 10);
    terms = floats(SHAPE(2), 1, 2);
    assert_ok(td_value_move(sum, &gpu_device(0)->memory, NULL));
    assert_ok(td_value_move(terms, &gpu_device(0)->memory, NULL));
}

static void teardown(void) {
    gpus_teardown();
    rmdir(controls);
}

static td_status add_five(void) {
    td_product product = {
        TD_FLOAT32,        1, 2, 1, td_value_data(terms), td_value_data(terms), td_value_data(sum),
        .accumulate = true};
    return td_multiply(&(td_kernel){.device = gpu_device(0)}, &product);
}

static void assert_sum(float expected) {
    assert_ok(td_gpu_health(td_gpu_of(gpu_device(0))));
    assert_ok(td_value_move_to_host(sum, NULL, true));
    assert_same(sum, floats(SHAPE(1), expected));
}

START_TEST(without_cublas_a_product_says_what_to_install) {
    hides_cublas = true;
    assert_fails(add_five(), TD_FAILED_PRECONDITION, "install libcublas.so.13");
    assert_sum(10);
}
END_TEST

START_TEST(a_shortage_of_memory_fails_one_product_and_writes_nothing) {
    char path[128];
    snprintf(path, sizeof path, "%s/" STANDIN_OUT_OF_MEMORY "0", controls);
    FILE *control = fopen(path, "w");
    ck_assert(control && fclose(control) == 0);
    assert_fails(add_five(), TD_RESOURCE_EXHAUSTED, "cuBLAS");
    ck_assert_int_eq(unlink(path), 0);
    assert_ok(add_five());
    assert_sum(15);
}
END_TEST

Suite *test_suite(void) {
    return SUITE_OF("blas faults", setup, teardown, without_cublas_a_product_says_what_to_install,
                    a_shortage_of_memory_fails_one_product_and_writes_nothing);
}

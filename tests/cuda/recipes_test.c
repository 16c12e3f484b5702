/* The source of fused kernels, and the cache that holds them. */
#include "kernels/cuda/kernel_cache.h"
#include "kernels/cuda/nvrtc.h"
#include "kernels/cuda/recipe.h"
#include "tests/cuda/guarded_gpu.h"
#include "tests/ops/numbers.h"

#include <stdlib.h>

typedef struct formula {
    td_formula number;
    uint8_t arity;
    bool is_test;
} formula;

#define IS_TEST_T false
#define IS_TEST_uint8_t true
#define ENTRY(name, arity, type, ...) {TD_FORMULA_##name, arity, IS_TEST_##type},
static const formula for_reals[] = {TD_REAL_FORMULAS(ENTRY) TD_MAINLY_FLOAT_FORMULAS(ENTRY)
                                        TD_SERIAL_REAL_FORMULAS(ENTRY)};
static const formula for_floats[] = {TD_FLOAT_FORMULAS(ENTRY) TD_SERIAL_FLOAT_FORMULAS(ENTRY)};

static void write_kernel(const td_recipe *recipe, FILE *source) {
    char name[32];
    snprintf(name, sizeof name, "kernel_%ld", ftell(source));
    td_recipe_write(recipe, name, source);
}

/* Chains of them, which keep nothing but their ends and the tests. */
static void write_formulas(const formula *formulas, size_t count, td_dtype dtype, FILE *source) {
    for (size_t done = 0; done < count;) {
        td_recipe recipe = {2, 0, {dtype, TD_FLOAT64}}; /* the second makes the packs short */
        uint8_t latest = 0;
        for (; done < count && recipe.step_count < TD_FUSED_STEPS; done++) {
            formula next = formulas[done];
            recipe.steps[recipe.step_count] = (td_recipe_step){{TD_RULE_FORMULA, next.number},
                                                               next.is_test ? TD_BOOL : dtype,
                                                               next.is_test,
                                                               next.arity,
                                                               {latest}};
            latest = next.is_test ? latest : TD_FUSED_INPUTS + recipe.step_count;
            recipe.step_count++;
        }
        recipe.steps[latest - TD_FUSED_INPUTS].is_output = true;
        write_kernel(&recipe, source);
    }
}

static void write_casts(FILE *source) {
    td_recipe recipe = {1, 0, {TD_FLOAT64}};
    FOR_EACH_DTYPE(dtype, TD_REALS | TD_DTYPE_BIT(TD_BOOL)) {
        uint8_t latest = recipe.step_count ? TD_FUSED_INPUTS + recipe.step_count - 1 : 0;
        recipe.steps[recipe.step_count++] =
            (td_recipe_step){{TD_RULE_CAST}, dtype, true, 1, {latest}};
    }
    write_kernel(&recipe, source);
}

START_TEST(every_formula_and_dtype_compiles) {
    char *text;
    size_t size;
    FILE *source = open_memstream(&text, &size);
    FOR_EACH_DTYPE(dtype, TD_DTYPE_BIT(TD_FLOAT16) | TD_DTYPE_BIT(TD_FLOAT64) |
                              TD_DTYPE_BIT(TD_INT8) | TD_DTYPE_BIT(TD_UINT64)) {
        write_formulas(for_reals, COUNT_OF(for_reals), dtype, source);
        if (td_dtype_in(dtype, TD_FLOATS)) {
            write_formulas(for_floats, COUNT_OF(for_floats), dtype, source);
        }
    }
    write_casts(source);
    ck_assert_int_eq(fclose(source), 0);
    void *image;
    assert_ok(td_nvrtc_compile(text, 90, &image));
    ck_assert_mem_eq(image, "\177ELF", 4);
    free(image);
    free(text);
}
END_TEST

START_TEST(an_error_quotes_the_compiler) {
    void *image;
    assert_fails(td_nvrtc_compile("int broken = missing;", 90, &image), TD_INTERNAL, "missing");
}
END_TEST

/* A recipe for each slope. */
static td_cuda_function *acquire(td_gpu *gpu, int slope) {
    td_recipe recipe = {1, 1, {TD_FLOAT32}};
    recipe.steps[0] = (td_recipe_step){
        {TD_RULE_WITH_CONSTANT, TD_FORMULA_leaky_relu, (float)slope}, TD_FLOAT32, true, 1};
    return td_kernel_cache_acquire(gpu, &recipe);
}

static void crowd(td_gpu *gpu, int first_slope) {
    for (int i = 0; i < TD_CACHED_KERNELS; i++) {
        ck_assert_ptr_null(acquire(gpu, first_slope + i));
    }
}

START_TEST(a_kernel_makes_way_only_when_it_is_not_in_use) {
    td_gpu *gpu = td_gpu_of(gpu_device(0));
    assert_ok(td_gpu_enter(gpu));
    ck_assert_ptr_null(acquire(gpu, 0));
    td_cuda_function *function = acquire(gpu, 0);
    ck_assert_ptr_nonnull(function);
    assert_ok(td_cuda_prepare(gpu, function));
    crowd(gpu, 1);
    ck_assert_ptr_eq(acquire(gpu, 0), function);
    td_kernel_cache_release(function);
    td_kernel_cache_release(function);
    crowd(gpu, 1 + TD_CACHED_KERNELS);
    ck_assert_ptr_null(acquire(gpu, 0));
    ck_assert_uint_eq(gpu->device->counters.compilations, 1);
}
END_TEST

static bool hides_nvrtc;

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's names for --wrap */
void *__real_dlopen(const char *name, int flags);
void *__wrap_dlopen(const char *name, int flags);

void *__wrap_dlopen(const char *name, int flags) {
    return hides_nvrtc && strstr(name, "nvrtc") ? NULL : __real_dlopen(name, flags);
}
/* NOLINTEND(bugprone-reserved-identifier) */

START_TEST(without_nvrtc_a_fusion_declines_and_keeps_its_inputs) {
    hides_nvrtc = true;
    td_value *x = floats(SHAPE(2), 1, 2);
    td_binding negate;
    assert_ok(bind_op("Neg", INPUTS(x), TD_NO_ATTRS, &negate));
    td_fusion fusion = {{1, 1, {TD_FLOAT32}}, {&negate}};
    fusion.recipe.steps[0] =
        (td_recipe_step){{TD_RULE_FORMULA, TD_FORMULA_negate}, TD_FLOAT32, true, 1};
    td_kernel kernel = {.device = gpu_device(0),
                        .inputs = x,
                        .outputs = ops_values(1),
                        .input_count = 1,
                        .output_count = 1};
    for (int i = 0; i < 3; i++) {
        bool has_run;
        assert_ok(td_fusion_run(&fusion, &kernel, NULL, &has_run));
        ck_assert(!has_run && td_value_is_empty(kernel.outputs));
    }
    assert_same(x, floats(SHAPE(2), 1, 2));
    ck_assert_uint_eq(kernel.device->counters.failed_compilations, 1);
    ck_assert_ptr_nonnull(strstr(gpu_warning, "could have fused: libnvrtc"));
}
END_TEST

START_TEST(what_cannot_be_compiled_is_tried_once) {
    td_gpu *gpu = td_gpu_of(gpu_device(0));
    assert_ok(td_gpu_enter(gpu));
    gpu->architecture = 990; /* as if the GPU were newer than NVRTC */
    for (int i = 0; i < 4; i++) {
        ck_assert_ptr_null(acquire(gpu, 0));
    }
    ck_assert_uint_eq(gpu->device->counters.failed_compilations, 1);
}
END_TEST

Suite *test_suite(void) {
    return SUITE_OF("recipes", gpus_setup, gpus_teardown, every_formula_and_dtype_compiles,
                    an_error_quotes_the_compiler, a_kernel_makes_way_only_when_it_is_not_in_use,
                    without_nvrtc_a_fusion_declines_and_keeps_its_inputs,
                    what_cannot_be_compiled_is_tried_once);
}

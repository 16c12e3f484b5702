/* Every op that has a CUDA kernel, in every dtype, against the CPU. Each family is a test, so
 * CK_RUN_CASE picks one; TENSORD_TEST_OP picks an op. */
#include "kernels/containers/container.h"
#include "kernels/registry.h"
#include "tests/cuda/conformance.h"

#include <stdlib.h>

#define DECLARE(name) extern const conformance_case name##_cases[];
CONFORMANCE_FAMILIES

/* TD_NO_DTYPE's bit alone if the op has no type attribute. */
static td_dtype_set dtypes_of(const conformance_case *test) {
    const td_signature *signature = td_registry_find(ops_registry(), test->op);
    ck_assert_msg(signature && signature->op->run[TD_BACKEND_CUDA], "%s has no CUDA kernel",
                  test->op);
    for (int i = 0; i < signature->attr_count; i++) {
        const td_attr_spec *attr = &signature->attrs[i];
        if (test->attr ? strcmp(attr->name, test->attr) == 0 : attr->kind == TD_ATTR_TYPE) {
            return attr->allowed & TD_STORED & ~TD_DTYPE_BIT(TD_STRING) & ~signature->op->cpu_only;
        }
    }
    ck_assert_msg(!test->attr, "%s has no attribute %s", test->op, test->attr);
    return TD_DTYPE_BIT(TD_NO_DTYPE);
}

static void try_family(const conformance_case *cases) {
    const char *only = getenv("TENSORD_TEST_OP");
    for (const conformance_case *test = cases; test->op; test++) {
        td_dtype_set dtypes = !only || strcmp(only, test->op) == 0 ? dtypes_of(test) : 0;
        for (; dtypes; dtypes &= dtypes - 1) {
            td_dtype dtype = __builtin_ctz(dtypes);
            size_t before = gpu_comparisons();
            test->try(test->op, dtype);
            ck_assert_msg(gpu_comparisons() > before, "%s never ran on the GPU for %s", test->op,
                          dtype ? td_dtype_name(dtype) : "its one dtype");
            ops_forget_values();
        }
    }
}

#undef DECLARE
#define DECLARE(name)                                                                              \
    START_TEST(name) {                                                                             \
        try_family(name##_cases);                                                                  \
    }
CONFORMANCE_FAMILIES

static bool has_case(const char *op) {
#undef DECLARE
#define DECLARE(name) name##_cases,
    static const conformance_case *const families[] = {CONFORMANCE_FAMILIES};
    for (size_t i = 0; i < COUNT_OF(families); i++) {
        for (const conformance_case *test = families[i]; test->op; test++) {
            if (strcmp(test->op, op) == 0) {
                return true;
            }
        }
    }
    return false;
}

/* Lists, optionals and tensor arrays mean something only among other ops, so the programs of
 * tests/tensorflow/test_gpu.py cover them. */
static bool is_on_containers(const td_op *op) {
    return op->shape == td_shape_left_to_kernel &&
           ((op->inputs && strstr(op->inputs, ": resource")) ||
            (op->outputs && strstr(op->outputs, ": resource")));
}

START_TEST(every_cuda_kernel_has_a_case) {
    for (size_t i = 0; i < ops_registry()->count; i++) {
        const td_op *op = td_registry_at(ops_registry(), i)->op;
        /* One with no variable or outputs to compare is left to the tests of whole runs. */
        bool is_comparable = op->outputs || td_registry_at(ops_registry(), i)->writes_variables;
        ck_assert_msg(!op->run[TD_BACKEND_CUDA] || !is_comparable || has_case(op->name) ||
                          is_on_containers(op),
                      "%s has no case", op->name);
    }
}

#undef DECLARE
#define DECLARE(name) name,

Suite *test_suite(void) {
    return SUITE_OF("conformance", conformance_setup, conformance_teardown,
                    CONFORMANCE_FAMILIES every_cuda_kernel_has_a_case);
}

/* Computing each element of a tensor from the matching elements of others, which broadcast. */
#pragma once

#include "kernels/formulas/list.h"
#include "kernels/primitives/dispatch.h"

/* The dtype in which arithmetic on a stored one is done. */
static inline td_dtype td_compute_dtype(td_dtype dtype) {
    if (td_dtype_in(dtype, TD_DTYPE_BIT(TD_FLOAT16) | TD_DTYPE_BIT(TD_BFLOAT16) | TD_FLOAT8S)) {
        return TD_FLOAT32;
    }
    return dtype == TD_BOOL ? TD_UINT8 : dtype;
}

/* Elements of one dtype, which a primitive converts to or from another as it goes. */
typedef struct td_array {
    void *data;
    const td_shape *shape;
    td_dtype stored, computed;
    /* Only a GPU heeds this. It allows it for an operand of one element, which it reads at once. */
    bool is_on_host;
} td_array;

/* A value that is taken in its compute dtype. */
static inline td_array td_array_computed(const td_value *value) {
    return (td_array){td_value_data(value), &value->shape, value->dtype,
                      td_compute_dtype(value->dtype), td_value_is_on_host(value)};
}

/* A value that is taken as it is. */
static inline td_array td_array_stored(const td_value *value) {
    return (td_array){td_value_data(value), &value->shape, value->dtype, value->dtype,
                      td_value_is_on_host(value)};
}

/* A number in host memory, such as a local variable. */
static inline td_array td_array_scalar(const void *element, td_dtype stored, td_dtype computed) {
    static const td_shape scalar = {0};
    return (td_array){(void *)element, &scalar, stored, computed, true};
}

enum { TD_MAP_MAX_OPERANDS = 3 };

typedef enum td_map_kind {
    /* `formula`, of operands that share a computed dtype. A test's result is bool, as stored. */
    TD_MAP_FORMULA,
    /* Of (bool, if true, if false), all as stored. A GPU takes elements of up to 8 bytes. */
    TD_MAP_SELECT,
    /* One operand with the result's count, from its stored dtype to the result's, as Cast does.
     * The two do not overlap. A GPU takes no complex dtype. */
    TD_MAP_CONVERT,
    /* Likewise, but a float that loses precision is rounded towards zero. */
    TD_MAP_TRUNCATE,
} td_map_kind;

/* Every operand's shape broadcasts to the result's. The result may be an operand. */
typedef struct td_mapping {
    td_formula formula;
    int operand_count;
    td_array operands[TD_MAP_MAX_OPERANDS], result;
    td_map_kind kind;
} td_mapping;

TD_CHECKED td_status td_cpu_map(const td_mapping *map, const td_kernel *kernel);
TD_CHECKED td_status td_cuda_map(const td_mapping *map, const td_kernel *kernel);

/* If it fails other than by being cancelled, it has written nothing. */
TD_CHECKED static inline td_status td_mapping_run(const td_mapping *map, const td_kernel *kernel) {
    return TD_DISPATCH(kernel, map, map, kernel);
}

TD_CHECKED td_status td_cpu_sum(td_kernel *kernel, const td_value *terms, int count,
                                const td_value *result);
TD_CHECKED td_status td_cuda_sum(td_kernel *kernel, const td_value *terms, int count,
                                 const td_value *result);

/* Adds two or more values of the result's shape and dtype, in order, and rounds only at the end.
 * The result may be any of them. */
TD_CHECKED static inline td_status td_sum(td_kernel *kernel, const td_value *terms, int count,
                                          const td_value *result) {
    return TD_DISPATCH(kernel, sum, kernel, terms, count, result);
}

TD_CHECKED td_status td_cpu_find(td_kernel *kernel, const td_value *value, td_formula test,
                                 bool answer, bool *out_found);
TD_CHECKED td_status td_cuda_find(td_kernel *kernel, const td_value *value, td_formula test,
                                  bool answer, bool *out_found);

/* Whether a test, which is a formula of one operand, gives `answer` for any element. It waits for a
 * GPU, unless the value is on the host. */
TD_CHECKED static inline td_status td_find(td_kernel *kernel, const td_value *value,
                                           td_formula test, bool answer, bool *out_found) {
    return TD_DISPATCH(kernel, find, kernel, value, test, answer, out_found);
}

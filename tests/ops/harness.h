/* Runs one op in this process, as the daemon's executor would, with no graph and no daemon. */
#pragma once

#include "kernels/binding.h"
#include "kernels/kernel.h"
#include "tests/support/suite.h"

/* The fixture for SUITE_OF. Teardown fails the test if a buffer leaked. */
void ops_setup(void);
void ops_teardown(void);
/* Frees every value so far, for a test that makes many large ones. */
void ops_forget_values(void);

td_device *ops_device(void);
const struct td_registry *ops_registry(void);

#define SHAPE(...) ((td_shape){sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t), {__VA_ARGS__}})
#define SCALAR ((td_shape){0})

/* Every value here belongs to the harness, and lasts until teardown. */
td_value *ops_values(size_t count); /* empty ones */
td_value *tensor_from(td_dtype dtype, td_shape shape, const void *elements);
#define floats(shape, ...) tensor_from(TD_FLOAT32, shape, (const float[]){__VA_ARGS__})
#define doubles(shape, ...) tensor_from(TD_FLOAT64, shape, (const double[]){__VA_ARGS__})
#define int32s(shape, ...) tensor_from(TD_INT32, shape, (const int32_t[]){__VA_ARGS__})
#define int64s(shape, ...) tensor_from(TD_INT64, shape, (const int64_t[]){__VA_ARGS__})

/* An input for a variable argument, of either style, that starts with a copy of `initial`. */
td_value *ref_variable(const td_value *initial);
td_value *resource_variable(const td_value *initial);
td_value *variable_contents(const td_value *variable);

typedef struct op_inputs {
    td_value *const *items;
    size_t count;
} op_inputs;

#define INPUTS(...)                                                                                \
    ((op_inputs){(td_value *const[]){__VA_ARGS__},                                                 \
                 sizeof((td_value *const[]){__VA_ARGS__}) / sizeof(td_value *)})

TD_CHECKED td_status bind_op(const char *op, op_inputs inputs, td_attrs attrs,
                             td_binding *out_binding);

/* Points `*out_outputs`, unless that is NULL, at the op's outputs. Every buffer is allocated full
 * of a poison pattern and between guard bytes, which are checked. An op that may work in place is
 * run both ways, and the results must agree. The inputs are never changed, variables aside. */
TD_CHECKED td_status run_op(const char *op, op_inputs inputs, td_attrs attrs,
                            td_value **out_outputs);

/* The same, until `cancel` says to stop. */
TD_CHECKED td_status run_op_until(const char *op, op_inputs inputs, td_attrs attrs,
                                  const td_cancel *cancel, td_value **out_outputs);

/* The same, for an op that must succeed. */
td_value *op_result(const char *op, op_inputs inputs, td_attrs attrs);

/* The same dtype, shape and bits; for strings, the same text. */
void assert_same(const td_value *actual, const td_value *expected);

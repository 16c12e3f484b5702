/* For tests of ops that only move elements: inputs whose elements can be told apart, and results
 * described by where each element came from. */
#pragma once

#include "tests/ops/harness.h"

#define NUMBER(number) int32s(SCALAR, number)
#define VECTOR(...) int64s(SHAPE(sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t)), __VA_ARGS__)
#define NO_NUMBERS int64s(SHAPE(0), 0)

/* A size that only an empty tensor can have. */
#define HUGE_SIZE ((int64_t)1 << 50)

/* One dtype of each element size, and strings; then TD_NO_DTYPE. */
extern const td_dtype moved_dtypes[];

/* Pseudo-random elements, which differ from call to call. */
td_value *distinct(td_dtype dtype, td_shape shape);

/* Elements of `source`, by their flat positions. -1 is zero, or the empty string. */
td_value *picked_from(const td_value *source, td_shape shape, const int64_t *positions);
#define picked(source, shape, ...) picked_from(source, shape, (const int64_t[]){__VA_ARGS__})

/* The result has the elements of `source` under `shape`, in the very same buffer. */
void assert_view(const td_value *result, const td_value *source, td_shape shape);

#define result_of(op, ...) op_result(op, INPUTS(__VA_ARGS__), TD_NO_ATTRS)

#define assert_refused_with(phrase, op, attrs, ...)                                                \
    assert_fails(run_op(op, INPUTS(__VA_ARGS__), attrs, NULL), TD_INVALID_ARGUMENT, phrase)
#define assert_refused(phrase, op, ...) assert_refused_with(phrase, op, TD_NO_ATTRS, __VA_ARGS__)

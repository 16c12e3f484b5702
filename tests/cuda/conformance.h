/* Checks a GPU's kernels against the CPU's, one op at a time, with no daemon.
 *
 * Each file in cases/ lists the ops of a family, with a function that tries one of them for a
 * dtype. It is called for every dtype that the op allows on a GPU. An op that has a CUDA kernel and
 * no case fails the suite. Values are made as in tests/ops. */
#pragma once

#include "tests/ops/numbers.h"

typedef struct conformance_case {
    const char *op;
    /* It must compare at least one result that the GPU computed. */
    void (*try)(const char *op, td_dtype dtype);
    /* The type attribute whose dtypes to go through. NULL is the op's first; an op with none is
     * tried once, with TD_NO_DTYPE. */
    const char *attr;
} conformance_case;

/* Defines NAME_cases, for the list in meson.build. */
#define CONFORMANCE_CASES(name, ...) const conformance_case name##_cases[] = {__VA_ARGS__, {NULL}}

/* Runs the op, which must succeed, on both devices, and compares its outputs and variables. Floats
 * may differ by `ulps` times their dtype's epsilon, relative to the larger of 1 and the CPU's
 * result; with 0, they must be equal. Any NaN matches any other. Variables keep their values from
 * before.
 *
 * The GPU's buffers start as poison and lie between guard bytes. It runs the op with its inputs
 * resident; again in place, if the op may work so; and again with its scalars on the host, if it
 * takes them so. */
void conform(const char *op, op_inputs inputs, td_attrs attrs, number ulps);

/* The same for an op that must fail: with one status and message, and no variable changed. */
void conform_failure(const char *op, op_inputs inputs, td_attrs attrs);

/* `sample` for any stored dtype but string: random bits where there are no plain numbers. */
td_value *any_sample(td_dtype dtype, td_shape shape);

/* The most threads of a launch: over this many items, a kernel's threads stride. */
int64_t grid_threads(void);

/* The results that were compared so far, of ops that ran on the GPU. */
size_t gpu_comparisons(void);

void conformance_setup(void);
void conformance_teardown(void);

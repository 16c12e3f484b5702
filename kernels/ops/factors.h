/* A tensor that is passed as the factors of a product, so that the op that takes it can multiply
 * and use each part while that is in the cache. The planner arranges this, for the CPU.
 *
 * Factors are two inputs in a row. Shapes are known only at run time, so the tensor may turn out to
 * be no product of two matrices: the first input is then a scalar, and the second the tensor. */
#pragma once

#include "kernels/kernel.h"
#include "kernels/primitives/product.h"

/* The first attributes of an op that takes factors. */
#define TD_FACTORS_ATTRS "transpose_a: bool = false, transpose_b: bool = false, "
enum { TD_FACTORS_ATTR_COUNT = 2 };

typedef struct td_factors {
    const td_value *a, *b;
    bool transpose_a, transpose_b;
} td_factors;

static inline td_factors td_factors_at(const td_kernel *kernel, int input) {
    return (td_factors){&kernel->inputs[input], &kernel->inputs[input + 1], kernel->attrs[0].flag,
                        kernel->attrs[1].flag};
}

static inline bool td_factors_are_multiplied(td_factors factors) {
    return factors.a->shape.rank == 0;
}

/* Checks them, and gives the tensor's shape. */
TD_CHECKED td_status td_factors_shape(td_factors factors, td_shape *out_shape);

/* For checked factors that are not multiplied. */
td_product td_factors_product(td_factors factors, void *c);

double td_factors_cost(td_factors factors);

/* Whether an op that adds factors to a tensor can then apply the op of this name. */
bool td_factors_can_activate(const char *op);

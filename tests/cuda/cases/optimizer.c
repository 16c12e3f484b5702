/* The steps of optimizers, dense and sparse. */
#include "tests/cuda/conformance.h"

/* A GPU may fuse a product with a sum, and a row takes several steps. */
enum { ULPS = 8, MOST_INPUTS = 12 };

/* A letter for each input: variable, setting, gradient. The first name that fits counts. */
static const char *inputs_of(const char *op) {
    static const char *const layouts[][2] = {{"Descent", "vsg"},
                                             {"Momentum", "vvsgs"},
                                             {"AdagradV2", "vvssg"},
                                             {"Adagrad", "vvsg"},
                                             {"CenteredRMSProp", "vvvvssssg"},
                                             {"RMSProp", "vvvssssg"},
                                             {"Adam", "vvvssssssg"}};
    size_t i = 0;
    while (!strstr(op, layouts[i][0])) {
        i++;
    }
    return layouts[i][1];
}

/* `items` has room for them. Each slot is greater than the last, so that variances are positive. */
static op_inputs make_inputs(const char *op, td_dtype dtype, td_shape shape, td_value *indices,
                             td_value **items) {
    size_t count = 0;
    for (const char *kind = inputs_of(op); *kind; kind++) {
        if (*kind == 'v') {
            number least = 0.25 + (number)(count * count);
            td_value *initial = sample(dtype, shape, least, least + 0.5);
            items[count++] =
                strstr(op, "Resource") ? resource_variable(initial) : ref_variable(initial);
        } else if (*kind == 's') {
            items[count++] = sample(dtype, SCALAR, 0.2, 0.6);
        } else if (indices) {
            shape.dims[0] = indices->shape.dims[0];
            items[count++] = sample(dtype, shape, -1, 1);
            items[count++] = indices;
        } else {
            items[count++] = sample(dtype, shape, -1, 1);
        }
    }
    return (op_inputs){items, count};
}

static void try_step(const char *op, td_dtype dtype, td_shape shape, td_value *indices, bool flag) {
    td_value *items[MOST_INPUTS];
    conform(op, make_inputs(op, dtype, shape, indices, items),
            TD_ATTRS({"use_nesterov", TD_BOOL_ATTR(flag)}, {"update_slots", TD_BOOL_ATTR(flag)}),
            ULPS);
}

static void try_dense(const char *op, td_dtype dtype) {
    for (int flag = 0; flag < 2; flag++) {
        try_step(op, dtype, SHAPE(5, 15), NULL, flag);
    }
    if (strcmp(op, "ApplyAdagrad") != 0) {
        return;
    }
    int64_t lanes = 16 / (int64_t)td_dtype_size(dtype);
    int64_t counts[] = {0, 1, lanes - 1, lanes, lanes + 1, 256 * lanes, 257 * lanes + 1};
    for (size_t i = 0; i < COUNT_OF(counts); i++) {
        try_step(op, dtype, SHAPE(counts[i]), NULL, true);
    }
    if (dtype == TD_FLOAT64) {
        try_step(op, dtype, SHAPE(lanes * grid_threads() + 3), NULL, true);
    }
}

static void try_sparse(const char *op, td_dtype dtype) {
    for (int flag = 0; flag < 2; flag++) {
        try_step(op, dtype, SHAPE(6, 2, 8), int32s(SHAPE(6), 4, 1, 4, 0, 4, 1), flag);
        try_step(op, dtype, SHAPE(6, 3), int64s(SHAPE(4), 0, 2, 2, 5), flag);
    }
    if (strcmp(op, "SparseApplyAdagrad") != 0) {
        return;
    }
    td_value *items[MOST_INPUTS];
    conform_failure(op, make_inputs(op, dtype, SHAPE(6, 3), int32s(SHAPE(3), 1, 6, -1), items),
                    (td_attrs){0});
    try_step(op, dtype, SHAPE(6), int32s(SHAPE(1), 5), true);
    try_step(op, dtype, SHAPE(6, 0), int32s(SHAPE(1), 5), true);
    try_step(op, dtype, SHAPE(6, 3), sample(TD_INT32, SHAPE(0), 0, 6), true);
    try_step(op, dtype, SHAPE(5000), sample(TD_INT32, SHAPE(700), 0, 5000), true);
}

/* clang-format off */
#define DENSE(name) {name, try_dense}, {"Resource" name, try_dense}
#define BOTH(name) DENSE(name), {"Sparse" name, try_sparse}, {"ResourceSparse" name, try_sparse}
/* clang-format on */

CONFORMANCE_CASES(optimizer, DENSE("ApplyGradientDescent"), DENSE("ApplyAdam"),
                  BOTH("ApplyMomentum"), BOTH("ApplyAdagrad"), BOTH("ApplyAdagradV2"),
                  BOTH("ApplyRMSProp"), BOTH("ApplyCenteredRMSProp"));

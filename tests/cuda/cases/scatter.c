/* The ops that write slices by index. Repeats apply in order, so even floats match exactly. */
#include "tests/cuda/conformance.h"

static td_value *target_for(const char *op, td_dtype dtype, td_shape shape) {
    td_value *initial = any_sample(dtype, shape);
    if (strstr(op, "Tensor")) {
        return initial;
    }
    return strstr(op, "Resource") ? resource_variable(initial) : ref_variable(initial);
}

/* Many products and quotients should neither overflow nor vanish. */
static td_value *updates_for(const char *op, td_dtype dtype, td_shape shape) {
    if (strstr(op, "Mul") || strstr(op, "Div")) {
        return td_dtype_in(dtype, TD_FLOATS) ? sample(dtype, shape, 0.5, 2)
                                             : sample(dtype, shape, 1, 4);
    }
    return any_sample(dtype, shape);
}

static void try_list(const char *op, td_dtype dtype, int64_t rows, int64_t width, int64_t count) {
    conform(op,
            INPUTS(target_for(op, dtype, SHAPE(rows, width)),
                   sample(TD_INT32, SHAPE(count), 0, rows),
                   updates_for(op, dtype, SHAPE(count, width))),
            (td_attrs){0}, 0);
}

static void try_rows(const char *op, td_dtype dtype) {
    try_list(op, dtype, 7, 3, 20);
    try_list(op, dtype, 7, 16, 20);
    td_value *target = target_for(op, dtype, SHAPE(4, 8)), *scalar = updates_for(op, dtype, SCALAR);
    conform(op, INPUTS(target, int64s(SHAPE(2, 2), 3, 0, 3, 1), scalar), (td_attrs){0}, 0);
    conform_failure(op, INPUTS(target, int32s(SHAPE(2), 0, 4), scalar), (td_attrs){0});
    if (strstr(op, "Div") && td_dtype_in(dtype, TD_INTEGERS)) {
        conform_failure(op, INPUTS(target, int32s(SHAPE(1), 2), numbers(dtype, SCALAR, 0)),
                        (td_attrs){0});
    }
    if (dtype == TD_FLOAT32 &&
        (strcmp(op, "ScatterAdd") == 0 || strcmp(op, "ScatterUpdate") == 0)) {
        try_list(op, dtype, 7, 0, 20);
        try_list(op, dtype, 7, 3, 0);
        try_list(op, dtype, 1, 4, 100);
        try_list(op, dtype, 5000, 1, 3000); /* sorting takes two digits */
        try_list(op, dtype, 2, grid_threads() / 2 + 1, 8);
    }
}

static void try_tuples(const char *op, td_dtype dtype) {
    td_shape shape = SHAPE(3, 3, 8);
    td_value *target = target_for(op, dtype, shape);
    conform(op,
            INPUTS(target, sample(TD_INT32, SHAPE(2, 9, 3), 0, 3), any_sample(dtype, SHAPE(2, 9))),
            (td_attrs){0}, 0);
    op_inputs strays =
        INPUTS(target, int64s(SHAPE(4, 2), 1, 2, 3, 0, 1, 2, 0, 1), any_sample(dtype, SHAPE(4, 8)));
    conform(op, strays, TD_ATTRS({"bad_indices_policy", TD_STRING_ATTR("IGNORE")}), 0);
    conform_failure(op, strays, (td_attrs){0});
}

static void try_fresh(const char *op, td_dtype dtype) {
    conform(op,
            INPUTS(sample(TD_INT32, SHAPE(30, 2), 0, 4), any_sample(dtype, SHAPE(30, 4)),
                   int32s(SHAPE(3), 5, 4, 4)),
            (td_attrs){0}, 0);
}

/* clang-format off */
#define ROWS(name) {"Scatter" name, try_rows}, {"ResourceScatter" name, try_rows}
#define ALL(name)                                                                                  \
    ROWS(name), {"ScatterNd" name, try_tuples}, {"ResourceScatterNd" name, try_tuples},            \
    {"TensorScatter" name, try_tuples}
/* clang-format on */

CONFORMANCE_CASES(scatter, ALL("Update"), ALL("Add"), ALL("Sub"), ALL("Min"), ALL("Max"),
                  ROWS("Mul"), ROWS("Div"), {"ScatterNd", try_fresh});

/* The ops that pick slices by index. */
#include "tests/cuda/conformance.h"

static td_value *params_for(const char *op, td_dtype dtype, td_shape shape) {
    td_value *params = any_sample(dtype, shape);
    return strstr(op, "Resource") ? resource_variable(params) : params;
}

static void try_rows(const char *op, td_dtype dtype) {
    /* For bytes, each of these widths takes another size of word. */
    static const int64_t widths[] = {1, 3, 2, 12, 8, 48, 0};
    for (size_t i = 0; i < COUNT_OF(widths); i++) {
        conform(op,
                INPUTS(params_for(op, dtype, SHAPE(70, widths[i])),
                       sample(TD_INT32, SHAPE(3, 11), 0, 70)),
                (td_attrs){0}, 0);
    }
    td_value *params = params_for(op, dtype, SHAPE(70, 3));
    conform(op, INPUTS(params, int64s(SCALAR, 69)), (td_attrs){0}, 0);
    conform(op, INPUTS(params, sample(TD_INT64, SHAPE(0), 0, 1)), (td_attrs){0}, 0);
    conform_failure(op, INPUTS(params, int32s(SHAPE(2), 3, 70)), (td_attrs){0});
    if (dtype == TD_INT8) {
        conform(op, INPUTS(params, sample(TD_INT32, SHAPE(grid_threads() / 3 + 9), 0, 70)),
                (td_attrs){0}, 0);
    }
    if (strstr(op, "Resource")) {
        conform(op,
                INPUTS(params_for(op, dtype, SHAPE(3, 7, 5)), sample(TD_INT32, SHAPE(3, 4), 0, 7)),
                TD_ATTRS({"batch_dims", TD_INT_ATTR(1)}), 0);
    }
}

static void try_axes(const char *op, td_dtype dtype) {
    td_value *params = any_sample(dtype, SHAPE(3, 4, 5, 6));
    const td_shape shapes[] = {SHAPE(7), SHAPE(3, 7), SHAPE(3, 4, 2)};
    for (int batch_dims = 0; batch_dims < 3; batch_dims++) {
        for (int axis = batch_dims; axis < 4; axis++) {
            td_value *indices = sample(axis % 2 ? TD_INT16 : TD_INT64, shapes[batch_dims], 0,
                                       params->shape.dims[axis]);
            conform(op, INPUTS(params, indices, int32s(SCALAR, axis)),
                    TD_ATTRS({"batch_dims", TD_INT_ATTR(batch_dims)}), 0);
        }
    }
}

static void try_tuples(const char *op, td_dtype dtype) {
    td_value *params = params_for(op, dtype, SHAPE(5, 5, 5));
    for (int depth = 0; depth <= 3; depth++) {
        conform(op, INPUTS(params, sample(TD_INT32, SHAPE(2, 9, depth), 0, 5)), (td_attrs){0}, 0);
    }
    td_value *strays = int64s(SHAPE(4, 2), 1, 2, 5, 0, 4, 4, 0, -1);
    conform_failure(op, INPUTS(params, strays), (td_attrs){0});
    if (!strstr(op, "Resource")) {
        td_attrs lenient = TD_ATTRS({"bad_indices_policy", TD_STRING_ATTR("IGNORE")});
        conform(op, INPUTS(params, strays), lenient, 0);
        conform(op, INPUTS(any_sample(dtype, SHAPE(0, 5, 20)), strays), lenient, 0);
    }
}

CONFORMANCE_CASES(gather, {"Gather", try_rows}, {"ResourceGather", try_rows},
                  {"GatherV2", try_axes}, {"GatherNd", try_tuples},
                  {"ResourceGatherNd", try_tuples});

/* Ops that make a tensor from a shape and a few numbers. */
#include "kernels/containers/variant.h"
#include "kernels/ops/array.h"
#include "kernels/ops/families.h"
#include "kernels/primitives/generate.h"
#include "kernels/primitives/strided.h"

#include <math.h>

/* TensorFlow lets a vector of one stand for some scalars. */
static td_status expect_single(const td_kernel *kernel, int input, const char *what) {
    const td_shape *shape = &kernel->inputs[input].shape;
    return shape->rank == 1 && shape->dims[0] == 1 ? TD_OK
                                                   : td_kernel_expect_rank(kernel, input, what, 0);
}

/* ---- Fill, ZerosLike and OnesLike ---- */

static td_status fill_shape(td_kernel *kernel) {
    td_shape shape;
    TD_TRY(td_array_read_sizes(kernel, 0, "dims", &shape));
    TD_TRY(expect_single(kernel, 1, "value"));
    return td_array_resize(kernel, &kernel->inputs[1], &shape);
}

static td_status fill_run(td_kernel *kernel) {
    return td_spread_over_value(kernel, &kernel->outputs[0], &kernel->inputs[1]);
}

static void fill_gradient(td_gradient *gradient) {
    gradient->results[1] = td_emit_total(gradient, gradient->upstream[0], gradient->inputs[1]);
}

static td_status zeros_shape(td_kernel *kernel) {
    return kernel->outputs[0].dtype == TD_RESOURCE ? td_shape_left_to_kernel(kernel)
                                                   : td_shape_like_input(kernel);
}

static td_status zeros_run(td_kernel *kernel) {
    if (kernel->outputs[0].dtype == TD_RESOURCE) {
        return td_variant_zeros_run(kernel);
    }
    return td_fill_value(kernel, &kernel->outputs[0], td_zero_element);
}

static td_status ones_run(td_kernel *kernel) {
    static const union {
        uint8_t bits8;
        uint16_t bits16;
        uint32_t bits32;
        uint64_t bits64;
        float floats[2];
        double doubles[2];
    } ones[TD_DTYPE_LIMIT] = {
        [TD_BOOL].bits8 = 1,
        [TD_INT8].bits8 = 1,
        [TD_UINT8].bits8 = 1,
        [TD_INT16].bits16 = 1,
        [TD_UINT16].bits16 = 1,
        [TD_INT32].bits32 = 1,
        [TD_UINT32].bits32 = 1,
        [TD_INT64].bits64 = 1,
        [TD_UINT64].bits64 = 1,
        [TD_FLOAT8_E5M2].bits8 = 0x3c,
        [TD_FLOAT8_E4M3FN].bits8 = 0x38,
        [TD_FLOAT16].bits16 = 0x3c00,
        [TD_BFLOAT16].bits16 = 0x3f80,
        [TD_FLOAT32].floats = {1},
        [TD_COMPLEX64].floats = {1, 0},
        [TD_FLOAT64].doubles = {1},
        [TD_COMPLEX128].doubles = {1, 0},
    };
    return td_fill_value(kernel, &kernel->outputs[0], &ones[kernel->outputs[0].dtype]);
}

/* ---- Range ---- */

enum { RANGE_START, RANGE_LIMIT, RANGE_DELTA };

/* What comparisons of the arguments said, which are all false for NaN. */
static td_status check_direction(bool is_still, bool reaches_limit) {
    if (is_still) {
        return td_invalid("delta must not be 0");
    }
    return reaches_limit ? TD_OK : td_invalid("delta does not lead from start to limit");
}

static td_status count_integers(const td_value *inputs, uint64_t *out_count) {
    int64_t start = td_value_index(&inputs[RANGE_START], 0);
    int64_t limit = td_value_index(&inputs[RANGE_LIMIT], 0);
    int64_t delta = td_value_index(&inputs[RANGE_DELTA], 0);
    TD_TRY(check_direction(delta == 0, delta > 0 ? start <= limit : start >= limit));
    uint64_t distance = (uint64_t)limit - (uint64_t)start, step = (uint64_t)delta;
    if (delta < 0) {
        distance = -distance;
        step = -step;
    }
    *out_count = distance / step + (distance % step != 0);
    return TD_OK;
}

static td_status count_reals(const td_value *inputs, uint64_t *out_count) {
    td_dtype dtype = inputs[RANGE_START].dtype;
    double start = td_real_load(dtype, td_value_data(&inputs[RANGE_START]));
    double limit = td_real_load(dtype, td_value_data(&inputs[RANGE_LIMIT]));
    double delta = td_real_load(dtype, td_value_data(&inputs[RANGE_DELTA]));
    TD_TRY(check_direction(delta == 0, delta > 0 ? start <= limit : delta < 0 && start >= limit));
    double count = ceil(td_real_round(dtype, td_real_round(dtype, limit - start) / delta));
    *out_count = count <= (double)TD_MAX_COUNT ? (uint64_t)count : UINT64_MAX;
    return TD_OK;
}

static td_status range_shape(td_kernel *kernel) {
    TD_TRY(expect_single(kernel, RANGE_START, "start"));
    TD_TRY(expect_single(kernel, RANGE_LIMIT, "limit"));
    TD_TRY(expect_single(kernel, RANGE_DELTA, "delta"));
    uint64_t count;
    TD_TRY(td_dtype_in(kernel->outputs[0].dtype, TD_FLOATS)
               ? count_reals(kernel->inputs, &count)
               : count_integers(kernel->inputs, &count));
    if (count > (uint64_t)TD_MAX_COUNT) {
        return td_invalid("the range has too many elements");
    }
    kernel->outputs[0].shape = (td_shape){1, {(int64_t)count}};
    return TD_OK;
}

static td_status range_run(td_kernel *kernel) {
    return td_generate_range(kernel, &kernel->outputs[0], &kernel->inputs[RANGE_START],
                             &kernel->inputs[RANGE_DELTA]);
}

/* The limit changes only how many elements there are. */
static void range_gradient(td_gradient *gradient) {
    td_edge upstream = gradient->upstream[0];
    td_edge steps = td_emit(gradient, "Range", td_emit_int(gradient, 0),
                            td_emit(gradient, "Size", upstream), td_emit_int(gradient, 1));
    td_edge weighted =
        td_emit(gradient, "Mul", upstream,
                td_emit_cast(gradient, steps, td_gradient_dtype(gradient, upstream)));
    gradient->results[RANGE_START] =
        td_emit_total(gradient, upstream, gradient->inputs[RANGE_START]);
    gradient->results[RANGE_DELTA] =
        td_emit_total(gradient, weighted, gradient->inputs[RANGE_DELTA]);
}

/* ---- OneHot ---- */

enum { ONE_HOT_INDICES, ONE_HOT_DEPTH, ONE_HOT_ON, ONE_HOT_OFF };

static td_status read_one_hot_axis(const td_kernel *kernel, int *out_axis) {
    int rank = kernel->inputs[ONE_HOT_INDICES].shape.rank + 1;
    int64_t axis = kernel->attrs[0].integer;
    if (axis < -1) {
        return td_invalid("the only negative axis allowed is -1");
    }
    return td_axis_resolve(axis, rank, out_axis);
}

static td_status one_hot_shape(td_kernel *kernel) {
    int axis;
    int64_t depth;
    TD_TRY(read_one_hot_axis(kernel, &axis));
    TD_TRY(td_kernel_read_scalar(kernel, ONE_HOT_DEPTH, "depth", &depth));
    TD_TRY(td_kernel_expect_rank(kernel, ONE_HOT_ON, "on_value", 0));
    TD_TRY(td_kernel_expect_rank(kernel, ONE_HOT_OFF, "off_value", 0));
    if (depth < 0) {
        return td_invalid("depth is negative: %d", (int)depth);
    }
    td_shape *shape = &kernel->outputs[0].shape;
    *shape = kernel->inputs[ONE_HOT_INDICES].shape;
    TD_TRY(td_array_insert_axis(shape, axis, depth));
    return td_shape_check(shape);
}

static td_status one_hot_run(td_kernel *kernel) {
    const td_value *inputs = kernel->inputs;
    int axis;
    TD_TRY(read_one_hot_axis(kernel, &axis));
    TD_TRY(td_spread_over_value(kernel, &kernel->outputs[0], &inputs[ONE_HOT_OFF]));
    return td_generate_marks(kernel, &kernel->outputs[0], axis, &inputs[ONE_HOT_INDICES],
                             &inputs[ONE_HOT_ON]);
}

static void one_hot_gradient(td_gradient *gradient) {
    const td_edge *inputs = gradient->inputs;
    for (int input = ONE_HOT_ON; input <= ONE_HOT_OFF; input++) {
        td_edge on = td_emit_scalar(gradient, input == ONE_HOT_ON, inputs[input]);
        td_edge off = td_emit_scalar(gradient, input == ONE_HOT_OFF, inputs[input]);
        td_edge mask = td_emit_with(
            gradient, "OneHot", TD_EDGES(inputs[ONE_HOT_INDICES], inputs[ONE_HOT_DEPTH], on, off),
            TD_ATTRS({"axis", gradient->attrs[0]}));
        gradient->results[input] = td_emit_total(
            gradient, td_emit(gradient, "Mul", gradient->upstream[0], mask), inputs[input]);
    }
}

static const td_op ops[] = {
    {
        .name = "Fill",
        .summary = "A tensor of a given shape, with one value throughout.",
        .inputs = "dims: host index_type, value: T",
        .outputs = "output: T",
        .attrs = "T: any, index_type: index = int32",
        .flags = TD_OP_TAKES_HOST_SCALARS,
        .shape = fill_shape,
        .run = TD_ANY_DEVICE(fill_run),
        .cost = td_array_cost,
        .gradient = fill_gradient,
    },
    {
        .name = "ZerosLike",
        .summary =
            "Zeros, or empty strings, in place of a tensor or of a list's or optional's items.",
        .inputs = "x: shape T",
        .outputs = "y: T",
        .attrs = "T: type",
        .flags = TD_OP_STOPS_GRADIENT,
        .shape = zeros_shape,
        .run = TD_ANY_DEVICE(zeros_run),
        .cost = td_array_cost,
    },
    {
        .name = "OnesLike",
        .summary = "Ones, with the dtype and shape of a tensor.",
        .inputs = "x: shape T",
        .outputs = "y: T",
        .attrs = "T: real|complex|float8|bool",
        .flags = TD_OP_STOPS_GRADIENT,
        .shape = td_shape_like_input,
        .run = TD_ANY_DEVICE(ones_run),
        .cost = td_array_cost,
    },
    {
        .name = "Range",
        .summary = "The numbers from `start` up to but not including `limit`, `delta` apart.",
        .inputs = "start: host Tidx, limit: host Tidx, delta: host Tidx",
        .outputs = "output: Tidx",
        .attrs = "Tidx: floating|index = int32",
        .shape = range_shape,
        .run = TD_ANY_DEVICE(range_run),
        .gradient = range_gradient,
    },
    {
        .name = "OneHot",
        .summary = "Adds an axis that holds `on_value` at each index and `off_value` elsewhere.",
        .inputs = "indices: TI, depth: host int32, on_value: T, off_value: T",
        .outputs = "output: T",
        .attrs = "axis: int = -1, T: any, TI: index|int8|uint8 = int64",
        .flags = TD_OP_TAKES_HOST_SCALARS,
        .shape = one_hot_shape,
        .run = TD_ANY_DEVICE(one_hot_run),
        .gradient = one_hot_gradient,
    },
};

TD_OP_FAMILY(fill, "Filling", ops);

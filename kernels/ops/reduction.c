/* Reductions along axes. */
#include "kernels/ops/array.h"
#include "kernels/ops/elementwise.h"
#include "kernels/ops/families.h"
#include "kernels/primitives/fold.h"
#include "kernels/primitives/map.h"

enum { KEEP_DIMS };

static td_status read_axes(const td_kernel *kernel, td_axes *out_axes) {
    const td_value *indices = &kernel->inputs[1];
    *out_axes = 0;
    /* However long the list, it soon repeats an axis or ends. */
    for (int64_t i = 0; i < td_value_count(indices); i++) {
        int axis;
        TD_TRY(td_axis_resolve(td_value_index(indices, i), kernel->inputs[0].shape.rank, &axis));
        if (*out_axes >> axis & 1) {
            return td_invalid("axis %d is given twice", axis);
        }
        *out_axes |= 1U << axis;
    }
    return TD_OK;
}

static td_shape reduced_shape(const td_shape *shape, td_axes axes, bool keep_dims) {
    td_shape reduced = {0};
    for (int axis = 0; axis < shape->rank; axis++) {
        if (!(axes >> axis & 1)) {
            reduced.dims[reduced.rank++] = shape->dims[axis];
        } else if (keep_dims) {
            reduced.dims[reduced.rank++] = 1;
        }
    }
    return reduced;
}

static td_status reduction_shape(td_kernel *kernel) {
    const td_value *input = &kernel->inputs[0];
    td_axes axes;
    TD_TRY(read_axes(kernel, &axes));
    td_shape shape = reduced_shape(&input->shape, axes, kernel->attrs[KEEP_DIMS].flag);
    if (td_shape_count(&shape) == td_value_count(input)) {
        td_kernel_forward(kernel, 0, input, &shape);
    } else {
        kernel->outputs[0].shape = shape;
    }
    return TD_OK;
}

static td_status run_fold(td_kernel *kernel, td_fold_kind kind, td_formula formula, td_axes axes) {
    const td_value *input = &kernel->inputs[0];
    td_fold fold = {kind,
                    formula,
                    input->dtype,
                    axes,
                    &input->shape,
                    .input = td_value_data(input),
                    .results = td_value_data(&kernel->outputs[0])};
    return td_fold_run(kernel, &fold);
}

static td_status reduction_run(td_kernel *kernel) {
    td_axes axes;
    TD_TRY(read_axes(kernel, &axes));
    return run_fold(kernel, TD_FOLD_TOTAL, td_kernel_formula(kernel), axes);
}

/* Only the sum of a whole tensor of floats is sure to keep up with memory. */
static double sum_cost(const td_kernel *kernel) {
    const td_value *input = &kernel->inputs[0];
    int64_t results = td_value_count(&kernel->outputs[0]);
    return results == 1 && (input->dtype == TD_FLOAT32 || input->dtype == TD_FLOAT64)
               ? (double)td_value_size(input) / TD_STREAMED_BYTES_PER_NANOSECOND
               : (double)(td_value_count(input) + results);
}

static td_status mean_run(td_kernel *kernel) {
    td_axes axes;
    TD_TRY(read_axes(kernel, &axes));
    return run_fold(kernel, TD_FOLD_MEAN, TD_FORMULA_add, axes);
}

static td_status l2_loss_run(td_kernel *kernel) {
    td_axes all = (1U << kernel->inputs[0].shape.rank) - 1;
    return run_fold(kernel, TD_FOLD_HALF_SQUARES, TD_FORMULA_add, all);
}

static td_status position_shape(td_kernel *kernel) {
    const td_shape *shape = &kernel->inputs[0].shape;
    int64_t dimension;
    int axis;
    TD_TRY(td_kernel_read_scalar(kernel, 1, "dimension", &dimension));
    TD_TRY(td_axis_resolve(dimension, shape->rank, &axis));
    if (shape->dims[axis] == 0) {
        return td_invalid("axis %d of %s is empty", axis, td_shape_text(shape).text);
    }
    TD_TRY(td_array_check_indexable(shape, axis, kernel->outputs[0].dtype));
    kernel->outputs[0].shape = reduced_shape(shape, 1U << axis, false);
    return TD_OK;
}

static td_status position_run(td_kernel *kernel) {
    const td_value *input = &kernel->inputs[0];
    int axis;
    TD_TRY(td_axis_resolve(td_value_index(&kernel->inputs[1], 0), input->shape.rank, &axis));
    return td_locate(kernel, td_kernel_formula(kernel), input, axis, &kernel->outputs[0]);
}

/* Gives an edge of the output's shape a 1 at each reduced axis, so that it lines up with the input.
 */
static td_edge restore_axes(td_gradient *gradient, td_edge edge, td_edge input_shape) {
    if (gradient->attrs[KEEP_DIMS].flag) {
        return edge;
    }
    td_edge shape = td_emit(gradient, "_ReducedShape", input_shape, gradient->inputs[1]);
    return td_emit(gradient, "Reshape", edge, shape);
}

static void spread(td_gradient *gradient, td_edge edge) {
    td_edge shape = td_emit_dims(gradient, gradient->inputs[0]);
    gradient->results[0] =
        td_emit(gradient, "BroadcastTo", restore_axes(gradient, edge, shape), shape);
}

static void sum_gradient(td_gradient *gradient) {
    spread(gradient, gradient->upstream[0]);
}

static void mean_gradient(td_gradient *gradient) {
    td_edge upstream = gradient->upstream[0];
    td_edge terms = td_emit_size_ratio(gradient, gradient->inputs[0], upstream);

    /* The count may be too great for a 16-bit float. */
    td_dtype dtype = td_gradient_dtype(gradient, upstream), computed = td_compute_dtype(dtype);
    td_edge wide = td_emit_cast(gradient, upstream, computed);
    td_edge share = td_emit(gradient, "Div", wide, td_emit_cast(gradient, terms, computed));
    spread(gradient, td_emit_cast(gradient, share, dtype));
}

/* Elements that tie share it equally. */
static void extreme_gradient(td_gradient *gradient) {
    td_edge input = gradient->inputs[0], shape = td_emit_dims(gradient, gradient->inputs[0]);
    td_edge extreme = restore_axes(gradient, gradient->outputs[0], shape);
    td_edge chosen = td_emit_cast(gradient, td_emit(gradient, "Equal", input, extreme),
                                  td_gradient_dtype(gradient, input));
    td_edge ties = td_emit_with(gradient, "Sum", TD_EDGES(chosen, gradient->inputs[1]),
                                TD_ATTRS({"keep_dims", TD_BOOL_ATTR(true)}));
    td_edge upstream = restore_axes(gradient, gradient->upstream[0], shape);
    gradient->results[0] =
        td_emit(gradient, "Mul", chosen, td_emit(gradient, "Div", upstream, ties));
}

/* A permutation that puts the reduced axes first. */
static td_edge emit_reduced_first(td_gradient *gradient) {
    td_edge rank = td_emit(gradient, "Rank", gradient->inputs[0]);
    td_edge zero = td_emit_int(gradient, 0), one = td_emit_int(gradient, 1);
    td_edge axes =
        td_emit(gradient, "Reshape", td_emit_cast(gradient, gradient->inputs[1], TD_INT32),
                td_emit_int(gradient, -1));
    td_edge marks =
        td_emit(gradient, "OneHot", td_emit(gradient, "FloorMod", axes, rank), rank, one, zero);
    td_edge is_reduced = td_emit(gradient, "Sum", marks, zero);
    return td_edge_sibling(td_emit(gradient, "TopKV2", is_reduced, rank), 1);
}

/* The product of the other factors is that of those before times that of those after. Dividing the
 * whole product instead would fail at a zero. */
static void product_gradient(td_gradient *gradient) {
    td_edge input = gradient->inputs[0], output = gradient->outputs[0];
    td_edge order = emit_reduced_first(gradient);
    td_edge moved = td_emit(gradient, "Transpose", input, order);
    td_edge matrix = td_emit(gradient, "Pack", td_emit_size_ratio(gradient, input, output),
                             td_emit_size(gradient, output));
    td_edge factors = td_emit(gradient, "Reshape", moved, matrix), sides[2];
    for (int side = 0; side < 2; side++) {
        sides[side] = td_emit_with(
            gradient, "Cumprod", TD_EDGES(factors, td_emit_int(gradient, 0)),
            TD_ATTRS({"exclusive", TD_BOOL_ATTR(true)}, {"reverse", TD_BOOL_ATTR(side)}));
    }
    td_edge others =
        td_emit_reshape_like(gradient, td_emit(gradient, "Mul", sides[0], sides[1]), moved);
    others = td_emit(gradient, "Transpose", others, td_emit(gradient, "InvertPermutation", order));
    td_edge upstream =
        restore_axes(gradient, gradient->upstream[0], td_emit_dims(gradient, gradient->inputs[0]));
    gradient->results[0] = td_emit(gradient, "Mul", others, upstream);
}

static void l2_loss_gradient(td_gradient *gradient) {
    gradient->results[0] = td_emit(gradient, "Mul", gradient->inputs[0], gradient->upstream[0]);
}

#define LOGICAL(formula)                                                                           \
    "input: bool, reduction_indices: host Tidx", "output: bool",                                   \
        "keep_dims: bool = false, Tidx: index = int32", TD_OP_STOPS_GRADIENT, reduction_shape,     \
        .run = TD_ANY_DEVICE(reduction_run), .data = TD_FORMULA_DATA(formula)

#define POSITION(formula)                                                                          \
    "input: T, dimension: host Tidx", "output: output_type",                                       \
        "T: real|bool, Tidx: index = int32, output_type: index|int16|uint16 = int64",              \
        TD_OP_STOPS_GRADIENT, position_shape, .run = TD_ANY_DEVICE(position_run),                  \
                                              .data = TD_FORMULA_DATA(formula)

#define REDUCTION(formula, kernel)                                                                 \
    "input: T, reduction_indices: host Tidx", "output: T",                                         \
        "keep_dims: bool = false, T: real, Tidx: index = int32",                                   \
        .shape = reduction_shape, .run = TD_ANY_DEVICE(kernel), .data = TD_FORMULA_DATA(formula)

static const td_op ops[] = {
    {"Sum", "The sum along axes.", REDUCTION(add, reduction_run), .cost = sum_cost,
     .gradient = sum_gradient},
    {"Mean", "The mean along axes; integers round towards zero.", REDUCTION(add, mean_run),
     .cost = sum_cost, .gradient = mean_gradient},
    {"Prod", "The product along axes.", REDUCTION(multiply, reduction_run),
     .gradient = product_gradient},
    {"Max", "The greatest element along axes, or NaN if any is.", REDUCTION(maximum, reduction_run),
     .gradient = extreme_gradient},
    {"Min", "The least element along axes, or NaN if any is.", REDUCTION(minimum, reduction_run),
     .gradient = extreme_gradient},
    {"All", "Whether all elements along axes are true.", LOGICAL(minimum)},
    {"Any", "Whether any element along axes is true.", LOGICAL(maximum)},
    {"ArgMax", "The first index of the greatest element along an axis, NaN aside.",
     POSITION(maximum)},
    {"ArgMin", "The first index of the least element along an axis, NaN aside.", POSITION(minimum)},
    {"L2Loss", "Half the sum of the squares of all elements.", "t: T", "output: T", "T: floating",
     .run = TD_ANY_DEVICE(l2_loss_run), .gradient = l2_loss_gradient},
};

TD_OP_FAMILY(reduction, "Reductions", ops);

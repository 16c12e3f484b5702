/* Reductions along axes. */
#include "kernels/cpu/fold.h"
#include "kernels/gradient.h"
#include "kernels/ops/elementwise.h"
#include "kernels/ops/families.h"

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

/* Leaves the totals, of dtype `computed`, in the output if that is its dtype. */
static td_status fold_input(td_kernel *kernel, td_dtype computed, td_array *out_totals) {
    const td_value *output = &kernel->outputs[0];
    td_axes axes;
    TD_TRY(read_axes(kernel, &axes));
    *out_totals = (td_array){td_value_data(output), &output->shape, computed, computed};
    if (computed != output->dtype) {
        TD_TRY(td_kernel_temporary(kernel, td_value_count(output), td_dtype_size(computed),
                                   &out_totals->data));
    }
    td_array input = td_array_stored(&kernel->inputs[0]);
    input.computed = computed;
    return td_fold(kernel, td_kernel_formula(kernel), input, axes, out_totals->data);
}

static td_status reduction_run(td_kernel *kernel) {
    const td_value *output = &kernel->outputs[0];
    td_array totals;
    TD_TRY(fold_input(kernel, td_compute_dtype(output->dtype), &totals));
    if (totals.stored != output->dtype) {
        td_convert(td_value_data(output), output->dtype, totals.data, totals.stored,
                   td_value_count(output));
    }
    return TD_OK;
}

/* Integers are summed in 64 bits, since their mean fits where their sum may not. */
static td_status mean_run(td_kernel *kernel) {
    const td_value *output = &kernel->outputs[0];
    td_dtype computed = td_dtype_in(output->dtype, TD_SIGNED)     ? TD_INT64
                        : td_dtype_in(output->dtype, TD_UNSIGNED) ? TD_UINT64
                                                                  : td_compute_dtype(output->dtype);
    td_array totals;
    TD_TRY(fold_input(kernel, computed, &totals));
    int64_t terms = td_value_count(&kernel->inputs[0]) / td_value_count(output);
    td_map map = {
        td_loops_for(computed)->formulas[TD_FORMULA_divide],
        .operand_count = 2,
        .result_count = 1,
        .operands = {totals, {&terms, &(td_shape){0}, TD_INT64, computed}},
        .results = {{td_value_data(output), &output->shape, output->dtype, computed}},
    };
    return td_map_run(&map, kernel);
}

static td_status arg_max_shape(td_kernel *kernel) {
    const td_shape *shape = &kernel->inputs[0].shape;
    int64_t dimension;
    int axis;
    TD_TRY(td_kernel_read_scalar(kernel, 1, "dimension", &dimension));
    TD_TRY(td_axis_resolve(dimension, shape->rank, &axis));
    if (shape->dims[axis] == 0) {
        return td_invalid("axis %d of %s is empty", axis, td_shape_text(shape).text);
    }
    td_dtype dtype = kernel->outputs[0].dtype;
    size_t value_bits = 8 * td_dtype_size(dtype) - td_dtype_in(dtype, TD_SIGNED);
    if ((shape->dims[axis] - 1) >> value_bits) {
        return td_invalid("axis %d of %s is too long for indices of %s", axis,
                          td_shape_text(shape).text, td_dtype_name(dtype));
    }
    kernel->outputs[0].shape = reduced_shape(shape, 1U << axis, false);
    return TD_OK;
}

static td_status arg_max_run(td_kernel *kernel) {
    const td_value *input = &kernel->inputs[0];
    int axis;
    TD_TRY(td_axis_resolve(td_value_index(&kernel->inputs[1], 0), input->shape.rank, &axis));
    return td_locate_maximum(kernel, td_array_computed(input), axis, &kernel->outputs[0]);
}

static td_edge emit_wide(td_gradient *gradient, const char *op, td_edge edge) {
    return td_emit_with(gradient, op, TD_EDGES(edge),
                        TD_ATTRS({"out_type", TD_TYPE_ATTR(TD_INT64)}));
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
    td_edge shape = emit_wide(gradient, "Shape", gradient->inputs[0]);
    gradient->results[0] =
        td_emit(gradient, "BroadcastTo", restore_axes(gradient, edge, shape), shape);
}

static void sum_gradient(td_gradient *gradient) {
    spread(gradient, gradient->upstream[0]);
}

static void mean_gradient(td_gradient *gradient) {
    td_edge upstream = gradient->upstream[0];
    td_edge input_size = emit_wide(gradient, "Size", gradient->inputs[0]);
    td_edge output_size = emit_wide(gradient, "Size", upstream);
    td_edge means =
        td_emit(gradient, "Maximum", output_size, td_emit_scalar(gradient, 1, output_size));
    td_edge terms = td_emit(gradient, "FloorDiv", input_size, means);

    /* The count may be too great for a 16-bit float. */
    td_dtype dtype = td_gradient_dtype(gradient, upstream), computed = td_compute_dtype(dtype);
    td_edge wide = td_emit_cast(gradient, upstream, computed);
    td_edge share = td_emit(gradient, "Div", wide, td_emit_cast(gradient, terms, computed));
    spread(gradient, td_emit_cast(gradient, share, dtype));
}

/* Elements that tie share it equally. */
static void extreme_gradient(td_gradient *gradient) {
    td_edge input = gradient->inputs[0], shape = emit_wide(gradient, "Shape", input);
    td_edge extreme = restore_axes(gradient, gradient->outputs[0], shape);
    td_edge chosen = td_emit_cast(gradient, td_emit(gradient, "Equal", input, extreme),
                                  td_gradient_dtype(gradient, input));
    td_edge ties = td_emit_with(gradient, "Sum", TD_EDGES(chosen, gradient->inputs[1]),
                                TD_ATTRS({"keep_dims", TD_BOOL_ATTR(true)}));
    td_edge upstream = restore_axes(gradient, gradient->upstream[0], shape);
    gradient->results[0] =
        td_emit(gradient, "Mul", chosen, td_emit(gradient, "Div", upstream, ties));
}

#define REDUCTION(formula, kernel)                                                                 \
    "input: T, reduction_indices: host Tidx", "output: T",                                         \
        "keep_dims: bool = false, T: real, Tidx: index = int32",                                   \
        .shape = reduction_shape, .run = {kernel}, .data = TD_FORMULA_DATA(formula)

static const td_op ops[] = {
    {"Sum", "The sum along axes.", REDUCTION(add, reduction_run), .gradient = sum_gradient},
    {"Mean", "The mean along axes; integers round towards zero.", REDUCTION(add, mean_run),
     .gradient = mean_gradient},
    {"Prod", "The product along axes.", REDUCTION(multiply, reduction_run)},
    {"Max", "The greatest element along axes, or NaN if any is.", REDUCTION(maximum, reduction_run),
     .gradient = extreme_gradient},
    {"Min", "The least element along axes, or NaN if any is.", REDUCTION(minimum, reduction_run),
     .gradient = extreme_gradient},
    {"ArgMax", "The first index of the greatest element along an axis, NaN aside.",
     "input: T, dimension: host Tidx", "output: output_type",
     "T: real|bool, Tidx: index = int32, output_type: index|int16|uint16 = int64",
     TD_OP_STOPS_GRADIENT, arg_max_shape, .run = {arg_max_run}},
};

TD_OP_FAMILY(reduction, "Reductions", ops);

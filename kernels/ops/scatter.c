/* Ops that write slices of a variable or a tensor by index. Repeated indices apply in order, and
 * every index is checked before anything is written. */
#include "kernels/ops/elementwise.h"
#include "kernels/ops/families.h"
#include "kernels/ops/indexing.h"
#include "kernels/primitives/strided.h"

enum { TARGET, INDICES, UPDATES };

/* `updates` has a slice of `target`, from axis `depth` on, for each place in the first `axes` of
 * `indices`. */
static td_status expect_updates(const td_shape *target, int depth, const td_shape *indices,
                                int axes, const td_shape *updates) {
    td_shape expected;
    TD_TRY(td_shape_splice(indices, axes, target, depth, &expected));
    if (!td_shape_equal(updates, &expected)) {
        return td_invalid("for indices of shape %s into %s, updates must have shape %s, not %s",
                          td_shape_text(indices).text, td_shape_text(target).text,
                          td_shape_text(&expected).text, td_shape_text(updates).text);
    }
    return TD_OK;
}

static td_scatter scatter_into(const td_kernel *kernel, const td_value *target, int depth,
                               const td_value *updates) {
    return (td_scatter){td_kernel_formula(kernel), td_array_computed(target),
                        td_array_computed(updates), td_row_width(target, depth)};
}

/* ---- Rows of a variable ---- */

static td_status scatter_shape(td_kernel *kernel) {
    const td_shape *target = &kernel->inputs[TARGET].shape;
    const td_shape *indices = &kernel->inputs[INDICES].shape;
    const td_shape *updates = &kernel->inputs[UPDATES].shape;
    if (target->rank == 0) {
        return td_invalid("the variable must be at least 1 dimensional");
    }
    return updates->rank == 0 ? TD_OK : expect_updates(target, 1, indices, indices->rank, updates);
}

static td_status scatter_run(td_kernel *kernel) {
    const td_value *target = &kernel->inputs[TARGET], *updates = &kernel->inputs[UPDATES];
    td_scatter scatter = scatter_into(kernel, target, 1, updates);
    TD_TRY(td_row_list_read(kernel, &kernel->inputs[INDICES], "indices", target->shape.dims[0],
                            TD_DROP_NONE, &scatter.targets));
    if (scatter.formula == TD_FORMULA_divide && scatter.targets.count > 0) {
        TD_TRY(td_check_divisors(kernel, updates));
    }
    return td_scatter_run(&scatter, kernel);
}

static double scatter_cost(const td_kernel *kernel) {
    enum { DIVISION_NANOSECONDS = 10 };
    return td_rows_cost(td_value_count(&kernel->inputs[INDICES]),
                        td_row_width(&kernel->inputs[TARGET], 1)) *
           (td_kernel_formula(kernel) == TD_FORMULA_divide ? DIVISION_NANOSECONDS : 1);
}

/* ---- Slices that tuples name ---- */

/* For a variable, a vector of indices counts as a column of them. */
static td_shape as_tuples(const td_shape *indices) {
    return indices->rank == 1 ? (td_shape){2, {indices->dims[0], 1}} : *indices;
}

static td_status check_tuples(const td_shape *target, const td_shape *indices,
                              const td_shape *updates) {
    int depth;
    if (indices->rank < 2) {
        return td_invalid("indices must have a last axis of tuples and at least one other, but "
                          "has shape %s",
                          td_shape_text(indices).text);
    }
    TD_TRY(td_read_tuple_depth(indices, target, &depth));
    TD_TRY(expect_updates(target, depth, indices, indices->rank - 1, updates));
    if (td_shape_count(indices) == 0 ? td_shape_count(updates) > 0 : td_shape_count(target) == 0) {
        return td_invalid("indices of shape %s name no element of %s", td_shape_text(indices).text,
                          td_shape_text(target).text);
    }
    return TD_OK;
}

static td_status scatter_tuples(td_kernel *kernel, const td_value *target, const td_value *indices,
                                const td_value *updates) {
    td_leniency leniency;
    TD_TRY(td_read_policy(kernel, &leniency));
    if (td_value_count(updates) == 0) {
        return TD_OK;
    }
    td_shape tuples = as_tuples(&indices->shape);
    int depth = (int)tuples.dims[tuples.rank - 1];
    td_scatter scatter = scatter_into(kernel, target, depth, updates);
    TD_TRY(td_row_list_read_tuples(kernel, indices, td_shape_span(&tuples, 0, tuples.rank - 1),
                                   depth, &target->shape, leniency, &scatter.targets));
    return td_scatter_run(&scatter, kernel);
}

static td_status variable_nd_shape(td_kernel *kernel) {
    td_shape tuples = as_tuples(&kernel->inputs[INDICES].shape);
    return check_tuples(&kernel->inputs[TARGET].shape, &tuples, &kernel->inputs[UPDATES].shape);
}

static td_status variable_nd_run(td_kernel *kernel) {
    const td_value *inputs = kernel->inputs;
    return scatter_tuples(kernel, &inputs[TARGET], &inputs[INDICES], &inputs[UPDATES]);
}

static double variable_nd_cost(const td_kernel *kernel) {
    return td_rows_cost(td_value_count(&kernel->inputs[INDICES]), 0) +
           (double)td_value_count(&kernel->inputs[UPDATES]);
}

/* ---- Into a copy of a tensor ---- */

static td_status tensor_shape(td_kernel *kernel) {
    const td_value *inputs = kernel->inputs;
    TD_TRY(check_tuples(&inputs[TARGET].shape, &inputs[INDICES].shape, &inputs[UPDATES].shape));
    return td_shape_like_input(kernel);
}

static td_status tensor_run(td_kernel *kernel) {
    const td_value *inputs = kernel->inputs, *tensor = &inputs[TARGET];
    td_value *output = &kernel->outputs[0];
    if (output->buffer == inputs[INDICES].buffer || output->buffer == inputs[UPDATES].buffer) {
        /* Only the tensor's own buffer will do for working in place. */
        td_value_deinit(output);
        TD_TRY(td_kernel_allocate(kernel, 0, &tensor->shape));
    }
    if (output->buffer != tensor->buffer) {
        td_layout to = {td_value_data(output), 0, {1}}, from = {td_value_data(tensor), 0, {1}};
        TD_TRY(td_strided_copy(kernel, td_dtype_size(output->dtype), 1,
                               (int64_t[]){td_value_count(output)}, &to, &from));
    }
    return scatter_tuples(kernel, output, &inputs[INDICES], &inputs[UPDATES]);
}

/* The elements of `edge`, which is like the tensor, that the updates go to. */
static td_edge emit_updated(td_gradient *gradient, td_edge edge) {
    return td_emit_with_policy(gradient, "GatherNd", TD_EDGES(edge, gradient->inputs[INDICES]));
}

static td_edge emit_scatter(td_gradient *gradient, const char *op, td_edge tensor,
                            td_edge updates) {
    return td_emit_with_policy(gradient, op, TD_EDGES(tensor, gradient->inputs[INDICES], updates));
}

static void tensor_add_gradient(td_gradient *gradient) {
    gradient->results[TARGET] = gradient->upstream[0];
    gradient->results[UPDATES] = emit_updated(gradient, gradient->upstream[0]);
}

static void tensor_subtract_gradient(td_gradient *gradient) {
    tensor_add_gradient(gradient);
    gradient->results[UPDATES] = td_emit(gradient, "Neg", gradient->results[UPDATES]);
}

/* Of the updates to one place, only the last counts. */
static void tensor_replace_gradient(td_gradient *gradient) {
    td_edge upstream = gradient->upstream[0], updates = gradient->inputs[UPDATES];
    td_edge tags = td_emit_positions(gradient, td_emit_dims(gradient, updates));
    td_edge blank = td_emit(gradient, "Fill", td_emit_dims(gradient, upstream),
                            td_emit_scalar(gradient, 0, tags));
    td_edge last_tags =
        emit_updated(gradient, emit_scatter(gradient, gradient->op->name, blank, tags));
    gradient->results[UPDATES] = td_emit_only_where(
        gradient, td_emit(gradient, "Equal", tags, last_tags), emit_updated(gradient, upstream));
    gradient->results[TARGET] = emit_scatter(gradient, gradient->op->name, upstream,
                                             td_emit(gradient, "ZerosLike", updates));
}

/* Elements that tie share it equally. */
static void tensor_extreme_gradient(td_gradient *gradient) {
    td_edge output = gradient->outputs[0];
    td_dtype dtype = td_gradient_dtype(gradient, output);
    td_edge kept = td_emit(gradient, "Equal", gradient->inputs[TARGET], output);
    td_edge taken =
        td_emit(gradient, "Equal", gradient->inputs[UPDATES], emit_updated(gradient, output));
    td_edge ties = emit_scatter(gradient, "TensorScatterAdd", td_emit_cast(gradient, kept, dtype),
                                td_emit_cast(gradient, taken, dtype));
    td_edge share = td_emit(gradient, "Div", gradient->upstream[0], ties);
    gradient->results[TARGET] = td_emit_only_where(gradient, kept, share);
    gradient->results[UPDATES] = td_emit_only_where(gradient, taken, emit_updated(gradient, share));
}

/* ---- Into zeros ---- */

enum { FRESH_INDICES, FRESH_UPDATES, FRESH_SHAPE };

static td_status fresh_shape(td_kernel *kernel) {
    td_shape *shape = &kernel->outputs[0].shape;
    TD_TRY(td_kernel_read_shape(kernel, FRESH_SHAPE, "shape", shape));
    return check_tuples(shape, &kernel->inputs[FRESH_INDICES].shape,
                        &kernel->inputs[FRESH_UPDATES].shape);
}

static td_status fresh_run(td_kernel *kernel) {
    TD_TRY(td_fill_value(kernel, &kernel->outputs[0], td_zero_element));
    return scatter_tuples(kernel, &kernel->outputs[0], &kernel->inputs[FRESH_INDICES],
                          &kernel->inputs[FRESH_UPDATES]);
}

static void fresh_gradient(td_gradient *gradient) {
    gradient->results[FRESH_UPDATES] = td_emit_with_policy(
        gradient, "GatherNd", TD_EDGES(gradient->upstream[0], gradient->inputs[FRESH_INDICES]));
}

/* clang-format off */
#define VARIABLE_KERNEL(kind, formula)                                                             \
    .shape = kind##_shape, .run = TD_ANY_DEVICE(kind##_run), .cost = kind##_cost,                  \
    .data = TD_FORMULA_DATA(formula)

/* Both styles of variable. */
#define BY_ROWS(name, dtypes, formula, summary)                                                    \
    {"Scatter" name, summary, "ref: ref update T, indices: host Tindices, updates: T",             \
     "output_ref: ref T", "T: " dtypes ", Tindices: index", VARIABLE_KERNEL(scatter, formula)},    \
    {"ResourceScatter" name, "Scatter" name " for a resource variable.",                           \
     "resource: resource update dtype, indices: host Tindices, updates: dtype", NULL,              \
     "dtype: " dtypes ", Tindices: index", VARIABLE_KERNEL(scatter, formula)}

#define TUPLE_ATTRS(dtypes) TD_POLICY_ATTR ", T: " dtypes ", Tindices: index"

/* Both styles of variable, and a tensor. */
#define BY_TUPLES(name, dtypes, formula, gradient_kind)                                            \
    {"ScatterNd" name, "Scatter" name " for the slices that tuples of indices name.",              \
     "ref: ref update T, indices: host Tindices, updates: T", "output_ref: ref T",                 \
     TUPLE_ATTRS(dtypes), VARIABLE_KERNEL(variable_nd, formula)},                                  \
    {"ResourceScatterNd" name, "ScatterNd" name " for a resource variable.",                       \
     "ref: resource update T, indices: host Tindices, updates: T", NULL,                           \
     TUPLE_ATTRS(dtypes), VARIABLE_KERNEL(variable_nd, formula)},                                  \
    {"TensorScatter" name, "ScatterNd" name " on a copy of a tensor.",                             \
     "tensor: T, indices: host Tindices, updates: T", "output: T",                                 \
     TUPLE_ATTRS(dtypes), TD_OP_IN_PLACE, tensor_shape, TD_ANY_DEVICE(tensor_run),                 \
     .gradient = tensor_##gradient_kind##_gradient, .data = TD_FORMULA_DATA(formula)}
/* clang-format on */

static const td_op ops[] = {
    BY_ROWS("Update", "any", replace,
            "ref[indices] = updates, which may be a scalar; of repeated indices the last counts."),
    BY_ROWS("Add", "real", add, "ref[indices] += updates."),
    BY_ROWS("Sub", "real", subtract, "ref[indices] -= updates."),
    BY_ROWS("Mul", "real", multiply, "ref[indices] *= updates."),
    BY_ROWS("Div", "real", divide, "ref[indices] /= updates; integers round towards zero."),
    BY_ROWS("Min", "real", minimum, "ref[indices] = Minimum(ref[indices], updates)."),
    BY_ROWS("Max", "real", maximum, "ref[indices] = Maximum(ref[indices], updates)."),
    BY_TUPLES("Update", "any", replace, replace),
    BY_TUPLES("Add", "real", add, add),
    BY_TUPLES("Sub", "real", subtract, subtract),
    BY_TUPLES("Min", "real", minimum, extreme),
    BY_TUPLES("Max", "real", maximum, extreme),
    {"ScatterNd", "TensorScatterAdd on zeros of a given shape.",
     "indices: host Tindices, updates: T, shape: host Tindices", "output: T",
     TUPLE_ATTRS("real|bool"), .shape = fresh_shape, .run = TD_ANY_DEVICE(fresh_run),
     .gradient = fresh_gradient, .data = TD_FORMULA_DATA(add)},
};

TD_OP_FAMILY(scatter, "Scattering", ops);

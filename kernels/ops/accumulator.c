/* Conditional accumulators, dense and sparse. They live in host memory. */
#include "kernels/cpu/gradient_sum.h"
#include "kernels/ops/families.h"
#include "kernels/ops/state.h"
#include "kernels/string_compare.h"

#include <inttypes.h>

enum { DTYPE }; /* the first attribute of each op that has any */
enum { HANDLE, STEP, GRADIENT };
enum { INDICES = GRADIENT, VALUES, DENSE_SHAPE };

/* Nanoseconds to hash or sort one index, and only to check it. */
enum { INDEX_COST = 30, CHECK_COST = 2 };

static td_status open_accumulator(td_kernel *kernel, bool is_sparse) {
    enum { SHAPE = DTYPE + 1, REDUCTION_TYPE, CONTAINER, SHARED_NAME };
    const td_attr *attrs = kernel->attrs;
    td_accumulator_options options = {{attrs[DTYPE].dtype, *attrs[SHAPE].shape},
                                      is_sparse,
                                      td_string_is(attrs[REDUCTION_TYPE].text, "MEAN")};
    if (!options.is_mean && !td_string_is(attrs[REDUCTION_TYPE].text, "SUM")) {
        return td_invalid("reduction_type must be \"MEAN\" or \"SUM\"");
    }
    td_resource_recipe recipe = td_accumulator_recipe(&options);
    return td_state_open(kernel, attrs[CONTAINER].text, attrs[SHARED_NAME].text, &recipe);
}

static td_status open_dense(td_kernel *kernel) {
    return open_accumulator(kernel, false);
}

static td_status open_sparse(td_kernel *kernel) {
    return open_accumulator(kernel, true);
}

static td_status find_either(const td_kernel *kernel, td_accumulator **out_accumulator) {
    const td_value *handle = &kernel->inputs[HANDLE];
    bool is_sparse =
        handle->dtype == TD_RESOURCE && handle->resource->type == &td_sparse_accumulator_type;
    return td_state_from(kernel, is_sparse ? &td_sparse_accumulator_type : &td_accumulator_type,
                         out_accumulator);
}

/* For an op whose `data` is the type of resource that it takes. */
static td_status find_typed(const td_kernel *kernel, td_accumulator **out_accumulator) {
    TD_TRY(td_state_from(kernel, kernel->op->data, out_accumulator));
    const td_resource *resource = &(*out_accumulator)->resource;
    td_dtype held = resource->components[0].dtype, given = kernel->attrs[DTYPE].dtype;
    if (held != given) {
        return td_invalid("%s \"%s\" holds %s, not %s", resource->type->kind, resource->name,
                          td_dtype_name(held), td_dtype_name(given));
    }
    return TD_OK;
}

/* Input 1 of every op that has one. */
static td_status read_argument(const td_kernel *kernel, const char *name, int64_t *out_number) {
    const td_value *argument = &kernel->inputs[1];
    if (argument->shape.rank != 0) {
        return td_invalid("Argument %s must be scalar, but had bad shape %s", name,
                          td_shape_text(&argument->shape).text);
    }
    *out_number = td_value_index(argument, 0);
    return TD_OK;
}

static td_status count_run(td_kernel *kernel) {
    td_accumulator *accumulator;
    TD_TRY(find_either(kernel, &accumulator));
    int64_t count = td_accumulator_count(accumulator);
    *(int32_t *)td_value_data(&kernel->outputs[0]) = count < INT32_MAX ? (int32_t)count : INT32_MAX;
    return TD_OK;
}

static td_status set_step_run(td_kernel *kernel) {
    td_accumulator *accumulator;
    int64_t step;
    TD_TRY(find_either(kernel, &accumulator));
    TD_TRY(read_argument(kernel, "new_global_step", &step));
    TD_TRY(td_accumulator_begin_update(accumulator, kernel->waiter));
    accumulator->global_step = step;
    td_accumulator_end_turn(accumulator);
    return TD_OK;
}

static double rows_cost(const td_value *rows, int64_t index_count) {
    return (double)td_value_count(rows) + (double)index_count * INDEX_COST;
}

/* Nanoseconds, at worst, to go over all that is held. */
static double sum_cost(const td_gradient_sum *sum) {
    if (!sum->waiting) {
        return sum->count == 0 ? 0 : rows_cost(&sum->values, sum->index.count);
    }
    double cost = 0;
    for (int64_t i = 0; i < sum->count; i++) {
        cost += rows_cost(&sum->waiting[i].rows, td_value_count(&sum->waiting[i].indices));
    }
    return cost;
}

/* ---- Applying ---- */

static td_status apply_dense(td_kernel *kernel, td_accumulator *accumulator) {
    td_gradient_sum *sum = &accumulator->sum;
    const td_value *gradient = &kernel->inputs[GRADIENT];
    const td_shape *pattern =
        sum->count ? &sum->values.shape : &accumulator->options.gradient.shape;
    if (!td_shape_matches(&gradient->shape, pattern)) {
        return td_invalid("Shape mismatch: expected %s, got %s", td_shape_text(pattern).text,
                          td_shape_text(&gradient->shape).text);
    }
    TD_TRY(td_state_afford(kernel, sum_cost(sum)));
    return td_dense_sum_add(kernel, sum, gradient);
}

static td_status check_slices(const td_shape *indices, const td_shape *values) {
    if (indices->rank != 1) {
        return td_invalid("Input indices should be vector but received shape: %s",
                          td_shape_text(indices).text);
    }
    if (values->rank == 0) {
        return td_invalid("Values cannot be 0-dimensional.");
    }
    if (values->dims[0] != indices->dims[0]) {
        return td_invalid("Expected %" PRId64 " non-empty input values, got %" PRId64,
                          indices->dims[0], values->dims[0]);
    }
    return TD_OK;
}

/* As in TensorFlow, a sparse pattern binds only the leading axes, so that of a scalar binds none.
 */
static td_status check_leading_axes(const char *what, const td_shape *shape,
                                    const td_shape *pattern, int first_axis) {
    if (shape->rank < pattern->rank) {
        return td_invalid("Shape mismatch: expected %s rank at least %d, got %d", what,
                          pattern->rank, shape->rank);
    }
    for (int axis = first_axis; axis < pattern->rank; axis++) {
        if (pattern->dims[axis] != TD_UNKNOWN_SIZE && pattern->dims[axis] != shape->dims[axis]) {
            return td_invalid("Shape mismatch: expected %s dim %d to be %" PRId64 ", got %" PRId64,
                              what, axis, pattern->dims[axis], shape->dims[axis]);
        }
    }
    return TD_OK;
}

static td_status check_values(const td_accumulator *accumulator, const td_shape *values) {
    const td_gradient_sum *sum = &accumulator->sum;
    if (sum->count == 0) {
        return check_leading_axes("values", values, &accumulator->options.gradient.shape, 1);
    }
    const td_shape *held = td_gradient_sum_shape(sum);
    if (values->rank != held->rank) {
        return td_invalid("Shape mismatch: expected values rank %d, got %d", held->rank,
                          values->rank);
    }
    return check_leading_axes("values", values, held, 1);
}

static int64_t row_limit(const td_shape *pattern) {
    return pattern->rank > 0 ? pattern->dims[0] : TD_UNKNOWN_SIZE;
}

/* A negative limit is none. The caller deinitialises the copy, even on failure. */
static td_status copy_indices(const td_kernel *kernel, int64_t limit, td_value *out_copy) {
    const td_value *indices = &kernel->inputs[INDICES];
    TD_TRY(td_value_init(out_copy, kernel->device->host_memory, TD_INT64, &indices->shape));
    int64_t count = td_value_count(indices), *rows = td_value_data(out_copy);
    for (int64_t i = 0; i < count; i++) {
        TD_TRY(td_row_check_cancel(kernel, i));
        rows[i] = td_value_index(indices, i);
        if (rows[i] < 0) {
            return td_invalid("index of slice %" PRId64 " is negative: %" PRId64, i, rows[i]);
        }
        if (limit >= 0 && rows[i] >= limit) {
            return td_invalid("Shape mismatch: index of slice %" PRId64 " exceeded limits of "
                              "shape; index is %" PRId64 " exceeded %" PRId64,
                              i, rows[i], limit);
        }
    }
    return TD_OK;
}

static td_status add_slices(td_kernel *kernel, td_gradient_sum *sum, int64_t limit) {
    td_slices gradient = {.rows = kernel->inputs[VALUES]}; /* borrowed */
    int64_t count = gradient.rows.shape.dims[0];
    bool waits = td_sparse_sum_may_wait(kernel, sum, &gradient.rows);
    /* If it is added now, the sum may move. */
    TD_TRY(td_state_afford(kernel, waits ? (double)count * CHECK_COST
                                         : rows_cost(&gradient.rows, count) + sum_cost(sum)));
    td_status status = copy_indices(kernel, limit, &gradient.indices);
    if (status == TD_OK) {
        status = waits ? td_sparse_sum_put_off(sum, &gradient)
                       : td_sparse_sum_add(kernel, sum, &gradient);
    }
    td_value_deinit(&gradient.indices);
    return status;
}

static td_status apply_sparse(td_kernel *kernel, td_accumulator *accumulator) {
    enum { HAS_KNOWN_SHAPE = DTYPE + 1 };
    const td_value *values = &kernel->inputs[VALUES];
    td_shape dense_shape = accumulator->options.gradient.shape;
    TD_TRY(check_slices(&kernel->inputs[INDICES].shape, &values->shape));
    if (kernel->attrs[HAS_KNOWN_SHAPE].flag) {
        TD_TRY(td_kernel_read_vector(kernel, DENSE_SHAPE, "gradient_shape", &dense_shape));
        TD_TRY(check_leading_axes("shape", &dense_shape, &accumulator->options.gradient.shape, 0));
    }
    TD_TRY(check_values(accumulator, &values->shape));
    return add_slices(kernel, &accumulator->sum, row_limit(&dense_shape));
}

/* As in TensorFlow, a stale gradient is dropped unchecked. */
static td_status apply_run(td_kernel *kernel) {
    td_accumulator *accumulator;
    int64_t step;
    TD_TRY(find_typed(kernel, &accumulator));
    TD_TRY(read_argument(kernel, "local_step", &step));
    TD_TRY(td_accumulator_begin_update(accumulator, kernel->waiter));
    td_status status = TD_OK;
    if (step >= accumulator->global_step) {
        status = (accumulator->options.is_sparse ? apply_sparse : apply_dense)(kernel, accumulator);
    }
    td_accumulator_end_turn(accumulator);
    return status;
}

/* ---- Taking ---- */

enum { DENSE_OUTPUTS = 1, SPARSE_OUTPUTS = 3 }; /* the private ops add a count */

static int gradient_outputs(const td_kernel *kernel) {
    return kernel->op->data == &td_sparse_accumulator_type ? SPARSE_OUTPUTS : DENSE_OUTPUTS;
}

static td_status take_shape(td_kernel *kernel) {
    for (int i = 0; i < gradient_outputs(kernel); i++) {
        kernel->outputs[i].shape.rank = TD_UNKNOWN_SIZE;
    }
    return TD_OK;
}

static td_status take_dense(td_kernel *kernel, const td_accumulator *accumulator) {
    const td_gradient_sum *sum = &accumulator->sum;
    bool is_mean = accumulator->options.is_mean;
    TD_TRY(td_state_afford(kernel, is_mean && sum->count > 1 ? sum_cost(sum) : 0));
    return td_dense_sum_take(kernel, sum, is_mean, &kernel->outputs[0]);
}

static td_status take_sparse(td_kernel *kernel, const td_accumulator *accumulator) {
    const td_gradient_sum *sum = &accumulator->sum;
    TD_TRY(td_state_afford(kernel, sum_cost(sum)));
    td_shape dense_shape = *td_gradient_sum_shape(sum);
    dense_shape.dims[0] = row_limit(&accumulator->options.gradient.shape);
    TD_TRY(td_value_init_from(&kernel->outputs[2], kernel->device->host_memory, TD_INT64,
                              &(td_shape){1, {dense_shape.rank}}, dense_shape.dims));
    return td_sparse_sum_take(kernel, sum, accumulator->options.is_mean, &kernel->outputs[0],
                              &kernel->outputs[1]);
}

static td_status take_run(td_kernel *kernel) {
    td_accumulator *accumulator;
    int64_t required;
    TD_TRY(find_typed(kernel, &accumulator));
    TD_TRY(read_argument(kernel, "num_required", &required));
    if (required <= 0) {
        return td_invalid("Argument num_required must be positive, but was %" PRId64, required);
    }
    TD_TRY(td_accumulator_begin_take(accumulator, kernel->waiter, required));
    td_status status =
        (accumulator->options.is_sparse ? take_sparse : take_dense)(kernel, accumulator);
    if (status == TD_OK) {
        int count_output = gradient_outputs(kernel);
        if (count_output < kernel->output_count) {
            *(int64_t *)td_value_data(&kernel->outputs[count_output]) = accumulator->sum.count;
        }
        td_accumulator_advance(accumulator);
    }
    td_accumulator_end_turn(accumulator);
    return status;
}

#define REF "handle: ref string"
#define RESOURCE "handle: resource"
#define DTYPE_ATTR "dtype: float16|float32|float64"
#define OPEN_ATTRS                                                                                 \
    DTYPE_ATTR ", shape: shape, reduction_type: string = \"MEAN\", " TD_STATE_NAME_ATTRS
#define APPLY_INPUTS ", local_step: host int64, gradient: dtype"
#define TAKE_INPUTS ", num_required: host int32"
#define STEP_INPUTS ", new_global_step: host int64"
#define SLICES "indices: int64, values: dtype, shape: int64"

/* The kernels weigh their own work, which depends on what the accumulator holds. */
#define RUN(function, more_flags)                                                                  \
    .flags = TD_OP_STATEFUL | TD_OP_STOPS_GRADIENT | (more_flags), .run = {function},              \
    .cost = td_cost_constant
#define APPLY(type) RUN(apply_run, TD_OP_MAY_WAIT), .data = &(type)
#define TAKE(type) RUN(take_run, TD_OP_MAY_WAIT), .shape = take_shape, .data = &(type)

static const td_op ops[] = {
    {"ResourceConditionalAccumulator", "An accumulator, which sums gradients that are not stale.",
     NULL, RESOURCE, OPEN_ATTRS, TD_OP_STATEFUL, open_dense},
    {"ResourceAccumulatorApplyGradient", "Adds a gradient, unless it is older than the step.",
     RESOURCE APPLY_INPUTS, NULL, DTYPE_ATTR, APPLY(td_accumulator_type)},
    {"ResourceAccumulatorTakeGradient",
     "Waits for enough gradients, takes their mean or sum, and advances the step.",
     RESOURCE TAKE_INPUTS, "average: dtype", DTYPE_ATTR, TAKE(td_accumulator_type)},
    {"ResourceAccumulatorNumAccumulated", "How many gradients an accumulator holds.", RESOURCE,
     "num_accumulated: host int32", RUN(count_run, 0)},
    {"ResourceAccumulatorSetGlobalStep", "Sets the step below which gradients are dropped.",
     RESOURCE STEP_INPUTS, RUN(set_step_run, TD_OP_MAY_WAIT)},

    {"ConditionalAccumulator", "The older form of ResourceConditionalAccumulator.", NULL, REF,
     OPEN_ATTRS, TD_OP_STATEFUL, open_dense},
    {"AccumulatorApplyGradient", "The older form of ResourceAccumulatorApplyGradient.",
     REF APPLY_INPUTS, NULL, DTYPE_ATTR, APPLY(td_accumulator_type)},
    {"AccumulatorTakeGradient", "The older form of ResourceAccumulatorTakeGradient.",
     REF TAKE_INPUTS, "average: dtype", DTYPE_ATTR, TAKE(td_accumulator_type)},
    {"AccumulatorNumAccumulated", "How many gradients a dense or sparse accumulator holds.", REF,
     "num_accumulated: host int32", RUN(count_run, 0)},
    {"AccumulatorSetGlobalStep", "Sets the step of a dense or sparse accumulator.", REF STEP_INPUTS,
     RUN(set_step_run, TD_OP_MAY_WAIT)},

    {"SparseConditionalAccumulator", "An accumulator of gradients that hold only some rows.", NULL,
     REF, OPEN_ATTRS, TD_OP_STATEFUL, open_sparse},
    {"SparseAccumulatorApplyGradient", "Adds rows, unless they are older than the step.",
     REF ", local_step: host int64, gradient_indices: Tnative_indices, gradient_values: dtype, "
         "gradient_shape: host int64",
     NULL, DTYPE_ATTR ", has_known_shape: bool, Tnative_indices: index = int64",
     APPLY(td_sparse_accumulator_type)},
    {"SparseAccumulatorTakeGradient",
     "Waits for enough gradients, takes each row's mean or sum, and advances the step.",
     REF TAKE_INPUTS, SLICES, DTYPE_ATTR, TAKE(td_sparse_accumulator_type)},

    {"_AccumulatorTake", "ResourceAccumulatorTakeGradient, and how many gradients it took.",
     RESOURCE TAKE_INPUTS, "average: dtype, count: host int64", DTYPE_ATTR,
     TAKE(td_accumulator_type)},
    {"_SparseAccumulatorTake", "SparseAccumulatorTakeGradient, and how many gradients it took.",
     REF TAKE_INPUTS, SLICES ", count: host int64", DTYPE_ATTR, TAKE(td_sparse_accumulator_type)},
};

TD_OP_FAMILY(accumulator, "Accumulators", ops);

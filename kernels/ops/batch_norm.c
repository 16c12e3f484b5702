/* Batch normalisation. Its outputs are those of TensorFlow's CPU kernels, on every device. */
#include "kernels/cpu/channels.h"
#include "kernels/gradient.h"
#include "kernels/ops/families.h"
#include "kernels/primitives/fold.h"
#include "kernels/primitives/map.h"
#include "kernels/primitives/strided.h"
#include "kernels/string_compare.h"

enum { EPSILON, DATA_FORMAT, IS_TRAINING, AVERAGE_FACTOR };

/* The arguments of the op, and those of its gradient. */
enum { X, SCALE, OFFSET, OLD_MEAN, OLD_VARIANCE };
enum { Y, NEW_MEAN, NEW_VARIANCE, USED_MEAN, USED_VARIANCE, UNUSED };
enum { GIVEN_Y_GRADIENT, GIVEN_X, GIVEN_SCALE, GIVEN_MEAN, GIVEN_VARIANCE };
enum { X_GRADIENT, SCALE_GRADIENT, OFFSET_GRADIENT };

/* Input 0, seen as outer x channels x inner. */
typedef struct batch {
    td_kernel *kernel;
    td_dtype dtype; /* of the statistics, and of all arithmetic */
    td_shape whole, channels;
    double count;  /* of each channel */
    td_array room; /* of the whole's shape, for the steps of a pass */
    union {
        float narrow;
        double wide;
    } number;
} batch;

static td_status describe(td_kernel *kernel, batch *out) {
    static const char *const formats[] = {"NHWC", "NCHW", "NDHWC", "NCDHW"};
    td_string format = kernel->attrs[DATA_FORMAT].text;
    bool is_known = false;
    for (size_t i = 0; i < TD_LENGTH(formats); i++) {
        is_known |= td_string_is(format, formats[i]);
    }
    if (!is_known) {
        return td_invalid("data_format must be NHWC, NCHW, NDHWC or NCDHW, not \"%.32s\"",
                          format.data);
    }
    const td_shape *shape = &kernel->inputs[0].shape;
    if (shape->rank != 4 && shape->rank != 5) {
        return td_invalid("the input must have 4 or 5 axes, not %s", td_shape_text(shape).text);
    }
    td_dtype stored = kernel->inputs[0].dtype, dtype = kernel->outputs[1].dtype;
    if (dtype != td_compute_dtype(stored)) {
        return td_invalid("the statistics of %s must be %s, not %s", td_dtype_name(stored),
                          td_dtype_name(td_compute_dtype(stored)), td_dtype_name(dtype));
    }
    int axis = format.data[1] == 'C' ? 1 : shape->rank - 1;
    int64_t outer = td_shape_span(shape, 0, axis),
            inner = td_shape_span(shape, axis + 1, shape->rank);
    *out = (batch){kernel,
                   dtype,
                   {3, {outer, shape->dims[axis], inner}},
                   {2, {shape->dims[axis], 1}},
                   (double)(outer * inner)};
    return TD_OK;
}

static td_shape vector_shape(const batch *work) {
    return (td_shape){1, {work->channels.dims[0]}};
}

static td_status expect_vectors(const batch *work, int first, int count, const char *const *names) {
    td_shape wanted = vector_shape(work);
    for (int i = 0; i < count; i++) {
        const td_shape *given = &work->kernel->inputs[first + i].shape;
        if (!td_shape_equal(given, &wanted)) {
            return td_invalid("%s must have shape %s, a number for each channel, not %s", names[i],
                              td_shape_text(&wanted).text, td_shape_text(given).text);
        }
    }
    return TD_OK;
}

/* ---- Arithmetic on arrays ---- */

static td_array whole(const batch *work, const td_value *value) {
    return (td_array){td_value_data(value), &work->whole, value->dtype, work->dtype};
}

static td_array by_channel(const batch *work, const td_value *value) {
    return (td_array){td_value_data(value), &work->channels, value->dtype, work->dtype};
}

/* It lasts until the next one. */
static td_array scalar(batch *work, double number) {
    if (work->dtype == TD_FLOAT32) {
        work->number.narrow = (float)number;
    } else {
        work->number.wide = number;
    }
    return td_array_scalar(&work->number, work->dtype, work->dtype);
}

static td_status reserve(const batch *work, const td_shape *shape, td_array *out_array) {
    *out_array = (td_array){NULL, shape, work->dtype, work->dtype};
    return td_kernel_temporary(work->kernel, td_shape_count(shape), td_dtype_size(work->dtype),
                               &out_array->data);
}

#define COMPUTE(work, result, formula, ...)                                                        \
    td_mapping_run(&(td_mapping){TD_FORMULA_##formula,                                             \
                                 sizeof((td_array[]){__VA_ARGS__}) / sizeof(td_array),             \
                                 {__VA_ARGS__},                                                    \
                                 result},                                                          \
                   (work)->kernel)

static td_status invert_deviation(batch *work, td_array result, td_array variance) {
    TD_TRY(COMPUTE(work, result, add, variance, scalar(work, work->kernel->attrs[EPSILON].real)));
    return COMPUTE(work, result, rsqrt, result);
}

/* ---- Passes over the whole batch ---- */

/* The CPU has loops for these passes, if channels come last and are enough to fill a vector. */
static bool has_loops(const batch *work, const td_array *x, const td_array *y, td_array centres,
                      td_channels *out_matrix) {
    const int64_t *dims = work->whole.dims;
    *out_matrix =
        (td_channels){work->dtype, dims[0], dims[1], x->data, y ? y->data : NULL, centres.data};
    return work->kernel->device->backend == TD_BACKEND_CPU && x->stored == work->dtype &&
           dims[1] >= 8 && dims[2] == 1;
}

/* Steps are made in output 0, unless that would round them. */
static td_status find_room(batch *work) {
    work->room = whole(work, &work->kernel->outputs[0]);
    return work->room.stored == work->dtype ? TD_OK : reserve(work, &work->whole, &work->room);
}

static td_status sum_channels(const batch *work, td_array sums, td_array terms) {
    if (terms.stored != work->dtype) {
        TD_TRY(COMPUTE(work, work->room, identity, terms));
        terms = work->room;
    }
    return td_fold_run(work->kernel,
                       &(td_fold){TD_FOLD_TOTAL, TD_FORMULA_add, work->dtype, 1 << 0 | 1 << 2,
                                  &work->whole, terms.data, sums.data});
}

/* As td_channels_sum. With no y, `sums` is only scratch space. */
static td_status sum_products(const batch *work, td_array x, const td_array *y, td_array centres,
                              td_array sums, td_array products) {
    td_channels matrix;
    if (has_loops(work, &x, y, centres, &matrix)) {
        return td_channels_sum(work->kernel, &matrix, sums.data, products.data);
    }
    if (y) {
        TD_TRY(sum_channels(work, sums, *y));
        TD_TRY(COMPUTE(work, work->room, scale_difference, x, centres, *y));
    } else {
        TD_TRY(COMPUTE(work, work->room, squared_difference, x, centres));
    }
    return sum_channels(work, products, work->room);
}

/* y = (x - centre) factor + offset, into output 0. */
static td_status normalise(const batch *work, td_array x, td_array centres, td_array factors,
                           td_array offsets) {
    td_array y = whole(work, &work->kernel->outputs[0]);
    td_channel_mix mix = {.x_factors = factors.data, .offsets = offsets.data, .result = y.data};
    if (has_loops(work, &x, NULL, centres, &mix.matrix)) {
        return td_channels_mix(work->kernel, &mix);
    }
    TD_TRY(COMPUTE(work, work->room, scale_difference, x, centres, factors));
    return COMPUTE(work, y, add, work->room, offsets);
}

/* (y + (x - centre) slope - shift) factor, into output 0. The slopes and shifts are spoiled. */
static td_status correct(const batch *work, td_array x, td_array y, td_array centres,
                         td_array slopes, td_array shifts, td_array factors) {
    td_array result = whole(work, &work->kernel->outputs[0]);
    td_channel_mix mix = {.x_factors = slopes.data, factors.data, shifts.data, result.data};
    if (has_loops(work, &x, &y, centres, &mix.matrix)) {
        TD_TRY(COMPUTE(work, slopes, multiply, slopes, factors));
        TD_TRY(COMPUTE(work, shifts, multiply, shifts, factors));
        TD_TRY(COMPUTE(work, shifts, negate, shifts));
        return td_channels_mix(work->kernel, &mix);
    }
    TD_TRY(COMPUTE(work, work->room, scale_difference, x, centres, slopes));
    TD_TRY(COMPUTE(work, work->room, add, work->room, y));
    return COMPUTE(work, result, scale_difference, work->room, shifts, factors);
}

/* ---- Forward ---- */

static td_status normalise_shape(td_kernel *kernel) {
    batch work;
    TD_TRY(describe(kernel, &work));
    bool is_training = kernel->attrs[IS_TRAINING].flag;
    bool reads_old = !is_training || kernel->attrs[AVERAGE_FACTOR].real != 1;
    static const char *const names[] = {"scale", "offset", "mean", "variance"};
    TD_TRY(expect_vectors(&work, SCALE, reads_old ? 4 : 2, names));
    kernel->outputs[Y].shape = kernel->inputs[X].shape;
    for (int i = NEW_MEAN; i <= USED_VARIANCE; i++) {
        kernel->outputs[i].shape = vector_shape(&work);
        if (!is_training) {
            bool is_mean = i == NEW_MEAN || i == USED_MEAN;
            td_kernel_forward(kernel, i, &kernel->inputs[is_mean ? OLD_MEAN : OLD_VARIANCE], NULL);
        }
    }
    return TD_OK;
}

/* Moves an average towards the batch's statistic, which `correction` multiplies. */
static td_status update_average(batch *work, int output, int old, td_array statistic,
                                double correction, td_array spare) {
    const td_kernel *kernel = work->kernel;
    double factor = kernel->attrs[AVERAGE_FACTOR].real;
    td_array average = by_channel(work, &kernel->outputs[output]);
    TD_TRY(COMPUTE(work, average, multiply, statistic, scalar(work, factor * correction)));
    if (factor == 1) {
        return TD_OK;
    }
    TD_TRY(COMPUTE(work, spare, multiply, by_channel(work, &kernel->inputs[old]),
                   scalar(work, 1 - factor)));
    return COMPUTE(work, average, add, average, spare);
}

static td_status measure(batch *work, td_array spare) {
    const td_kernel *kernel = work->kernel;
    td_array x = whole(work, &kernel->inputs[X]);
    td_array mean = by_channel(work, &kernel->outputs[USED_MEAN]);
    td_array variance = by_channel(work, &kernel->outputs[USED_VARIANCE]);
    TD_TRY(sum_channels(work, mean, x));
    TD_TRY(COMPUTE(work, mean, divide, mean, scalar(work, work->count)));
    TD_TRY(sum_products(work, x, NULL, mean, spare, variance));
    TD_TRY(COMPUTE(work, variance, divide, variance, scalar(work, work->count)));
    TD_TRY(update_average(work, NEW_MEAN, OLD_MEAN, mean, 1, spare));
    double unbiased = work->count > 1 ? work->count / (work->count - 1) : 1;
    return update_average(work, NEW_VARIANCE, OLD_VARIANCE, variance, unbiased, spare);
}

static td_status normalise_run(td_kernel *kernel) {
    batch work;
    TD_TRY(describe(kernel, &work));
    const td_value *inputs = kernel->inputs;
    td_value *outputs = kernel->outputs;
    td_array factor;
    TD_TRY(find_room(&work));
    TD_TRY(reserve(&work, &work.channels, &factor));
    if (kernel->attrs[IS_TRAINING].flag) {
        TD_TRY(measure(&work, factor));
    }
    TD_TRY(invert_deviation(&work, factor, by_channel(&work, &outputs[USED_VARIANCE])));
    TD_TRY(COMPUTE(&work, factor, multiply, factor, by_channel(&work, &inputs[SCALE])));
    TD_TRY(normalise(&work, whole(&work, &inputs[X]), by_channel(&work, &outputs[USED_MEAN]),
                     factor, by_channel(&work, &inputs[OFFSET])));
    return kernel->output_count > UNUSED ? td_fill_value(kernel, &outputs[UNUSED], td_zero_element)
                                         : TD_OK;
}

/* ---- Backward ---- */

static td_status backward_shape(td_kernel *kernel) {
    batch work;
    TD_TRY(describe(kernel, &work));
    const td_shape *shape = &kernel->inputs[GIVEN_X].shape;
    if (!td_shape_equal(shape, &kernel->inputs[GIVEN_Y_GRADIENT].shape)) {
        return td_invalid("y_backprop must have the shape of x, %s, not %s",
                          td_shape_text(shape).text,
                          td_shape_text(&kernel->inputs[GIVEN_Y_GRADIENT].shape).text);
    }
    static const char *const names[] = {"scale", "reserve_space_1", "reserve_space_2"};
    TD_TRY(expect_vectors(&work, GIVEN_SCALE, 3, names));
    kernel->outputs[X_GRADIENT].shape = *shape;
    for (int i = SCALE_GRADIENT; i < kernel->output_count; i++) {
        kernel->outputs[i].shape = i <= OFFSET_GRADIENT ? vector_shape(&work) : (td_shape){1};
    }
    return TD_OK;
}

/* With r = 1 / deviation, and means over the batch:
 *
 *     offset' = sum(y')        scale' = sum(y' (x - mean)) r
 *     x' = (y' - (x - mean) r scale' / count - offset' / count) r scale
 *
 * Outside training the statistics do not depend on x, which leaves x' = y' r scale. */
static td_status backward_run(td_kernel *kernel) {
    batch work;
    TD_TRY(describe(kernel, &work));
    const td_value *inputs = kernel->inputs, *outputs = kernel->outputs;
    td_array upstream = whole(&work, &inputs[GIVEN_Y_GRADIENT]), x = whole(&work, &inputs[GIVEN_X]);
    td_array mean = by_channel(&work, &inputs[GIVEN_MEAN]);
    td_array by_scale = by_channel(&work, &outputs[SCALE_GRADIENT]);
    td_array by_offset = by_channel(&work, &outputs[OFFSET_GRADIENT]);
    td_array factor, slope, shift;
    TD_TRY(find_room(&work));
    TD_TRY(reserve(&work, &work.channels, &factor));
    TD_TRY(reserve(&work, &work.channels, &slope));
    TD_TRY(reserve(&work, &work.channels, &shift));

    TD_TRY(sum_products(&work, x, &upstream, mean, by_offset, by_scale));
    if (work.count == 0) {
        return TD_OK; /* the variance is NaN, and the sums stay zero */
    }
    TD_TRY(invert_deviation(&work, factor, by_channel(&work, &inputs[GIVEN_VARIANCE])));
    TD_TRY(COMPUTE(&work, by_scale, multiply, by_scale, factor));
    TD_TRY(COMPUTE(&work, slope, multiply, by_scale, factor));
    TD_TRY(COMPUTE(&work, factor, multiply, factor, by_channel(&work, &inputs[GIVEN_SCALE])));
    if (!kernel->attrs[IS_TRAINING].flag) {
        return COMPUTE(&work, whole(&work, &outputs[X_GRADIENT]), multiply, upstream, factor);
    }
    TD_TRY(COMPUTE(&work, slope, divide, slope, scalar(&work, -work.count)));
    TD_TRY(COMPUTE(&work, shift, divide, by_offset, scalar(&work, work.count)));
    return correct(&work, x, upstream, mean, slope, shift, factor);
}

/* As in TensorFlow, none flows back from the statistics, or to those that were given. */
static void normalise_gradient(td_gradient *gradient) {
    const td_edge *inputs = gradient->inputs, *outputs = gradient->outputs;
    const td_attr *attrs = gradient->attrs;
    bool is_mixed =
        td_gradient_dtype(gradient, inputs[X]) != td_gradient_dtype(gradient, inputs[SCALE]);
    td_edge first =
        td_emit_with(gradient, is_mixed ? "FusedBatchNormGradV2" : "FusedBatchNormGrad",
                     TD_EDGES(td_emit_upstream(gradient, Y), inputs[X], inputs[SCALE],
                              outputs[USED_MEAN], outputs[USED_VARIANCE]),
                     TD_ATTRS({"epsilon", attrs[EPSILON]}, {"data_format", attrs[DATA_FORMAT]},
                              {"is_training", attrs[IS_TRAINING]}));
    for (int i = X; i <= OFFSET; i++) {
        gradient->results[i] = td_edge_sibling(first, i);
    }
}

#define ATTRS "epsilon: float = 0.0001, data_format: string = \"NHWC\", is_training: bool = true, "
#define ONE_TYPE "T: float32|float64"
#define TWO_TYPES "T: floating, U: float32|float64"

#define FORWARD(name, summary, U, more_outputs, types)                                             \
    {                                                                                              \
        name, summary, "x: T, scale: " U ", offset: " U ", mean: " U ", variance: " U,             \
            "y: T, batch_mean: " U ", batch_variance: " U ", reserve_space_1: " U                  \
            ", reserve_space_2: " U more_outputs,                                                  \
            ATTRS "exponential_avg_factor: float = 1, " types,                                     \
            .shape = normalise_shape, .run = TD_ANY_DEVICE(normalise_run),                         \
            .gradient = normalise_gradient,                                                        \
    }
#define BACKWARD(name, summary, inputs, outputs, types)                                            \
    {                                                                                              \
        name, summary, "y_backprop: T, x: T, " inputs, "x_backprop: T, " outputs, ATTRS types,     \
            .shape = backward_shape, .run = TD_ANY_DEVICE(backward_run),                           \
    }

static const td_op ops[] = {
    FORWARD("FusedBatchNorm",
            "Normalises each channel, then scales and offsets it. Training uses the batch's "
            "statistics, and returns the given ones moved towards them.",
            "T", "", ONE_TYPE),
    FORWARD("FusedBatchNormV2", "The same, with float32 statistics for 16-bit floats.", "U", "",
            TWO_TYPES),
    FORWARD("FusedBatchNormV3", "The same, with one more output, which is zero.", "U",
            ", reserve_space_3: U", TWO_TYPES),
    BACKWARD("FusedBatchNormGrad", "The gradients of FusedBatchNorm.",
             "scale: T, reserve_space_1: T, reserve_space_2: T",
             "scale_backprop: T, offset_backprop: T, reserve_space_3: T, reserve_space_4: T",
             ONE_TYPE),
    BACKWARD("FusedBatchNormGradV2", "The gradients of FusedBatchNormV2.",
             "scale: float32, reserve_space_1: U, reserve_space_2: U",
             "scale_backprop: U, offset_backprop: U, reserve_space_3: U, reserve_space_4: U",
             "T: float16|bfloat16|float32, U: float32"),
    BACKWARD("FusedBatchNormGradV3", "The gradients of FusedBatchNormV3.",
             "scale: float32, reserve_space_1: U, reserve_space_2: U, reserve_space_3: shape U",
             "scale_backprop: U, offset_backprop: U, reserve_space_4: U, reserve_space_5: U",
             "T: float16|bfloat16|float32, U: float32"),
};

TD_OP_FAMILY(batch_norm, "Batch normalisation", ops);

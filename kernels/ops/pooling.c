/* The maximum or mean of each window of an image. */
#include "kernels/primitives/pooling.h"
#include "kernels/gradient.h"
#include "kernels/ops/families.h"
#include "kernels/ops/windowing.h"
#include "kernels/primitives/strided.h"

#include <inttypes.h>

enum { KSIZE = TD_WINDOW_ATTR_COUNT, STRIDES, EXPLICIT_PADDINGS };

typedef struct variant {
    td_pooling_kind kind;
    int source;                          /* the input that is pooled, or spread back */
    enum { FIXED, PADDED, FED } windows; /* by attributes, explicit_paddings too, or two inputs */
} variant;

typedef struct geometry {
    td_windows windows;
    td_shape input, output;
} geometry;

static bool needs_choices(const variant *form) {
    return form->kind == TD_POOLING_PICK || form->kind == TD_POOLING_RETURN;
}

static td_status read_steps(const td_kernel *kernel, int attr, const char *what,
                            td_image_sizes *out_steps) {
    const variant *form = kernel->op->data;
    if (form->windows == FED) {
        td_shape numbers;
        TD_TRY(td_kernel_read_vector(kernel, form->source + 1 + attr - KSIZE, what, &numbers));
        TD_TRY(td_image_steps_read(kernel, &numbers, what, out_steps));
    } else {
        TD_TRY(td_image_steps_read_attr(kernel, attr, what, out_steps));
    }
    return out_steps->batch == 1 ? TD_OK
                                 : td_fail(TD_UNIMPLEMENTED, "%s must be 1 for the batch", what);
}

/* Each pixel is then taken as an image of one row and one channel. */
static td_status pool_channels(td_image_sizes size, td_image_sizes strides, td_windows *windows) {
    if (size.rows * size.columns != 1 || strides.rows * strides.columns != 1 ||
        td_input_pixels(windows) != td_output_pixels(windows) ||
        strides.channels != size.channels || windows->channels % size.channels != 0) {
        return td_fail(
            TD_UNIMPLEMENTED,
            "a window across channels must cover one pixel, equal its stride, and divide "
            "the %" PRId64 " channels evenly",
            windows->channels);
    }
    *windows = (td_windows){
        td_input_pixels(windows),
        1,
        {1, 1, 1, 1, 1},
        {windows->channels, windows->channels / size.channels, size.channels, size.channels, 1},
    };
    return TD_OK;
}

static bool has_empty_window(const td_window_axis *axis) {
    return axis->output > 0 && (axis->input == 0 || axis->padding >= axis->taps ||
                                td_tap_position(axis, axis->output - 1, 0) >= axis->input);
}

static td_status describe(const td_kernel *kernel, geometry *out) {
    const variant *form = kernel->op->data;
    td_image_sizes input, size, strides;
    TD_TRY(read_steps(kernel, KSIZE, "ksize", &size));
    TD_TRY(read_steps(kernel, STRIDES, "strides", &strides));
    out->input = kernel->inputs[0].shape;
    if (form->kind == TD_POOLING_SHARE) {
        TD_TRY(td_kernel_read_shape(kernel, 0, "orig_input_shape", &out->input));
    }
    TD_TRY(td_image_sizes_read(kernel, &out->input, "the input", &input));
    td_windows *windows = &out->windows;
    *windows = (td_windows){input.batch,
                            input.channels,
                            {input.rows, 0, size.rows, strides.rows, 1},
                            {input.columns, 0, size.columns, strides.columns, 1}};
    TD_TRY(td_windows_place(
        kernel, form->windows == PADDED ? &kernel->attrs[EXPLICIT_PADDINGS] : NULL, windows));
    if (has_empty_window(&windows->rows) || has_empty_window(&windows->columns)) {
        return td_invalid("explicit_paddings leave a window with nothing but padding in it");
    }
    out->output = td_image_shape(kernel, (td_image_sizes){input.batch, windows->rows.output,
                                                          windows->columns.output,
                                                          input.channels / size.channels});
    TD_TRY(td_shape_check(&out->output));
    if (size.channels != 1 || strides.channels != 1) {
        TD_TRY(pool_channels(size, strides, windows));
    }
    if (needs_choices(form) && windows->rows.input * windows->columns.input > INT32_MAX) {
        return td_invalid("an image must have fewer than 2^31 pixels, but the input is %s",
                          td_shape_text(&out->input).text);
    }
    return TD_OK;
}

static td_status expect_shape(const td_kernel *kernel, int input, const char *what,
                              const td_shape *shape) {
    const td_shape *given = &kernel->inputs[input].shape;
    return td_shape_equal(given, shape)
               ? TD_OK
               : td_invalid("%s must have shape %s, not %s", what, td_shape_text(shape).text,
                            td_shape_text(given).text);
}

static td_status pooling_shape(td_kernel *kernel) {
    const variant *form = kernel->op->data;
    geometry found;
    TD_TRY(describe(kernel, &found));
    if (needs_choices(form)) {
        TD_TRY(expect_shape(kernel, 1, "orig_output", &found.output));
    }
    bool is_backward = td_pooling_is_backward(&(td_pooling){.kind = form->kind});
    kernel->outputs[0].shape = is_backward ? found.input : found.output;
    return expect_shape(kernel, form->source, "grad", is_backward ? &found.output : &found.input);
}

static double taps_along(const td_window_axis *axis) {
    return (double)axis->output * fmin((double)axis->taps, (double)axis->input);
}

static double pooling_cost(const td_kernel *kernel) {
    geometry found;
    if (describe(kernel, &found) != TD_OK) {
        return 0;
    }
    const td_windows *windows = &found.windows;
    return 2 * (double)td_shape_count(&found.input) +
           2 * (double)(windows->batch * windows->channels) * taps_along(&windows->rows) *
               taps_along(&windows->columns);
}

static td_status choose(td_kernel *kernel, const geometry *found, td_pooling *pooling) {
    td_staged input = {&kernel->inputs[0], true};
    TD_TRY(td_staged_load(kernel, &input));
    TD_TRY(td_kernel_temporary(kernel, td_shape_count(&found->output), sizeof(int32_t),
                               &pooling->choices));
    td_pooling locating = *pooling;
    locating.kind = TD_POOLING_LOCATE;
    locating.source = input.data;
    return td_pooling_run(kernel, &locating);
}

static td_status pooling_run(td_kernel *kernel) {
    const variant *form = kernel->op->data;
    geometry found;
    TD_TRY(describe(kernel, &found));
    if (td_shape_count(&found.output) == 0) {
        return td_fill_value(kernel, &kernel->outputs[0], td_zero_element);
    }
    td_staged source = {&kernel->inputs[form->source], true}, result = {&kernel->outputs[0], true};
    TD_TRY(td_staged_load(kernel, &source));
    TD_TRY(td_staged_reserve(kernel, &result));
    td_pooling pooling = {found.windows, source.data, result.data, .kind = form->kind,
                          .is_float64 = result.value->dtype == TD_FLOAT64};
    if (needs_choices(form)) {
        TD_TRY(choose(kernel, &found, &pooling));
    }
    TD_TRY(td_pooling_run(kernel, &pooling));
    return td_staged_store(kernel, &result);
}

/* Another pooling op, with the node's windows. `inputs` has room for two more. */
static td_edge emit_alike(td_gradient *gradient, const char *op, td_edge *inputs, size_t count) {
    const variant *form = gradient->op->data;
    static const char *const names[] = {"padding", "data_format", "ksize", "strides",
                                        "explicit_paddings"};
    td_named_attr attrs[EXPLICIT_PADDINGS + 1];
    size_t attr_count =
        form->windows == FED ? KSIZE : EXPLICIT_PADDINGS + (form->windows == PADDED);
    for (size_t i = 0; i < attr_count; i++) {
        attrs[i] = (td_named_attr){names[i], gradient->attrs[i]};
    }
    for (int i = form->source + 1; i < gradient->input_count; i++) {
        inputs[count++] = gradient->inputs[i];
    }
    return td_emit_with(gradient, op, (td_edges){inputs, count}, (td_attrs){attrs, attr_count});
}

static void maximum_gradient(td_gradient *gradient) {
    const variant *form = gradient->op->data;
    static const char *const names[2][2] = {{"MaxPoolGrad", "MaxPoolGradV2"},
                                            {"MaxPoolGradGrad", "MaxPoolGradGradV2"}};
    td_edge maxima = needs_choices(form) ? gradient->inputs[1] : gradient->outputs[0];
    td_edge inputs[5] = {gradient->inputs[0], maxima, gradient->upstream[0]};
    gradient->results[form->source] = emit_alike(
        gradient, names[form->kind == TD_POOLING_RETURN][form->windows == FED], inputs, 3);
    for (int i = 0; i < form->source; i++) { /* a small change in them moves no maximum */
        gradient->results[i] = td_emit(gradient, "ZerosLike", gradient->inputs[i]);
    }
}

static void mean_gradient(td_gradient *gradient) {
    td_edge inputs[4] = {td_emit(gradient, "Shape", gradient->inputs[0]), gradient->upstream[0]};
    gradient->results[0] = emit_alike(gradient, "AvgPoolGrad", inputs, 2);
}

static void share_gradient(td_gradient *gradient) {
    td_edge inputs[3] = {gradient->upstream[0]};
    gradient->results[1] = emit_alike(gradient, "AvgPool", inputs, 1);
}

#define FED_ATTRS TD_WINDOW_ATTRS
#define FIXED_ATTRS FED_ATTRS ", ksize: list of int, strides: list of int"
#define PADDED_ATTRS FIXED_ATTRS ", explicit_paddings: list of int = []"
#define FED_INPUTS ", ksize: host int32, strides: host int32"
#define GRAD_INPUTS "orig_input: T, orig_output: shape T, grad: T"

#define POOLING(name, summary, inputs, dtypes, kind, source, windows, differentiate)               \
    {                                                                                              \
        name, summary, inputs, "output: T", windows##_ATTRS ", T: " dtypes,                        \
            .shape = pooling_shape, .run = TD_ANY_DEVICE(pooling_run), .cost = pooling_cost,       \
            .gradient = (differentiate),                                                           \
            .data = &(const variant){TD_POOLING_##kind, source, windows},                          \
    }

static const td_op ops[] = {
    POOLING("MaxPool", "The maximum of each window of images.", "input: T", "floating = float32",
            MAXIMUM, 0, PADDED, maximum_gradient),
    POOLING("MaxPoolV2", "The same, with the windows given by tensors.", "input: T" FED_INPUTS,
            "floating = float32", MAXIMUM, 0, FED, maximum_gradient),
    POOLING("MaxPoolGrad", "The gradient of MaxPool, which goes to each window's first maximum.",
            GRAD_INPUTS, "floating = float32", RETURN, 2, PADDED, maximum_gradient),
    POOLING("MaxPoolGradV2", "The gradient of MaxPoolV2.", GRAD_INPUTS FED_INPUTS,
            "floating = float32", RETURN, 2, FED, maximum_gradient),
    POOLING("MaxPoolGradGrad", "The gradient of MaxPoolGrad, for SAME or VALID padding.",
            GRAD_INPUTS, "floating", PICK, 2, FIXED, maximum_gradient),
    POOLING("MaxPoolGradGradV2", "The gradient of MaxPoolGradV2.", GRAD_INPUTS FED_INPUTS,
            "floating", PICK, 2, FED, maximum_gradient),
    POOLING("AvgPool", "The mean of each window of images, not counting padding.", "value: T",
            "floating", MEAN, 0, FIXED, mean_gradient),
    POOLING("AvgPoolGrad", "The gradient of AvgPool.", "orig_input_shape: host int32, grad: T",
            "floating", SHARE, 1, FIXED, share_gradient),
};

TD_OP_FAMILY(pooling, "Pooling", ops);

/* Convolution of images. Every op here takes the input, the filter and the output's gradient in
 * that order, with a shape in the place of the part that it computes, or nothing for the output. */
#include "kernels/primitives/convolution.h"
#include "kernels/gradient.h"
#include "kernels/ops/families.h"
#include "kernels/ops/windowing.h"
#include "kernels/primitives/map.h"
#include "kernels/primitives/strided.h"

#include <inttypes.h>

enum { STRIDES = TD_WINDOW_ATTR_COUNT, DILATIONS, EXPLICIT_PADDINGS };
enum {
    INPUT = TD_CONVOLUTION_INPUT,
    FILTER = TD_CONVOLUTION_FILTER,
    OUTPUT = TD_CONVOLUTION_OUTPUT,
    PARTS = TD_CONVOLUTION_PARTS,
};

typedef struct variant {
    td_convolution_part result;
    bool is_depthwise; /* the filter's last two axes are the channels, and the outputs for each */
} variant;

static td_status read_shapes(const td_kernel *kernel, td_shape shapes[PARTS]) {
    const variant *form = kernel->op->data;
    for (int part = 0; part < kernel->input_count; part++) {
        shapes[part] = kernel->inputs[part].shape;
    }
    if (form->result != TD_CONVOLUTION_OUTPUT) {
        const char *what = form->result == TD_CONVOLUTION_INPUT ? "input_sizes" : "filter_sizes";
        TD_TRY(td_kernel_read_shape(kernel, form->result, what, &shapes[form->result]));
    }
    if (shapes[FILTER].rank != 4) {
        return td_invalid("the filter must have 4 axes, not %s",
                          td_shape_text(&shapes[FILTER]).text);
    }
    if (form->result == TD_CONVOLUTION_INPUT && shapes[INPUT].rank == 2) { /* rows and columns */
        td_image_sizes output;
        TD_TRY(td_image_sizes_read(kernel, &shapes[OUTPUT], "out_backprop", &output));
        const int64_t *dims = shapes[INPUT].dims;
        shapes[INPUT] = td_image_shape(
            kernel, (td_image_sizes){output.batch, dims[0], dims[1], shapes[FILTER].dims[2]});
    }
    return TD_OK;
}

static td_status find_groups(const td_shape *filter, bool is_depthwise,
                             td_convolution *convolution) {
    int64_t channels = convolution->windows.channels;
    int64_t depth = filter->dims[2], outputs = filter->dims[3];
    if (is_depthwise) {
        convolution->groups = channels, convolution->depth = 1, convolution->width = outputs;
        return depth == channels ? TD_OK
                                 : td_invalid("the input has %" PRId64
                                              " channels, but the filter %s is for %" PRId64,
                                              channels, td_shape_text(filter).text, depth);
    }
    if (depth == 0 || channels == 0 || channels % depth != 0) {
        return td_invalid("the input's %" PRId64
                          " channels must be a positive multiple of the %" PRId64
                          " that the filter %s takes",
                          channels, depth, td_shape_text(filter).text);
    }
    convolution->groups = channels / depth, convolution->depth = depth;
    convolution->width = outputs / convolution->groups;
    if (outputs % convolution->groups != 0) {
        return td_invalid("the outputs of the filter %s do not divide among %" PRId64 " groups",
                          td_shape_text(filter).text, convolution->groups);
    }
    return TD_OK;
}

static td_status read_steps(const td_kernel *kernel, int attr, const char *what,
                            td_image_sizes *out_steps) {
    TD_TRY(td_image_steps_read_attr(kernel, attr, what, out_steps));
    if (out_steps->batch != 1 || out_steps->channels != 1) {
        return td_fail(TD_UNIMPLEMENTED, "%s must be 1 for the batch and the channels", what);
    }
    return TD_OK;
}

/* All but the addresses. */
static td_status describe(const td_kernel *kernel, td_convolution *out_convolution,
                          td_shape *out_result) {
    const variant *form = kernel->op->data;
    td_shape shapes[PARTS] = {0};
    td_image_sizes input, strides, dilations;
    TD_TRY(read_steps(kernel, STRIDES, "strides", &strides));
    TD_TRY(read_steps(kernel, DILATIONS, "dilations", &dilations));
    TD_TRY(read_shapes(kernel, shapes));
    TD_TRY(td_image_sizes_read(kernel, &shapes[INPUT], "the input", &input));
    const int64_t *taps = shapes[FILTER].dims;
    td_convolution found = {form->result, td_compute_dtype(kernel->outputs[0].dtype)};
    found.windows = (td_windows){input.batch,
                                 input.channels,
                                 {input.rows, 0, taps[0], strides.rows, dilations.rows},
                                 {input.columns, 0, taps[1], strides.columns, dilations.columns}};
    TD_TRY(find_groups(&shapes[FILTER], form->is_depthwise, &found));
    TD_TRY(td_windows_place(kernel, &kernel->attrs[EXPLICIT_PADDINGS], &found.windows));
    td_shape output = td_image_shape(
        kernel, (td_image_sizes){input.batch, found.windows.rows.output,
                                 found.windows.columns.output, found.groups * found.width});
    if (form->result != TD_CONVOLUTION_OUTPUT && !td_shape_equal(&shapes[OUTPUT], &output)) {
        return td_invalid("out_backprop must have the output's shape %s, not %s",
                          td_shape_text(&output).text, td_shape_text(&shapes[OUTPUT]).text);
    }
    shapes[OUTPUT] = output;
    *out_convolution = found;
    *out_result = shapes[form->result];
    return TD_OK;
}

static td_status convolution_shape(td_kernel *kernel) {
    td_convolution convolution;
    return describe(kernel, &convolution, &kernel->outputs[0].shape);
}

static double convolution_cost(const td_kernel *kernel) {
    td_convolution convolution;
    td_shape result;
    if (describe(kernel, &convolution, &result) != TD_OK) {
        return 0;
    }
    const td_windows *windows = &convolution.windows;
    double taps = (double)windows->batch * (double)windows->rows.output *
                  (double)windows->columns.output * (double)td_patch_size(&convolution) *
                  (double)convolution.groups;
    return taps * (2 + 0.1 * (double)convolution.width) + (double)td_shape_count(&result) +
           (double)td_value_count(&kernel->inputs[INPUT]);
}

static td_status convolution_run(td_kernel *kernel) {
    td_convolution convolution;
    td_shape shape;
    TD_TRY(describe(kernel, &convolution, &shape));
    td_staged parts[PARTS];
    for (int part = 0; part < PARTS; part++) {
        bool is_result = part == (int)convolution.result;
        parts[part] =
            (td_staged){is_result ? kernel->outputs : &kernel->inputs[part], part != FILTER};
        if (td_value_count(parts[part].value) == 0) {
            return td_fill_value(kernel, &kernel->outputs[0], td_zero_element);
        }
    }
    for (int part = 0; part < PARTS; part++) {
        bool is_result = part == (int)convolution.result;
        TD_TRY((is_result ? td_staged_reserve : td_staged_load)(kernel, &parts[part]));
        convolution.parts[part] = parts[part].data;
    }
    TD_TRY(td_convolve(kernel, &convolution));
    return td_staged_store(kernel, &parts[convolution.result]);
}

/* By whether they are depthwise, and by their result. */
static const char *const names[2][PARTS] = {
    {"Conv2DBackpropInput", "Conv2DBackpropFilter", "Conv2D"},
    {"DepthwiseConv2dNativeBackpropInput", "DepthwiseConv2dNativeBackpropFilter",
     "DepthwiseConv2dNative"},
};

/* The three ops are the derivatives of one function that is linear in each part. So an operand's
 * gradient is the op that computes that part, with the upstream gradient in the result's place. */
static void convolution_gradient(td_gradient *gradient) {
    const variant *form = gradient->op->data;
    const td_attr *attrs = gradient->attrs;
    for (int part = 0; part < gradient->input_count; part++) {
        if (part == (int)form->result) {
            continue;
        }
        td_edge inputs[PARTS];
        for (int i = 0; i < PARTS; i++) {
            inputs[i] = i == (int)form->result ? gradient->upstream[0] : gradient->inputs[i];
        }
        if (part != OUTPUT) {
            inputs[part] = td_emit(gradient, "Shape", inputs[part]);
        }
        gradient->results[part] = td_emit_with(
            gradient, names[form->is_depthwise][part], (td_edges){inputs, part == OUTPUT ? 2 : 3},
            TD_ATTRS({"padding", attrs[TD_WINDOW_PADDING]},
                     {"data_format", attrs[TD_WINDOW_FORMAT]}, {"strides", attrs[STRIDES]},
                     {"dilations", attrs[DILATIONS]},
                     {"explicit_paddings", attrs[EXPLICIT_PADDINGS]}));
    }
}

#define OUTPUT_INPUTS "input: T, filter: T"
#define INPUT_INPUTS "input_sizes: host int32, filter: T, out_backprop: T"
#define FILTER_INPUTS "input: T, filter_sizes: host int32, out_backprop: T"

#define CONVOLUTION(name, summary, result, is_depthwise)                                           \
    {                                                                                              \
        name, summary, result##_INPUTS, "output: T",                                               \
            TD_WINDOW_ATTRS ", strides: list of int, dilations: list of int = [1,1,1,1], "         \
                            "explicit_paddings: list of int = [], T: floating",                    \
            .shape = convolution_shape, .run = TD_ANY_DEVICE(convolution_run),                     \
            .cost = convolution_cost, .gradient = convolution_gradient,                            \
            .data = &(const variant){TD_CONVOLUTION_##result, is_depthwise},                       \
    }

static const td_op ops[] = {
    CONVOLUTION(
        "Conv2D",
        "Slides a filter of rows x columns x inputs x outputs over images. If they have a "
        "multiple of its inputs as channels, each such group makes its share of the outputs.",
        OUTPUT, false),
    CONVOLUTION("Conv2DBackpropInput", "The gradient of Conv2D's input: a transposed convolution.",
                INPUT, false),
    CONVOLUTION("Conv2DBackpropFilter", "The gradient of Conv2D's filter.", FILTER, false),
    CONVOLUTION("DepthwiseConv2dNative",
                "Convolves each channel by itself, with a filter of rows x columns x channels x "
                "outputs for each.",
                OUTPUT, true),
    CONVOLUTION("DepthwiseConv2dNativeBackpropInput",
                "The gradient of DepthwiseConv2dNative's input.", INPUT, true),
    CONVOLUTION("DepthwiseConv2dNativeBackpropFilter",
                "The gradient of DepthwiseConv2dNative's filter.", FILTER, true),
};

TD_OP_FAMILY(convolution, "Convolution", ops);

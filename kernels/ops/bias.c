/* Adding a number to each channel. */
#include "kernels/fusion.h"
#include "kernels/gradient.h"
#include "kernels/ops/families.h"
#include "kernels/primitives/fold.h"
#include "kernels/primitives/map.h"
#include "kernels/string_compare.h"

enum { DATA_FORMAT };

static bool has_format(const td_kernel *kernel, const char *name) {
    return td_string_is(kernel->attrs[DATA_FORMAT].text, name);
}

static int channel_axis(const td_kernel *kernel) {
    return has_format(kernel, "NCHW") ? 1 : kernel->inputs[0].shape.rank - 1;
}

/* The shape of a bias for input 0. */
static td_status find_channels(const td_kernel *kernel, td_shape *out_shape) {
    const td_shape *shape = &kernel->inputs[0].shape;
    if (!has_format(kernel, "NHWC") && !has_format(kernel, "NCHW")) {
        return td_invalid("data_format must be \"NHWC\" or \"NCHW\", not \"%.32s\"",
                          kernel->attrs[DATA_FORMAT].text.data);
    }
    if (shape->rank < 2) {
        return td_invalid("the input must have rank 2 or more, not shape %s",
                          td_shape_text(shape).text);
    }
    *out_shape = (td_shape){1, {shape->dims[channel_axis(kernel)]}};
    return TD_OK;
}

static td_status add_shape(td_kernel *kernel) {
    td_shape channels;
    TD_TRY(find_channels(kernel, &channels));
    if (!td_shape_equal(&kernel->inputs[1].shape, &channels)) {
        return td_invalid("the bias for %s must have shape %s, not %s",
                          td_shape_text(&kernel->inputs[0].shape).text,
                          td_shape_text(&channels).text,
                          td_shape_text(&kernel->inputs[1].shape).text);
    }
    return td_shape_like_input(kernel);
}

static td_status add_run(td_kernel *kernel) {
    const td_value *value = &kernel->inputs[0];
    td_shape aligned = kernel->inputs[1].shape;
    while (aligned.rank < value->shape.rank - channel_axis(kernel)) {
        aligned.dims[aligned.rank++] = 1;
    }
    td_mapping map = {TD_FORMULA_add, 2,
                      .operands = {td_array_computed(value), td_array_computed(&kernel->inputs[1])},
                      .result = td_array_computed(&kernel->outputs[0])};
    map.operands[1].shape = &aligned;
    return td_mapping_run(&map, kernel);
}

/* Along the last axis, a bias broadcasts as any operand does. */
static bool add_rule(const td_binding *binding, td_element_rule *out_rule) {
    *out_rule = (td_element_rule){TD_RULE_FORMULA, TD_FORMULA_add};
    return td_string_is(binding->attrs[DATA_FORMAT].text, "NHWC");
}

static td_status sum_shape(td_kernel *kernel) {
    return find_channels(kernel, &kernel->outputs[0].shape);
}

static td_status sum_run(td_kernel *kernel) {
    const td_value *input = &kernel->inputs[0], *output = &kernel->outputs[0];
    td_axes others = ((1U << input->shape.rank) - 1) ^ (1U << channel_axis(kernel));
    td_fold fold = {TD_FOLD_TOTAL,
                    TD_FORMULA_add,
                    input->dtype,
                    others,
                    &input->shape,
                    .input = td_value_data(input),
                    .results = td_value_data(output)};
    return td_fold_run(kernel, &fold);
}

static void add_gradient(td_gradient *gradient) {
    gradient->results[0] = gradient->upstream[0];
    gradient->results[1] = td_emit_with(gradient, "BiasAddGrad", TD_EDGES(gradient->upstream[0]),
                                        TD_ATTRS({"data_format", gradient->attrs[DATA_FORMAT]}));
}

static void sum_gradient(td_gradient *gradient) {
    td_edge zeros = td_emit(gradient, "ZerosLike", gradient->inputs[0]);
    gradient->results[0] = td_emit_with(gradient, "BiasAdd", TD_EDGES(zeros, gradient->upstream[0]),
                                        TD_ATTRS({"data_format", gradient->attrs[DATA_FORMAT]}));
}

#define BIAS_ATTRS "data_format: string = \"NHWC\", T: real"

static const td_op ops[] = {
    {"BiasAdd", "Adds a vector along the last axis, or along axis 1 for NCHW.", "value: T, bias: T",
     "output: T", BIAS_ATTRS, TD_OP_IN_PLACE, add_shape, .run = TD_ANY_DEVICE(add_run),
     .gradient = add_gradient, .rule = add_rule},
    {"BiasAddGrad", "The gradient of a bias: the sum along every other axis.", "out_backprop: T",
     "output: T", BIAS_ATTRS, .shape = sum_shape, .run = TD_ANY_DEVICE(sum_run),
     .gradient = sum_gradient},
};

TD_OP_FAMILY(bias, "Biases", ops);

/* Convolution, pooling and batch normalisation. */
#include "tests/cuda/conformance.h"

#define ITEM(number) TD_INT_ATTR(number)
#define FOUR(a, b, c, d)                                                                           \
    {                                                                                              \
        TD_ATTR_INT, true, .list = {(const td_attr[]){ITEM(a), ITEM(b), ITEM(c), ITEM(d)}, 4 }     \
    }

/* Shapes are given as NHWC, with SAME padding. */
typedef struct placement {
    td_shape input;
    int64_t rows, columns; /* of a window */
    int64_t stride, dilation;
    int64_t depth, outputs; /* of a filter */
    bool is_channels_first;
} placement;

static td_shape in_format(const placement *at, td_shape shape) {
    const int64_t *dims = shape.dims;
    return at->is_channels_first ? SHAPE(dims[0], dims[3], dims[1], dims[2]) : shape;
}

static td_shape output_of(const placement *at, int64_t channels) {
    const int64_t *dims = at->input.dims;
    return in_format(at, SHAPE(dims[0], (dims[1] + at->stride - 1) / at->stride,
                               (dims[2] + at->stride - 1) / at->stride, channels));
}

static td_value *sizes_of(td_shape shape) {
    const int64_t *dims = shape.dims;
    return int32s(SHAPE(4), (int32_t)dims[0], (int32_t)dims[1], (int32_t)dims[2], (int32_t)dims[3]);
}

/* Small integers: their sums are the same in any order, and their maxima have ties. */
static td_value *whole(td_dtype dtype, td_shape shape) {
    return op_result("Cast", INPUTS(sample(TD_INT8, shape, -2, 3)),
                     TD_ATTRS({"DstT", TD_TYPE_ATTR(dtype)}));
}

static void conform_at(const char *op, const placement *at, op_inputs inputs, number ulps) {
    td_shape window = in_format(at, SHAPE(1, at->rows, at->columns, 1));
    td_shape strides = in_format(at, SHAPE(1, at->stride, at->stride, 1));
    td_shape dilations = in_format(at, SHAPE(1, at->dilation, at->dilation, 1));
    const int64_t *size = window.dims, *step = strides.dims, *gap = dilations.dims;
    conform(op, inputs,
            TD_ATTRS({"padding", TD_STRING_ATTR("SAME")},
                     {"data_format",
                      {TD_ATTR_STRING, .text = {at->is_channels_first ? "NCHW" : "NHWC", 4}}},
                     {"ksize", FOUR(size[0], size[1], size[2], size[3])},
                     {"strides", FOUR(step[0], step[1], step[2], step[3])},
                     {"dilations", FOUR(gap[0], gap[1], gap[2], gap[3])}),
            ulps);
}

static const placement placements[] = {
    {{4, {3, 8, 5, 4}}, 2, 4, 3, 1, 1, 4, true}, {{4, {2, 7, 8, 6}}, 3, 3, 2, 2, 2, 6},
    {{4, {2, 7, 6, 3}}, 3, 2, 1, 1, 3, 2},       {{4, {2, 4, 6, 1}}, 2, 2, 2, 1, 1, 3},
    {{4, {1, 2, 3, 2}}, 5, 7, 1, 1, 2, 1},       {{4, {0, 3, 3, 2}}, 2, 2, 1, 1, 2, 1},
};

/* float64 has the same source as float32, and the 16-bit floats are only converted. */
static size_t placements_for(td_dtype dtype) {
    return dtype == TD_FLOAT32 ? COUNT_OF(placements) : dtype == TD_FLOAT64 ? 2 : 1;
}

static void convolve_at(const char *op, td_dtype dtype, const placement *at) {
    bool is_depthwise = op[0] == 'D';
    int64_t channels = at->input.dims[3];
    td_shape input = in_format(at, at->input);
    td_shape filter =
        SHAPE(at->rows, at->columns, is_depthwise ? channels : at->depth, at->outputs);
    td_shape output = output_of(at, at->outputs * (is_depthwise ? channels : 1));
    td_value *parts[] = {
        strstr(op, "Input") ? sizes_of(input) : whole(dtype, input),
        strstr(op, "Filter") ? sizes_of(filter) : whole(dtype, filter),
        whole(dtype, output),
    };
    conform_at(op, at, (op_inputs){parts, strstr(op, "Backprop") ? 3 : 2}, 0);
}

static void try_convolution(const char *op, td_dtype dtype) {
    for (size_t i = 0; i < placements_for(dtype); i++) {
        convolve_at(op, dtype, &placements[i]);
    }
}

/* Two batches of patches, which part within an image. These cases come last, since the stand-in
 * slows down with the memory that has been used. */
static void try_large_convolution(const char *op, td_dtype dtype) {
    static const placement large = {{4, {2, 26, 23, 20}}, 10, 10, 1, 1, 10, 2};
    convolve_at(op, dtype, dtype == TD_FLOAT64 ? &large : &placements[0]);
}

static void try_pooling(const char *op, td_dtype dtype) {
    for (const placement *at = placements; at < placements + placements_for(dtype); at++) {
        td_shape input = in_format(at, at->input), output = output_of(at, at->input.dims[3]);
        bool is_mean = op[0] == 'A', is_gradient = strstr(op, "Grad");
        td_value *inputs[5] = {is_mean && is_gradient ? sizes_of(input) : whole(dtype, input)};
        size_t count = 1;
        if (is_gradient) {
            inputs[count++] = whole(dtype, output);
        }
        if (is_gradient && !is_mean) {
            inputs[count++] = whole(dtype, strstr(op, "GradGrad") ? input : output);
        }
        if (strstr(op, "V2")) {
            inputs[count++] = sizes_of(in_format(at, SHAPE(1, at->rows, at->columns, 1)));
            inputs[count++] = sizes_of(in_format(at, SHAPE(1, at->stride, at->stride, 1)));
        }
        conform_at(op, at, (op_inputs){inputs, count}, is_mean ? 4 : 0);
    }
    if (strcmp(op, "MaxPool") == 0) {
        td_value *special = numbers(dtype, SHAPE(1, 2, 4, 1), NAN, 1, -INFINITY, -INFINITY, 2, 3,
                                    -INFINITY, -INFINITY);
        conform_at(op, &placements[3], INPUTS(special), 0);
    }
}

static void try_batch_norm(const char *op, td_dtype dtype) {
    td_dtype wide = dtype == TD_FLOAT64 ? dtype : TD_FLOAT32;
    for (int mode = 0; mode < (dtype == TD_FLOAT32 ? 4 : 1); mode++) {
        bool is_channels_first = mode & 1;
        td_shape shape = is_channels_first ? SHAPE(2, 9, 3, 5) : SHAPE(2, 3, 5, 9);
        td_value *inputs[6] = {sample(dtype, shape, -2, 2)};
        for (size_t i = 1; i < COUNT_OF(inputs); i++) {
            inputs[i] = sample(wide, SHAPE(9), 0.5, 1.5);
        }
        if (strstr(op, "Grad")) {
            inputs[1] = sample(dtype, shape, -1, 1);
        }
        conform(op, (op_inputs){inputs, strstr(op, "GradV3") ? 6 : 5},
                TD_ATTRS({"data_format",
                          {TD_ATTR_STRING, .text = {is_channels_first ? "NCHW" : "NHWC", 4}}},
                         {"is_training", TD_BOOL_ATTR(mode < 2)},
                         {"exponential_avg_factor", TD_FLOAT_ATTR(0.25F)}),
                32);
    }
}

CONFORMANCE_CASES(
    windows, {"Conv2D", try_convolution}, {"Conv2DBackpropInput", try_convolution},
    {"Conv2DBackpropFilter", try_convolution}, {"DepthwiseConv2dNative", try_convolution},
    {"DepthwiseConv2dNativeBackpropInput", try_convolution},
    {"DepthwiseConv2dNativeBackpropFilter", try_convolution}, {"MaxPool", try_pooling},
    {"MaxPoolV2", try_pooling}, {"MaxPoolGrad", try_pooling}, {"MaxPoolGradV2", try_pooling},
    {"MaxPoolGradGrad", try_pooling}, {"MaxPoolGradGradV2", try_pooling}, {"AvgPool", try_pooling},
    {"AvgPoolGrad", try_pooling}, {"FusedBatchNorm", try_batch_norm},
    {"FusedBatchNormV2", try_batch_norm}, {"FusedBatchNormV3", try_batch_norm},
    {"FusedBatchNormGrad", try_batch_norm}, {"FusedBatchNormGradV2", try_batch_norm},
    {"FusedBatchNormGradV3", try_batch_norm}, {"Conv2DBackpropInput", try_large_convolution},
    {"Conv2DBackpropFilter", try_large_convolution});

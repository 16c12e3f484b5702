#include "tests/integration/gradient_cases.h"

/* clang-format off */
#define X(...) {OPERAND_SIGNED, TD_SHAPE(__VA_ARGS__)}
#define POSITIVE(...) {OPERAND_POSITIVE, TD_SHAPE(__VA_ARGS__)}
#define SCALAR {OPERAND_SIGNED}
#define GIVEN(shape, ...) {OPERAND_GIVEN, shape, .elements = (const double[]){__VA_ARGS__}}

#define FIXED(dtype, type, shape, ...) {OPERAND_FIXED, shape, dtype, (const type[]){__VA_ARGS__}}
#define NO_SHAPE 0, NULL
#define LENGTH(...) TD_SHAPE(sizeof((const int[]){__VA_ARGS__}) / sizeof(int))
#define INT(number) FIXED(TD_INT32, int32_t, NO_SHAPE, number)
#define LONG(number) FIXED(TD_INT64, int64_t, NO_SHAPE, number)
#define INTS(...) FIXED(TD_INT32, int32_t, LENGTH(__VA_ARGS__), __VA_ARGS__)
#define LONGS(...) FIXED(TD_INT64, int64_t, LENGTH(__VA_ARGS__), __VA_ARGS__)
#define NO_INTS FIXED(TD_INT32, int32_t, TD_SHAPE(0), 0)
#define INT_MATRIX(rows, columns, ...) FIXED(TD_INT32, int32_t, TD_SHAPE(rows, columns), __VA_ARGS__)
#define FLAG(value) FIXED(TD_BOOL, bool, NO_SHAPE, value)

#define ON(name) {name, ATTRIBUTE_BOOL, true}
#define SET(name, number) {name, ATTRIBUTE_INT, number}
#define TEXT(name, string) {name, ATTRIBUTE_STRING, .text = (string)}

#define UNARY(op, KIND) {op, {KIND(2, 3)}}
/* Alike, each side stretched, and each side a scalar. */
#define BINARY(op) \
    {op, {X(2, 3), X(2, 3)}}, \
    {op, {X(2, 1, 3), X(4, 1)}}, \
    {op, {X(3), SCALAR}}, \
    {op, {SCALAR, X(1, 3)}}
#define TENSOR_SCATTER(name) {"TensorScatter" name, {X(4, 2), INT_MATRIX(3, 1, 2, 0, 2), X(3, 2)}}
#define SEGMENTS(name) \
    {"UnsortedSegment" name, {X(2, 2, 2), INT_MATRIX(2, 2, 1, -1, 0, 1), INT(2)}}, \
    {"Segment" name, {X(4, 2), LONGS(0, 0, 0, 2)}}
#define SPARSE_SEGMENTS(name) \
    {"SparseSegment" name, {X(4, 2), INTS(3, 0, 3), INTS(0, 0, 2)}}, \
    {"SparseSegment" name "WithNumSegments", {X(4), LONGS(3, 0, 3), INTS(1, 1, 1), INT(3)}}, \
    {"SparseSegment" name "Grad", {X(3, 2), INTS(3, 0, 3), INTS(0, 0, 2), INT(5)}}, \
    {"SparseSegment" name "GradV2", {X(3, 2), INTS(3, 0, 3), INTS(0, 0, 2), INT(5)}}
#define PAIR(op, KIND) {op, {KIND(4, 3), KIND(4, 3)}}
#define WITH_ZEROS GIVEN(TD_SHAPE(3, 4), 2, 0, 3, 0.5, 0, 2, 0, 3, 1.5, -2, 3, 0.5)
#define SCAN(op, operand) \
    {op, {operand, INT(1)}}, \
    {op, {operand, LONG(-2)}, {ON("exclusive")}}, \
    {op, {operand, INT(-1)}, {ON("reverse")}}, \
    {op, {operand, INT(1)}, {ON("exclusive"), ON("reverse")}}
#define EINSUM(equation, ...) {"Einsum", {__VA_ARGS__}, {TEXT("equation", equation)}}
#define REDUCTION(op) \
    {op, {X(2, 3, 2), INT(1)}}, \
    {op, {X(2, 3, 4), LONGS(-1, 0)}}, \
    {op, {X(2, 3, 2), INTS(0, 1)}, {ON("keep_dims")}}, \
    {op, {X(2, 3), INTS(0, 1)}}, \
    {op, {X(2, 3), NO_INTS}}, \
    {op, {SCALAR, NO_INTS}}
#define LIST(name, ...) \
    {name, ATTRIBUTE_INTS, sizeof((const int[]){__VA_ARGS__}) / sizeof(int), \
     .numbers = (const int64_t[]){__VA_ARGS__}}
#define STRIDED TEXT("padding", "SAME"), LIST("strides", 1, 2, 1, 1)
#define CONVOLUTION(op, depth, outputs) \
    {op, {X(2, 3, 3, 2), X(2, 2, depth, 2)}, {STRIDED, LIST("dilations", 1, 1, 2, 1)}}, \
    {op, {X(1, 2, 2, 3), X(2, 2, 2, 1)}, \
     {TEXT("padding", "EXPLICIT"), TEXT("data_format", "NCHW"), LIST("strides", 1, 1, 1, 2), \
      LIST("explicit_paddings", 0, 0, 0, 0, 1, 0, 0, 2)}}, \
    {op "BackpropInput", {INTS(1, 3, 3, 2), X(2, 2, depth, 2), X(1, 2, 3, outputs)}, {STRIDED}}, \
    {op "BackpropFilter", {X(1, 3, 3, 2), INTS(2, 2, depth, 2), X(1, 2, 3, outputs)}, {STRIDED}}
#define POOLED STRIDED, LIST("ksize", 1, 2, 2, 1)
#define WINDOWS INTS(1, 2, 2, 1), INTS(1, 2, 1, 1)
#define DOUBLES(...) FIXED(TD_FLOAT64, double, LENGTH(__VA_ARGS__), __VA_ARGS__)
#define MAXIMA FIXED(TD_FLOAT64, double, TD_SHAPE(1, 2, 2, 1), 0, 0, 0, 0)
#define UNREAD FIXED(TD_FLOAT64, double, TD_SHAPE(0), 0)
#define BATCH_NORM(op) \
    {op, {X(2, 2, 2, 2), X(2), X(2), UNREAD, UNREAD}}, \
    {op, {X(1, 3, 1, 9), X(9), X(9), UNREAD, UNREAD}}, \
    {op, {X(2, 2, 1, 3), X(2), X(2), UNREAD, UNREAD}, {TEXT("data_format", "NCHW")}}, \
    {op, {X(2, 1, 2, 2), X(2), X(2), DOUBLES(1, -1), DOUBLES(2, 3)}, \
     {{"is_training", ATTRIBUTE_BOOL, false}}}

const gradient_case gradient_cases[] = {
    UNARY("Identity", X),
    {"Print", {X(2, 3), INT(7)}, {SET("first_n", 0)}},
    UNARY("Snapshot", X),
    {"PlaceholderWithDefault", {X(3)}, {{"shape", ATTRIBUTE_VECTOR_SHAPE, 3}}},
    {"EnsureShape", {X(3)}, {{"shape", ATTRIBUTE_VECTOR_SHAPE, 3}}},
    {"IdentityN", {X(2), INT(1), X(3)}, .outputs = 5},

    {"Reshape", {X(2, 3), INTS(3, -1)}},
    {"ExpandDims", {X(2, 3), INT(-2)}},
    {"Squeeze", {X(1, 2, 1, 3)}},
    {"Fill", {INTS(2, 3), SCALAR}},
    {"Fill", {NO_INTS, X(1)}},
    {"Range",
     {GIVEN(NO_SHAPE, 0.25), FIXED(TD_FLOAT64, double, NO_SHAPE, 3), GIVEN(NO_SHAPE, 0.5)}},
    {"OneHot", {INTS(2, -1, 0, 2), INT(3), SCALAR, SCALAR}, {SET("axis", 0)}},
    {"BroadcastTo", {X(3, 1), LONGS(2, 3, 4)}},
    {"BroadcastTo", {SCALAR, INTS(2, 2)}},
    {"Tile", {X(2, 3), INTS(2, 3)}},
    {"Tile", {X(2, 1, 2), LONGS(1, 3, 2)}},
    {"Tile", {X(2, 3), INTS(0, 1)}},
    {"Tile", {X(2, 1, 1, 2, 1, 1, 1, 2), INTS(2, 1, 2, 1, 1, 1, 2, 2)}},
    {"Tile", {SCALAR, NO_INTS}},
    {"Transpose", {X(2, 3, 4), INTS(1, 2, 0)}},
    {"Transpose", {X(2, 3, 4), LONGS(-1, 0, -2)}},
    {"Transpose", {SCALAR, NO_INTS}},
    {"Slice", {X(3, 4), INTS(1, 1), INTS(-1, 2)}},
    {"Slice", {X(3, 4), LONGS(3, 0), LONGS(0, 4)}},
    {"Slice", {SCALAR, NO_INTS, NO_INTS}},
    {"Pad", {X(2, 3), FIXED(TD_INT32, int32_t, TD_SHAPE(2, 2), 1, 0, 2, 3)}},
    {"PadV2", {X(2, 3), FIXED(TD_INT64, int64_t, TD_SHAPE(2, 2), 0, 1, 2, 1), SCALAR}},
    {"MirrorPad", {X(2, 3), FIXED(TD_INT32, int32_t, TD_SHAPE(2, 2), 1, 0, 2, 1)},
     {TEXT("mode", "REFLECT")}},
    {"MirrorPadGrad", {X(3, 6), FIXED(TD_INT64, int64_t, TD_SHAPE(2, 2), 0, 1, 2, 2)},
     {TEXT("mode", "SYMMETRIC")}},
    {"ConcatV2", {X(2, 3), X(1, 3), INT(0)}},
    {"ConcatV2", {X(2, 1), X(2, 0), X(2, 3), LONG(-1)}},
    {"Pack", {X(2, 4), X(2, 4), X(2, 4)}, {SET("axis", -2)}},
    {"Pack", {SCALAR, SCALAR}},
    {"Unpack", {X(2, 3)}, {SET("num", 2)}, .outputs = 3},
    {"Unpack", {X(2, 3)}, {SET("num", 3), SET("axis", -1)}, .outputs = 6},
    {"Split", {INT(-1), X(2, 6)}, {SET("num_split", 3)}, .outputs = 5},
    {"Split", {INT(0), X(2)}, {SET("num_split", 1)}},
    {"SplitV", {X(5, 2), LONGS(1, -1, 0), INT(0)}, {SET("num_split", 3)}, .outputs = 3},
    {"StridedSlice", {X(3, 5), INTS(-1, 4), INTS(0, 0), INTS(1, -2)},
     {SET("shrink_axis_mask", 1), SET("end_mask", 2)}},
    {"StridedSlice", {X(2, 3), LONGS(0, 0, 1), LONGS(0, 0, 3), LONGS(1, 1, 1)},
     {SET("ellipsis_mask", 1), SET("new_axis_mask", 2)}},
    {"StridedSliceGrad", {INTS(4, 2), INTS(3), INTS(3), INTS(2), X(2, 2)}, {SET("begin_mask", 1)}},
    {"ReverseV2", {X(2, 3, 2), INTS(-1, 0)}},
    {"ReverseSequence", {X(3, 2), LONGS(3, 2)}, {SET("seq_dim", 0), SET("batch_dim", 1)}},
    {"SpaceToBatchND", {X(2, 3), INTS(2), FIXED(TD_INT32, int32_t, TD_SHAPE(1, 2), 1, 2)}},
    {"BatchToSpaceND", {X(4, 3), LONGS(2), FIXED(TD_INT32, int32_t, TD_SHAPE(1, 2), 1, 2)}},
    {"SpaceToBatch", {X(1, 3, 2, 2), FIXED(TD_INT32, int32_t, TD_SHAPE(2, 2), 1, 0, 1, 1)},
     {SET("block_size", 2)}},
    {"BatchToSpace", {X(4, 2, 2, 1), FIXED(TD_INT64, int64_t, TD_SHAPE(2, 2), 1, 0, 1, 1)},
     {SET("block_size", 2)}},
    {"SpaceToDepth", {X(1, 2, 4, 2)}, {SET("block_size", 2)}},
    {"DepthToSpace", {X(1, 1, 2, 8)}, {SET("block_size", 2)}},

    {"Gather", {X(3, 2), INTS(2, 0, 2)}},
    {"GatherV2", {X(2, 3, 2), INT_MATRIX(2, 2, 1, 1, 0, 2), LONG(-2)}},
    {"GatherV2", {X(2, 2, 3), INT_MATRIX(2, 2, 1, 1, 0, 2), INT(2)}, {SET("batch_dims", 1)}},
    {"GatherV2", {X(3), INT(1), INT(0)}},
    {"GatherNd", {X(2, 3, 2), INT_MATRIX(3, 2, 1, 1, 0, 2, 1, 1)}},
    {"ScatterNd", {INT_MATRIX(3, 1, 2, 0, 2), X(3, 2), INTS(4, 2)}},
    TENSOR_SCATTER("Update"),
    TENSOR_SCATTER("Add"),
    TENSOR_SCATTER("Sub"),
    TENSOR_SCATTER("Min"),
    TENSOR_SCATTER("Max"),
    {"SegmentMean", {X(4, 2), INTS(0, 0, 0, 2)}},
    SEGMENTS("Sum"),
    SEGMENTS("Max"),
    SEGMENTS("Min"),
    SEGMENTS("Prod"),
    {"SegmentProd", {GIVEN(TD_SHAPE(6), 2, 0, 3, 0, 0, 5), INTS(0, 0, 0, 1, 1, 1)}},
    SPARSE_SEGMENTS("Sum"),
    SPARSE_SEGMENTS("Mean"),
    SPARSE_SEGMENTS("SqrtN"),
    {"DynamicPartition", {X(2, 2, 3), INT_MATRIX(2, 2, 2, 0, 1, 2)}, {SET("num_partitions", 3)},
     .outputs = 5},
    {"DynamicStitch", {INTS(4, 0, 4), INT(0), X(3, 2), X(2)}},
    {"ParallelDynamicStitch", {INTS(2, 0), INTS(1), X(2), X(1)}},

    UNARY("Neg", X),
    UNARY("Square", X),
    UNARY("Sqrt", POSITIVE),
    UNARY("Rsqrt", POSITIVE),
    UNARY("Reciprocal", POSITIVE),
    UNARY("Exp", X),
    UNARY("Log", POSITIVE),
    UNARY("Inv", POSITIVE),
    UNARY("Log1p", POSITIVE),
    UNARY("Abs", X),
    UNARY("Expm1", X),
    UNARY("Sin", X),
    UNARY("Cos", X),
    UNARY("Erf", X),
    UNARY("Tanh", X),
    UNARY("Sigmoid", X),
    {"CheckNumerics", {X(2, 3)}, {TEXT("message", "checked")}},
    PAIR("SqrtGrad", POSITIVE),
    PAIR("RsqrtGrad", X),
    PAIR("ReciprocalGrad", X),
    PAIR("InvGrad", X),
    PAIR("TanhGrad", X),
    PAIR("SigmoidGrad", X),
    UNARY("Relu", X),
    UNARY("LeakyRelu", X),
    UNARY("Selu", X),
    UNARY("Softplus", X),
    UNARY("Softsign", X),
    {"Relu6", {GIVEN(TD_SHAPE(3), -1, 2, 7)}},
    {"Relu6Grad", {X(3), GIVEN(TD_SHAPE(3), -1, 2, 7)}},
    PAIR("ReluGrad", X),
    PAIR("LeakyReluGrad", X),
    PAIR("SeluGrad", X),
    PAIR("SoftplusGrad", X),
    PAIR("SoftsignGrad", X),
    {"BiasAdd", {X(2, 3, 4), X(4)}},
    {"BiasAdd", {X(2, 3, 4), X(3)}, {TEXT("data_format", "NCHW")}},
    {"BiasAddGrad", {X(2, 3, 4)}},
    {"BiasAddGrad", {X(2, 3, 4)}, {TEXT("data_format", "NCHW")}},
    {"Elu", {X(4, 3)}},
    {"EluGrad", {X(4, 3), X(4, 3)}},
    {"Cast", {X(2, 3)}, {{"DstT", ATTRIBUTE_DTYPE, TD_FLOAT32}}},
    BINARY("Add"),
    BINARY("AddV2"),
    BINARY("Sub"),
    BINARY("Mul"),
    BINARY("Div"),
    BINARY("RealDiv"),
    BINARY("FloorMod"),
    BINARY("Mod"),
    BINARY("TruncateMod"),
    BINARY("SquaredDifference"),
    BINARY("DivNoNan"),
    BINARY("MulNoNan"),
    BINARY("Xdivy"),
    BINARY("Maximum"),
    {"Pow", {POSITIVE(2, 1, 3), X(4, 1)}},
    {"Pow", {GIVEN(TD_SHAPE(3), -1.5, 0, 2), FIXED(TD_FLOAT64, double, TD_SHAPE(3, 1), 0, 1, 3)}},
    {"Xlogy", {X(2, 1), POSITIVE(3)}},
    {"Xlog1py", {X(2, 1), POSITIVE(3)}},
    {"ClipByValue", {X(4, 3), X(4, 3), X(4, 3)}},
    {"ClipByValue", {X(4, 3), GIVEN(NO_SHAPE, -1), GIVEN(NO_SHAPE, 1)}},
    {"Select", {FIXED(TD_BOOL, bool, TD_SHAPE(3), true, false, true), X(3, 2), X(3, 2)}},
    BINARY("Minimum"),
    {"AddN", {X(2, 3), X(2, 3), X(2, 3)}},
    {"SelectV2", {FIXED(TD_BOOL, bool, TD_SHAPE(3, 1), true, false, true), X(2), X(2, 1, 1)}},
    {"SelectV2", {FLAG(true), X(2), X(2)}},

    REDUCTION("Sum"),
    REDUCTION("Mean"),
    REDUCTION("Prod"),
    {"Prod", {WITH_ZEROS, INT(-1)}},
    {"Prod", {X(0, 3), INT(0)}},
    {"Prod", {X(0, 3), INT(1)}},
    UNARY("L2Loss", X),
    SCAN("Cumsum", X(2, 3)),
    SCAN("Cumprod", WITH_ZEROS),
    {"TopKV2", {X(2, 3, 4), INT(2)}},
    {"TopKV2", {X(4), INT(4)}},
    {"TopKV2", {X(2, 0), INT(0)}},
    REDUCTION("Max"),
    REDUCTION("Min"),
    {"Sum", {X(0, 3), INT(0)}},
    {"Mean", {X(0, 3), INT(1)}},
    {"Softmax", {X(2, 2, 3)}},
    {"LogSoftmax", {X(2, 2, 3)}},
    {"SparseSoftmaxCrossEntropyWithLogits", {X(2, 3), INTS(2, 0)}},
    {"SparseSoftmaxCrossEntropyWithLogits", {X(2, 3), LONGS(1, 1)}, .outputs = 3},
    /* Each row of labels must sum to 1. */
    {"SoftmaxCrossEntropyWithLogits", {X(2, 3), GIVEN(TD_SHAPE(2, 3), 0, 1, 0, 0.25, 0.25, 0.5)}},
    {"SoftmaxCrossEntropyWithLogits", {X(2, 3), GIVEN(TD_SHAPE(1, 3), 0, 1, 0)}, .outputs = 3},
    {"SoftmaxCrossEntropyWithLogits", {X(1, 2), GIVEN(TD_SHAPE(2, 2), 0, 1, 1, 0)}, .outputs = 2},

    {"MatMul", {X(2, 3), X(3, 4)}},
    {"MatMul", {X(3, 2), X(3, 4)}, {ON("transpose_a")}},
    {"MatMul", {X(2, 3), X(4, 3)}, {ON("transpose_b")}},
    {"MatMul", {X(3, 2), X(4, 3)}, {ON("transpose_a"), ON("transpose_b")}},
    EINSUM("bij,bjk->kbi", X(2, 2, 3), X(2, 3, 4)),
    EINSUM("iij,jk->ii", X(2, 2, 3), X(3, 4)),
    EINSUM("i...j,...j->...i", X(2, 1, 3), X(2, 4, 3)),
    EINSUM("ij,...jk->k...", X(2, 3), X(2, 3, 4)),
    EINSUM("ij->ji", X(2, 3)),
    EINSUM("...ii->...", X(2, 3, 3)),
    {"BatchMatMul", {X(2, 3, 2), X(2, 3, 4)}, {ON("adj_x")}},
    {"BatchMatMulV3", {X(2, 2, 3), FIXED(TD_INT8, int8_t, TD_SHAPE(3, 1), 1, -2, 3)},
     {{"Tout", ATTRIBUTE_DTYPE, TD_FLOAT64}}},
    {"BatchMatMulV2", {X(2, 2, 3), X(2, 3, 4)}},
    {"BatchMatMulV2", {X(2, 1, 3, 2), X(3, 3, 4)}, {ON("adj_x")}},
    {"BatchMatMulV2", {X(2, 2, 3), X(4, 3)}, {ON("adj_y")}},
    {"BatchMatMulV2", {X(3, 2), X(2, 4, 3)}, {ON("adj_x"), ON("adj_y")}},

    CONVOLUTION("Conv2D", 1, 2),
    CONVOLUTION("DepthwiseConv2dNative", 2, 4),
    {"MaxPool", {X(2, 3, 2, 2)}, {POOLED}},
    {"MaxPool", {X(1, 2, 2, 2)},
     {TEXT("padding", "EXPLICIT"), TEXT("data_format", "NCHW"), LIST("strides", 1, 1, 1, 1),
      LIST("ksize", 1, 1, 2, 2), LIST("explicit_paddings", 0, 0, 0, 0, 1, 0, 0, 1)}},
    {"MaxPool", {X(1, 2, 1, 4)},
     {TEXT("padding", "VALID"), LIST("strides", 1, 1, 1, 2), LIST("ksize", 1, 1, 1, 2)}},
    {"MaxPoolV2", {X(2, 3, 2, 2), WINDOWS}, {TEXT("padding", "SAME")}},
    {"MaxPoolGrad", {X(1, 3, 2, 1), MAXIMA, X(1, 2, 2, 1)}, {POOLED}},
    {"MaxPoolGradV2", {X(1, 3, 2, 1), MAXIMA, X(1, 2, 2, 1), WINDOWS}, {TEXT("padding", "SAME")}},
    {"MaxPoolGradGrad", {X(1, 3, 2, 1), MAXIMA, X(1, 3, 2, 1)}, {POOLED}},
    {"MaxPoolGradGradV2", {X(1, 3, 2, 1), MAXIMA, X(1, 3, 2, 1), WINDOWS},
     {TEXT("padding", "SAME")}},
    {"AvgPool", {X(2, 3, 2, 2)}, {POOLED}},
    {"AvgPoolGrad", {INTS(1, 3, 2, 2), X(1, 2, 2, 2)}, {POOLED}},
    BATCH_NORM("FusedBatchNorm"),
    BATCH_NORM("FusedBatchNormV2"),
    BATCH_NORM("FusedBatchNormV3"),
    /* Its result is float32, which is exact when the weights are halves. */
    {"ResizeBilinear", {X(2, 2, 2, 2), INTS(4, 4)}},
    {"ResizeBilinear", {X(1, 2, 3, 1), INTS(3, 5)}, {ON("align_corners")}},
    {"ResizeBilinear", {X(1, 4, 2, 1), INTS(2, 1)}, {ON("half_pixel_centers")}},
    {"ResizeNearestNeighbor", {X(2, 2, 3, 2), INTS(5, 2)}},
    {"ResizeNearestNeighbor", {X(1, 2, 3, 1), INTS(4, 4)}, {ON("align_corners")}},
    {"ResizeNearestNeighbor", {X(1, 4, 2, 1), INTS(3, 3)}, {ON("half_pixel_centers")}},
    {NULL},
};
/* clang-format on */

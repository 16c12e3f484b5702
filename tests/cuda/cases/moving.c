/* The ops that only move elements. Kernels know only an element's size, so one dtype of each size
 * goes down every path, and the others down one. */
#include "tests/ops/moving.h"

#include "tests/cuda/conformance.h"

#define SAME(op, ...) conform(op, INPUTS(__VA_ARGS__), TD_NO_ATTRS, 0)
#define SAME_WITH(op, attrs, ...) conform(op, INPUTS(__VA_ARGS__), attrs, 0)
#define ANY(...) any_sample(dtype, SHAPE(__VA_ARGS__))
#define PAIRS(...) int64s(SHAPE(sizeof((int64_t[]){__VA_ARGS__}) / 16, 2), __VA_ARGS__)

static bool stands_for_its_size(td_dtype dtype) {
    return dtype == TD_UINT8 || dtype == TD_FLOAT16 || dtype == TD_FLOAT32 ||
           dtype == TD_COMPLEX64 || dtype == TD_COMPLEX128;
}

static void try_fill(const char *op, td_dtype dtype) {
    td_value *element = any_sample(dtype, SCALAR);
    SAME(op, VECTOR(7, 11), element);
    if (stands_for_its_size(dtype)) {
        for (int64_t count = 0; count <= 32; count += count < 4 ? 1 : count) {
            SAME(op, VECTOR(count), element);
        }
        SAME(op, VECTOR(1025), element);
    }
    if (dtype == TD_FLOAT16) {
        SAME(op, VECTOR(4 * grid_threads() + 3), element);
        SAME(op, VECTOR((2 << 20) + 3), element); /* wide words, and then the rest */
    }
}

static void try_like(const char *op, td_dtype dtype) {
    SAME(op, ANY(7, 11));
    SAME(op, ANY(80));
}

static void try_range(const char *op, td_dtype dtype) {
    bool is_real = td_dtype_in(dtype, TD_FLOATS);
    SAME(op, numbers(dtype, SCALAR, 30.3), numbers(dtype, SCALAR, -600),
         numbers(dtype, SCALAR, is_real ? -0.7 : -2));
    if (dtype == TD_INT32) {
        SAME(op, NUMBER(0), NUMBER((int32_t)grid_threads() + 1), NUMBER(1));
    }
}

static void try_one_hot(const char *op, td_dtype dtype) {
    td_value *on = any_sample(dtype, SCALAR), *off = any_sample(dtype, SCALAR);
    SAME(op, sample(TD_INT64, SHAPE(70), -2, 7), NUMBER(5), on, off);
    if (stands_for_its_size(dtype)) {
        td_attrs middle = TD_ATTRS({"axis", TD_INT_ATTR(1)});
        SAME_WITH(op, middle, sample(TD_INT8, SHAPE(9, 31), -2, 7), NUMBER(5), on, off);
        SAME_WITH(op, middle, sample(TD_UINT8, SHAPE(3, 3), 120, 256), NUMBER(200), on, off);
        SAME(op, NUMBER(69), NUMBER(70), on, off);
        SAME(op, sample(TD_INT32, SHAPE(4), 0, 2), NUMBER(0), on, off);
    }
}

static void try_broadcast(const char *op, td_dtype dtype) {
    SAME(op, ANY(5, 1, 3), VECTOR(2, 5, 4, 3));
    if (stands_for_its_size(dtype)) {
        SAME(op, any_sample(dtype, SCALAR), VECTOR(10, 10));
        for (int64_t width = 2; width <= 48; width += width < 4 ? 1 : width) {
            SAME(op, ANY(37, 1), VECTOR(37, width));
            SAME(op, ANY(width), VECTOR(37, width));
        }
        SAME(op, ANY(3), VECTOR(0, 3));
    }
}

static void try_tile(const char *op, td_dtype dtype) {
    SAME(op, ANY(3, 2, 4), VECTOR(2, 3, 2));
    if (stands_for_its_size(dtype)) {
        SAME(op, ANY(1, 1), VECTOR(9, 8));
        SAME(op, ANY(5, 2), VECTOR(1, 8));
        SAME(op, ANY(5, 2), VECTOR(0, 8));
    }
}

static void try_transpose(const char *op, td_dtype dtype) {
    SAME(op, ANY(5, 4, 7), VECTOR(2, 0, 1));
    if (stands_for_its_size(dtype)) {
        static const int64_t planes[][2] = {{64, 32},  {65, 33}, {31, 63}, {700, 3}, {3, 700},
                                            {2, 1100}, {300, 9}, {9, 300}, {20, 140}};
        for (size_t i = 0; i < COUNT_OF(planes); i++) {
            SAME(op, ANY(planes[i][0], planes[i][1]), VECTOR(1, 0));
        }
        SAME(op, ANY(2, 25, 3, 27), VECTOR(2, 3, 0, 1));
        SAME(op, ANY(25, 3, 27), VECTOR(2, 1, 0));
        SAME(op, ANY(25, 27, 2), VECTOR(1, 0, 2)); /* of wider words */
    }
    if (dtype == TD_UINT8) {
        SAME(op, ANY(grid_threads() / 256 + 2, 23, 23), VECTOR(0, 2, 1));
    }
}

static void try_slice(const char *op, td_dtype dtype) {
    SAME(op, ANY(5, 4, 7), VECTOR(1, 1, 2), VECTOR(3, -1, 4));
    if (stands_for_its_size(dtype)) {
        for (int64_t begin = 0; begin <= 16; begin += begin ? begin : 1) {
            SAME(op, ANY(5, 48), VECTOR(1, begin), VECTOR(3, 32));
        }
        SAME(op, ANY(5, 33), VECTOR(0, 0), VECTOR(5, 32));
        SAME(op, ANY(5, 33), VECTOR(1, 0), VECTOR(3, 33));
        SAME(op, ANY(5, 33), VECTOR(2, 7), VECTOR(1, 1));
        SAME(op, ANY(5, 33), VECTOR(2, 7), VECTOR(0, 1));
    }
}

static void try_pad(const char *op, td_dtype dtype) {
    td_value *cases[][2] = {{ANY(5, 4, 3), PAIRS(1, 0, 2, 3, 0, 2)},
                            {ANY(3, 16), PAIRS(2, 2, 16, 32)},
                            {ANY(1, 1), PAIRS(4, 4, 4, 4)},
                            {ANY(0, 9), PAIRS(4, 4, 0, 0)}};
    for (size_t i = 0; i < (stands_for_its_size(dtype) ? COUNT_OF(cases) : 1); i++) {
        td_value *inputs[] = {cases[i][0], cases[i][1], any_sample(dtype, SCALAR)};
        conform(op, (op_inputs){inputs, strcmp(op, "Pad") == 0 ? 2 : 3}, TD_NO_ATTRS, 0);
    }
}

static void try_mirror(const char *op, td_dtype dtype) {
    SAME_WITH(op, TD_ATTRS({"mode", TD_STRING_ATTR("REFLECT")}), ANY(9, 12), PAIRS(1, 2, 3, 0));
    SAME_WITH(op, TD_ATTRS({"mode", TD_STRING_ATTR("SYMMETRIC")}), ANY(9, 8), PAIRS(3, 3, 0, 0));
}

/* [7:0:-2, 1:11:3] of a [9, 12], which has shape [4, 4]. */
#define STEPS VECTOR(7, 1), VECTOR(0, 11), VECTOR(-2, 3)

static void try_strided_slice(const char *op, td_dtype dtype) {
    SAME(op, ANY(9, 12), STEPS);
    SAME(op, ANY(9, 12), VECTOR(0, 11), VECTOR(9, 0), VECTOR(1, -1));
}

static void try_strided_gradient(const char *op, td_dtype dtype) {
    SAME(op, VECTOR(9, 12), STEPS, ANY(4, 4));
    SAME(op, VECTOR(70), VECTOR(5), VECTOR(6), VECTOR(1), ANY(1));
}

static void try_strided_assign(const char *op, td_dtype dtype) {
    td_value *variable = (op[0] == 'R' ? resource_variable : ref_variable)(ANY(9, 12));
    SAME(op, variable, STEPS, ANY(4, 4));
    if (stands_for_its_size(dtype)) {
        SAME(op, variable, STEPS, ANY(4, 1));
        SAME(op, variable, STEPS, any_sample(dtype, SCALAR));
        SAME(op, variable, VECTOR(0, 11), VECTOR(9, 3), VECTOR(1, -1), ANY(9, 8));
        conform_failure(op, INPUTS(variable, STEPS, ANY(3, 4)), TD_NO_ATTRS);
    }
}

static void try_reverse(const char *op, td_dtype dtype) {
    SAME(op, ANY(5, 3, 8), VECTOR(0, 2));
    SAME(op, ANY(5, 3, 8), VECTOR(1));
}

static void try_sequences(const char *op, td_dtype dtype) {
    td_attrs after = TD_ATTRS({"seq_dim", TD_INT_ATTR(1)});
    SAME_WITH(op, after, ANY(4, 7, 3), VECTOR(0, 7, 4, 1));
    if (stands_for_its_size(dtype)) {
        td_attrs before = TD_ATTRS({"seq_dim", TD_INT_ATTR(1)}, {"batch_dim", TD_INT_ATTR(3)});
        SAME_WITH(op, before, ANY(2, 5, 3, 3, 4), int32s(SHAPE(3), 5, 2, 3));
        conform_failure(op, INPUTS(ANY(2, 7), VECTOR(0, 8)), after);
    }
}

/* More than one launch has room for. */
enum { MANY = 70 };

static void try_concat(const char *op, td_dtype dtype) {
    SAME(op, ANY(5, 16), ANY(5, 0), ANY(5, 3), ANY(5, 13), NUMBER(1));
    if (stands_for_its_size(dtype)) {
        SAME(op, ANY(16, 3), ANY(701, 3), ANY(1, 3), NUMBER(0));
        SAME(op, ANY(0, 3), ANY(0, 2), NUMBER(1));
        td_value *inputs[MANY + 1] = {[MANY] = NUMBER(1)};
        for (int i = 0; i < MANY; i++) {
            inputs[i] = ANY(3, 1 + i % 5);
        }
        conform(op, (op_inputs){inputs, MANY + 1}, TD_NO_ATTRS, 0);
    }
    if (dtype == TD_COMPLEX128) { /* a part that is copied by itself */
        td_value *large = op_result("Tile", INPUTS(ANY(513), VECTOR(1024)), TD_NO_ATTRS);
        SAME(op, ANY(3), large, ANY(5), NUMBER(0));
    }
}

static void try_pack(const char *op, td_dtype dtype) {
    for (int axis = 0; axis < 3; axis++) {
        SAME_WITH(op, TD_ATTRS({"axis", TD_INT_ATTR(axis)}), ANY(9, 4), ANY(9, 4), ANY(9, 4));
    }
}

static void try_unpack(const char *op, td_dtype dtype) {
    SAME_WITH(op, TD_ATTRS({"num", TD_INT_ATTR(3)}, {"axis", TD_INT_ATTR(1)}), ANY(9, 3, 4));
    if (dtype == TD_FLOAT32) {
        SAME_WITH(op, TD_ATTRS({"num", TD_INT_ATTR(MANY)}), ANY(MANY, 3));
    }
}

static void try_split(const char *op, td_dtype dtype) {
    td_attrs three = TD_ATTRS({"num_split", TD_INT_ATTR(3)});
    conform(op,
            strcmp(op, "Split") == 0 ? INPUTS(NUMBER(1), ANY(5, 24))
                                     : INPUTS(ANY(5, 24), VECTOR(5, 0, -1), NUMBER(1)),
            three, 0);
}

static void try_batch(const char *op, td_dtype dtype) {
    td_value *input = op[0] == 'S' ? ANY(2, 5, 4, 3) : ANY(8, 3, 3, 3);
    td_value *margins = PAIRS(1, 0, 1, 1);
    if (strstr(op, "ND")) {
        SAME(op, input, VECTOR(2, 2), margins);
    } else {
        SAME_WITH(op, TD_ATTRS({"block_size", TD_INT_ATTR(2)}), input, margins);
    }
}

static void try_depth(const char *op, td_dtype dtype) {
    SAME_WITH(op, TD_ATTRS({"block_size", TD_INT_ATTR(2)}), ANY(2, 4, 6, 8));
    SAME_WITH(op, TD_ATTRS({"block_size", TD_INT_ATTR(2)}, {"data_format", TD_STRING_ATTR("NCHW")}),
              ANY(2, 4, 6, 8));
}

CONFORMANCE_CASES(moving, {"Fill", try_fill}, {"ZerosLike", try_like}, {"OnesLike", try_like},
                  {"Range", try_range}, {"OneHot", try_one_hot}, {"BroadcastTo", try_broadcast},
                  {"Tile", try_tile}, {"Transpose", try_transpose}, {"Slice", try_slice},
                  {"Pad", try_pad}, {"PadV2", try_pad}, {"MirrorPad", try_mirror},
                  {"MirrorPadGrad", try_mirror}, {"StridedSlice", try_strided_slice},
                  {"StridedSliceGrad", try_strided_gradient},
                  {"StridedSliceAssign", try_strided_assign},
                  {"ResourceStridedSliceAssign", try_strided_assign}, {"ReverseV2", try_reverse},
                  {"ReverseSequence", try_sequences}, {"ConcatV2", try_concat}, {"Pack", try_pack},
                  {"Unpack", try_unpack}, {"Split", try_split}, {"SplitV", try_split},
                  {"SpaceToBatchND", try_batch}, {"BatchToSpaceND", try_batch},
                  {"SpaceToBatch", try_batch}, {"BatchToSpace", try_batch},
                  {"SpaceToDepth", try_depth}, {"DepthToSpace", try_depth});

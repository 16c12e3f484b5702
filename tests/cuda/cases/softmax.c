/* Softmax and the cross-entropies. */
#include "tests/cuda/conformance.h"

/* Up to part of a warp, a warp, several, and a block that holds its row or cannot: each with rows
 * that move in packs, and rows that do not. */
static const td_shape shapes[] = {
    {2, {3, 1}},   {2, {70, 10}},  {2, {5, 16}},   {2, {9, 129}},  {2, {3, 512}},
    {2, {5, 513}}, {2, {2, 4096}}, {2, {2, 4097}}, {2, {2, 8200}}, {2, {0, 4}},
};

/* Sums differ in their order, and a GPU fuses products into them. */
static number ulps_for(td_dtype dtype) {
    return td_dtype_size(dtype) == 2 ? 1 : 8;
}

static td_value *logits_for(td_dtype dtype, td_shape shape) {
    td_value *logits = sample(dtype, shape, -4, 4);
    /* Errors count against 1, so a long row's must be large to show: let a few classes matter. */
    size_t size = td_dtype_size(dtype);
    const td_value *likely = sample(dtype, shape, 12, 14);
    for (int64_t i = 1; i < td_shape_count(&shape); i += 1361) {
        memcpy((char *)td_value_data(logits) + i * size, (char *)td_value_data(likely) + i * size,
               size);
    }
    return logits;
}

static td_value *special_logits(td_dtype dtype) {
    return numbers(dtype, SHAPE(6, 3), 1, NAN, 2, 1, INFINITY, 2, -INFINITY, 1, 2, -INFINITY,
                   -INFINITY, -INFINITY, 1000, 1001, -1000, -1000, -1001, -1002);
}

static void try_softmax(const char *op, td_dtype dtype) {
    number ulps = ulps_for(dtype);
    for (size_t i = 0; i < COUNT_OF(shapes); i++) {
        conform(op, INPUTS(logits_for(dtype, shapes[i])), TD_NO_ATTRS, ulps);
    }
    conform(op, INPUTS(logits_for(dtype, SHAPE(2, 3, 5))), TD_NO_ATTRS, ulps);
    conform(op, INPUTS(logits_for(dtype, SHAPE(7))), TD_NO_ATTRS, ulps);
    conform(op, INPUTS(logits_for(dtype, SHAPE(4, 0))), TD_NO_ATTRS, ulps);
    conform(op, INPUTS(special_logits(dtype)), TD_NO_ATTRS, ulps);
    if (dtype == TD_FLOAT32) {
        conform(op, INPUTS(logits_for(dtype, SHAPE(grid_threads() + 3, 2))), TD_NO_ATTRS, ulps);
    }
}

static void try_cross_entropy(const char *op, td_dtype dtype) {
    number ulps = ulps_for(dtype);
    for (size_t i = 0; i < COUNT_OF(shapes); i++) {
        conform(op, INPUTS(logits_for(dtype, shapes[i]), sample(dtype, shapes[i], 0, 0.25)),
                TD_NO_ATTRS, ulps);
    }
    const td_shape pairs[][2] = {
        {SHAPE(5, 16), SHAPE(16)},  {SHAPE(5, 16), SHAPE(5, 1)}, {SHAPE(5, 16), SCALAR},
        {SHAPE(1, 7), SHAPE(5, 1)}, {SHAPE(5, 1), SHAPE(5, 7)},  {SHAPE(3, 0), SHAPE(3, 0)},
    };
    for (size_t i = 0; i < COUNT_OF(pairs); i++) {
        conform(op, INPUTS(logits_for(dtype, pairs[i][0]), sample(dtype, pairs[i][1], 0, 0.25)),
                TD_NO_ATTRS, ulps);
    }
    conform(op, INPUTS(special_logits(dtype), numbers(dtype, SHAPE(3), 0, 1, 0)), TD_NO_ATTRS,
            ulps);
}

static void try_sparse_cross_entropy(const char *op, td_dtype dtype) {
    number ulps = ulps_for(dtype);
    for (size_t i = 0; i < COUNT_OF(shapes); i++) {
        td_value *labels =
            sample(i % 2 ? TD_INT32 : TD_INT64, SHAPE(shapes[i].dims[0]), 0, shapes[i].dims[1]);
        conform(op, INPUTS(logits_for(dtype, shapes[i]), labels), TD_NO_ATTRS, ulps);
    }
    td_value *logits = special_logits(dtype);
    conform(op, INPUTS(logits, int32s(SHAPE(6), 0, 1, 0, 2, 2, 1)), TD_NO_ATTRS, ulps);
    conform_failure(op, INPUTS(logits, int32s(SHAPE(6), 0, 1, 0, 3, 2, 1)), TD_NO_ATTRS);
    conform_failure(op, INPUTS(logits, int64s(SHAPE(6), 0, 1, 0, 2, 2, -1)), TD_NO_ATTRS);
}

CONFORMANCE_CASES(softmax, {"Softmax", try_softmax}, {"LogSoftmax", try_softmax},
                  {"SoftmaxCrossEntropyWithLogits", try_cross_entropy},
                  {"SparseSoftmaxCrossEntropyWithLogits", try_sparse_cross_entropy});

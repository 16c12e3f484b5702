/* The ops that reduce rows by groups, and their gradients. */
#include "tests/cuda/conformance.h"

/* Segments that are empty, short, and on each side of being cut into pieces once and twice. */
static const int64_t short_sizes[] = {3, 0, 1, 32, 33, 5, -1}, long_sizes[] = {1024, 2, 1025, -1};

/* Sorted, unless `stride`, which must share no factor with their count, is more than 1. */
static td_value *ids_for(const int64_t *sizes, int64_t stride) {
    int64_t count = 0, done = 0;
    for (const int64_t *size = sizes; *size >= 0; size++) {
        count += *size;
    }
    td_value *ids = sample(TD_INT32, SHAPE(count), 0, 1);
    for (int32_t id = 0; sizes[id] >= 0; id++) {
        for (int64_t i = 0; i < sizes[id]; i++) {
            ((int32_t *)td_value_data(ids))[done++ * stride % count] = id;
        }
    }
    return ids;
}

/* Losing or repeating any one of them changes a sum or a product by more than the tolerance. */
static td_value *terms_for(const char *op, td_dtype dtype, td_shape shape) {
    if (strstr(op, "Max") || strstr(op, "Min")) {
        return any_sample(dtype, shape);
    }
    if (td_dtype_in(dtype, TD_FLOATS)) {
        return sample(dtype, shape, 0.95, 1.05);
    }
    td_value *terms = any_sample(dtype, shape);
    for (int64_t i = 0; i < td_value_count(terms); i++) {
        ((char *)td_value_data(terms))[i * td_dtype_size(dtype)] |= 1; /* odd */
    }
    return terms;
}

/* The terms combine in another order. For 16-bit floats they do so as float32. */
static number ulps_for(const char *op, td_dtype dtype) {
    return strstr(op, "Max") || strstr(op, "Min") ? 0 : td_dtype_size(dtype) == 2 ? 1 : 64;
}

typedef void attempt(const char *op, td_dtype dtype, const int64_t *sizes, int64_t width);

static void try_sizes(attempt *try, const char *op, td_dtype dtype) {
    try(op, dtype, short_sizes, 3);
    try(op, dtype, short_sizes, 8);
    if (dtype == TD_FLOAT32 || dtype == TD_FLOAT16) {
        try(op, dtype, long_sizes, dtype == TD_FLOAT32 ? 1 : 4);
        try(op, dtype, short_sizes, 0);
        try(op, dtype, (const int64_t[]){-1}, 3);
    }
}

static void attempt_sorted(const char *op, td_dtype dtype, const int64_t *sizes, int64_t width) {
    td_value *ids = ids_for(sizes, 1);
    conform(op, INPUTS(terms_for(op, dtype, SHAPE(td_value_count(ids), width)), ids), (td_attrs){0},
            ulps_for(op, dtype));
}

static void try_sorted(const char *op, td_dtype dtype) {
    try_sizes(attempt_sorted, op, dtype);
    conform_failure(op, INPUTS(any_sample(dtype, SHAPE(3, 30)), int64s(SHAPE(3), 0, 2, 1)),
                    (td_attrs){0});
}

static void attempt_unsorted(const char *op, td_dtype dtype, const int64_t *sizes, int64_t width) {
    td_value *ids = ids_for(sizes, 11);
    conform(op,
            INPUTS(terms_for(op, dtype, SHAPE(td_value_count(ids), width)), ids, int32s(SCALAR, 8)),
            (td_attrs){0}, ulps_for(op, dtype));
}

static void try_unsorted(const char *op, td_dtype dtype) {
    try_sizes(attempt_unsorted, op, dtype);
    td_value *data = terms_for(op, dtype, SHAPE(2, 2, 20)), *ids = int64s(SHAPE(2, 2), 0, -1, 2, 2);
    conform(op, INPUTS(data, ids, int32s(SCALAR, 3)), (td_attrs){0}, ulps_for(op, dtype));
    conform_failure(op, INPUTS(data, ids, int32s(SCALAR, 2)), (td_attrs){0});
}

static void attempt_sparse(const char *op, td_dtype dtype, const int64_t *sizes, int64_t width) {
    td_value *ids = ids_for(sizes, 1);
    op_inputs inputs = INPUTS(terms_for(op, dtype, SHAPE(25, width)),
                              sample(TD_INT64, ids->shape, 0, 25), ids, int32s(SCALAR, 8));
    inputs.count -= !strstr(op, "WithNumSegments");
    conform(op, inputs, (td_attrs){0}, ulps_for(op, dtype));
}

static void try_sparse(const char *op, td_dtype dtype) {
    try_sizes(attempt_sparse, op, dtype);
}

/* Here it is the indices that make the groups. */
static void attempt_spread(const char *op, td_dtype dtype, const int64_t *sizes, int64_t width) {
    td_value *indices = ids_for(sizes, 11);
    conform(op,
            INPUTS(terms_for(op, dtype, SHAPE(9, width)), indices,
                   sample(TD_INT64, indices->shape, 0, 9), int32s(SCALAR, 8)),
            (td_attrs){0}, ulps_for(op, dtype));
}

static void try_spread(const char *op, td_dtype dtype) {
    try_sizes(attempt_spread, op, dtype);
    td_value *data = terms_for(op, dtype, SHAPE(2, 2)), *ids = int32s(SHAPE(3), 0, 1, 1);
    td_value *indices = int64s(SHAPE(3), 999, 7, 999);
    conform(op, INPUTS(data, indices, ids, int32s(SCALAR, 1000)), (td_attrs){0},
            ulps_for(op, dtype));
    conform_failure(op, INPUTS(data, indices, ids, int32s(SCALAR, 999)), (td_attrs){0});
}

/* clang-format off */
#define BOTH(name) {"Segment" name, try_sorted}, {"UnsortedSegment" name, try_unsorted}
#define SPARSE(name)                                                                               \
    {"SparseSegment" name, try_sparse}, {"SparseSegment" name "WithNumSegments", try_sparse},      \
    {"SparseSegment" name "Grad", try_spread}, {"SparseSegment" name "GradV2", try_spread}
/* clang-format on */

CONFORMANCE_CASES(segment, BOTH("Sum"), BOTH("Prod"), BOTH("Max"), BOTH("Min"),
                  {"SegmentMean", try_sorted}, SPARSE("Sum"), SPARSE("Mean"), SPARSE("SqrtN"));

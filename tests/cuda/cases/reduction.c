/* Reductions, searches, biases and running totals: the ops that follow kernels/cuda/lines.h. */
#include "kernels/cuda/lines.h"
#include "tests/cuda/conformance.h"

static bool is(const char *op, const char *name) {
    return strcmp(op, name) == 0;
}

static void set_number(td_value *value, int64_t index, number x) {
    size_t size = td_dtype_size(value->dtype);
    memcpy((char *)td_value_data(value) + index * size,
           td_value_data(numbers(value->dtype, SCALAR, x)), size);
}

/* Elements whose total is the same in any order, and shows a term that is lost or taken twice. */
static td_value *exact_terms(const char *op, td_dtype dtype, td_shape shape) {
    int64_t count = td_shape_count(&shape);
    if (dtype == TD_BOOL) { /* few decide, and true is any byte but 0 */
        td_value *value = sample(TD_UINT8, shape, 1, 256);
        uint8_t *bytes = td_value_data(value);
        for (int64_t i = 0; i < count; i++) {
            bool is_rare = bytes[i] < 4;
            bytes[i] = is_rare != is(op, "All") ? bytes[i] : 0;
        }
        return tensor_from(TD_BOOL, shape, bytes);
    }
    bool is_product = is(op, "Prod") || is(op, "Cumprod");
    if (td_dtype_in(dtype, TD_INTEGERS)) {
        size_t size = td_dtype_size(dtype);
        uint8_t *bytes = td_value_data(sample(TD_UINT8, SHAPE(count * (int64_t)size), 0, 256));
        for (int64_t i = 0; is_product && i < count; i++) {
            bytes[i * size] |= 1; /* even factors would soon make 0 */
        }
        return tensor_from(dtype, shape, bytes);
    }
    if (!is_product && (strstr(op, "Max") || strstr(op, "Min"))) {
        return sample(dtype, shape, -100, 100);
    }
    number *terms = td_value_data(sample(TD_UINT8, SHAPE(count * (int64_t)sizeof *terms), 0, 1));
    const int32_t *draws = td_value_data(sample(TD_INT32, shape, 0, 16));
    for (int64_t i = 0; i < count; i++) {
        number size = i % 4099 == 5 ? 2 : 1;
        terms[i] = !is_product ? draws[i] - 7 : draws[i] % 2 ? size : -size;
    }
    return numbers_from(dtype, shape, terms);
}

static td_cuda_lines plan(td_dtype dtype, td_shape shape) {
    return td_cuda_lines_make(dtype, shape.dims[0], shape.dims[1], shape.dims[2]);
}

typedef void line_check(const char *op, td_value *input);

/* Tensors of [outer, depth, inner] that take each path of the plan. */
static void try_lines(const char *op, td_dtype dtype, line_check *check) {
    int64_t run = td_cuda_run_length(dtype);
    const td_shape whole[] = {
        SHAPE(1, 2, 1),        SHAPE(5, run, 1),           SHAPE(7, 10, 1),
        SHAPE(3, 33 * run, 1), SHAPE(2, 300 * run + 1, 1), SHAPE(2, 5, 3),
        SHAPE(3, 70, run),     SHAPE(2, 3, 33 * run),      SHAPE(1, 45, 33 * run + 1),
    };
    for (size_t i = 0; i < COUNT_OF(whole); i++) {
        ck_assert_int_eq(plan(dtype, whole[i]).segments, 1);
        check(op, exact_terms(op, dtype, whole[i]));
    }
    const td_shape cut[] = {SHAPE(2, 4100 * run + 1, 1), SHAPE(2, 131, 17 * run + 1)};
    for (size_t i = 0; i < COUNT_OF(cut); i++) {
        ck_assert_int_gt(plan(dtype, cut[i]).segments, 1);
        check(op, exact_terms(op, dtype, cut[i]));
    }
}

/* Striding is the same for every dtype and formula, so a few ops try it, for one dtype. */
static void try_strides(const char *op, td_dtype dtype, line_check *check) {
    const td_shape shapes[] = {SHAPE(grid_threads() + 3, 2, 1), SHAPE(grid_threads() + 3, 2, 2)};
    for (size_t i = 0; dtype == TD_FLOAT32 && i < COUNT_OF(shapes); i++) {
        check(op, exact_terms(op, dtype, shapes[i]));
    }
}

/* Each line of 40 has another mix of what is not a finite number, in rows and then in columns. */
static void try_specials(const char *op, td_dtype dtype, line_check *check) {
    static const number fills[] = {1, 1, 1, NAN, -INFINITY, INFINITY, NAN, NAN, 1};
    static const number lones[] = {NAN, INFINITY, -INFINITY, NAN, 1, 1, -INFINITY, 1, 0};
    enum { LINES = COUNT_OF(fills), DEPTH = 40 };
    for (int in_rows = 0; td_dtype_in(dtype, TD_FLOATS) && in_rows < 2; in_rows++) {
        number elements[LINES * DEPTH];
        for (int line = 0; line < LINES; line++) {
            for (int i = 0; i < DEPTH; i++) {
                elements[in_rows ? line * DEPTH + i : i * LINES + line] =
                    i == 17 ? lones[line] : fills[line];
            }
        }
        check(op, numbers_from(dtype, in_rows ? SHAPE(LINES, DEPTH, 1) : SHAPE(1, DEPTH, LINES),
                               elements));
    }
}

static void reduce(const char *op, td_value *input, td_value *axes) {
    conform(op, INPUTS(input, axes), TD_NO_ATTRS, 0);
}

static void reduce_lines(const char *op, td_value *input) {
    reduce(op, input, int32s(SCALAR, 1));
}

static void try_reduction(const char *op, td_dtype dtype) {
    dtype = is(op, "All") || is(op, "Any") ? TD_BOOL : dtype; /* theirs is that of the axes */
    try_lines(op, dtype, reduce_lines);
    try_specials(op, dtype, reduce_lines);
    td_value *mixed = exact_terms(op, dtype, SHAPE(3, 2, 1, 5, 4));
    reduce(op, mixed, int32s(SHAPE(5), 0, 1, 2, 3, 4));
    reduce(op, mixed, int32s(SHAPE(3), 0, 2, -1));
    reduce(op, exact_terms(op, dtype, SHAPE(2, 0, 3)), int32s(SHAPE(2), 1, 2));
    reduce(op, exact_terms(op, dtype, SHAPE(0, 3)), int32s(SCALAR, 0));
    reduce(op, exact_terms(op, dtype, SHAPE(0, 3)), int32s(SCALAR, 1));
    conform_failure(op, INPUTS(mixed, int32s(SCALAR, 5)), TD_NO_ATTRS);
    if (is(op, "Sum")) {
        try_strides(op, dtype, reduce_lines);
    }
}

static void try_l2_loss(const char *op, td_dtype dtype) {
    /* The squares of the longest must not overflow a float16. */
    const td_shape shapes[] = {SCALAR, SHAPE(0), SHAPE(3, 7), SHAPE(3, 11001)};
    for (size_t i = 0; i < COUNT_OF(shapes); i++) {
        conform(op, INPUTS(sample(dtype, shapes[i], -2, 2)), TD_NO_ATTRS, 4);
    }
}

static void locate_as(const char *op, td_value *input, td_dtype positions) {
    conform(op, INPUTS(input, int32s(SCALAR, 1)),
            TD_ATTRS({"output_type", TD_TYPE_ATTR(positions)}), 0);
}

static void locate_in_lines(const char *op, td_value *input) {
    locate_as(op, input, TD_INT64);
}

static void try_position(const char *op, td_dtype dtype) {
    try_lines(op, dtype, locate_in_lines);
    try_specials(op, dtype, locate_in_lines);
    locate_as(op, exact_terms(op, dtype, SHAPE(3, 9, 2)), TD_INT32);
    locate_as(op, exact_terms(op, dtype, SHAPE(3, 9)), TD_UINT16);
    locate_as(op, exact_terms(op, dtype, SHAPE(3, 1)), TD_INT16);
    locate_as(op, exact_terms(op, dtype, SHAPE(0, 9)), TD_INT64);
    conform_failure(op, INPUTS(exact_terms(op, dtype, SHAPE(9, 0)), int32s(SCALAR, 1)),
                    TD_NO_ATTRS);
    if (dtype == TD_FLOAT32) { /* whole segments with no winner, and a tie between two others */
        td_value *input = sample(dtype, SHAPE(2, 17000), NAN, NAN);
        set_number(input, 9000, 1);
        set_number(input, 16999, 1);
        locate_in_lines(op, input);
    }
}

static void scan_as(const char *op, td_value *input, int mode) {
    conform(op, INPUTS(input, int32s(SCALAR, 1)),
            TD_ATTRS({"exclusive", TD_BOOL_ATTR(mode & 1)}, {"reverse", TD_BOOL_ATTR(mode & 2)}),
            0);
}

/* The float32 sum goes every way. The rest go one way each, and between them all four. */
static void scan_lines(const char *op, td_value *input) {
    bool is_thorough = input->dtype == TD_FLOAT32 && is(op, "Cumsum");
    for (int mode = 0; mode < 4; mode++) {
        if (is_thorough || mode == ((int)input->dtype + is(op, "Cumsum") * 3) % 4) {
            scan_as(op, input, mode);
        }
    }
}

static void scan_backwards(const char *op, td_value *input) {
    scan_as(op, input, 2);
}

static void try_scan(const char *op, td_dtype dtype) {
    try_lines(op, dtype, scan_lines);
    try_specials(op, dtype, scan_lines);
    scan_lines(op, exact_terms(op, dtype, SHAPE(3, 1, 5)));
    scan_lines(op, exact_terms(op, dtype, SHAPE(3, 0)));
    if (is(op, "Cumsum")) {
        try_strides(op, dtype, scan_backwards);
    }
}

static void try_bias(const char *op, td_dtype dtype) {
    const td_shape shapes[] = {SHAPE(10, 120), SHAPE(2, 3, 5, 7), SHAPE(0, 3)};
    for (size_t i = 0; i < 2 * COUNT_OF(shapes); i++) {
        td_shape shape = shapes[i / 2];
        td_value *input = exact_terms(op, dtype, shape);
        td_value *bias = exact_terms(op, dtype, SHAPE(shape.dims[i % 2 ? 1 : shape.rank - 1]));
        conform(op, is(op, "BiasAdd") ? INPUTS(input, bias) : INPUTS(input),
                i % 2 ? TD_ATTRS({"data_format", TD_STRING_ATTR("NCHW")}) : TD_NO_ATTRS, 0);
    }
}

CONFORMANCE_CASES(reduction, {"Sum", try_reduction}, {"Mean", try_reduction},
                  {"Prod", try_reduction}, {"Max", try_reduction}, {"Min", try_reduction},
                  {"All", try_reduction}, {"Any", try_reduction}, {"L2Loss", try_l2_loss},
                  {"ArgMax", try_position}, {"ArgMin", try_position}, {"Cumsum", try_scan},
                  {"Cumprod", try_scan}, {"BiasAdd", try_bias}, {"BiasAddGrad", try_bias});

/* Formulas, selection and sums. Each op meets the numbers at which formulas branch; one op for each
 * kind of kernel meets every size and layout. */
#include "kernels/cuda/map_arguments.h"
#include "tests/cuda/conformance.h"

/* Compilers differ in which multiplications they fuse with additions, and C libraries in the last
 * bits of their functions. */
enum { ULPS = 8 };

static const number real_edges[] = {0, -0.0, 1, -1, 0.5, -2.5, 6, 7, 30, INFINITY, -INFINITY, NAN};
static const number whole_edges[] = {0,   1,    -1,    2,       -3,       6,
                                     127, -128, 32767, -0x1p15, -0x1p31L, -0x1p63L};
enum { EDGES = COUNT_OF(real_edges) };

static td_value *edges(td_dtype dtype, td_shape shape) {
    return numbers_from(dtype, shape, td_dtype_in(dtype, TD_FLOATS) ? real_edges : whole_edges);
}

static td_value *modest(td_dtype dtype, td_shape shape) {
    return dtype == TD_BOOL ? tensor_from(dtype, shape, td_value_data(modest(TD_UINT8, shape)))
                            : sample(dtype, shape, td_dtype_in(dtype, TD_UNSIGNED) ? 0 : -4, 4);
}

/* Every pair of edges, as two tensors of one shape. */
static op_inputs pair_edges(td_dtype dtype, td_value **pair) {
    const number *source = td_dtype_in(dtype, TD_FLOATS) ? real_edges : whole_edges;
    number x[EDGES * EDGES], y[EDGES * EDGES];
    for (int i = 0; i < EDGES * EDGES; i++) {
        x[i] = source[i / EDGES];
        y[i] = source[i % EDGES];
    }
    pair[0] = numbers_from(dtype, SHAPE(EDGES, EDGES), x);
    pair[1] = numbers_from(dtype, SHAPE(EDGES, EDGES), y);
    return (op_inputs){pair, 2};
}

static void try_unary(const char *op, td_dtype dtype) {
    dtype = dtype ? dtype : TD_BOOL;
    conform(op, INPUTS(edges(dtype, SHAPE(EDGES))), TD_NO_ATTRS, ULPS);
    conform(op, INPUTS(modest(dtype, SHAPE(83))), TD_NO_ATTRS, ULPS);
}

static void try_binary(const char *op, td_dtype dtype) {
    dtype = dtype ? dtype : TD_BOOL;
    conform(op, pair_edges(dtype, (td_value *[2]){0}), TD_NO_ATTRS, ULPS);
    conform(op, INPUTS(modest(dtype, SHAPE(83)), modest(dtype, SHAPE(83))), TD_NO_ATTRS, ULPS);
}

/* ---- Layouts ---- */

/* A pack has 2 to 16 elements, so rows of 16 hold whole ones, and rows of 5 never do. */
static const td_shape layouts[][2] = {
    {{0}, {0}},
    {{1, {0}}, {0}},
    {{1, {16}}, {1, {16}}},
    {{1, {17}}, {0}},
    {{1, {1}}, {2, {3, 16}}},
    {{2, {3, 16}}, {1, {16}}},
    {{2, {3, 16}}, {2, {3, 1}}},
    {{2, {7, 5}}, {1, {5}}},
    {{2, {7, 1}}, {1, {5}}},
    {{3, {3, 2, 8}}, {3, {3, 1, 1}}},
    {{5, {2, 1, 3, 1, 16}}, {5, {1, 3, 1, 2, 16}}},
    {{12, {2, 1, 2, 1, 2, 1, 2, 1, 2, 1, 2, 1}}, {12, {1, 2, 1, 2, 1, 2, 1, 2, 1, 2, 1, 2}}},
};

/* More than one stride of the grid, and a part of a pack. */
static td_shape long_shape(td_dtype dtype) {
    return SHAPE(grid_threads() * 16 / (int64_t)td_dtype_size(dtype) + 259);
}

static void try_layouts(const char *op, td_dtype dtype) {
    try_binary(op, dtype);
    for (size_t i = 0; i < COUNT_OF(layouts); i++) {
        conform(op, INPUTS(any_sample(dtype, layouts[i][0]), any_sample(dtype, layouts[i][1])),
                TD_NO_ATTRS, 0);
    }
    if (dtype == TD_FLOAT64) {
        conform(op, INPUTS(any_sample(dtype, long_shape(dtype)), any_sample(dtype, SCALAR)),
                TD_NO_ATTRS, 0);
    }
    conform_failure(op, INPUTS(modest(dtype, SHAPE(70)), modest(dtype, SHAPE(3))), TD_NO_ATTRS);
}

static void try_equality(const char *op, td_dtype dtype) {
    try_binary(op, dtype);
    conform(op, INPUTS(modest(dtype, SHAPE(70)), modest(dtype, SHAPE(3))),
            TD_ATTRS({"incompatible_shape_error", TD_BOOL_ATTR(false)}), 0);
}

/* ---- Ops that search their inputs ---- */

/* Ones, but for one element. */
static td_value *ones_but(td_dtype dtype, int place, number exception) {
    number elements[299];
    for (int i = 0; i < (int)COUNT_OF(elements); i++) {
        elements[i] = i == place ? exception : 1;
    }
    return numbers_from(dtype, SHAPE(COUNT_OF(elements)), elements);
}

static void try_division(const char *op, td_dtype dtype) {
    if (td_dtype_in(dtype, TD_FLOATS)) {
        try_binary(op, dtype);
        return;
    }
    td_value *x = any_sample(dtype, SHAPE(299));
    conform(op, INPUTS(edges(dtype, SHAPE(EDGES, 1)), numbers(dtype, SHAPE(5), 1, -1, 3, -7, 100)),
            TD_NO_ATTRS, 0);
    conform(op, INPUTS(x, numbers(dtype, SCALAR, 3)), TD_NO_ATTRS, 0);
    conform_failure(op, INPUTS(x, ones_but(dtype, 298, 0)), TD_NO_ATTRS);
    conform_failure(op, INPUTS(x, numbers(dtype, SCALAR, 0)), TD_NO_ATTRS);
}

static void try_power(const char *op, td_dtype dtype) {
    if (td_dtype_in(dtype, TD_FLOATS)) {
        try_binary(op, dtype);
        return;
    }
    td_value *x = modest(dtype, SHAPE(299));
    conform(op, INPUTS(x, sample(dtype, SHAPE(299), 0, 40)), TD_NO_ATTRS, 0);
    if (td_dtype_in(dtype, TD_SIGNED)) {
        conform_failure(op, INPUTS(x, ones_but(dtype, 257, -1)), TD_NO_ATTRS);
    }
}

static void try_check(const char *op, td_dtype dtype) {
    td_attrs attrs = TD_ATTRS({"message", TD_STRING_ATTR("loss")});
    conform(op, INPUTS(modest(dtype, SHAPE(299))), attrs, 0);
    conform(op, INPUTS(modest(dtype, SHAPE(0))), attrs, 0);
    conform_failure(op, INPUTS(ones_but(dtype, 0, NAN)), attrs);
    conform_failure(op, INPUTS(ones_but(dtype, 298, -INFINITY)), attrs);
    conform_failure(op, INPUTS(edges(dtype, SHAPE(EDGES))), attrs);
}

/* ---- The rest ---- */

/* Alpha keeps the precision of a float32, which the 16-bit floats lack. */
static void try_leaky(const char *op, td_dtype dtype) {
    td_value *x = any_sample(dtype, SHAPE(299)), *y = any_sample(dtype, SHAPE(299));
    conform(op, strcmp(op, "LeakyRelu") == 0 ? INPUTS(x) : INPUTS(x, y),
            TD_ATTRS({"alpha", TD_FLOAT_ATTR(0.3001F)}), 0);
}

static void try_clip(const char *op, td_dtype dtype) {
    td_shape shape = SHAPE(83);
    td_value *x = modest(dtype, shape), *low = numbers(dtype, SCALAR, 1);
    conform(op, INPUTS(x, low, numbers(dtype, SCALAR, 2)), TD_NO_ATTRS, 0);
    conform(op, INPUTS(x, modest(dtype, shape), modest(dtype, shape)), TD_NO_ATTRS, 0);
    conform_failure(op, INPUTS(x, low, modest(dtype, SHAPE(2))), TD_NO_ATTRS);
}

static void try_sum(const char *op, td_dtype dtype) {
    static const struct {
        size_t terms;
        int64_t length;
    } sums[] = {{1, 70}, {2, 0}, {3, 1}, {TD_SUM_TERMS, 70}, {2 * TD_SUM_TERMS + 1, 35}};
    for (size_t i = 0; i < COUNT_OF(sums); i++) {
        td_value *terms[2 * TD_SUM_TERMS + 1];
        for (size_t term = 0; term < sums[i].terms; term++) {
            terms[term] = any_sample(dtype, SHAPE(sums[i].length));
        }
        conform(op, (op_inputs){terms, sums[i].terms}, TD_NO_ATTRS, 0);
    }
}

static void try_select_rows(const char *op, td_dtype dtype) {
    const td_shape conditions[] = {SCALAR, SHAPE(5), SHAPE(5, 16)};
    td_value *x = any_sample(dtype, SHAPE(5, 16)), *y = any_sample(dtype, SHAPE(5, 16));
    for (size_t i = 0; i < COUNT_OF(conditions); i++) {
        conform(op, INPUTS(modest(TD_BOOL, conditions[i]), x, y), TD_NO_ATTRS, 0);
    }
}

static void try_select(const char *op, td_dtype dtype) {
    for (size_t i = 0; i < COUNT_OF(layouts); i++) {
        const td_shape *shapes = layouts[i];
        conform(op,
                INPUTS(modest(TD_BOOL, shapes[i % 2]), any_sample(dtype, shapes[0]),
                       any_sample(dtype, shapes[1])),
                TD_NO_ATTRS, 0);
    }
}

static void try_update(const char *op, td_dtype dtype) {
    td_value *(*variable)(const td_value *) =
        strstr(op, "Variable") ? resource_variable : ref_variable;
    td_value *vector = variable(any_sample(dtype, SHAPE(83)));
    conform(op, INPUTS(vector, any_sample(dtype, SHAPE(83))), TD_NO_ATTRS, 0);
    conform(op, INPUTS(variable(any_sample(dtype, SCALAR)), any_sample(dtype, SCALAR)), TD_NO_ATTRS,
            0);
    conform_failure(op, INPUTS(vector, any_sample(dtype, SHAPE(82))), TD_NO_ATTRS);
}

/* clang-format off */
#define U(op) {#op, try_unary}
#define B(op) {#op, try_binary}
#define D(op) {#op, try_division}

CONFORMANCE_CASES(elementwise,
    U(Neg), U(Abs), U(Sign), U(Floor), U(Ceil), U(Round), U(Rint), U(Square), U(Sqrt), U(Rsqrt),
    U(Reciprocal), U(Inv), U(Exp), U(Expm1), U(Log), U(Log1p), U(Sin), U(Cos), U(Erf), U(Tanh),
    U(Sigmoid), U(IsNan), U(IsInf), U(IsFinite), U(LogicalNot), U(Relu), U(Relu6), U(Elu), U(Selu),
    U(Softplus), U(Softsign),
    B(Add), B(AddV2), B(Mul), B(SquaredDifference), B(DivNoNan), B(MulNoNan), B(Xdivy), B(Xlogy),
    B(Xlog1py), B(Maximum), B(Minimum), B(LessEqual), B(Greater), B(GreaterEqual), B(LogicalAnd),
    B(LogicalOr), B(SqrtGrad), B(RsqrtGrad), B(ReciprocalGrad), B(InvGrad), B(TanhGrad),
    B(SigmoidGrad), B(ReluGrad), B(Relu6Grad), B(EluGrad), B(SeluGrad), B(SoftplusGrad),
    B(SoftsignGrad),
    D(RealDiv), D(Div), D(FloorDiv), D(TruncateDiv), D(FloorMod), D(TruncateMod), D(Mod),
    {"Sub", try_layouts}, {"Less", try_layouts}, {"Equal", try_equality}, {"NotEqual", try_equality},
    {"Pow", try_power}, {"CheckNumerics", try_check}, {"LeakyRelu", try_leaky},
    {"LeakyReluGrad", try_leaky}, {"ClipByValue", try_clip}, {"AddN", try_sum},
    {"Select", try_select_rows}, {"SelectV2", try_select}, {"AssignAdd", try_update},
    {"AssignSub", try_update}, {"AssignAddVariableOp", try_update},
    {"AssignSubVariableOp", try_update});
/* clang-format on */

/* Matrix products. Operands are small whole numbers, whose sums are exact in float32 in any order.
 * So results must be equal. */
#include "tests/cuda/conformance.h"

static td_value *whole(td_dtype dtype, td_shape shape) {
    return op_result("Cast", INPUTS(sample(TD_INT32, shape, -9, 10)),
                     TD_ATTRS({"DstT", TD_TYPE_ATTR(dtype)}));
}

static td_value *matrices(td_dtype dtype, td_shape batch, int64_t rows, int64_t columns,
                          bool is_transposed) {
    batch.dims[batch.rank++] = is_transposed ? columns : rows;
    batch.dims[batch.rank++] = is_transposed ? rows : columns;
    return whole(dtype, batch);
}

/* Rows, depth and columns. The last comes twice, since a product that is known is recorded. */
static const int64_t sizes[][3] = {{1, 1, 1}, {1, 9, 4},  {4, 9, 1}, {0, 3, 4},
                                   {3, 0, 4}, {5, 70, 3}, {5, 70, 3}};

static void try_matrices(const char *op, td_dtype dtype) {
    for (size_t i = 0; i < 4 * COUNT_OF(sizes); i++) {
        const int64_t *size = sizes[i / 4];
        bool turns_a = i & 1, turns_b = i & 2;
        td_value *a = matrices(dtype, SCALAR, size[0], size[1], turns_a);
        td_value *b = matrices(dtype, SCALAR, size[1], size[2], turns_b);
        td_value *c = whole(dtype, SHAPE(size[0], size[2]));
        td_value *sum = strstr(op, "Resource") ? resource_variable(c) : ref_variable(c);
        conform(op, strstr(op, "Accumulate") ? INPUTS(sum, a, b) : INPUTS(a, b),
                TD_ATTRS({"transpose_a", TD_BOOL_ATTR(turns_a)},
                         {"transpose_b", TD_BOOL_ATTR(turns_b)}),
                0);
    }
}

/* TF32 has too few bits for these, and a 16-bit sum would stop growing at 2048 or sooner. */
static void try_matmul(const char *op, td_dtype dtype) {
    try_matrices(op, dtype);
    conform(op, INPUTS(sample(dtype, SHAPE(16, 8), 1, 2), sample(dtype, SHAPE(8, 16), 1, 2)),
            TD_NO_ATTRS, 4);
    if (td_dtype_size(dtype) == 2) {
        conform(op,
                INPUTS(sample(dtype, SHAPE(2, 8192), 1, 2), sample(dtype, SHAPE(8192, 2), 1, 2)),
                TD_NO_ATTRS, 1);
    }
}

static void try_batches(const char *op, td_dtype dtype) {
    const td_shape batches[][2] = {
        {SHAPE(2, 3), SHAPE(2, 3)},
        {SHAPE(0), SHAPE(0)},
        {SHAPE(2, 3), SCALAR},
        {SCALAR, SHAPE(2, 3)},
        {SHAPE(2, 3), SHAPE(2, 1)},
        {SHAPE(4, 1), SHAPE(3)},
        {SHAPE(2, 1, 1, 3), SHAPE(4, 1, 1)},
        {SHAPE(2, 1, 3), SHAPE(2, 4, 3)},
    };
    size_t count = strcmp(op, "BatchMatMul") == 0 ? 2 : COUNT_OF(batches);
    for (size_t i = 0; i < 4 * count; i++) {
        bool turns_a = i & 1, turns_b = i & 2;
        conform(op,
                INPUTS(matrices(dtype, batches[i / 4][0], 3, 5, turns_a),
                       matrices(dtype, batches[i / 4][1], 5, 2, turns_b)),
                TD_ATTRS({"adj_x", TD_BOOL_ATTR(turns_a)}, {"adj_y", TD_BOOL_ATTR(turns_b)}), 0);
    }
}

static void try_converting(const char *op, td_dtype dtype) {
    FOR_EACH_DTYPE(other, TD_FLOATS) {
        conform(op, INPUTS(whole(other, SHAPE(2, 3, 5)), whole(dtype, SHAPE(5, 4))),
                TD_ATTRS({"Tout", TD_TYPE_ATTR(dtype)}), 0);
    }
}

static void try_einsum(const char *op, td_dtype dtype) {
    const struct {
        const char *equation;
        td_shape shapes[2];
    } cases[] = {
        {"bij,bjk->bik", {SHAPE(2, 3, 5), SHAPE(2, 5, 4)}},
        {"ji,kj->ki", {SHAPE(5, 3), SHAPE(4, 5)}},
        {"ibj,jkb->kbi", {SHAPE(3, 2, 5), SHAPE(5, 4, 2)}},
        {"...ij,...j->...i", {SHAPE(2, 1, 3, 5), SHAPE(4, 5)}},
        {"bi,bk->bik", {SHAPE(2, 3), SHAPE(2, 4)}},
        {"iix,ik->k", {SHAPE(3, 3, 2), SHAPE(3, 4)}},
        {"ij,jk->ik", {SHAPE(3, 0), SHAPE(0, 4)}},
        {"ijk->ki", {SHAPE(3, 5, 4)}},
        {"i->ii", {SHAPE(5)}},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const char *text = cases[i].equation;
        td_value *inputs[] = {whole(dtype, cases[i].shapes[0]), whole(dtype, cases[i].shapes[1])};
        conform(op, (op_inputs){inputs, strchr(text, ',') ? 2 : 1},
                TD_ATTRS({"equation", {TD_ATTR_STRING, .text = {text, strlen(text)}}}), 0);
    }
}

CONFORMANCE_CASES(products, {"MatMul", try_matmul}, {"_MatMulAccumulate", try_matrices},
                  {"_ResourceMatMulAccumulate", try_matrices}, {"BatchMatMul", try_batches},
                  {"BatchMatMulV2", try_batches}, {"BatchMatMulV3", try_converting, "Tout"},
                  {"Einsum", try_einsum});
